"""Locks that end with their process, also on a cluster's file system."""

import errno
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from showtell.errors import ShowtellError

MOUNTS = Path("/proc/mounts")
LEASE_SECONDS = 60.0  # after which the lease of a holder that died is taken over

log = logging.getLogger(__name__)


def locks_one_node(folder: Path) -> bool:
    """Whether this is a shared file system on which `flock` may not reach the other nodes."""
    lines = MOUNTS.read_text(errors="replace").splitlines() if MOUNTS.exists() else []
    mounts = {Path(point): (kind, options) for _, point, kind, options, *_ in map(str.split, lines)}
    real = folder.resolve()
    kind, text = next((mounts[path] for path in (real, *real.parents) if path in mounts), ("", ""))
    options = set(text.split(","))
    if kind.startswith("nfs"):
        return bool(options & {"nolock", "local_lock=all", "local_lock=flock"})
    return kind in ("gpfs", "beegfs") or (kind == "lustre" and "flock" not in options)


def try_lock(path: Path, across_nodes: bool = True) -> filelock.BaseFileLock | None:
    """The lock, or None while another process has it.

    Where `flock` fails or may not reach, it is a lease: a file that its holder keeps renewing.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if not (across_nodes and locks_one_node(path.parent)):
            try:
                lock = filelock.FileLock(path, thread_local=False, fallback_to_soft=False)
                return lock.acquire(blocking=False).lock
            except OSError as error:
                if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                    raise
        if (file := path.with_name(f"{path.name}.lease")).exists():
            log.info("waiting up to %.0f s to see whether %s is still held", LEASE_SECONDS, file)
        lease = filelock.SoftFileLease(file, lease_duration=LEASE_SECONDS, thread_local=False)
        return lease.acquire(timeout=1.5 * LEASE_SECONDS, poll_interval=LEASE_SECONDS / 60).lock
    except filelock.Timeout:
        return None


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only writer of a folder, waiting for the job that has it, if any."""
    if not (lock := try_lock(folder / ".lock")):
        log.info("waiting for another job that writes %s", folder)
    while not lock:
        time.sleep(1)
        lock = try_lock(folder / ".lock")
    try:
        yield
    finally:
        lock.release()


def lock_folder() -> filelock.BaseFileLock:
    """Unlike Snakemake's own lock, this one needs no `--unlock` after a kill."""
    if not (lock := try_lock(Path(".snakemake/showtell.lock"))):
        raise ShowtellError(
            f"another run is working in {Path.cwd()}. Wait for it, or stop it, and try again."
        )
    return lock
