"""Sidecars, paths from standard input, and lists with a bad photo."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, strategies
from PIL import Image
from support import need

from showtell import Captioner, ShowtellError
from showtell.io.streams import paths_as_they_come
from showtell.io.xmp import Xmp

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
DC = "http://purl.org/dc/elements/1.1/"
LIBRARYS = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="{RDF}"><!-- checked in May -->
 <r:Description r:about="uuid:7" xmlns:d="{DC}" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
   xmlns:own="urn:own" xmp:Rating="4" own:Note="one&#xA;two&#x9;&quot;three&quot;">
  <d:subject><r:Bag><r:li>heron&#xD;</r:li><r:li>Müritz &amp; more</r:li></r:Bag></d:subject>
  <own:Face><r:Description><d:description>Ann</d:description></r:Description></own:Face>
  %s
 </r:Description>
</r:RDF></x:xmpmeta>
<?xpacket end="w"?>"""
DESCRIBED = """<d:description><r:Alt><r:li xml:lang="x-default">Mine</r:li>
<r:li xml:lang="en">Mine</r:li><r:li xml:lang="de">Meins</r:li></r:Alt></d:description>"""


@pytest.fixture
def model(built):
    """With three photos in the current folder."""
    for number, name in enumerate(["a.jpg", "b.v2.jpg", "é c.JPG"]):
        shutil.copy(built / f"source/images/scene-000{number}.jpg", name)
    return built / "models/scenes_tiny"


@pytest.fixture
def exiftool():
    need(shutil.which("exiftool"), "needs exiftool")

    def read(path):
        tags = json.loads(subprocess.check_output(["exiftool", "-json", "-XMP:all", path]))[0]
        del tags["SourceFile"]
        return tags

    return read


def captions_of(result):
    return {line["image"]: line["caption"] for line in result.lines()}


def test_text_sidecars_are_what_check_reads_and_stay_until_overwritten(model, cli):
    photos = {path: path.read_bytes() for path in Path().iterdir()}
    expected = captions_of(cli("caption", model, ".", "--json"))
    Path("a.txt").write_bytes("mein Bild, schön".encode("cp1252"))
    Path("a.txt").chmod(0o640)
    Path("b.v2.txt").write_text(" \n")
    result = cli("caption", model, ".", "--sidecar", "txt")
    assert (result.code, result.out, "1 of 3 photos keep" in result.err) == (0, "", True)
    assert Path("a.txt").read_bytes() == "mein Bild, schön".encode("cp1252")
    assert Path("b.v2.txt").read_text() == expected["b.v2.jpg"] + "\n"

    assert cli("caption", model, ".", "--sidecar", "txt", "--overwrite").code == 0
    assert captions_of(cli("check", ".", "--dump")) == expected
    assert Path("a.txt").stat().st_mode & 0o777 == 0o640
    assert {path: path.read_bytes() for path in photos} == photos


@pytest.mark.parametrize("kind", ["txt", "xmp"])
def test_photos_that_would_share_a_sidecar_are_refused_and_the_others_written(model, cli, kind):
    shutil.copy("a.jpg", "a.png")
    Path("b.v2.nef").touch()
    for photos in (["."], ["a.jpg", "b.v2.jpg"]):
        result = cli("caption", model, *photos, "--sidecar", kind, "--overwrite")
        assert result.code == 1
        assert f"a.jpg: would share a.{kind} with a.png" in result.err
        assert {path.stem for path in Path().glob(f"*.{kind}")} == {"b.v2", "é c"}


def test_a_sidecar_by_the_whole_name_is_used_unless_it_is_another_photos(model, cli):
    Path("a.jpg.txt").touch()
    shutil.copy("a.jpg", "b.v2.jpg.webp")
    shutil.copy("a.jpg", "scan.txt")  # a photo, whatever its name says
    for _ in range(2):
        assert cli("caption", model, ".", "scan.txt", "--sidecar", "txt", "--overwrite").code == 0
    written = {path.name for path in Path().glob("*.txt") if path.read_bytes().isascii()}
    assert written == {"a.jpg.txt", "b.v2.txt", "b.v2.jpg.txt", "é c.txt", "scan.txt.txt"}
    assert Path("a.jpg.txt").read_text().strip()


def test_out_and_sidecars_each_get_what_they_lack(model, cli):
    cli("caption", model, "a.jpg", "--out", "out.jsonl")
    Path("b.v2.txt").write_text("mine")
    assert cli("caption", model, ".", "--out", "out.jsonl", "--sidecar", "txt").code == 0
    rows = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [row["image"] for row in rows] == ["a.jpg", "b.v2.jpg", "é c.JPG"]
    assert Path("a.txt").read_text().strip() == rows[0]["caption"]
    assert Path("b.v2.txt").read_text() == "mine"


def test_exiftool_reads_the_description_and_alt_text_and_all_that_was_there(model, cli, exiftool):
    Path("a.xmp").write_text(LIBRARYS % DESCRIBED, encoding="utf-8")
    before = exiftool("a.xmp")
    texts = captions_of(cli("caption", model, ".", "--sidecar", "xmp", "--sentence", "--json"))
    new = texts["b.v2.jpg"]
    assert exiftool("b.v2.xmp") == {"Description": new, "AltTextAccessibility": new}
    assert exiftool("a.xmp") == before | {"AltTextAccessibility": texts["a.jpg"]}
    assert "3 of 3 photos keep" in cli("caption", model, ".", "--sidecar", "xmp").err

    plain = captions_of(cli("caption", model, "a.jpg", "--sidecar", "xmp", "--overwrite", "--json"))
    replaced = ("Description", "Description-en", "AltTextAccessibility")
    assert exiftool("a.xmp") == before | dict.fromkeys(replaced, plain["a.jpg"])
    assert before["Description-de"] == "Meins"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_xmp_file_keeps_all_else_to_the_letter(encoding):
    Path("a.xmp").write_text(LIBRARYS % DESCRIBED, encoding=encoding)
    written = Xmp(Path("a.xmp")).with_text("new", overwrite=False).decode()
    start, end = (
        written.index(' <r:Description r:about="uuid:7" xmlns:Iptc'),
        written.index("</r:RDF"),
    )
    canonical = [
        ElementTree.canonicalize(text, with_comments=True)
        for text in (written[:start] + written[end:], LIBRARYS % DESCRIBED)
    ]
    assert canonical[0] == canonical[1]


@pytest.mark.parametrize(
    ("description", "has_text"),
    [
        ("", False),
        ("<d:description/>", False),
        ('<d:description><r:Alt><r:li xml:lang="x-default"/></r:Alt></d:description>', False),
        ("<d:description>Mine</d:description>", True),
        ('<d:description><r:Alt><r:li xml:lang="de">Mine</r:li></r:Alt></d:description>', True),
        (f'</r:Description><r:Description xmlns:d="{DC}" d:description="Mine">', True),
    ],
)
def test_every_spelling_of_a_description_is_kept_or_replaced(exiftool, description, has_text):
    path = Path("a.xmp")
    path.write_text(LIBRARYS % description, encoding="utf-8")
    path.write_bytes(Xmp(path).with_text("first", overwrite=False))
    assert (b"Mine" in path.read_bytes(), path.read_bytes().count(b"first")) == (
        has_text,
        1 if has_text else 2,
    )
    path.write_bytes(Xmp(path).with_text("a <b> & 犬", overwrite=True))
    tags = exiftool(path)
    assert [tags["Description"], tags["FaceDescription"]] == ["a <b> & 犬", "Ann"]


@given(strategies.text(strategies.characters(exclude_categories=["C"], include_characters="\r\n")))
def test_any_caption_stays_text_in_xmp(text):
    tree = ElementTree.fromstring(Xmp(Path("new.xmp")).with_text(text, overwrite=False))
    assert [item.text or "" for item in tree.iter(f"{{{RDF}}}li")] == [text, text]


def test_a_damaged_xmp_file_is_left_alone_and_costs_only_its_photo(model, cli):
    damaged = {"a.xmp": (LIBRARYS % "")[:300], "b.v2.xmp": "<html/>"}
    for name, content in damaged.items():
        Path(name).write_text(content, encoding="utf-8")
    result = cli("caption", model, ".", "--sidecar", "xmp", "--overwrite")
    assert (result.code, result.err.count("not an XMP file")) == (1, 2)
    assert {name: Path(name).read_text("utf-8") for name in damaged} == damaged
    assert Path("é c.xmp").exists()


def send(monkeypatch, chunks):
    """Standard input gives one of these at each read."""
    remaining = iter(chunks)
    pipe = SimpleNamespace(read1=lambda _: next(remaining, b""))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))


def test_each_path_is_answered_before_the_next_is_read(model, cli, capsys, monkeypatch):
    expected = cli("caption", model, "a.jpg", "é c.JPG").out.splitlines(keepends=True)
    heard = []

    def sender():
        for line in ("a.jpg\n", "gone.jpg\n", "é c.JPG\r\n", "a.jpg\n"):
            yield os.fsencode(line)
            heard.append(capsys.readouterr())

    send(monkeypatch, sender())
    assert cli("caption", model, "-").code == 1
    assert [each.out for each in heard] == [expected[0], "", expected[1], expected[0]]
    assert "gone.jpg: no such file" in heard[1].err


def test_draws_and_rows_do_not_depend_on_when_the_paths_come(model, cli, monkeypatch):
    draws = ("--sample", "--seed", 3, "--json")
    expected = captions_of(cli("caption", model, "a.jpg", "b.v2.jpg", *draws))
    send(monkeypatch, [b"a.jpg\n", b"b.v2.jpg\n", b"./a.jpg"])
    assert captions_of(cli("caption", model, "-", *draws, "--out", "out.csv")) == expected
    assert len(Path("out.csv").read_text().splitlines()) == 3


@given(strategies.sampled_from([b"\n", b"\r\n", b"\0", b"\n\n"]), strategies.integers(1, 30))
def test_paths_are_whole_wherever_a_read_ends(end, size):
    paths = [b"a b.jpg", "é.png".encode(), b"not-utf8-\xe9.jpg"]
    text = b"\xef\xbb\xbf" + end.join(paths)
    with pytest.MonkeyPatch.context() as patch:
        send(patch, [text[start : start + size] for start in range(0, len(text), size)])
        assert [os.fsencode(path) for some in paths_as_they_come() for path in some] == paths


def test_a_photo_on_standard_input_gets_one_message(model, cli, monkeypatch):
    send(monkeypatch, [Path("a.jpg").read_bytes()])
    code, out, err = cli("caption", model, "-")
    assert (code, out, err.count("\n"), "does not hold paths" in err) == (1, "", 1, True)


def test_a_python_caller_gets_the_good_captions_of_every_kind_of_photo(model):
    captioner = Captioner.load(model)
    content = Path("a.jpg").read_bytes()
    photos = ["a.jpg", b"no photo", content, io.BytesIO(content), np.asarray(Image.open("a.jpg"))]
    first, error, *others = captioner.caption_each(photos)
    assert (type(error), "not a readable image" in str(error)) == (ShowtellError, True)
    assert [each.log_prob for each in others] == pytest.approx([first.log_prob] * 3, abs=1e-3)
    with pytest.raises(ShowtellError, match=r"photo 1, counted from 0\. `caption_each`"):
        captioner.caption(photos)
