"""A job: one run of one rule, with all that it reads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from showtell.cache.keys import job_key, non_defaults
from showtell.cache.paths import patterns
from showtell.io.files import digest

# What a rule's `settings` argument is called in config/config.yaml, where that is not plain.
_SECTIONS = {"scst": "scst", "weights": "extractor", "check_network": "network"}


@dataclass(frozen=True)
class Source:
    """Something that jobs read and none of them makes, such as the user's captions."""

    about: str  # completes "… changed"
    reader: str  # a name in READERS of planning/sources.py
    arguments: list[Any]


@dataclass(eq=False)
class Job:
    """Its stage gets the wildcards, settings, inputs, options and outputs as arguments, by name."""

    rule: str
    stage: str  # a module of stages/, and its function unless that is `run`
    wildcards: dict[str, Any]

    # What its result depends on.
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: dict[str, "Job | list[Job] | None"] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)  # by the label that records use

    # Where the sources are. They may move without outdating anything.
    files: dict[str, list[str]] = field(default_factory=dict)  # by the setting that names them
    origins: list[Path] = field(default_factory=list)  # those of the files that we build
    places: Source | None = None  # for a job whose output lists paths, and so must follow a move

    options: dict[str, Any] = field(default_factory=dict)  # do not change its result
    links: dict[str, Path] = field(default_factory=dict)  # pages to link to, if they are built
    after: list["Job"] = field(default_factory=list)  # must come first, but are not read
    checks: list[Callable[[], object]] = field(default_factory=list)  # run while planning
    fills_folder: bool = False  # its output x.json stands for the folder x beside it

    @cached_property
    def reads(self) -> list["Job"]:
        """Its inputs as one list."""
        jobs: list[Job] = []
        for value in self.inputs.values():
            if isinstance(value, list):
                jobs += value
            elif value:
                jobs.append(value)
        return jobs

    @cached_property
    def upstream(self) -> list["Job"]:
        """Itself, and every job that leads to it."""
        earlier = (job for read in self.reads for job in read.upstream)
        return [self, *dict.fromkeys(earlier)]

    @cached_property
    def key(self) -> str:
        # Shards share a key, so that their number changes nothing that follows.
        wildcards = {name: str(value) for name, value in self.wildcards.items() if name != "shard"}
        input_keys = list(dict.fromkeys(job.key for job in self.reads))
        return job_key(self.stage, {"wildcards": wildcards} | self.settings, input_keys)

    @cached_property
    def outputs(self) -> dict[str, Path]:
        values = self.wildcards | {"key": self.key[:8]}
        return {name: Path(out.format(**values)) for name, out in patterns(self.rule).items()}

    @property
    def out(self) -> Path:
        return self.outputs["out"]

    def settings_upstream(self) -> dict[str, str]:
        """A digest of each setting that leads to it, to tell later which one has changed."""
        values: dict[str, set[str]] = {}
        for job in self.upstream:
            for name, value in job._dotted_settings.items():
                values.setdefault(name, set()).add(value)
        return {name: digest(sorted(found))[:8] for name, found in values.items()}

    @cached_property
    def _dotted_settings(self) -> dict[str, str]:
        settings = non_defaults(self.settings)
        section = settings.pop("settings", {})
        return dict(_dotted(settings, "")) | dict(_dotted(section, _SECTIONS.get(self.rule, "")))


def _dotted(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _dotted(inner, f"{name}.{key}" if name else key)
    else:
        yield name, digest(value)
