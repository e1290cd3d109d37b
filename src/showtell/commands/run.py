"""`showtell run` and `showtell fetch`."""

import csv
import io
import logging
import os
import re
import sys
from contextlib import redirect_stderr
from pathlib import Path

from snakemake_interface_logger_plugins.common import LogEvent
from tabulate import tabulate

from showtell.cache.paths import output
from showtell.commands.show import stored_table
from showtell.config.catalog import NAME, USER_FILE, Catalog
from showtell.config.shared_file import snakefile_here
from showtell.errors import ShowtellError
from showtell.figures.labels import by_importance
from showtell.hardware.machine import collector_paused
from showtell.io.files import project_folder, read_json
from showtell.model_folder.folder import CARD, ModelFolder
from showtell.planning.rules import RULES

# With these, a target may be left as it was.
_PARTLY = re.compile(r"--(until|omit-from|touch|immediate-submit)(=.*)?|-[UOt]")
_MODEL = re.compile(rf"(?:\./)?models/({NAME})_({NAME})/?")
_REPORT = re.compile(rf"(?:\./)?(reports/{NAME}(_{NAME}(?:/val)?)?)\.(?:json|html|csv|tex)")


class _Outputs(logging.Filter):
    """Listens to Snakemake's log for the files that its jobs write."""

    def __init__(self) -> None:
        self.paths: list[str] = []
        self.ran = False  # Snakemake was not only asked something, as by --dag

    def filter(self, record: logging.LogRecord) -> bool:
        event = getattr(record, "event", None)
        if event == LogEvent.WORKFLOW_STARTED:
            self.ran = True
        elif event == LogEvent.JOB_INFO:
            self.paths += [path.partition(" ")[0] for path in vars(record)["output"]]
        return True


def run(arguments: list[str]) -> None:
    """With the working folder's Snakefile, if it has one that uses showtell."""
    snakefile = snakefile_here()
    if not snakefile or b"showtell" not in snakefile.read_bytes():
        snakefile = project_folder() / "Snakefile"
    written = _snakemake(snakefile, arguments)
    if written is None or any(map(_PARTLY.fullmatch, arguments)):
        return
    reports = [match for match in map(_REPORT.fullmatch, arguments) if match]
    reports = reports or [match for match in map(_REPORT.fullmatch, written) if match]
    for stem, of_model in dict.fromkeys(match.groups() for match in reports):
        if of_model and Path(f"{stem}.json").exists():
            print(_model(stem, arguments + written))
        elif not of_model and Path(f"{stem}.html").exists() and Path(f"{stem}.tex").exists():
            print(_comparison(stem))


def fetch(arguments: list[str]) -> None:
    """Takes targets, and model folders from anywhere. One in models/ may be both."""
    folders = [argument for argument in arguments if os.path.isfile(Path(argument, CARD))]
    options = [argument for argument in arguments if argument.startswith("-")]
    for folder in folders:
        if not options:
            _fetch_pretrained(ModelFolder.open(folder))
        elif not _MODEL.fullmatch(folder):
            raise ShowtellError(f"{folder} is a model folder, so leave out {options[0]}.")
    if not options:
        arguments = [each for each in arguments if each not in folders or _is_target(each)]
    if arguments:
        _fetch_targets(arguments)


def _is_target(model: str) -> bool:
    if not ((match := _MODEL.fullmatch(model)) and USER_FILE.exists()):
        return False
    catalog = Catalog.here()
    return match[1] in catalog.names("datasets") and catalog.has_model(match[2])


def _fetch_pretrained(model: ModelFolder) -> None:
    """The very weights that it was made with."""
    for extractor in model.photo_extractors():
        if extractor.sha256:
            extractor.locate(model.path)
            extractor.class_names(model.path)
    for network in model.networks():
        if network.card.vectors_source:
            network.word_vectors()
    print(f"{model.path}: all that it needs is on this machine")


def _fetch_targets(arguments: list[str]) -> None:
    receipt = output("spice_jars")
    if receipt.exists() and not read_json(receipt)["jars"]:
        receipt.unlink()  # they could not be had last time
        arguments = [str(receipt), *arguments]
    offline = [name for name, rule in RULES.items() if not rule.network]
    arguments = [*arguments, "--cores", "2", "--omit-from", *offline]
    _snakemake(project_folder() / "Snakefile", arguments)


def _snakemake(snakefile: Path, arguments: list[str]) -> list[str] | None:
    """Returns the files that its jobs wrote, or None if it was not asked to build anything."""
    with collector_paused(for_good=True):
        import snakemake.cli
        import snakemake.exceptions
        import snakemake.logging

    options = ["--snakefile", str(snakefile), "--logger=showtell"]
    if "--verbose" in arguments:  # Snakemake's own would also show its debugging
        options.append("--logger-showtell-verbose")
    arguments = [argument for argument in arguments if argument != "--verbose"]
    outputs = _Outputs()
    snakemake.logging.logger.addFilter(outputs)
    said = io.StringIO()
    try:
        try:
            with redirect_stderr(said):
                parser, parsed = snakemake.cli.parse_args([*options, *arguments])
        finally:  # all but which profile it uses
            lines = said.getvalue().splitlines(keepends=True)
            sys.stderr.writelines(line for line in lines if not line.startswith("Using "))
        succeeded = snakemake.cli.args_to_api(parsed, parser)
    except Exception as error:
        snakemake.exceptions.print_exception(error)
        succeeded = False
    finally:
        snakemake.logging.logger.removeFilter(outputs)
    if not succeeded:
        raise SystemExit(1)
    return outputs.paths if outputs.ran and not parsed.dryrun else None


def _model(stem: str, current: list[str]) -> str:
    text = f"\n{stem}.json\n{stored_table(Path(f'{stem}.json'))}"
    if any(path.endswith(f"{stem}.html") for path in current):
        return f"{text}\nOpen in a browser: {stem}.html"
    return text if stem.endswith("/val") else f"{text}\nIts page is the target {stem}.html"


def _comparison(stem: str) -> str:
    with open(f"{stem}.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    headings = list(rows[0])
    metrics = by_importance(name for name in headings if f"{name}_sd" in headings)[:4]
    varied = headings[headings.index("counted_from") + 1 :]
    labels = ["model", *varied, "seeds"]
    cells = [[row[key] for key in labels] + [_score(row, name) for name in metrics] for row in rows]
    table = tabulate(cells, labels + metrics, tablefmt="plain", disable_numparse=True)
    return (
        f"\nThe table is in {stem}.csv and, ×100, in {stem}.tex\n"
        f"{table}\nOpen in a browser: {stem}.html"
    )


def _score(row: dict[str, str], name: str) -> str:
    return " ± ".join(f"{float(row[key]):.3f}" for key in (name, f"{name}_sd") if row[key])
