"""The one exception that users see, and how it reaches them."""

import difflib
import errno
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class ShowtellError(ValueError):
    """Bad input or a failed step. The message gives the file, the place, the cause and a remedy."""


def listing(heading: str, cases: Sequence[str], remedy: str = "") -> str:
    return "\n".join([f"{heading}:", *(f"  {case}" for case in cases), remedy]).rstrip()


def refuse(heading: str, cases: Sequence[str], remedy: str = "") -> None:
    """Raise one error that names every case, if there is any."""
    if cases:
        raise ShowtellError(listing(heading, cases, remedy))


def some(items: Iterable[object], most: int = 10) -> str:
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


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
