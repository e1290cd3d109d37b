"""The command line. Each command's code is imported only when it runs, to keep `--help` quick."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import get_args

from showtell import __version__
from showtell.config.choices import JUDGE, Precision
from showtell.config.metrics import DEFAULT_METRICS, METRICS, needing
from showtell.errors import exit_on_error

WITHOUT_REFERENCES = " and ".join(name for name in METRICS if name not in needing("references"))
COLUMN = "a heading, a JSON key or a number"
IMAGE_COLUMN = f"{COLUMN}; repeat it for the images of one item"
IN_EACH_FILE = f"{IMAGE_COLUMN}; in each file that has it"
ENCODING = "of files that are not Unicode, such as cp1250"
# These hand their arguments on as they are.
PASS_THROUGH = {"run": "run", "fetch": "run", "stage": "stage"}


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def encoding(name: str) -> str:
    from showtell.config.data import known_encoding

    return known_encoding(name)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="showtell", description="Image captioning, end to end.")
    top.add_argument("--version", action="version", version=f"showtell {__version__}")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, help: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=help, description=help)
        sub.set_defaults(call=(module, name.replace("-", "_")))
        return sub

    add = command("init", "workspace", "make a working folder; nothing is overwritten").add_argument
    add("folder", type=Path, metavar="DIR")

    add = command("run", "run", "run the workflow here").add_argument
    add("arguments", nargs="*", metavar="ARGUMENT", help="targets and options, for snakemake")
    add("--verbose", action="store_true", help="show Snakemake's own account too")

    add = command("fetch", "run", "download all that targets or models need").add_argument
    add("arguments", nargs="+", metavar="TARGET_OR_MODEL", help="options pass to snakemake")

    add = command("doctor", "doctor", "check that this machine can build some targets").add_argument
    add("targets", nargs="*", metavar="TARGET", help="with none, only the machine is checked")
    add("--configfile", type=Path, action="append", default=[], metavar="FILE", help="as for run")
    add("--cluster", action="store_true", help="jobs will be submitted, so need no GPU here")
    add("--json", action="store_true", dest="as_json", help="print the findings as JSON")

    add = command("check", "check", "read captions as the pipeline would").add_argument
    add("captions", nargs="+", metavar="CAPTIONS", help="files, or a folder of x.jpg and x.txt")
    add("--images", action="append", default=[], metavar="DIR", help="check the photos too")
    add("--image-column", action="append", default=[], metavar="NAME", help=IMAGE_COLUMN)
    add("--caption-column", action="append", default=[], metavar="NAME", help="may be repeated")
    add("--encoding", type=encoding, metavar="NAME", help=ENCODING)
    add("--model", default="m2-small", help="whose word settings apply (default: %(default)s)")
    add("--language", default="en", help="a spaCy language code (default: %(default)s)")
    add("--dump", action="store_true", help="print what was read as JSON Lines")

    add = command("caption", "caption", "caption photos with a trained model").add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder")
    add("images", nargs="+", metavar="IMAGE_OR_DIR", help="- reads paths from standard input")
    add("--together", action="store_true", help="photos named, or in one folder, are one item")
    add("--beam", type=positive, metavar="N", help="up to 1000; default: the model's own")
    add("--top", type=positive, metavar="N", help="give the N best, or draw N")
    add("--sample", action="store_true", help="draw captions in place of searching")
    add("--temperature", type=float, default=1.0, metavar="T", help="of sampling (default: 1)")
    add("--top-p", type=float, default=1.0, metavar="P", help="draw among the likeliest words only")
    add("--seed", type=int, metavar="N", help="makes the draws repeatable")
    add("--must-say", action="append", default=[], metavar="WORD", help="force a word or phrase")
    add("--sentence", action="store_true", help="write a capital and a full stop")
    add("--network", action="append", default=[], metavar="FILE:CLASS", help="of your own; is run")
    add("--attention", type=Path, metavar="DIR", help="write a figure for each photo here")
    add("--figure-format", choices=("png", "pdf", "svg"), help="of those figures (default: png)")
    add("--json", action="store_true", dest="as_json", help="print JSON Lines")
    add("--out", type=Path, metavar="FILE", help="a .csv or .jsonl; goes on where it stopped")
    add("--sidecar", choices=("txt", "xmp"), help="write each caption in a file beside its photo")
    add("--overwrite", action="store_true", help="replace sidecars' text and rows changed by hand")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--precision", default="float32", choices=get_args(Precision), help="of the search")

    add = command("serve", "serve", "caption photos on a web page and over HTTP").add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder")
    add("--host", default="127.0.0.1", help="any but loopback needs a token (default: %(default)s)")
    add("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    add("--token", help="default: SHOWTELL_TOKEN, or beyond loopback a new one")
    add("--sentence", action="store_true", help="write a capital and a full stop")
    add("--network", action="append", default=[], metavar="FILE:CLASS", help="of your own; is run")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    add("--precision", default="float32", choices=get_args(Precision), help="of the search")

    add = command("score", "score", "score any system's captions").add_argument
    add("--references", type=Path, metavar="FILE", help=f"{WITHOUT_REFERENCES} can do without")
    add("--predictions", type=Path, required=True, metavar="FILE")
    add("--baseline", type=Path, metavar="FILE", help="other predictions, for a paired test")
    add("--image-column", action="append", default=[], metavar="NAME", help=IN_EACH_FILE)
    add("--reference-column", action="append", default=[], metavar="NAME", help="may be repeated")
    add("--prediction-column", metavar="NAME")
    add("--encoding", type=encoding, metavar="NAME", help=ENCODING)
    add("--tokenized", action="store_true", help="split the text at spaces, and change nothing")
    add(
        "--metrics",
        nargs="+",
        choices=METRICS,
        default=DEFAULT_METRICS,
        help=f"default: {' '.join(DEFAULT_METRICS)}",
    )
    add("--images", action="append", default=[], metavar="DIR", help="the photos, for clipscore")
    add("--judge", metavar="MODEL", help=f"for clipscore (default: {JUDGE})")
    add(
        "--objects",
        action="append",
        default=[],
        metavar="FILE",
        help="those in each image, for chair",
    )
    add("--language", default="en", help="a spaCy language code (default: %(default)s)")
    add("--per-image", type=Path, metavar="FILE", help="write each image's scores as JSON")
    add("--json", action="store_true", dest="as_json", help="print the report as JSON")

    add = command("show", "show", "print reports' scores and a few captions").add_argument
    add("reports", nargs="+", type=Path, metavar="REPORT")

    add = command("export", "export", "write a model that works on another machine").add_argument
    add("model", type=Path, metavar="MODEL", help="a model folder")
    add("--out", type=Path, required=True, metavar="DIR", help="the folder to make")
    add("--format", choices=("folder", "onnx"), default="folder", help="default: %(default)s")
    add("--report", type=Path, metavar="FILE", help="for the model card; default: the model's own")
    add("--photos", type=Path, nargs="+", default=[], metavar="PHOTO", help="to check it on")
    add("--int8", action="store_true", help="a smaller ONNX backbone, which changes some captions")
    add("--network", action="append", default=[], metavar="FILE:CLASS", help="of your own; is run")
    add("--allow-private", action="store_true", help="let it hold training captions and paths")

    add = command("import-m2", "models", "convert a checkpoint of the M2 authors").add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT")
    add("--vocab", type=Path, required=True, metavar="FILE", help="their vocab.pkl")
    add("--out", type=Path, required=True, metavar="DIR", help="the model folder to make")

    add = command("env", "workspace", "create a conda environment under .conda/").add_argument
    add("name", choices=("detectron2", "java"))

    add = command(
        "clean", "clean", "list the saved work that no target needs any more"
    ).add_argument
    add("--delete", action="store_true", help="and delete it")
    add("--unfinished", action="store_true", help="count runs that could still go on as unused")
    return top


def _lacking_for_score(options: dict) -> str | None:
    if needing("references", options["metrics"]) and not options["references"]:
        return f"give --references, or only --metrics that need none: {WITHOUT_REFERENCES}"
    for metric in needing("photos", options["metrics"]):
        if not options["images"]:
            return f"{metric} needs --images"
    for metric in needing("objects", options["metrics"]):
        if not options["objects"]:
            return f"{metric} needs --objects"
    return None


def main(argv: Sequence[str] | None = None) -> None:
    name, *rest = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name in PASS_THROUGH and (rest or name == "run") and rest not in (["-h"], ["--help"]):
        options: dict = {"call": (PASS_THROUGH[name], name), "arguments": rest}
    else:
        options = vars(parser().parse_args(argv))
        if name == "score" and (lack := _lacking_for_score(options)):
            parser().exit(2, f"showtell score: error: {lack}\n")
    module, function = options.pop("call")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.filterwarnings("ignore", module="PIL")  # its limits and EXIF remarks; we have ours
    warnings.filterwarnings("ignore", "pkg_resources is deprecated|torch.meshgrid")  # detectron2's

    from showtell.io.progress import start_logging

    start_logging()
    with exit_on_error():
        try:
            getattr(import_module(f"showtell.commands.{module}"), function)(**options)
        except BrokenPipeError:  # `| head` has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
