"""Downloads that resume and are verified, and archives that unpack only inside their folder."""

import http.client
import logging
import math
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
import zipfile
import zlib
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

from showtell.errors import ShowtellError, refuse
from showtell.io.files import atomic, file_digest
from showtell.io.locks import locked
from showtell.io.progress import Progress

MEGABYTE = 1 << 20
RETRIES = 5  # in a row that bring no new byte, after 1, 2, 4, 8 and 16 seconds
MAX_WAIT = 3600  # seconds
BUSY = (408, 429, 500, 502, 503, 504)
FAILURES = (
    urllib.error.URLError, http.client.HTTPException, ssl.SSLError, ConnectionError, TimeoutError
)  # fmt: skip

log = logging.getLogger(__name__)


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def file_name(url: str) -> str:
    return Path(urllib.parse.urlsplit(url).path).name


def contents(receipts: list[Path]) -> list[str]:
    """A download's files lie beside its receipt, where Snakemake will not delete them."""
    return [str(receipt.with_suffix("")) for receipt in receipts]


def download(url: str, target: Path, sha256: str = "") -> Path:
    """Fetch `url`, unless `target` is there already, by an earlier run or by hand."""
    by_hand = f"get {target.name} yourself and put it in {target.parent.absolute()}"
    if not is_url(url):
        raise ShowtellError(f"{url} is not an http(s) address: {by_hand}.")
    if not target.exists():
        partial = target.with_name(f".{target.name}.partial")
        with locked(target.parent / ".locks" / target.name):
            try:
                if not target.exists():
                    _transfer(url, partial)
                    partial.replace(target)
            except FAILURES as error:
                raise ShowtellError(
                    f"could not download {url}: {error}. Run again to go on, or {by_hand}."
                ) from None
    if sha256 and not file_digest(target).startswith(sha256.lower()):
        raise ShowtellError(
            f"{target}: its SHA-256 is not {sha256}…, so it is damaged or another file. "
            f"Move it away and run again, or {by_hand}."
        )
    return target


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _transfer(url: str, partial: Path) -> None:
    """Try again for as long as tries bring new bytes, and a few more times after that."""
    import tenacity  # here, since jobs that download nothing may run in an environment without it

    most_bytes = 0
    fruitless = 0  # tries in a row that have brought nothing new

    def may_pass(error: BaseException) -> bool:
        """Whether the server was busy or broke off, as against refusing or not being there."""
        if isinstance(error, urllib.error.HTTPError):
            return error.code in BUSY
        if type(error) is urllib.error.URLError:
            # A host that has sent some of the file is there, so the network may return.
            return isinstance(error.reason, TimeoutError) or _size(partial) > 0
        return isinstance(error, FAILURES)

    def count_try(_: tenacity.RetryCallState) -> None:
        nonlocal most_bytes, fruitless
        fruitless = 0 if _size(partial) > most_bytes else fruitless + 1
        most_bytes = max(most_bytes, _size(partial))

    def seconds(state: tenacity.RetryCallState) -> float:
        assert state.outcome
        backoff = 2 ** (fruitless - 1) if fruitless else 0
        return max(backoff, _retry_after(state.outcome.exception()))

    def announce(state: tenacity.RetryCallState) -> None:
        assert state.outcome
        text = "%s: %s; trying again in %.0f s"
        log.info(text, url, state.outcome.exception(), state.upcoming_sleep)

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(may_pass),
        after=count_try,
        wait=seconds,
        stop=lambda state: fruitless > RETRIES or state.upcoming_sleep > MAX_WAIT,
        before_sleep=announce,
        sleep=time.sleep,
        reraise=True,
    )
    retrying(_append_rest, url, partial)


def _retry_after(error: BaseException | None) -> float:
    """The seconds that the server asks for, as a number or as a date."""
    asked = getattr(error, "headers", {}).get("Retry-After", "").strip()
    if asked.isdecimal():
        return int(asked)
    with suppress(ValueError):
        return parsedate_to_datetime(asked).timestamp() - time.time()
    return 0


def open_url(url: str, seconds: float, start: int = 0) -> http.client.HTTPResponse:
    request = urllib.request.Request(url, headers={"Range": f"bytes={start}-"} if start else {})
    response = urllib.request.urlopen(request, timeout=seconds)
    # Sharing sites and hotel networks say no with a page and status 200.
    if response.headers.get_content_type() == "text/html":
        response.close()
        raise urllib.error.URLError("it answers with a web page, not with the file")
    return response


def _append_rest(url: str, partial: Path) -> None:
    have = _size(partial)
    try:
        response = open_url(url, 60, have)
    except urllib.error.HTTPError as error:
        if error.code != 416 or not have:
            raise
        if error.headers.get("Content-Range") != f"bytes */{have}":  # longer than the real file
            partial.unlink()
            _append_rest(url, partial)
        return
    with response, partial.open("ab" if response.status == 206 else "wb") as file:
        megabytes = response.length and math.ceil(response.length / MEGABYTE)
        progress = Progress(file_name(url), megabytes, "MB")
        arrived = 0
        while chunk := response.read1(MEGABYTE):  # `read` would lose what came before a stall
            arrived += file.write(chunk)
            progress.advance(math.ceil(arrived / MEGABYTE) - progress.done)
        if response.length:
            raise ConnectionError(f"the connection broke {response.length} bytes before the end")


def unpack(archive: Path, folder: Path, only: tuple[str, ...] = ("",)) -> Path:
    """Unzip the members whose names end in one of `only`, checking each against its CRC."""
    try:
        with zipfile.ZipFile(archive) as zipped, atomic(folder) as draft:
            names = [name for name in zipped.namelist() if name.endswith(only)]
            inside = draft.resolve()
            refuse(
                f"{archive} would write outside its folder",
                [name for name in names if not (inside / name).resolve().is_relative_to(inside)],
                "Get it from a source that you trust.",
            )
            draft.mkdir()
            progress = Progress(f"unpacking {archive.name}", len(names), "files")
            for name in names:
                zipped.extract(name, draft)
                progress.advance()
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ShowtellError(f"{archive}: damaged ({error}). Move it away and run again.") from None
    return folder
