"""A user's network, with what the trainer and the search expect around it."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from showtell.config.model import MAX_STEPS
from showtell.config.network_file import blaming
from showtell.errors import ShowtellError
from showtell.nets.protocol import Captions, Images, Step, TeacherForced

METHODS = ("forward", "start", "step", "reorder")


def file_of(kind: type) -> Path:
    with suppress(OSError, TypeError):  # a notebook's class has none
        path = Path(inspect.getfile(kind))
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return Path(kind.__name__)


class OwnNetwork(nn.Module):
    words = None
    rows = None
    width = 512
    max_steps = MAX_STEPS
    hard_attention = False

    def __init__(self, kind: type, features: int, words: int, options: Mapping[str, Any]) -> None:
        super().__init__()
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise ShowtellError(f"a network must be a subclass of torch.nn.Module, not {kind!r}.")
        self.file = file_of(kind)
        name = kind.__name__
        for method in METHODS:
            if getattr(kind, method, None) is getattr(nn.Module, method, None):
                raise ShowtellError(f"{self.file}: {name} lacks `{method}`; see showtell.network.")
        given = "".join(f", {key}={value!r}" for key, value in options.items())
        with blaming(self.file, f"{name}(features, words{given})"):
            self.net: Any = kind(features, words, **options)
        if not any(weight.requires_grad for weight in self.parameters()):
            raise ShowtellError(f"{self.file}: {name} has no parameters to train.")

    def _cast(self, images: Images) -> Images:
        """Stores hold float16."""
        return Images(images.features.to(next(self.parameters()).dtype), images.mask)

    def forward(self, images: Images, captions: Captions) -> TeacherForced:
        return self.net(self._cast(images), captions)

    def start(self, images: Images, explain: bool = False) -> Any:
        return self.net.start(self._cast(images), explain), explain

    def step(self, state: Any, words: Tensor) -> Step:
        inner_state, explain = state
        log_probs, explanation = self.net.step(inner_state, words)
        wanted = explanation.keys() & {"attention", "gates"} if explain else ()
        # A copy, since the search writes into it.
        return Step(log_probs.float().clone(), {key: explanation[key].float() for key in wanted})

    def reorder(self, state: Any, beams: Tensor, images: Tensor | None = None) -> None:
        inner_state, _ = state
        self.net.reorder(inner_state, beams, images)
