"""What the command and the user's Snakefile have told Snakemake: settings, and jobs to force."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake.common.configfile import load_configfile
from snakemake.utils import update_config

from showtell.cache.jobs import Job
from showtell.config.layers import read_settings


def is_ours(rule: Any) -> bool:
    """By its parameter, since a module's rules may have any name."""
    return "showtell" in rule.params.keys()  # noqa: SIM118 (`in` would look at the values)


def settings_layers(config: Mapping[str, Any], workflow: Any) -> list[Mapping[str, Any]]:
    """Snakemake has made false of `no` and 1.1 of `1.10`, so plain YAML files are read again."""
    given = workflow.config_settings
    files = [Path(file) for file in (*workflow.configfiles, *given.configfiles)]
    if any(file.suffix == ".json" or b"__use_yte__" in file.read_bytes() for file in files):
        return [config]
    from_files: dict[str, Any] = {}
    for layer in (*map(load_configfile, files), given.config or {}):
        update_config(from_files, layer)
    if from_files != config:  # the Snakefile has changed it, or has given our module another
        return [config]
    return [*map(read_settings, files), given.config or {}]


class ForcedJobs:
    """Those that --forcerun, --force or --forceall name."""

    def __init__(self, workflow: Any) -> None:
        settings = workflow.dag_settings
        named = set(settings.forcerun)
        if settings.forcetargets:
            named |= set(settings.targets)
        self._all = settings.forceall
        self._rules = [rule for rule in workflow.rules if rule.name in named and is_ours(rule)]
        self._files = {Path(os.path.relpath(name)) for name in named}

    def holds(self, job: Job) -> bool:
        if self._all or self._files.intersection(job.outputs.values()):
            return True
        return any(rule.is_producer(str(job.out)) for rule in self._rules)
