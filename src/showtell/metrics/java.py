"""Running pycocoevalcap's jars: in a fixed locale, under a time limit, writing nowhere."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from showtell.errors import ShowtellError

OWN_JAVA = Path(".conda/java/bin/java")
INSTALL = "Install a Java runtime, or run `showtell env java`."
# _JAVA_OPTIONS outranks the command line, so ours go at its end.
_LOCALE = (
    "-Duser.language=en -Duser.country=US -Duser.language.format=en -Duser.country.format=US "
    "-Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8"
)
# The JVM's own warnings go to standard output, where they would pass for answers. The commonest
# is about its file of performance data, where the file system cannot lock. Java 8 has no -Xlog.
_QUIET = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:-UsePerfData -XX:+DisplayVMOutputToStderr "
    "-Xlog:disable -Xlog:all=warning:stderr"
)


class JavaError(ShowtellError):
    """Only the metrics that need Java are lost by it; the others are still reported."""


def _java() -> str:
    path = str(OWN_JAVA.absolute()) if OWN_JAVA.exists() else shutil.which("java")
    if not path:
        raise JavaError(f"Java was not found. {INSTALL}")
    return path


def java_version() -> int:
    """Found by running it, since macOS has a `java` that only says where to get one."""
    try:
        done = subprocess.run([_java(), "-version"], capture_output=True, timeout=10)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise JavaError(f"{_java()} does not run: {error}. {INSTALL}") from None
    said = (done.stderr + done.stdout).decode(errors="replace")
    if done.returncode or not (found := re.search(r'version "(?:1\.)?(\d+)', said)):
        cause = " ".join(said.split())[:200] or f"exit code {done.returncode}"
        raise JavaError(f"{_java()} does not work: {cause.rstrip('.')}. {INSTALL}")
    return int(found[1])


def jar(path: str) -> Path:
    spec = importlib.util.find_spec("pycocoevalcap")
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations)), path)


def run_java(task: str, arguments: Sequence[object], text: str = "", *, seconds: float) -> str:
    """Everything goes in at once and comes out at once, so that no pipe can stall."""
    seconds = float(os.environ.get("SHOWTELL_JAVA_SECONDS") or seconds)
    options = f"{os.environ.get('_JAVA_OPTIONS', '')} {_LOCALE} {_QUIET}"
    try:
        done = subprocess.run(
            [_java(), "-XX:+UseSerialGC", *map(str, arguments)],
            input=text.encode(),
            capture_output=True,
            timeout=seconds,
            env=os.environ | {"_JAVA_OPTIONS": options},
        )
    except subprocess.TimeoutExpired:
        raise JavaError(
            f"Java did not finish {task} within {seconds:.0f} s and was stopped. "
            "On a slow machine, raise SHOWTELL_JAVA_SECONDS."
        ) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        said = [line for line in lines if line.strip() and not line.startswith(("\t", "Picked up"))]
        raise JavaError(
            f"Java failed at {task} with exit code {done.returncode}: {' '.join(said[-2:])}\n"
            "Check that `java -version` works and that there is memory to spare."
        )
    return done.stdout.decode(errors="replace")


def one_line_each(
    task: str, arguments: Sequence[object], lines: Sequence[str], seconds: float
) -> list[str]:
    """An answer for each line. They are counted, so that none slips to another caption."""
    answers = run_java(task, arguments, "".join(f"{line}\n" for line in lines), seconds=seconds)
    found = answers.replace("\r\n", "\n").split("\n")[:-1]
    if len(found) != len(lines):
        raise JavaError(f"Java gave {len(found)} answers for {len(lines)} captions at {task}.")
    return found
