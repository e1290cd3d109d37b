"""Both cluster profiles, on a real one-node Slurm that listens on loopback."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import ROOT, TINY, Workspace, fake_program, need, unpack_release

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("cluster")]
SLURM_CONF = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MinJobAge=43200
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=32000 Gres=gpu:1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=all Nodes=localhost Default=YES State=UP
PartitionName=batch Nodes=localhost State=UP
PartitionName=gpu Nodes=localhost State=UP
PartitionName=urgent Nodes=localhost PriorityTier=9 State=UP
"""
WITHOUT_ACCOUNTING = (
    "--slurm-status-command squeue --slurm-no-account "
    "--slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 1"
).split()

# Notes which processes of submitted jobs list the photos.
NOTE_LISTINGS = """\
import os, sys
def note(event, arguments):
    if event == "os.scandir" and "source/images" in str(arguments) and "SLURM_JOB_ID" in os.environ:
        print(sys.argv[2], file=open("listings", "a"), flush=True)
sys.addaudithook(note)
"""


def output(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


@pytest.fixture(scope="module")
def slurm():
    need(os.environ.get("SHOWTELL_SYSTEM_TESTS"), "starts Slurm; set SHOWTELL_SYSTEM_TESTS as root")
    need(shutil.which("slurmctld"), "needs Slurm")
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home.chmod(0o755)
        (home / "key").touch(0o600)
        (home / "key").write_bytes(os.urandom(128))
        (home / "slurm.conf").write_text(SLURM_CONF.format(home=home))
        (home / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(home / "slurm.conf"))

        def start(*command):
            log = stack.enter_context((home / f"{command[0]}.log").open("w"))
            stack.callback(
                stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate
            )

        files = {
            "socket": "munge.socket",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        start("munged", "--foreground", "--force", *(f"--{k}={home / v}" for k, v in files.items()))
        wait_for((home / "munge.socket").exists, 20)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_for(lambda: "idle" in output("sinfo", "-h"), 60)
        yield
        output("scancel", "--me")


def jobs_in(folder):
    """What Slurm was asked for from this folder, as (rule, whether it wanted a GPU)."""
    jobs = [
        job
        for job in output("scontrol", "-o", "show", "jobs").splitlines()
        if str(folder.path) in job
    ]
    rules = [
        re.search(r"Comment=rule_(\w+?)(?:_wildcards\S*)? |JobName=([a-z_]+) ", job) for job in jobs
    ]
    return [
        (rule[1] or rule[2], "gpu" in job.partition("TresPerJob=")[2])
        for rule, job in zip(rules, jobs, strict=True)
    ]


def test_the_demo_runs_through_slurm_and_survives_a_time_limit(slurm, backbone, tmp_path):
    folder = Workspace(tmp_path / "slurm")
    folder.command("init", ".")
    folder.set(
        datasets={"demo": {"scenes": 40, "metrics": ["cider"]}},
        extractors={"tiny": {"backbone": str(backbone), "grid": 3}},
        models={"m2-small": TINY | {"train": {"epochs": 30, "rate": 0.01}, "scst": {"epochs": 1}}},
    )
    profile = folder / "profiles/slurm/config.yaml"
    profile.write_text(profile.read_text().replace("# slurm-partition", "slurm-partition"))
    report = "reports/demo_m2-small.json"
    folder.command("fetch", report)
    command = [
        *folder.showtell,
        "run",
        report,
        "--workflow-profile",
        "profiles/slurm",
        *WITHOUT_ACCOUNTING,
    ]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder.path, stdout=log, stderr=log) as run,
    ):
        try:
            wait_for(
                lambda: (
                    run.poll() is not None
                    or any((folder / "work").glob("saved/runs/*/xe/*/state.pt"))
                )
            )
            assert run.poll() is None, (tmp_path / "log").read_text()[-5000:]
            # A limit that has already passed: Slurm ends the job just as it would after hours.
            # It looks only twice a minute, so the job is paused until then.
            (job,) = output("squeue", "-h", "-o", "%i", "-t", "running").split()
            for line in output("scontrol", "listpids", job).splitlines()[1:]:
                command_line = Path("/proc", line.split()[0], "cmdline")
                if command_line.exists() and b"\0stage\0train\0" in command_line.read_bytes():
                    os.kill(int(line.split()[0]), signal.SIGSTOP)
            subprocess.run(["scontrol", "update", f"JobId={job}", "EndTime=now"], check=True)
            assert run.wait(600) == 0, (tmp_path / "log").read_text()[-5000:]
        finally:
            run.kill()

    assert "JobState=TIMEOUT" in output("scontrol", "show", "job", job)
    (training,) = (folder / "logs/demo/train").glob("*.log")
    assert "going on from step" in training.read_text()
    assert folder.read(report)["metrics"]["CIDEr"] > 0
    queue = output("squeue", "-h", "-t", "all", "-S", "i", "-o", "%P %Z").splitlines()
    partitions = [line.split()[0] for line in queue if str(folder.path) in line]
    jobs = jobs_in(folder)
    assert sorted(partitions) == sorted("gpu" if gpu else "batch" for _, gpu in jobs)
    assert sorted(rule for rule, gpu in jobs if gpu) == [
        "decode",
        "extract_grid",
        "model",
        "scst",
        "train",
        "train",
    ]
    assert {rule for rule, gpu in jobs if not gpu} == {
        "captions",
        "photos",
        "crop",
        "store",
        "tokens",
        "score",
    }


def test_the_generic_profile_submits_through_a_real_command(slurm, backbone, tmp_path):
    folder = Workspace(tmp_path / "generic", cold=True)
    folder.describe_scenes(backbone)
    folder.set(device="auto")
    folder.command("init", ".")
    folder.environment["SHOWTELL_SCHEDULER"] = "slurm"
    options = ["--workflow-profile", "profiles/cluster", "--seconds-between-status-checks", "1"]
    (tmp_path / "sitecustomize.py").write_text(NOTE_LISTINGS)
    folder.environment["PYTHONPATH"] = f"{tmp_path}{os.pathsep}{ROOT / 'src'}"
    folder.command("run", "features/scenes/tiny.h5", *options)
    assert set((folder / "listings").read_text().split()) == {"photos"}
    assert jobs_in(folder) == [
        ("photos", False),
        ("crop", False),
        ("extract_grid", True),
        ("store", False),
    ]

    (folder / "source/images/scene-0000.jpg").unlink()  # a failed job is noticed, and not retried
    folder.command("run", "features/scenes/tiny.h5", *options, ok=False)
    assert len(jobs_in(folder)) == 5


def test_a_certain_failure_is_not_repeated_but_a_kill_and_a_preemption_are(slurm, tmp_path):
    """The extractor's interpreter is a script, which says how each attempt ends."""
    folder = unpack_release(tmp_path / "slurm")
    folder.command("init", ".")
    (folder / "ends.py").write_text(
        "import os, subprocess, sys, time\n"
        "from showtell import cli\n"
        "from showtell.commands import stage\n"
        "def end(*_):\n"
        "    open('attempts', 'a').write('x')\n"
        "    if os.path.getsize('attempts') == 1:\n"
        "        os.kill(os.getpid(), 9)\n"
        "    if os.path.getsize('attempts') == 2:\n"
        "        open('waiting', 'w')\n"
        "        time.sleep(300)\n"
        "    raise ZeroDivisionError\n"
        "stage.run_stage = end\n"
        "cli.main(sys.argv[3:])\n"
    )
    fake_program("python", f'exec {sys.executable} ends.py "$@"')
    folder.set(extractors={"tiny": {"grid": 1, "python": str(Path("bin/python").absolute())}})
    target = "features/scenes/tiny.h5"
    folder.run(target, "--until", "crop")
    options = ["--workflow-profile", "profiles/slurm", *WITHOUT_ACCOUNTING]
    command = [*folder.showtell, "run", target, *options]
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder.path, stdout=log, stderr=log) as run,
    ):
        try:
            wait_for(lambda: run.poll() is not None or (folder / "waiting").exists())
            output("sbatch", "--partition", "urgent", "-c", "4", "--mem", "10", "--wrap", "true")
            assert run.wait(200) == 1
        finally:
            run.kill()
    asked = output("squeue", "-h", "-t", "all", "-S", "i", "-o", "%Z %k %T %m").splitlines()
    ends = [line.split()[-2:] for line in asked if str(folder.path) in line and "_grid" in line]
    assert ends == [["FAILED", "6000M"], ["PREEMPTED", "12000M"], ["FAILED", "12000M"]], (
        tmp_path / "log"
    ).read_text()[-5000:]
    (log,) = (folder / "logs/scenes/extract_grid").glob("tiny.1*.log")
    assert "ZeroDivisionError" in log.read_text()
