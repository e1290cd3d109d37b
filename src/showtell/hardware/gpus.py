"""Which GPUs there are, and whether torch can use them.

Run as a script, it prints that as JSON. So it imports nothing of showtell's, and torch only late.
"""

import json
import os
import subprocess
import warnings
from contextlib import suppress
from pathlib import Path

REINSTALL = (
    "For a V100, a GTX 1080 Ti or an older card, or a driver before 580, run `make install "
    "TORCH=cu126`; for newer ones, `make install TORCH=cu130`. Without a checkout, install torch "
    "and torchvision with `--index-url https://download.pytorch.org/whl/cu126`, or cu130."
)


def listed_gpus() -> list[str]:
    """The GPUs that the driver shows this process, whether or not torch can use them."""
    found = [path.name for path in Path("/dev").glob("nvidia[0-9]*")]
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        lines = subprocess.check_output(query, text=True, timeout=10).strip().splitlines()
        found = [", driver ".join(line.rsplit(", ", 1)) for line in lines]
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return found
    return found[: sum(entry.strip() not in ("", "-1") for entry in visible.split(","))]


def why_no_gpu() -> str | None:
    """Why torch finds no GPU, or None if the machine really has none."""
    import torch

    if not (listed := listed_gpus()):
        return None
    build = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
    return f"torch {torch.__version__} {build}, and cannot use {listed[0]}.\n{REINSTALL}"


def gpu_fault(index: int) -> str | None:
    """Why a GPU cannot run a kernel, if so. torch lists even those that it has no code for."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(8, 8, device=f"cuda:{index}")
            (ones @ ones).sum().item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        taken = any(word in cause for word in ("out of memory", "busy"))
        remedy = "See with `nvidia-smi` what is using it." if taken else REINSTALL
        return f"torch {torch.__version__} cannot run on GPU {index}: {cause}.\n{remedy}"
    return None


if __name__ == "__main__":
    import torch
    import torchvision  # noqa: F401  (it fails to load beside another build of torch)

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    faults = [gpu_fault(index) for index in range(count)] or [*filter(None, [why_no_gpu()])]
    gpus = [[fault or torch.cuda.get_device_name(i), not fault] for i, fault in enumerate(faults)]
    print(json.dumps({"torch": torch.__version__, "gpus": gpus}))
