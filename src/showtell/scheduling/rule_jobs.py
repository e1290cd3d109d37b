"""The `job` that the rules in workflow/rules/ use. Snakemake calls its parts for each job."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from showtell.cache.paths import OUTPUTS, WILDCARDS, output
from showtell.errors import ShowtellError
from showtell.planning.rules import RULES
from showtell.scheduling.pipeline import Pipeline

Wildcards = Any
InputFunction = Callable[[Wildcards], list[str]]


class JobsOf:
    def __init__(self, pipeline: Pipeline, rule: str) -> None:
        self._pipeline = pipeline
        self._rule = rule
        self.needs_network = RULES[rule].network
        # Global constraints would bind the wildcards of users' rules too.
        self.wildcard_constraints = {
            name: allowed for name, allowed in WILDCARDS.items() if f"{{{name}}}" in OUTPUTS[rule]
        }

    def output_of(self, *rules: str) -> InputFunction:
        """The outputs of those jobs of these rules that this job reads. There may be none."""

        def outputs(wildcards: Wildcards) -> list[str]:
            listing = self._pipeline.inputs(self._rule, wildcards)
            return [path for rule in rules for path in listing.outputs.get(rule, [])]

        return outputs

    def files_in(self, *settings: str) -> InputFunction:
        """The user's files and folders that these settings name. There may be none."""

        def files(wildcards: Wildcards) -> list[str]:
            listing = self._pipeline.inputs(self._rule, wildcards)
            return [path for setting in settings for path in listing.files.get(setting, [])]

        return files

    def checks(self, wildcards: Wildcards) -> list[str]:
        """Quick jobs that it does not read, but whose failure would make its long work useless."""
        return self._pipeline.inputs(self._rule, wildcards).checks

    def what_changed(self, wildcards: Wildcards) -> list[str]:
        """If its output is stale, a new file whose name says why. That makes Snakemake run it."""
        return self._pipeline.inputs(self._rule, wildcards).stamp

    def showtell(self, wildcards: Wildcards) -> str:
        return self._pipeline.hand_over(self._rule, wildcards)

    def one_thread(self, wildcards: Wildcards) -> int:
        return self._pipeline.resources.threads(1)

    def many_threads(self, wildcards: Wildcards) -> int:
        return self._pipeline.resources.many_threads(self._processes(wildcards))

    def gpus(self, wildcards: Wildcards) -> int:
        return self._pipeline.resources.gpus(self._rule, self._processes(wildcards))

    def _processes(self, wildcards: Wildcards) -> int:
        return self._pipeline.processes(self._rule, wildcards)

    def megabytes(self, base: int, per_1000_images: float = 0) -> Callable[[Wildcards], int]:
        def megabytes(wildcards: Wildcards) -> int:
            resources = self._pipeline.resources
            need = base + per_1000_images * resources.images(wildcards) / 1000
            need *= self._processes(wildcards)
            return round(need * resources.retries.memory[output(self._rule, **wildcards)])

        return megabytes

    def minutes(self, base: int, per_1000_images: float = 0) -> Callable[[Wildcards, int], int]:
        def minutes(wildcards: Wildcards, attempt: int) -> int:
            return self._pipeline.resources.minutes(wildcards, attempt, base, per_1000_images)

        return minutes

    def scoring_minutes(self, wildcards: Wildcards, attempt: int) -> int:
        return self._pipeline.resources.scoring_minutes(wildcards, attempt)

    def detector_environment(self, wildcards: Wildcards) -> str:
        with suppress(ShowtellError):  # planning tells what is wrong
            if self._pipeline.catalog.extractor(wildcards.extractor).detector == "detectron2":
                return "../../envs/detectron2.yaml"
        return "../../envs/showtell.yaml"
