"""The one exception that users see, and how it reaches them."""

import difflib
import errno
import logging
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

MOST_SHOWN = 20  # of a list of problems


class ShowtellError(ValueError):
    """Bad input or a failed step. The message gives the file, the place, the cause and a remedy."""


class Stopped(ShowtellError):
    """A job was told to stop, as at a time limit, and has saved its work."""


class Killed(ShowtellError):
    """One of a job's processes was ended from outside, most often for its memory."""


def listing(heading: str, cases: Sequence[str], remedy: str = "") -> str:
    """A message that lists cases. A long list is cut to a few of each kind, and saved whole."""
    shown = cases = list(dict.fromkeys(cases))
    if len(cases) > MOST_SHOWN:
        seen = Counter[str]()
        turns = {}  # how many of its kind came before each case
        for case in cases:
            kind = re.sub(r"\S*[\d./'\"]\S*", "", case)  # without its names and numbers
            turns[case] = seen[kind]
            seen[kind] = seen[kind] + 1
        chosen = set(sorted(cases, key=turns.__getitem__)[: MOST_SHOWN // 2])
        shown = [case for case in cases if case in chosen]
        shown.append(f"and {len(cases) - len(shown)} more{_saved(cases)}")
    return "\n".join([f"{heading}:", *(f"  {case}" for case in shown), remedy]).rstrip()


def _saved(cases: Sequence[str]) -> str:
    """Save the cases, and say where: in logs/, which a cluster's user can reach, if it is there."""
    text = "".join(f"{case}\n" for case in cases).encode(errors="backslashreplace")
    try:
        folder = "logs" if os.path.isdir("logs") and os.path.isdir(".snakemake") else None
        with tempfile.NamedTemporaryFile(
            prefix="showtell-problems-", suffix=".txt", dir=folder, delete=False
        ) as file:
            file.write(text)
    except OSError as error:
        return f", which could not be saved: {error}"
    return f"; all are in {file.name}"


def refuse(heading: str, cases: Sequence[str], remedy: str = "") -> None:
    """Raise one error that lists the cases, if there is any."""
    if cases:
        raise ShowtellError(listing(heading, cases, remedy))


def some(items: Iterable[object], most: int = 10) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, thing: str) -> str:
    """As in "1 caption" and "2 captions"."""
    return f"{count} {thing}" if count == 1 else f"{count} {thing}s"


def suggest(word: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(choices)}"


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Turn what a user can mend into one message and exit code 1. Bugs keep their traceback."""
    try:
        yield
    except (ShowtellError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"the disk is full ({error}). Free some space and run the command again."
        logging.getLogger("showtell").error("error: %s", message)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        raise SystemExit(130) from None
