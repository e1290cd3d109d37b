"""`showtell doctor`: whether this machine can build some targets, and what to do if not."""

import json
import re
from functools import partial
from pathlib import Path

from showtell.cache.jobs import Job
from showtell.cache.paths import OUTPUTS, patterns
from showtell.config.catalog import NAME, Catalog
from showtell.config.layers import read_settings
from showtell.errors import ShowtellError
from showtell.planning import checks
from showtell.planning.checks import Check, Finding
from showtell.planning.plan import Plan
from showtell.planning.resources import GPU_RULES

DEMO = ["reports/demo_m2-small.html", "reports/demo_soft-small.html"]


def doctor(targets: list[str], configfile: list[Path], cluster: bool, as_json: bool) -> None:
    findings: list[Finding] = []
    try:
        plan = Plan(Catalog.here(*map(read_settings, configfile)))
    except ShowtellError as error:
        findings, targets = [Finding("settings", "problem", str(error), "Mend them.")], []
        plan = Plan(Catalog())
    due: dict[Job, None] = {}
    for target in (one for given in targets for one in (DEMO if given == "demo" else [given])):
        try:
            _add_due(plan, _job_of(plan, target), due)
        except ShowtellError as error:
            findings.append(Finding(target, "problem", str(error), "Mend that, and ask again."))
    findings += checks.run(_checks(plan, [*due], bool(targets), cluster))
    ok = all(finding.status != "problem" for finding in findings)
    if as_json:
        print(json.dumps({"ok": ok, "findings": [one._asdict() for one in findings]}, indent=1))
    else:
        for one in findings:
            print(f"{one.status:8} {one.check}: {one.detail}\n{'':9}{one.remedy}".rstrip())
    if not ok:
        raise SystemExit(1)


def _job_of(plan: Plan, target: str) -> Job:
    for rule in OUTPUTS:
        for pattern in patterns(rule).values():
            form = re.sub(r"{(\w+)}", rf"(?P<\1>{NAME})", pattern.replace(".", r"\."))
            if found := re.fullmatch(form, Path(target).as_posix()):
                return plan.job(rule, found.groupdict())
    raise ShowtellError("no rule makes this. A target is a path such as reports/coco_m2.json.")


def _add_due(plan: Plan, job: Job, due: dict[Job, None]) -> None:
    if job not in due and (needed := plan.needs(job)) is not None:
        due[job] = None
        for one in needed:
            _add_due(plan, one, due)


def _checks(plan: Plan, due: list[Job], targeted: bool, cluster: bool) -> list[Check]:
    computes = any(job.rule in GPU_RULES for job in due) or not targeted
    device = plan.catalog.top.device if computes and not cluster else "auto"
    found: list[Check] = [("python", checks.python), ("torch", partial(checks.torch, device))]
    for python in sorted({job.options.get("python") or "" for job in due} - {""}):
        remedy = "`showtell env detectron2` creates detectron2's environment."
        gone = [Finding("python", "problem", f"there is no {python}.", remedy)]
        found.append(
            (python, partial(checks.torch, device, python) if Path(python).exists() else gone.copy)
        )
    found += [("java", checks.java), ("disk", partial(checks.disk, plan, due))]
    found += [("folders", partial(checks.folders, checks.written(due))), ("locks", checks.locks)]
    return [*found, *dict(one for job in due for one in checks.downloads(job)).items()]
