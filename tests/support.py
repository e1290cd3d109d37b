"""Small networks, files and servers that the tests set up for themselves."""

import atexit
import csv
import functools
import hashlib
import http.server
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
import yaml

from showtell.cache.calls import Call
from showtell.cache.forcing import end_forcing, start_forcing
from showtell.cache.records import Record
from showtell.cache.work import Work
from showtell.commands.stage import run_stage
from showtell.config.catalog import Catalog
from showtell.config.layers import merge
from showtell.config.model import Attend, Meshed, Model
from showtell.datasets.scenes import generate
from showtell.datasets.words import Vocabulary
from showtell.model_folder.folder import Card, ModelFolder
from showtell.model_folder.weights import new_net, serialize
from showtell.nets.build import build_net
from showtell.nets.protocol import Images
from showtell.planning.plan import Plan
from showtell.planning.sources import forget_scans
from showtell.vision.identity import ExtractorId
from showtell.vision.store import write_store

ROOT = Path(__file__).parents[1]
SNAKEMAKE = [sys.executable, "-m", "snakemake"]
FIRST_ENVIRONMENT = dict(os.environ)  # before any test has changed it
WIDTH = 6
MESHED = {"width": 16, "heads": 2, "feedforward": 24, "encoder_layers": 2, "decoder_layers": 2}
ATTEND = {"embedding": 8, "lstm": 12, "attention_width": 8}
# Every test of a network runs over these. A new decoder needs one line here.
NETWORKS = {
    "soft": Attend(**ATTEND),
    "hard": Attend(**ATTEND, attention="hard", normalize=True),
    "m2": Meshed(**MESHED, memory=3, scale_words=True),
    "m2-softmax": Meshed(**MESHED | {"encoder_layers": 4}, connection="softmax"),
    "one-to-one": Meshed(**MESHED, connection="one-to-one"),
    "transformer": Meshed(**MESHED, connection="last", memory=0),
    "unmasked": Meshed(**MESHED, unmasked=True, rows=12),
}


def need(condition, reason):
    """Users may lack a program; CI may not."""
    if not condition:
        (pytest.fail if os.environ.get("SHOWTELL_NO_SKIPS") else pytest.skip)(reason)


def fake_program(name, script):
    """Returns a PATH on which it comes first."""
    (path := Path("bin", name)).parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return f"{path.parent.absolute()}{os.pathsep}{os.environ['PATH']}"


def tiny_net(name, words=11, seed=0, vector_width=None):
    torch.manual_seed(seed)
    net = build_net(NETWORKS[name], WIDTH, words, vector_width)
    for parameter in net.parameters():  # away from zero biases and flat distributions
        parameter.data += 0.3 * torch.randn_like(parameter)
    return net.eval()


def random_arrays(counts=(3, 5, 1), seed=0, width=WIDTH):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(count, width)).astype(np.float32) for count in counts]


def random_images(counts=(3, 5, 1), seed=0):
    return Images.pad(random_arrays(counts, seed))


def save_model(out, network="m2", words=("a", "dog", "cat", "runs"), seed=0, **card):
    settings = Model(extractor="made-up", network=NETWORKS[network], decode=card.pop("decode", {}))
    card = {"max_words": 5, "features": WIDTH, "extractor": {"name": "made-up"}} | card
    card, vocabulary = Card(settings=settings, **card), Vocabulary(words)
    torch.manual_seed(seed)
    folder = ModelFolder(out, card, vocabulary, [])
    folder.save(out, serialize(new_net(folder).state_dict()))
    return out


def save_store(path, arrays, extractor=None):
    rows = {
        name: {"features": a.astype(np.float16), "boxes": np.zeros((len(a), 4), np.float32)}
        for name, a in arrays.items()
    }
    counts = [len(array) for array in arrays.values()]
    identity = ExtractorId(**extractor or {"name": "made-up"})
    write_store(path, {n: n for n in rows}, counts, rows.items(), identity)
    return path


def write_tiny_backbone(folder):
    """A real timm architecture with weights of the test's own."""
    import timm

    torch.manual_seed(0)
    timm.models._hub.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return folder


def work(out="out"):
    """For a stage that a test calls by itself."""
    return Work(Record(), [], [Path(out)])


def build(rule="score", force=(), **wildcards):
    """What Snakemake does for one target, but in this process. Returns the rules that ran."""
    plan = Plan(Catalog.here(), lambda job: job.rule in force)
    default = {"extractor": "tiny"} if rule == "store" else {"model": "tiny"}
    default = {"comparison": "scenes"} if rule == "compare" else default | {"dataset": "scenes"}
    wildcards = {key: value for key, value in (default | wildcards).items() if value}
    due = list(plan.due(plan.job(rule, wildcards), {}).values())
    for job in due:
        plan.call(job).write(job.rule, job.out)
    start_forcing([job for job in due if plan.cache.is_forced(job)])
    for job in due:
        forget_scans()  # as in a process of its own
        run_stage(Call.read(job.rule, job.out), 1)
    end_forcing(list(plan.jobs.values()))
    return [job.rule for job in due]


def unpack_release(path, fixture="format-1"):
    """The working folder that a release left; see fixtures/README.md."""
    with tarfile.open(ROOT / f"tests/fixtures/{fixture}.tar.xz") as archive:
        archive.extractall(path, filter="data")
    folder = Workspace(path)
    folder.settings = yaml.safe_load((path / "config/config.yaml").read_text())
    folder.set(models={"m2-small": {"scst": {"temperature": 0}}})  # the changelog's upgrade step
    return folder


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def lines(self):
        return [json.loads(line) for line in self.out.split("\n") if line]

    def jobs(self):
        """The rules that Snakemake ran or planned, with their counts."""
        table = re.search(r"^job +count\n(.*?)^total", self.out + self.err, re.M | re.S)
        if not table:
            return Counter(re.findall(r"^\[\d+/\d+\] (\w+)", self.err, re.M))
        return {k: int(n) for k, n in re.findall(r"^(\w+) +(\d+)$", table[1], re.M)}


TINY = {
    "base": "m2-small",
    "extractor": "tiny",
    "network": MESHED,
    "train": {"epochs": 3, "batch": 20, "rate": 0.01},
    "scst": {"epochs": 0},
}


@functools.cache
def warm_server():
    """Its address. It ends with the tests."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, ROOT / "tests/warm/server.py", str(listener.fileno())],
            env=FIRST_ENVIRONMENT | {"OMP_NUM_THREADS": "1"},
            pass_fds=[listener.fileno()],
        )
    atexit.register(server.kill)
    return f"{folder}/socket"


class Workspace:
    """A user's working folder.

    Unless it is `cold`, its commands and jobs start with their libraries loaded; see warm/.
    """

    def __init__(self, path, showtell=(sys.executable, "-m", "showtell"), cold=False):
        self.path = path
        self.showtell = list(showtell)
        self.settings = {}
        self.cold = cold
        self.environment = dict(os.environ)
        (path / "config").mkdir(parents=True, exist_ok=True)

    def __truediv__(self, name):
        return self.path / name

    def set(self, **changes):
        self.settings = merge(self.settings, changes)
        (self / "config/config.yaml").write_text(yaml.safe_dump(self.settings))

    def describe_scenes(self, backbone, count=40):
        generate(self / "source", count)
        images = json.loads((self / "source/dataset_demo.json").read_text())["images"]
        rows = [(i["filename"], s["raw"], i["split"]) for i in images for s in i["sentences"]]
        with (self / "captions.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "caption", "split"), *rows])
        scenes = {"images": "source/images", "captions": "captions.csv", "shards": 1}
        self.set(
            datasets={"scenes": scenes | {"metrics": ["bleu", "rouge", "cider"]}},
            extractors={"tiny": {"backbone": str(backbone), "grid": 3, "summary": True}},
            models={"tiny": TINY},
            device="cpu",
        )

    def copy(self, path):
        shutil.copytree(self.path, path)
        other = Workspace(path)
        other.set(**self.settings)
        return other

    def command(self, *arguments, ok=True, program=None):
        environment = dict(self.environment)
        # Hugging Face's libraries read their variables when they are imported.
        changed = environment.items() - FIRST_ENVIRONMENT.items()
        if not self.cold and not any(name.startswith("HF_") for name, _ in changed):
            paths = [environment.get("PYTHONPATH"), str(ROOT / "tests/warm")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
            environment["SHOWTELL_WARM"] = warm_server()
        done = subprocess.run(
            [*(program or self.showtell), *map(str, arguments)],
            cwd=self.path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=1500,
        )
        assert (done.returncode == 0) == ok, (done.stdout + done.stderr)[-5000:]
        assert "Traceback" not in done.stderr, done.stderr[-5000:]
        return Result(done.returncode, done.stdout, done.stderr)

    def run(self, *arguments, ok=True):
        # Each job is so small that it is quicker to run two at a time than to share one out.
        return self.command("run", *arguments, "--cores", "2", "--max-threads", "1", ok=ok)

    def snakemake(self, *arguments, ok=True):
        options = ["--cores", "2", "--max-threads", "1"]
        return self.command(*arguments, *options, ok=ok, program=SNAKEMAKE)

    def read(self, name):
        return json.loads((self / name).read_text())


class Server:
    """Serves a folder on loopback, with ranges.

    `cuts` lists where the next answers break off, and `refusals` a status and headers for each.
    """

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self.cuts, self.requests, self.ranges = folder, [], [], True
        self.refusals, outer = [], self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                outer.requests.append((self.path, self.headers["Range"]))
                if outer.refusals and (refusal := outer.refusals.pop(0)):
                    self.send_response(refusal[0])
                    for header in (refusal[1] | {"Content-Length": "0"}).items():
                        self.send_header(*header)
                    return self.end_headers()
                if not (file := folder / self.path.lstrip("/").partition("?")[0]).is_file():
                    return self.send_error(404)
                asked = outer.ranges and self.headers["Range"]
                body = file.read_bytes()[int(asked[6:-1]) if asked else 0 :]
                self.send_response((206 if body else 416) if asked else 200)
                if asked and not body:
                    self.send_header("Content-Range", f"bytes */{file.stat().st_size}")
                self.send_header("Content-Length", str(len(body)))
                self.send_header("ETag", hashlib.sha1(file.read_bytes()).hexdigest())
                self.send_header("X-Repo-Commit", "c" * 40)  # so that it can stand in for the hub
                self.end_headers()
                with suppress(ConnectionError):  # a check only knocks
                    if self.command == "GET":
                        self.wfile.write(body[: outer.cuts.pop(0) if outer.cuts else None])
                return None

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self.http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()


def write_vgg19_weights(path):
    """torchvision's own layers, but for the 500 MB classifier that is never read."""
    from torchvision.models import vgg

    torch.manual_seed(0)
    layers = vgg.make_layers(vgg.cfgs["E"])
    for layer in layers:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(layers.state_dict(prefix="features."), path)
    return layers


def write_frcnn_weights(path, **options):
    from torchvision.models import detection

    torch.manual_seed(0)
    model = detection.fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, **options)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.eps = 1e-12  # as with the published weights
            layer.weight.data.fill_(0.2 if name.endswith("bn3") else 1)  # keeps values in float16
    torch.save(model.state_dict(), path)
    return model.eval()
