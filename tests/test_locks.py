import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from showtell import ShowtellError
from showtell.io import locks


@pytest.fixture(autouse=True)
def _short_leases(monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.6)


def mount(monkeypatch, kind, options):
    Path("mounts").write_text(f"a / ext4 rw 0 0\nb {Path.cwd()} {kind} {options} 0 0\n")
    monkeypatch.setattr(locks, "MOUNTS", Path("mounts"))


@pytest.mark.parametrize(
    ("kind", "options", "one_node"),
    [
        ("lustre", "rw,flock", False),
        ("lustre", "rw,localflock", True),
        ("gpfs", "rw", True),
        ("nfs4", "rw,local_lock=none", False),
        ("nfs", "rw,nolock", True),
        ("xfs", "rw", False),
    ],
)
def test_file_systems_whose_locks_stay_on_one_node(monkeypatch, kind, options, one_node):
    mount(monkeypatch, kind, options)
    assert (locks.locks_one_node(Path("work/x")), locks.locks_one_node(Path(".."))) == (
        one_node,
        False,
    )


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, None])
def test_a_second_run_is_refused_where_flock_fails_or_excludes_nobody(monkeypatch, number):
    def flock(*_):
        if number:
            raise OSError(number, os.strerror(number))

    mount(monkeypatch, "nfs" if number else "lustre", "rw")
    monkeypatch.setattr(fcntl, "flock", flock)
    held = locks.lock_folder()
    with pytest.raises(ShowtellError, match="another run is working"):
        locks.lock_folder()
    held.release()
    locks.lock_folder().release()


def test_the_lease_of_a_run_that_died_on_another_node_is_taken_over(monkeypatch):
    script = (
        "import filelock, os, socket; socket.gethostname = lambda: 'another-node';"
        "held = filelock.SoftFileLease('x.lease', lease_duration=0.6); held.acquire(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "another-node" in Path("x.lease").read_text()
    mount(monkeypatch, "gpfs", "rw")
    assert locks.try_lock(Path("x")).is_locked
