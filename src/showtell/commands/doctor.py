"""`showtell doctor`: whether this machine can build some targets, and what to do if not."""

import json
from functools import partial
from pathlib import Path

from showtell.cache.jobs import Job
from showtell.config.catalog import Catalog
from showtell.config.layers import read_settings
from showtell.errors import ShowtellError
from showtell.hardware.machine import usable_cpus
from showtell.planning import checks
from showtell.planning.checks import Check, Finding
from showtell.planning.plan import Plan
from showtell.planning.rules import RULES

DEMO = ["reports/demo_m2-small.html", "reports/demo_soft-small.html"]


def doctor(targets: list[str], configfile: list[Path], cluster: bool, as_json: bool) -> None:
    findings: list[Finding] = []
    try:
        plan = Plan(Catalog.here(*map(read_settings, configfile)))
    except ShowtellError as error:
        findings.append(Finding("settings", "problem", str(error), "Mend them."))
        plan = Plan(Catalog())
        targets = []
    if "demo" in targets:
        targets = [target for target in targets if target != "demo"] + DEMO
    due: dict[Path, Job] = {}
    for target in targets:
        try:
            plan.due(plan.job_at(target), due)
        except ShowtellError as error:
            findings.append(Finding(target, "problem", str(error), "Mend that, and ask again."))
    findings += checks.run(_checks(plan, list(due.values()), bool(targets), cluster))

    ok = all(finding.status != "problem" for finding in findings)
    if as_json:
        rows = [finding._asdict() for finding in findings]
        print(json.dumps({"ok": ok, "findings": rows}, indent=1))
    else:
        for finding in findings:
            print(f"{finding.status:8} {finding.check}: {finding.detail}")
            if finding.remedy:
                print(f"{'':8} {finding.remedy}")
    if not ok:
        raise SystemExit(1)


def _checks(plan: Plan, due: list[Job], targeted: bool, cluster: bool) -> list[Check]:
    computes = any(RULES[job.rule].gpu for job in due) or not targeted
    device = plan.catalog.top.device if computes and not cluster else "auto"
    found: list[Check] = [("python", checks.python), ("torch", partial(checks.torch, device))]
    interpreters = {job.options["python"] for job in due if job.options.get("python")}
    found += [(python, partial(_torch_in, python, device)) for python in sorted(interpreters)]
    found += [
        ("java", checks.java),
        ("disk", partial(checks.disk, plan, due)),
        ("folders", partial(checks.folders, checks.written(due))),
        ("locks", checks.locks),
    ]
    if not cluster:
        found.append(("processes", partial(checks.gpus_for_processes, due, device)))
        found.append(("time", partial(checks.cpu_time, plan, due, usable_cpus())))
    downloads = dict(check for job in due for check in checks.downloads(job))
    return found + list(downloads.items())


def _torch_in(python: str, device: str) -> list[Finding]:
    if Path(python).exists():
        return checks.torch(device, python)
    remedy = "`showtell env detectron2` creates detectron2's environment."
    return [Finding("python", "problem", f"there is no {python}.", remedy)]
