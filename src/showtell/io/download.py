"""Downloads that resume and are verified, and archives that unpack only inside their folder."""

import http.client
import urllib.error
import urllib.parse
import urllib.request
import zipfile
import zlib
from pathlib import Path

from showtell.errors import ShowtellError, refuse
from showtell.io.files import atomic, file_digest, locked
from showtell.io.progress import Progress

MEGABYTE = 1 << 20
ATTEMPTS = 3
BROKEN_OFF = (http.client.HTTPException, ConnectionError, TimeoutError)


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
            except (urllib.error.URLError, *BROKEN_OFF) as error:
                raise ShowtellError(
                    f"could not download {url}: {error}. Run again to go on, or {by_hand}."
                ) from None
    if sha256 and not file_digest(target).startswith(sha256.lower()):
        raise ShowtellError(
            f"{target}: its SHA-256 is not {sha256}…, so it is damaged or another file. "
            f"Delete it and run again, or {by_hand}."
        )
    return target


def _transfer(url: str, partial: Path) -> None:
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            return _append_rest(url, partial)
        except BROKEN_OFF:
            if not attempts_left:
                raise
    return None


def _append_rest(url: str, partial: Path) -> None:
    have = partial.stat().st_size if partial.exists() else 0
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=60)
    except urllib.error.HTTPError as error:
        if error.code != 416 or not have:
            raise
        if error.headers.get("Content-Range") != f"bytes */{have}":  # longer than the real file
            partial.unlink()
            _append_rest(url, partial)
        return
    with response, partial.open("ab" if response.status == 206 else "wb") as file:
        megabytes = response.length and -(-response.length // MEGABYTE)
        progress = Progress(file_name(url), megabytes, "MB")
        while chunk := response.read(MEGABYTE):
            file.write(chunk)
            progress.advance()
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
        raise ShowtellError(f"{archive}: damaged ({error}). Delete it and run again.") from None
    return folder
