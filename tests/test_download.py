import hashlib
import random
import zipfile
from pathlib import Path

import pytest

from showtell import ShowtellError
from showtell.io.download import download, unpack
from showtell.pretrained.locate import locate

CONTENT = random.Random(0).randbytes(5000)


@pytest.fixture
def url(server):
    (server.folder / "f.bin").write_bytes(CONTENT)
    return f"{server.url}/f.bin"


def test_a_broken_download_goes_on_where_it_stopped(server, url):
    server.cuts = [1000] * 3
    with pytest.raises(ShowtellError, match="Run again to go on"):
        download(url, Path("f.bin"))
    assert not Path("f.bin").exists()
    assert download(url, Path("f.bin"), hashlib.sha256(CONTENT).hexdigest()).read_bytes() == CONTENT
    assert [asked for _, asked in server.requests] == [
        None,
        "bytes=1000-",
        "bytes=2000-",
        "bytes=3000-",
    ]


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
