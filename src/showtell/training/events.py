"""Training's figures as TensorBoard events, written as they come."""

import textwrap
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


class Events:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def writing_from(self, step: int) -> Iterator[None]:
        """TensorBoard drops what an earlier attempt wrote from this step on."""
        from torch.utils.tensorboard import SummaryWriter  # a bare GPU machine has no tensorboard

        with _quiet_disk_errors(), SummaryWriter(str(self.folder), purge_step=step) as self.writer:
            yield

    def figures(self, by_step: Mapping[int, Mapping[str, float]]) -> None:
        for step, figures in by_step.items():
            for tag, value in figures.items():
                self.writer.add_scalar(tag, value, step)
        self.writer.flush()

    def captions(self, step: int, by_image: Mapping[str, str]) -> None:
        lines = "\n".join(f"{name}: {caption}" for name, caption in by_image.items())
        text = textwrap.indent(lines, "    ")  # as code, which Markdown leaves as it is
        self.writer.add_text("validation/captions", text, step)
        self.writer.flush()


@contextmanager
def _quiet_disk_errors() -> Iterator[None]:
    """On a full disk the writer's thread would print a traceback. Its caller gets the error too."""
    usual = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        is_the_writers = type(failure.thread).__module__.startswith("tensorboard.")
        if not (is_the_writers and isinstance(failure.exc_value, OSError)):
            usual(failure)

    threading.excepthook = hook
    try:
        yield
    finally:
        threading.excepthook = usual
