"""Whether this machine can do a plan's jobs, found out before the first of them."""

import json
import logging
import math
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import time
import urllib.error
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from showtell.cache.jobs import Job
from showtell.errors import ShowtellError, refuse
from showtell.hardware import gpus
from showtell.io.download import BUSY, FAILURES, is_url, open_url
from showtell.io.files import cache_folder
from showtell.io.locks import try_lock
from showtell.metrics.java import INSTALL, JavaError, java_version
from showtell.metrics.spice import missing_jars
from showtell.planning.disk import space_for
from showtell.planning.duration import time_on_cpu
from showtell.planning.plan import Plan
from showtell.planning.rules import RULES
from showtell.pretrained.hub import config_name
from showtell.pretrained.locate import is_hub_name, locate

SECONDS = 15  # for all the checks, which run side by side
TIMED_OUT = "timed out after {} s."
FULL = 1e-6  # gigabytes

log = logging.getLogger(__name__)


Status = Literal["ok", "warning", "problem"]  # with a problem, a target cannot be built


class Finding(NamedTuple):
    check: str
    status: Status
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.check}: {self.detail} {self.remedy}".rstrip()


Check = tuple[str, Callable[[], list[Finding]]]


def run(checks: Iterable[Check]) -> list[Finding]:
    """In threads that can be left behind: a look-up of a host or a dead mount may never return."""
    results: list[list[Finding]] = []
    threads = []

    def run_check(number: int, name: str, check: Callable[[], list[Finding]]) -> None:
        try:
            results[number] = check()
        except Exception as error:  # or it would pass for a check that did not answer
            results[number] = [Finding(name, "problem", f"{error}", "Mend that, and ask again.")]

    for number, (name, check) in enumerate(checks):
        status: Status = "problem" if is_url(name) else "warning"
        results.append([Finding(name, status, TIMED_OUT.format(SECONDS), "Try again later.")])
        thread = threading.Thread(target=run_check, args=(number, name, check), daemon=True)
        thread.start()
        threads.append(thread)
    deadline = time.monotonic() + SECONDS
    for thread in threads:
        thread.join(deadline - time.monotonic())
    return [finding for found in results for finding in found]


def before_a_run(plan: Plan, due: list[Job], elsewhere: bool, keep_going: bool) -> None:
    """The quick checks. `elsewhere`: jobs run on other nodes, or with another torch."""
    rules = {job.rule for job in due}
    device = plan.catalog.top.device
    checks: list[Check] = [
        ("disk", partial(disk, plan, due)),
        ("folders", partial(folders, written(due))),
    ]
    for job in due:
        if job.rule == "download":
            checks += downloads(job)
    if rules & {"score", "score_val"} and not elsewhere:
        checks.append(("java", java))
    may_take_gpu = any(RULES[rule].gpu for rule in rules) and device != "cpu" and not elsewhere
    if may_take_gpu and (device == "cuda" or gpus.listed_gpus()):
        checks.append(("gpu", partial(torch, device)))
    if not elsewhere:
        checks.append(("processes", partial(gpus_for_processes, due, device)))

    problems = []
    for finding in run(checks):
        # A download waits longer than its check does. If it fails, it stops only its own data set.
        timed_out = finding.detail == TIMED_OUT.format(SECONDS)
        excused = timed_out or (keep_going and finding.check == "download")
        if finding.status == "problem" and not excused:
            problems.append(str(finding))
        elif finding.status != "ok":
            log.warning("warning: %s", finding)
        elif finding.check == "disk" and "need" in finding.detail:
            log.info("%s", finding)
    refuse("this run could not end", problems)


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


def gpus_for_processes(due: list[Job], device: str) -> list[Finding]:
    """On a machine with GPUs, each process of a run needs its own."""
    shared = [job for job in due if job.options.get("processes", 1) > 1]
    count = len(gpus.listed_gpus()) if shared and device != "cpu" else 0
    findings = []
    for job in shared:
        if 0 < count < job.options["processes"]:
            setting = f"models.{job.options['name']}.{job.rule}.processes"
            detail = f"{setting} needs {job.options['processes']} GPUs, and there are {count} here."
            findings.append(Finding("processes", "problem", detail, f"Set it to {count}."))
    return findings


def cpu_time(plan: Plan, due: list[Job], cores: int) -> list[Finding]:
    """How long these jobs will take, if that is many hours because they get no GPU."""
    device = plan.catalog.top.device
    estimate = time_on_cpu(plan.catalog, due, cores)
    if not estimate or device == "cuda" or (device == "auto" and gpus.listed_gpus()):
        return []
    return [Finding("time", "ok", estimate)]


def java() -> list[Finding]:
    try:
        return [Finding("java", "ok", f"version {java_version()} runs.")]
    except JavaError as error:
        detail = f"{str(error).removesuffix(INSTALL)}Reports will lack METEOR and SPICE."
        return [Finding("java", "warning", detail, INSTALL)]


def _existing(folder: Path) -> Path:
    """The folder, or the one in which it will be made."""
    return next(path for path in (folder, *folder.absolute().parents) if path.exists()).resolve()


def written(jobs: list[Job]) -> list[Path]:
    """The top folders that these jobs write in."""
    tops = {job.out.parts[0] for job in jobs} | {"logs"}
    if "features" in tops:  # a store is written under work/ first
        tops.add("work")
    return [Path(top) for top in sorted(tops)]


def disk(plan: Plan, due: list[Job]) -> list[Finding]:
    """For each file system: people link the large folders to other disks."""

    def device(folder: str | Path) -> int:
        return _existing(Path(folder)).stat().st_dev

    places = {device(top): _existing(top) for top in written(due)}
    linked = device("work") == device("features")
    least = defaultdict[int, float](float)
    most = defaultdict[int, float](float)
    # `showtell fetch` runs only the downloads, and still tells what the whole run will need.
    for job in list(plan.jobs.values()):
        for space in space_for(plan.catalog, job, linked):
            most[device(space.folder)] += space.most
            if job in due:
                least[device(space.folder)] += space.least
    return [_free_space(path, least[number], most[number]) for number, path in places.items()]


def _free_space(path: Path, least: float, most: float) -> Finding:
    free = shutil.disk_usage(path).free / 1e9
    detail = f"{free:.1f} GB are free at {path}."
    if most:
        detail = f"these targets need up to about {math.ceil(most)} GB of disk; {detail}"
    remedy = "Free some space, or link downloads/, work/ and features/ to a larger disk."
    if free < FULL:
        return Finding("disk", "problem", f"the disk is full: {detail}", remedy)
    if free < least:
        return Finding("disk", "problem", f"at least {least:.1f} GB are needed: {detail}", remedy)
    if free < max(most, 0.1):
        return Finding("disk", "warning", detail, remedy)
    return Finding("disk", "ok", detail)


def folders(paths: Iterable[Path]) -> list[Finding]:
    """Test write access by writing."""
    faults = set()
    for path in paths:
        place = path if path.is_symlink() else _existing(path)
        try:
            tempfile.TemporaryFile(dir=place).close()
        except OSError as error:
            faults.add(f"cannot write in {place}: {error.strerror}.")
    remedy = "Use a folder of your own, or mend the link. SHOWTELL_CACHE moves the cache."
    findings = [Finding("folders", "problem", fault, remedy) for fault in sorted(faults)]
    return findings or [Finding("folders", "ok", "all can be written.")]


def locks() -> list[Finding]:
    with suppress(OSError), tempfile.TemporaryDirectory(dir=_existing(Path("work"))) as folder:
        if lock := try_lock(Path(folder, "lock")):
            lock.release()
            lease = lock.lock_file.endswith(".lease")
            detail = "this file system has none across nodes, so leases are used." if lease else ""
            return [Finding("locks", "ok", detail or "they work.")]
    return [Finding("locks", "problem", "none could be taken.", "Work in a folder with room.")]


def address(url: str, remedy: str, excused: Container[int] = ()) -> list[Finding]:
    try:
        open_url(url, SECONDS / 2).close()
    except FAILURES as error:
        passing = isinstance(error, ConnectionError) or getattr(error, "code", 0) in BUSY
        stops = not passing and getattr(error, "code", 0) not in excused
        cause = error.reason if type(error) is urllib.error.URLError else error
        return [Finding("download", "problem" if stops else "warning", f"{url}: {cause}.", remedy)]
    return [Finding("download", "ok", f"{url} answers.")]


def downloads(job: Job) -> list[Check]:
    """A check for each thing that this job would fetch."""
    if job.rule == "download":
        source = job.options["source"]
        folder = job.out.with_suffix("")
        if folder.exists() or (source.url and (folder.parent / source.file).exists()):
            return []
        if not is_url(source.url or ""):
            remedy = source.note or f"Put its files in {folder}."
            lacks = Finding("download", "problem", f"{folder} has no http(s) address.", remedy)
            return [(str(folder), lambda: [lacks])]
        remedy = (
            f"Get {source.file} yourself and put it in {folder.parent.absolute()}. {source.note}"
        )
        return [(source.url, partial(address, source.url, remedy.rstrip()))]
    if job.rule == "spice_jars":
        return [("SPICE's jars", _jars)]
    names = [s.arguments[0] for s in job.sources.values() if s.reader == "pretrained"]
    return [(name, partial(_weights, name)) for name in names]


def _jars() -> list[Finding]:
    with suppress(JavaError):
        remedy = "Reports will lack SPICE. SHOWTELL_MAVEN may name a mirror of Maven Central."
        for url in missing_jars().values():
            (found,) = address(url, remedy)
            return [found if found.status == "ok" else found._replace(status="warning")]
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
    excused = (401, 403) if get_token() else ()
    return address(hf_hub_url(source, config_name(source)), remedy, excused)
