"""The row of speed.py that compares two processes of one thread with one process of two."""

import statistics
import time

import torch
from workloads import training_step

from showtell.hardware.devices import CPU
from showtell.training.workers import run_in_processes

STEPS = {"xe": 8, "scst": 3}


def _seconds(device: torch.device) -> dict[str, float]:
    """Of M2's median step in each stage, after one to warm up."""
    medians = {}
    for stage, count in STEPS.items():
        step = training_step("m2", stage, device, "float32")
        taken = []
        for _ in range(1 + count):
            began = time.perf_counter()
            step()
            taken.append(time.perf_counter() - began)
        medians[stage] = statistics.median(taken[1:])
    return medians


def two_against_one() -> str:
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        alone = _seconds(CPU)
        shared = run_in_processes(_seconds, ["cpu", "cpu"], watch=lambda: None)
    finally:
        torch.set_num_threads(before)
    return "; ".join(
        f"{stage} {shared[stage]:.2f} s, {alone[stage] / shared[stage]:.2f}× one process of two "
        f"threads ({alone[stage]:.2f} s)"
        for stage in STEPS
    )
