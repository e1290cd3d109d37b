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
NO_JAVA = "Java was not found. Install a Java runtime, or run `showtell env java`."
# _JAVA_OPTIONS outranks the command line, so ours go at its end.
_LOCALE = (
    "-Duser.language=en -Duser.country=US -Duser.language.format=en -Duser.country.format=US "
    "-Dfile.encoding=UTF-8 -Dstdout.encoding=UTF-8"
)


def find_java() -> str | None:
    return str(OWN_JAVA.absolute()) if OWN_JAVA.exists() else shutil.which("java")


def jar(path: str) -> Path:
    spec = importlib.util.find_spec("pycocoevalcap")
    assert spec and spec.submodule_search_locations
    return Path(next(iter(spec.submodule_search_locations)), path)


def run_java(task: str, arguments: Sequence[object], text: str = "", *, seconds: float) -> str:
    """Everything goes in at once and comes out at once, so that no pipe can stall."""
    seconds = float(os.environ.get("SHOWTELL_JAVA_SECONDS") or seconds)
    options = f"{os.environ.get('_JAVA_OPTIONS', '')} {_LOCALE}"
    try:
        done = subprocess.run(
            [str(find_java()), "-XX:+UseSerialGC", *map(str, arguments)],
            input=text.encode(),
            capture_output=True,
            timeout=seconds,
            env=os.environ | {"_JAVA_OPTIONS": options},
        )
    except subprocess.TimeoutExpired:
        raise ShowtellError(
            f"Java did not finish {task} within {seconds:.0f} s and was stopped. "
            "On a slow machine, raise SHOWTELL_JAVA_SECONDS."
        ) from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        said = [line for line in lines if line.strip() and not line.startswith(("\t", "Picked up"))]
        raise ShowtellError(
            f"Java failed at {task} with exit code {done.returncode}: {' '.join(said[-2:])}\n"
            "Check that `java -version` works and that there is memory to spare."
        )
    return done.stdout.decode(errors="replace")


def one_line_each(
    task: str, arguments: Sequence[object], lines: Sequence[str], seconds: float
) -> list[str]:
    """Line by line, with a check that no answer has slipped to another caption."""
    answers = run_java(task, arguments, "".join(f"{line}\n" for line in lines), seconds=seconds)
    found = answers.replace("\r\n", "\n").split("\n")[:-1]
    if len(found) != len(lines):
        raise ShowtellError(f"Java gave {len(found)} answers for {len(lines)} captions at {task}.")
    return found


def java_version() -> int:
    said = subprocess.run(
        [str(find_java()), "-version"], capture_output=True, text=True, timeout=60
    )
    found = re.search(r'version "(?:1\.)?(\d+)', said.stderr)
    return int(found[1]) if found else 0
