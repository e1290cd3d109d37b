"""Whether this machine can do a plan's jobs, found out before the first of them."""

import json
import logging
import math
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from showtell.cache.jobs import Job
from showtell.errors import ShowtellError, refuse
from showtell.hardware import gpus
from showtell.io.download import FAILURES, is_url, may_pass, open_url
from showtell.io.files import cache_folder
from showtell.io.locks import try_lock
from showtell.metrics.java import INSTALL, JavaError, java_version
from showtell.metrics.spice import missing_jars
from showtell.planning.disk import gigabytes
from showtell.planning.plan import Plan
from showtell.planning.resources import GPU_RULES
from showtell.pretrained.locate import is_hub_name, locate

SECONDS = 15  # for all the checks, which run side by side
FULL = 1e-6  # gigabytes
FOLDERS = [*map(Path, ("downloads", "work", "features", "models", "reports", "logs"))]

log = logging.getLogger(__name__)


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "problem"]  # with a problem, a target cannot be built
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.check}: {self.detail} {self.remedy}".rstrip()


Check = tuple[str, Callable[[], list[Finding]]]


def run(checks: Iterable[Check]) -> list[Finding]:
    """In threads that can be left behind: a look-up of a host or a dead mount may never return."""
    results: list[list[Finding]] = []
    threads = []

    def one(number: int, name: str, check: Callable[[], list[Finding]]) -> None:
        try:
            results[number] = check()
        except (OSError, ShowtellError) as error:
            results[number] = [Finding(name, "problem", str(error))]

    for number, (name, check) in enumerate(checks):
        late = Finding(name, "warning", f"no answer within {SECONDS} s.", "Try again later.")
        results.append([late])
        threads.append(threading.Thread(target=one, args=(number, name, check), daemon=True))
        threads[-1].start()
    deadline = time.monotonic() + SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return [finding for found in results for finding in found]


def before_a_run(plan: Plan, due: list[Job], elsewhere: bool) -> None:
    """The quick checks. `elsewhere`: jobs run on other nodes, or with another torch."""
    rules, device = {job.rule for job in due}, plan.catalog.top.device
    checks: list[Check] = [("disk", partial(disk, plan, due)), ("folders", folders)]
    checks += [one for job in due if job.rule == "download" for one in downloads(job)]
    if rules & {"score", "score_val"} and not elsewhere:
        checks.append(("java", java))
    if rules & GPU_RULES and device != "cpu" and not elsewhere:
        checks += [("gpu", partial(torch, device))] * (device == "cuda" or bool(gpus.listed_gpus()))
    findings = run(checks)
    for finding in findings:
        if finding.status == "warning" or (
            finding[:2] == ("disk", "ok") and "need" in finding.detail
        ):
            log.warning("%s%s", "warning: " * (finding.status == "warning"), finding)
    refuse("this run could not end", [str(one) for one in findings if one.status == "problem"])


def python() -> list[Finding]:
    about = f"{platform.python_version()} on {platform.system()} {platform.machine()}."
    if sys.platform == "win32":
        return [Finding("python", "problem", about, "The workflow needs a shell: use WSL 2.")]
    return [Finding("python", "ok", about)]


def torch(device: str, interpreter: str = sys.executable) -> list[Finding]:
    """In a child, which a broken driver may crash. `device` is what the jobs here will ask for."""
    done = subprocess.run(
        [interpreter, "-P", gpus.__file__], capture_output=True, text=True, timeout=600
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
        return [Finding("torch", "problem", f"it fails in {interpreter}: {cause}.", gpus.REINSTALL)]
    found = json.loads(done.stdout.splitlines()[-1])
    findings = [Finding("torch", "ok", f"{found['torch']}, in {interpreter}.")]
    lacking = device == "cuda" and not any(works for _, works in found["gpus"])
    for text, works in found["gpus"]:
        if works:
            findings.append(Finding("gpu", "ok", f"{text} runs a kernel."))
        else:
            detail, _, remedy = text.partition("\n")
            findings.append(Finding("gpu", "problem" if lacking else "warning", detail, remedy))
    if lacking and not found["gpus"]:
        remedy = "Choose `device: cpu`; or, if jobs go to a cluster, give `doctor` --cluster."
        findings.append(Finding("gpu", "problem", "`device: cuda`, but there is none.", remedy))
    elif not found["gpus"]:
        findings.append(Finding("gpu", "ok", "none here."))
    return findings


def java() -> list[Finding]:
    try:
        return [Finding("java", "ok", f"version {java_version()} runs.")]
    except JavaError as error:
        detail = f"{str(error).removesuffix(INSTALL)}Reports will lack METEOR and SPICE."
        return [Finding("java", "warning", detail, INSTALL)]


def _existing(folder: Path) -> Path:
    """The folder, or the one in which it will be made."""
    return next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))


def disk(plan: Plan, due: list[Job]) -> list[Finding]:
    """For each file system: people link the large folders to other disks."""
    places = {os.stat(path).st_dev: path for path in map(_existing, FOLDERS[::-1])}
    least, most = defaultdict[int, float](float), defaultdict[int, float](float)
    for job in [*plan.jobs.values()]:
        device = os.stat(_existing(Path("downloads" if job.rule == "download" else "work"))).st_dev
        low, high = gigabytes(plan.catalog, job)
        least[device] += low * (job in due)
        most[device] += high
    findings, remedy = [], "Free some space, or link work/ and downloads/ to a larger disk."
    for device, path in places.items():
        free = shutil.disk_usage(path).free / 1e9
        detail = f"{free:.1f} GB are free at {path.resolve()}."
        if most[device]:
            detail = (
                f"these targets need up to about {math.ceil(most[device])} GB of disk; {detail}"
            )
        if free < max(least[device], FULL):
            cause = (
                "the disk is full" if free < FULL else f"at least {least[device]:.1f} GB are needed"
            )
            findings.append(Finding("disk", "problem", f"{cause}: {detail}", remedy))
        elif free < max(most[device], 0.1):
            findings.append(Finding("disk", "warning", detail, remedy))
        else:
            findings.append(Finding("disk", "ok", detail))
    return findings


def folders(more: Iterable[Path] = ()) -> list[Finding]:
    """Write access, by writing."""
    findings = []
    for folder in dict.fromkeys(_existing(path).resolve() for path in (*FOLDERS, *more)):
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            remedy = "Work in a folder of your own; SHOWTELL_CACHE moves the cache."
            detail = f"cannot write in {folder}: {error.strerror}."
            findings.append(Finding("folders", "problem", detail, remedy))
    return findings or [Finding("folders", "ok", "all can be written.")]


def locks() -> list[Finding]:
    with suppress(OSError), tempfile.TemporaryDirectory(dir=_existing(Path("work"))) as folder:
        if lock := try_lock(Path(folder, "lock")):
            lock.release()
            lease = lock.lock_file.endswith(".lease")
            detail = "this file system has none across nodes, so leases are used." if lease else ""
            return [Finding("locks", "ok", detail or "they work.")]
    return [Finding("locks", "problem", "none could be taken.", "Work in a folder with room.")]


def address(url: str, remedy: str, needed: bool = True) -> list[Finding]:
    try:
        open_url(url, SECONDS / 2).close()
    except FAILURES as error:
        stops = needed and not may_pass(error)
        cause = getattr(error, "reason", error) if type(error) is urllib.error.URLError else error
        return [Finding("download", "problem" if stops else "warning", f"{url}: {cause}.", remedy)]
    return [Finding("download", "ok", f"{url} answers.")]


def downloads(job: Job) -> list[Check]:
    """Of what this job would fetch."""
    if job.rule == "download":
        source, folder = job.options["source"], job.out.with_suffix("")
        if folder.exists() or (source.url and (folder.parent / source.file).exists()):
            return []
        if not source.url:
            remedy = source.note or f"Put its files in {folder}."
            lacks = Finding("download", "problem", f"{folder} has no address.", remedy)
            return [(str(folder), lambda: [lacks])]
        remedy = (
            f"Get {source.file} yourself and put it in {folder.parent.absolute()}. {source.note}"
        )
        return [(source.url, partial(address, source.url, remedy.rstrip()))]
    if job.rule == "spice_jars":
        return [("SPICE's jars", _jars)]
    wanted = [source[1] for source in job.sources.values() if source[0] == "pretrained"]
    return [(source, partial(_weights, source)) for source in wanted]


def _jars() -> list[Finding]:
    with suppress(JavaError):
        remedy = "Reports will lack SPICE. SHOWTELL_MAVEN may name a mirror of Maven Central."
        return [
            one for url in [*missing_jars().values()][:1] for one in address(url, remedy, False)
        ]
    return []


def _weights(source: str) -> list[Finding]:
    with suppress(ShowtellError):
        if locate(source, offline=True).exists():
            return [Finding("download", "ok", f"{source} is here.")]
    remedy = "Run `showtell fetch` where there is a network, or name a local copy in the settings."
    if is_url(source):
        return address(source, remedy) + [f for f in folders([cache_folder()]) if f.remedy]
    if not is_hub_name(source):
        return [Finding("download", "problem", f"{source}: no such weights.", "Check the path.")]
    from huggingface_hub import constants, get_token, hf_hub_url

    if constants.HF_HUB_OFFLINE:
        return [Finding("download", "problem", f"{source}: HF_HUB_OFFLINE is set.", remedy)]
    # It is asked without the user's token, which may open what this request cannot.
    return address(hf_hub_url(source, "config.json"), remedy, needed=not get_token())
