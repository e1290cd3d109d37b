"""Time each workload beside its peers: python benchmarks/speed.py [--device cuda] [WORD…]

Words choose the rows whose names hold them. It runs from the source tree, installed or not.
"""

import argparse
import math
import os
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "src"))

import peers
import torch
import workloads as w
from timing import in_turns, new_process
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from showtell.errors import exit_on_error
from showtell.hardware.devices import describe, pick_device
from showtell.hardware.kernels import has_bfloat16
from showtell.io.files import cache_folder
from showtell.io.streams import prefetched

BACKBONES = {"vgg19": 16, "dinov2-small": 64, "siglip-base": 32}  # and the photos that each reads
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
    work = ROWS[row]
    name = ROWS[row].args[0]
    if name == "m2" and "scst" not in work.args:
        theirs = peers.authors_search if work.func is w.search else peers.authors_step
        return {"the authors' code": (theirs, "float32")}
    if name == "transformer":
        theirs = ["float32"] if precision == "float32" else []
        if precision == precisions(device)[-1]:  # their fastest against our fastest
            theirs.append("int8")
        return {f"CTranslate2 {p}": (partial(peers.ctranslate2, work.args[1]), p) for p in theirs}
    if work.func is not w.extraction:
        return {}
    if name == "vgg19" or device.type == "cuda":
        return {"an eager loop": (partial(peers.eager, *work.args), "float32")}
    found = {f"OpenVINO {precision}": (partial(peers.openvino, *work.args), precision)}
    if precision == "float32":  # it has no bfloat16 for a CPU
        found["ONNX Runtime"] = partial(peers.onnxruntime, *work.args), precision
    return found


def precisions(device: torch.device) -> list[str]:
    return ["float32", "bfloat16"] if has_bfloat16(device) else ["float32"]


def gigaflops(row: str, device: torch.device) -> float:
    """Counted on torch's plain kernels, which are the ones that its counter knows."""
    os.environ["SHOWTELL_PLAIN"] = "1"
    work = ROWS[row](device, "float32")
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        work()
    return counter.get_total_flops() / 1e9


def print_row(row: str, device: torch.device) -> None:
    with new_process() as process:
        flops = process.submit(gigaflops, row, device).result()
        set_ups = {}
    for precision in precisions(device):
        set_ups[precision] = partial(ROWS[row], device, precision)
        set_ups[f"{precision} product"] = partial(w.product, device, precision)
        for peer, (set_up, their_precision) in peers_of(row, precision, device).items():
            set_ups[peer] = partial(set_up, device, their_precision)
    found, skipped = in_turns(set_ups, device)
    for precision in precisions(device):
        seconds, peak = found[precision]
        rate = 2 * w.SIDE**3 / 1e9 / found[f"{precision} product"].seconds
        against = [
            f"{peer} skipped: {skipped[peer]}"
            if peer in skipped
            else f"{found[peer].seconds / seconds:.2f}× {peer} ({found[peer].seconds:.2f} s)"
            for peer in peers_of(row, precision, device)
        ]
        share = f"{flops / seconds / rate:.0%} of {rate:.0f}"
        line = f"{row:36}{precision:10}{seconds:8.3f}{share:>16}{peak / 1e9:9.2f}"
        print(f"{line}  {'; '.join(against)}", flush=True)


def waiting_share(name: str, device: torch.device) -> float:
    """Of the trainer's time, what it spends waiting for its next batch from disk."""
    trainer = w.trainer_of(name, "xe", device, "auto")
    waited = 0.0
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
    options = parser.parse_args()
    device = pick_device(options.device)
    # Of the user's cache only the jars are read: no converted model, and no parse.
    os.environ.setdefault("SHOWTELL_CORENLP", str(cache_folder() / "spice"))
    os.environ["SHOWTELL_CACHE"] = w.SCRATCH.name
    deadline = time.monotonic() + 60 * options.minutes

    def chosen(name: str) -> bool:
        wanted = not options.words or any(word in name for word in options.words)
        if late := wanted and time.monotonic() > deadline:
            print(f"{name:36}not run: out of time")
        return wanted and not late

    print(f"{describe(device)}, torch {torch.__version__}")
    print(f"{'work':36}{'precision':10}{'seconds':>8}{'of the GFLOP/s':>16}{'peak GB':>9}  against")
    for row in filter(chosen, ROWS):
        print_row(row, device)
    if device.type == "cpu":
        import commands
        import processes

        for name, row in {
            "training beside a busy process": commands.beside_a_busy_process,
            "M2 steps, two processes": processes.two_against_one,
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
