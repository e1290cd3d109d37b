"""What a job lists as its inputs, so that Snakemake starts just the jobs that are stale.

| A job that is       | Lists                                                                    |
|---------------------|--------------------------------------------------------------------------|
| fresh               | its inputs as `ancient()`: the graph is whole, and no file's time counts |
| stale               | its inputs, and a stamp that is newer than its output                    |
| after a user's rule | its inputs plainly. If started, it looks whether anything has changed    |
"""

import os
import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from snakemake.io import ancient

from showtell.cache.calls import Call
from showtell.cache.jobs import Job
from showtell.cache.paths import output, patterns, record_of, rule_of
from showtell.errors import ShowtellError
from showtell.planning.plan import Plan
from showtell.scheduling import stamps
from showtell.scheduling.command_line import is_ours
from showtell.scheduling.users_rules import UsersRules, as_snakemake_has_it

UNQUOTABLE = set("{}'\"$`\\")  # Snakemake takes these for wildcards, or hands them to a shell


@dataclass
class Listing:
    outputs: dict[str, list[str]] = field(default_factory=dict)  # of other jobs, by their rule
    files: dict[str, list[str]] = field(default_factory=dict)  # by the setting that names them
    checks: list[str] = field(default_factory=list)
    stamp: list[str] = field(default_factory=list)


class Inputs:
    def __init__(self, plan: Plan, users_rules: UsersRules, workflow: Any) -> None:
        self.refused: dict[Path, str] = {}  # under --keep-going: why a job cannot be planned
        self._plan = plan
        self._users_rules = users_rules
        self._workflow = workflow
        self._inspecting = workflow.executor_plugin is None  # as under --dag or --summary
        self._listings: dict[Path, Listing] = {}
        self._due: dict[Path, Job] = {}
        # Stale, but read only by fresh jobs: most often, deleted from work/.
        self._unneeded: set[Path] = set()
        # Snakemake asks about a job once, and takes its targets in any order. A job that two of
        # them share must by then know the checks of both.
        for target in sorted(workflow.dag.targetfiles):
            with suppress(ShowtellError):  # not ours, or told when Snakemake asks about it
                plan.due(plan.job_at(target), self._due)

    def of(self, rule: str, wildcards: Mapping[str, str]) -> Listing:
        out = output(rule, **wildcards)
        if out not in self._listings:
            self._refuse_prefix(out)
            self._listings[out] = self._plan_and_list(rule, wildcards)
        return self._listings[out]

    def _plan_and_list(self, rule: str, wildcards: Mapping[str, str]) -> Listing:
        out = output(rule, **wildcards)
        try:
            return self._list(self._plan.job(rule, wildcards))
        except ShowtellError as error:
            if self._is_users_file(rule, wildcards):
                # An input that does not exist makes Snakemake pass over our rule.
                return Listing(stamp=[str(stamps.path(out, str(error)))])
            if self._inspecting or not self._workflow.execution_settings.keep_going:
                raise
            self.refused[out] = str(error)
            return Listing(stamp=stamps.write([out], "it cannot be planned"))

    def _is_users_file(self, rule: str, wildcards: Mapping[str, str]) -> bool:
        """Users' own files may have names like ours, such as reports/summary.csv."""
        outputs = [pattern.format(**wildcards) for pattern in patterns(rule).values()]
        if any(map(self._users_rules.output_holding, outputs)):
            return True
        out = output(rule, **wildcards)
        is_known = out in self._plan.jobs or record_of(out).exists()
        return not is_known and any(map(os.path.exists, outputs))

    def _refuse_prefix(self, out: Path) -> None:
        if not any(is_ours(rule) and rule.is_producer(str(out)) for rule in self._workflow.rules):
            raise ShowtellError(
                "showtell's rules cannot take a `prefix:` or other outputs: its settings, records "
                "and saved work name files by their place in the working folder. Leave it out, "
                "or move the whole run with --directory."
            )

    def _list(self, job: Job) -> Listing:
        plan = self._plan
        is_needed = job.out in self._due or job.out not in self._unneeded
        reason = plan.why_stale(job) if is_needed else None
        if not (reason or (is_needed and self._needs_deleted_work(job))):
            return self._list_at_rest(job)

        needed = plan.needs(job)
        checks = [check for check in plan.checks_before(job) if check not in needed]
        for earlier in needed + checks:
            plan.due(earlier, self._due)  # so that a mistake further up refuses this job too
        listing = self._listing(job, {earlier: _outputs(earlier) for earlier in needed})
        listing.checks = [str(check.out) for check in checks]
        if reason:
            listing.stamp = stamps.write(list(job.outputs.values()), reason)
        return listing

    def _needs_deleted_work(self, job: Job) -> bool:
        """Whether a user's rule is about to outdate a fresh job whose inputs are gone."""
        if not self._users_rules.come_before(job):
            return False
        if all(self._is_fresh(earlier) for earlier in self._plan.dependencies(job)):
            return False
        return self._users_rules.will_change(job)

    def _list_at_rest(self, job: Job) -> Listing:
        paths = {}
        for earlier in self._plan.dependencies(job):
            is_fresh = self._is_fresh(earlier)
            if is_fresh and self._users_rules.come_before(earlier):
                paths[earlier] = _outputs(earlier)
            elif is_fresh:
                paths[earlier] = [ancient(path) for path in _outputs(earlier)]
            elif self._inspecting:
                # A run leaves this edge out. If another target needed the earlier job, Snakemake
                # would not look at anything after this one, and so pass over stale jobs.
                self._unneeded.add(earlier.out)
                paths[earlier] = [ancient(path) for path in _outputs(earlier)]
        return self._listing(job, paths)

    def _is_fresh(self, job: Job) -> bool:
        with suppress(ShowtellError):
            return not self._plan.why_stale(job)
        return False

    def _listing(self, job: Job, paths: dict[Job, list[str]]) -> Listing:
        outputs: dict[str, list[str]] = defaultdict(list)
        origins = {}
        for earlier, listed in paths.items():
            if earlier.out in job.origins:
                origins[earlier.out] = listed
            if earlier.out not in job.origins or earlier in job.reads:
                outputs[earlier.rule] += listed
        files: dict[str, list[str]] = defaultdict(list)
        for setting, named in job.files.items():
            for path in named:
                files[setting] += origins.get(Path(path)) or self._users_file(path)
        return Listing(outputs, files)

    def _users_file(self, named: str) -> list[str]:
        if made := self._users_rules.output_holding(named):
            return [made]
        # Its content is watched in any case. It is listed only where Snakemake can bear that.
        path = as_snakemake_has_it(named)
        if not os.path.exists(path) or rule_of(path) or UNQUOTABLE.intersection(path):
            return []
        if os.path.getmtime(path) > time.time():  # Snakemake would delete the job's output
            return []
        return [ancient(path)]

    def call(self, out: Path) -> Call:
        """What the job's process needs, once Snakemake starts it."""
        if out in self.refused:
            return Call(error=self.refused[out])
        job = self._plan.jobs[out]
        call = self._plan.call(job)
        call.stamp = next(map(Path, self._listings[out].stamp), None)
        if not self._plan.why_stale(job):
            awaited = [step for step in job.upstream if self._users_rules.come_before(step)]
            call.fresh_unless = {
                label: source for step in awaited for label, source in step.sources.items()
            }
        return call


def _outputs(job: Job) -> list[str]:
    return [str(path) for path in job.outputs.values()]
