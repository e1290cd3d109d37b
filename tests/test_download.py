import hashlib
import random
import time
import zipfile
from email.utils import formatdate
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import work

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.data import Download
from showtell.io import download as downloads
from showtell.io.download import download, unpack
from showtell.pretrained.locate import locate
from showtell.stages import fetch

CONTENT = random.Random(0).randbytes(5000)


@pytest.fixture
def url(server):
    (server.folder / "f.bin").write_bytes(CONTENT)
    return f"{server.url}/f.bin"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(downloads, "time", SimpleNamespace(sleep=asked.append, time=time.time))
    return asked


def test_a_download_goes_on_while_bytes_arrive(server, url, waits):
    server.cuts = [500] * 9
    assert download(url, Path("f.bin"), hashlib.sha256(CONTENT).hexdigest()).read_bytes() == CONTENT
    assert [asked for _, asked in server.requests[1:]] == [
        f"bytes={n}-" for n in range(500, 5000, 500)
    ]
    assert sum(waits) == 0


def test_a_stuck_download_backs_off_and_the_next_run_goes_on(server, url, waits):
    server.cuts = [1000] + [0] * 6
    with pytest.raises(ShowtellError, match="Run again to go on"):
        download(url, Path("f.bin"))
    assert (waits, Path("f.bin").exists()) == ([0, 1, 2, 4, 8, 16], False)
    assert download(url, Path("f.bin")).read_bytes() == CONTENT
    assert server.requests[-1][1] == "bytes=1000-"


def test_a_busy_server_is_given_the_time_that_it_asks_for(server, url, waits):
    later = formatdate(time.time() + 300, usegmt=True)
    server.refusals = [(503, {}), (503, {"Retry-After": "90"}), (429, {"Retry-After": later})]
    server.refusals.append((503, {"Retry-After": "soon"}))
    assert download(url, Path("f.bin")).read_bytes() == CONTENT
    assert waits == [1, 90, pytest.approx(300, abs=20), 8]


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((403, {}), "403"),
        ((503, {"Retry-After": "86400"}), "503"),
        ((200, {"Content-Type": "text/html; charset=utf-8"}), "web page"),
    ],
)
def test_what_will_not_pass_is_not_waited_for(server, url, waits, refusal, message):
    server.refusals = [refusal]
    with pytest.raises(ShowtellError, match=message):
        download(url, Path("f.bin"))
    assert (waits, Path("f.bin").exists()) == ([], False)


def test_a_failed_download_shows_its_note(server):
    source = Download(url=f"{server.url}/get?id=1", name="x.json", note="Ask the authors.")
    with pytest.raises(ShowtellError, match=r"404.*get x\.json yourself.* Ask the authors\.$"):
        fetch.archive(work(), source, Path("receipt.json"))


def test_a_pinned_checksum_belongs_to_its_address():
    own = Catalog({"datasets": {"coco": {"downloads": {"val2014": {"url": "http://localhost/x"}}}}})
    pinned = {name: file.sha256[:8] for name, file in own.dataset("coco").downloads.items()}
    assert pinned == {"karpathy": "4cfd7013", "train2014": "ede4087e", "val2014": ""}


def test_a_server_without_ranges_starts_again(server, url):
    server.cuts, server.ranges = [1000], False
    assert download(url, Path("f.bin")).read_bytes() == CONTENT


@pytest.mark.parametrize("partial", [CONTENT, CONTENT + b"more"], ids=["whole", "too long"])
def test_a_partial_file_that_reaches_the_end(url, partial):
    Path(".f.bin.partial").write_bytes(partial)
    assert download(url, Path("f.bin")).read_bytes() == CONTENT


def test_a_dead_address_names_the_file_and_its_folder(server):
    with pytest.raises(
        ShowtellError, match=f"404.*get x.zip yourself and put it in {Path.cwd()}/to"
    ):
        download(f"{server.url}/x.zip", Path("to/x.zip"))
    Path("to/x.zip").write_text("by hand")
    assert download(f"{server.url}/x.zip", Path("to/x.zip")).read_text() == "by hand"


def test_a_wrong_checksum_is_refused(url):
    with pytest.raises(ShowtellError, match="SHA-256"):
        download(url, Path("f.bin"), "00")


def test_archives_unpack_whole_and_inside_their_folder_or_not_at_all():
    for name, member in (("out.zip", "../escaped"), ("flipped.zip", "x")):
        with zipfile.ZipFile(name, "w") as zipped:
            zipped.writestr(member, "content")
    Path("flipped.zip").write_bytes(
        Path("flipped.zip").read_bytes().replace(b"content", b"contend")
    )
    for name, message in (("out.zip", "outside its folder"), ("flipped.zip", "damaged")):
        with pytest.raises(ShowtellError, match=message):
            unpack(Path(name), Path("to/folder"))
    assert list(Path("to").iterdir()) == []


def test_a_file_in_an_archive_is_fetched_once(server, monkeypatch):
    monkeypatch.setenv("SHOWTELL_CACHE", "cache")
    with zipfile.ZipFile(server.folder / "glove.zip", "w") as zipped:
        zipped.writestr("a.txt", "first")
        zipped.writestr("b.txt", "second")
    assert [locate(f"{server.url}/glove.zip#b.txt").read_text() for _ in "12"] == ["second"] * 2
    assert len(server.requests) == 1
