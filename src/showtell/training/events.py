"""Training's figures as TensorBoard events, written as they come."""

import textwrap
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.text.metadata import create_summary_metadata
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto


class Events:
    """Unlike torch's writer it has no thread, which would meet a full disk with a traceback."""

    def __init__(self, folder: Path) -> None:
        self.file = folder / f"events.out.tfevents.{time.time_ns()}"

    def _write(self, events: Iterable[dict[str, Any]]) -> None:
        with self.file.open("ab") as file:
            for event in events:
                RecordWriter(file).write(Event(wall_time=time.time(), **event).SerializeToString())

    def start(self, step: int) -> None:
        """TensorBoard then drops what an earlier attempt wrote from this step on."""
        self.file.parent.mkdir(parents=True, exist_ok=True)
        restart = {"step": step, "session_log": {"status": SessionLog.START}}
        self._write([{"file_version": "brain.Event:2"}, restart])

    def figures(self, by_step: Mapping[int, Mapping[str, float]]) -> None:
        self._write(
            {
                "step": step,
                "summary": {"value": [{"tag": t, "simple_value": v} for t, v in of.items()]},
            }
            for step, of in by_step.items()
        )

    def captions(self, step: int, by_image: Mapping[str, str]) -> None:
        lines = "\n".join(f"{name}: {caption}" for name, caption in by_image.items())
        text = textwrap.indent(lines, "    ")  # as code, which Markdown leaves as it is
        value = {"tag": "validation/captions", "tensor": make_tensor_proto(text.encode())}
        value["metadata"] = create_summary_metadata("", "")
        self._write([{"step": step, "summary": {"value": [value]}}])
