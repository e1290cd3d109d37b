"""What a piece of work is keyed by: its stage's revision, its settings and its inputs."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from showtell.config.layers import read_settings
from showtell.config.section import Section
from showtell.io.files import digest

# By stage. Raise one, as in {"train.xe": 2}, when a change to its code makes earlier results wrong.
REVISIONS: dict[str, int] = defaultdict(
    lambda: 1, {"decode": 4, "generate.shard": 2, "nearest": 2, "neighbours": 2, "score": 2}
)
FROZEN_DEFAULTS = read_settings(Path(__file__).with_name("defaults.yaml"))


def non_defaults(value: Any) -> Any:
    """Settings as plain data, without those that have their frozen default."""
    if isinstance(value, Section):
        fields = type(value).model_fields
        defaults = {name: field.default for name, field in fields.items()}
        defaults |= FROZEN_DEFAULTS.get(type(value).__name__, {})
        keyed = [(name, setting) for name, setting in value if not fields[name].exclude]
        value = {name: setting for name, setting in keyed if setting != defaults[name]}
    if isinstance(value, dict):
        return {name: non_defaults(setting) for name, setting in value.items()}
    return value


def job_key(stage: str, settings: dict[str, Any], inputs: list[str]) -> str:
    """Known without reading a file. `inputs` are the keys of the jobs that this one reads."""
    return digest([stage, REVISIONS[stage], non_defaults(settings), inputs])


def run_key(stage: str, **read: Any) -> dict[str, Any]:
    """A training run is keyed by the content that it reads, so that it outlives other edits."""
    return {"revision": REVISIONS[stage]} | non_defaults(read)


def revised(name: str, *stages: str) -> str:
    """Crops and rows are keyed by `name`, and by the revisions of the stages that make them."""
    raised = [f".{stage}{REVISIONS[stage]}" for stage in stages if REVISIONS[stage] > 1]
    return name + "".join(raised)
