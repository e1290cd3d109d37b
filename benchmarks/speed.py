"""Time each workload in a process of its own: python benchmarks/speed.py [--device cuda] [WORD…]

Words choose the rows whose names hold them. It runs from the source tree, installed or not.
"""

import argparse
import json
import math
import os
import resource
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

import peers
import torch
import workloads as w
from torch.utils.flop_counter import FlopCounterMode

from showtell.errors import exit_on_error
from showtell.hardware.crowding import yield_when_crowded
from showtell.hardware.devices import describe, pick_device
from showtell.hardware.kernels import for_inference, has_bfloat16
from showtell.hardware.machine import keep_freed_memory
from showtell.io.files import cache_folder
from showtell.io.streams import prefetched

BACKBONES = {"vgg19": 16, "dinov2-small": 64, "siglip-base": 16}  # and the photos that each reads
ROWS = {
    "M2 beam 5, 10 images, 20 steps": partial(w.search, "m2", 10),
    **{f"transformer beam 5, {n} images": partial(w.search, "transformer", n) for n in (10, 50)},
    "M2 XE step, 50 captions": partial(w.training_step, "m2", "xe"),
    "M2 SCST step, 10 images": partial(w.training_step, "m2", "scst"),
    "soft step, 64 captions": partial(w.training_step, "soft", "xe"),
    "soft beam 5, 100 images, 20 steps": partial(w.search, "soft", 100),
    **{f"{b}, {n} JPEGs to store": partial(w.extraction, b, n) for b, n in BACKBONES.items()},
}


def peers_of(row: str, precision: str, device: torch.device) -> dict[str, tuple]:
    """By name: how each sets up this row's work, and the precision that it is given."""
    work, name = ROWS[row], ROWS[row].args[0]
    if work.func is w.search and name == "m2":
        return {"the authors' code": (peers.authors, "float32")}
    if name == "transformer":
        own = ["float32"] * (precision == "float32")
        own += ["int8"] * (precision == precisions(device)[-1])  # against our best
        return {f"CTranslate2 {p}": (partial(peers.ctranslate2, work.args[1]), p) for p in own}
    if work.func is not w.extraction:
        return {}
    if name == "vgg19" or device.type == "cuda":
        return {"an eager loop": (partial(peers.eager, *work.args), "float32")}
    found = {f"OpenVINO {precision}": (partial(peers.openvino, *work.args), precision)}
    if precision == "float32":  # it has no bfloat16 for a CPU
        found["ONNX Runtime"] = partial(peers.onnxruntime, *work.args), precision
    return found


def median_seconds(work: w.Work, device: torch.device, budget: float = 3.0) -> float:
    """After one run to warm up: at least three runs, and more while the budget lasts."""
    times: list[float] = []
    while len(times) < 4 or (sum(times[1:]) < budget and len(times) < 16):
        began = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def precisions(device: torch.device) -> list[str]:
    return ["float32"] + ["bfloat16"] * has_bfloat16(device)


def matrix_rate(device: torch.device, precision: str) -> float:
    """GFLOP/s of a 2048² product, by the fastest kernel that we know."""
    layer = for_inference(torch.nn.Linear(2048, 2048), device, precision)
    x = torch.randn(2048, 2048).to(layer.weight)
    return 2 * 2048**3 / 1e9 / median_seconds(lambda: layer(x), device, 1)


def gigaflops(row: str, device: torch.device) -> float:
    """Counted on torch's plain kernels, which are the ones that its counter knows."""
    os.environ["SHOWTELL_PLAIN"] = "1"
    work = ROWS[row](device, "float32")
    with (
        FlopCounterMode(display=False) as counter,
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
    ):
        work()
    return counter.get_total_flops() / 1e9


def measure(row: str, precision: str, device: torch.device) -> dict[str, float]:
    keep_freed_memory()
    seconds = median_seconds(ROWS[row](device, precision), device)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    found = {
        "seconds": seconds,
        "peak": torch.cuda.max_memory_allocated() if device.type == "cuda" else peak,
    }
    return found | ({"gigaflops": gigaflops(row, device)} if precision == "float32" else {})


def peer_seconds(row: str, precision: str, peer: str, device: torch.device) -> float | str:
    set_up, own = peers_of(row, precision, device)[peer]
    try:
        return median_seconds(set_up(device, own), device)
    except ImportError as error:
        return str(error)


def mean_step(kind: str, device: torch.device) -> float:
    """A mean, since it is the rare long wait that costs."""
    keep_freed_memory()
    if kind == "ours":  # as in a job
        yield_when_crowded()
    step, count = w.training_step("m2-small", "xe", device, "auto"), 0
    for _ in range(4):
        step()
    began = time.perf_counter()
    while (taken := time.perf_counter() - began) < 5:
        step()
        count += 1
    return taken / count


def waiting_share(name: str, device: torch.device) -> float:
    """Of the trainer's time, what it spends waiting for its next batch from disk."""
    trainer, waited = w.trainer_of(name, "xe", device, "auto"), 0.0
    batches = prefetched(trainer.phase.load, trainer.phase.batcher.epoch(0)[:11])
    trainer.step(next(batches))
    began = asked = time.perf_counter()
    for batch in batches:
        waited += time.perf_counter() - asked
        trainer.step(batch)
        asked = time.perf_counter()
    return waited / (asked - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--minutes", type=float, default=math.inf, help="start no row after this")
    parser.add_argument("--one", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    device = pick_device(options.device)
    if options.one:
        kind, *given = options.one
        one = {"ours": measure, "peer": peer_seconds, "step": mean_step}[kind]
        print(json.dumps(one(*given, device=device)))
        return
    # Of the user's cache only the jars are read: no converted model, and no parse.
    os.environ.setdefault("SHOWTELL_CORENLP", str(cache_folder() / "spice"))
    os.environ["SHOWTELL_CACHE"] = w.SCRATCH.name

    def in_a_process(*one: str, **variables: str):
        command = [sys.executable, __file__, "--device", options.device, "--one", *one]
        printed = subprocess.check_output(command, env=os.environ | variables)
        return json.loads(printed.splitlines()[-1])

    deadline = time.monotonic() + 60 * options.minutes

    def chosen(name: str) -> bool:
        wanted = not options.words or any(word in name for word in options.words)
        if late := wanted and time.monotonic() > deadline:
            print(f"{name:36}not run: out of time")
        return wanted and not late

    rates = {precision: matrix_rate(device, precision) for precision in precisions(device)}
    print(f"{describe(device)}, torch {torch.__version__}")
    print("matrix product:", ", ".join(f"{rate:.0f} GFLOP/s in {p}" for p, rate in rates.items()))
    print(f"{'work':36}{'precision':10}{'seconds':>8}{'of rate':>9}{'peak GB':>9}  against")
    for row in filter(chosen, ROWS):
        flops, theirs = 0.0, {}
        for precision, rate in rates.items():
            found = in_a_process("ours", row, precision)
            seconds, flops = found["seconds"], found.get("gigaflops", flops)
            share, peak, against = flops / seconds / rate, found["peak"] / 1e9, []
            for peer in peers_of(row, precision, device):
                theirs[peer] = taken = theirs.get(peer) or in_a_process(
                    "peer", row, precision, peer
                )
                skipped = isinstance(taken, str)
                against.append(
                    f"{peer} skipped: {taken}"
                    if skipped
                    else f"{taken / seconds:.2f}× {peer} ({taken:.2f} s)"
                )
            line = f"{row:36}{precision:10}{seconds:8.3f}{share:9.0%}{peak:9.2f}"
            print(f"{line}  {'; '.join(against)}", flush=True)
    if device.type == "cpu":
        import commands

        for name, row in {
            "training beside a busy process": lambda: commands.beside_a_busy_process(
                lambda kind, threads: in_a_process("step", kind, OMP_NUM_THREADS=threads)
            ),
            "caption, one photo": commands.first_caption,
            "planning after an edit, 80,000": commands.planning,
            "Flickr8k m2-small, photos to report": commands.whole_run,
        }.items():
            if chosen(name):
                print(f"{name:36}{row()}", flush=True)
    for name in ("m2", "soft") if chosen("waiting") else ():
        print(f"waiting for data, {name}: {waiting_share(name, device):.2%} of a step")


if __name__ == "__main__":
    with exit_on_error():
        main()
