"""OpenVINO, which runs a vision transformer on x86 faster than torch does, where it is installed.

A converted model is kept in the user's cache, so that later starts need not load transformers.
"""

import logging
import sys
import threading
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability

from showtell.hardware.kernels import has_bfloat16, prefers_onednn
from showtell.io.files import cache_folder, digest, write_bytes, write_json

PRECISIONS = {"float32": "f32", "bfloat16": "bf16"}

log = logging.getLogger(__name__)


class _Description(BaseModel):
    """What lies beside a converted model."""

    crc32: int
    parameters: int


def has_engine(device: torch.device, precision: str) -> bool:
    fits = prefers_onednn(device) and (precision == "float32" or has_bfloat16(device))
    return fits and bool(find_spec("openvino"))


def import_openvino() -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # it reports to Google
    import openvino

    return openvino


class Engine:
    """Gives each thread a picture of its own, so none waits for another or for a busy core."""

    def __init__(
        self, build: Callable[[], nn.Module], key: object, side: int, precision: str
    ) -> None:
        """`key` must tell apart all that `build` may give. The module returns several tensors."""
        self.ov = import_openvino()
        self.threads = torch.get_num_threads()
        self.core = self.ov.Core()
        self.config = {
            "INFERENCE_PRECISION_HINT": PRECISIONS[precision],
            "ENABLE_CPU_PINNING": False,
        }
        self.config |= {"ENABLE_HYPER_THREADING": True, "INFERENCE_NUM_THREADS": self.threads}
        processor = [
            self.core.get_property("CPU", name)
            for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        name = digest([key, side, precision, self.ov.__version__, processor, get_cpu_capability()])
        self.file = cache_folder() / "openvino" / f"{name}.blob"
        self.about = self.file.with_suffix(".json")
        # The blob is read in place, so it must outlive the model.
        with torch.inference_mode(False):
            self.stored, self.parameters = self._stored() or self._convert(build(), side)
        self.lock = threading.Lock()
        self.queues: dict[int, Any] = {}

    def _stored(self) -> tuple[np.ndarray, int] | None:
        with suppress(OSError, ValueError):  # it is missing or damaged, and is made again
            about = _Description.model_validate_json(self.about.read_bytes())
            blob = np.memmap(self.file, np.uint8, "c")
            if zlib.crc32(blob.data) == about.crc32:
                return blob, about.parameters
        return None

    def _convert(self, module: nn.Module, side: int) -> tuple[np.ndarray, int]:
        log.info("converting the backbone for OpenVINO, once, into %s", self.file)
        example = torch.zeros(1, 3, side, side)
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            model = self.ov.convert_model(torch.export.export(module.eval(), (example,)))
        model.reshape([*example.shape])
        content = self.core.compile_model(model, "CPU", self.config).export_model().getvalue()
        count = sum(weight.numel() for weight in module.parameters())
        try:
            write_bytes(self.file, content)
            write_json(self.about, {"crc32": zlib.crc32(content), "parameters": count})
        except OSError as error:
            log.warning("warning: it will be converted again next time: %s", error)
        return np.frombuffer(bytearray(content), np.uint8), count

    def __call__(self, pixels: Tensor) -> tuple[Tensor, ...]:
        with self.lock:  # a server's threads may share one Captioner
            return self._run(pixels)

    def _run(self, pixels: Tensor) -> tuple[Tensor, ...]:
        # Each stream costs time to set up, and all threads together finish one photo sooner.
        streams = self.threads if len(pixels) > 1 or self.threads in self.queues else 1
        if streams not in self.queues:
            blob = self.ov.Tensor(self.stored, shared_memory=True)
            model = self.core.import_model(blob, "CPU", self.config | {"NUM_STREAMS": streams})
            self.queues = {streams: self.ov.AsyncInferQueue(model, 2 * streams)}
        queue = self.queues[streams]
        found = {}

        def keep(request: Any, place: int) -> None:
            found[place] = [tensor.data.copy() for tensor in request.output_tensors]

        queue.set_callback(keep)
        for place, picture in enumerate(pixels.float().numpy()):
            queue.start_async([np.ascontiguousarray(picture[None])], place)
        queue.wait_all()
        outputs = zip(*(found[place] for place in range(len(pixels))), strict=True)
        return tuple(torch.from_numpy(np.concatenate(parts)) for parts in outputs)
