from pathlib import Path

import pytest
from PIL import Image

from showtell.config.data import Dataset
from showtell.planning import survey as planning
from showtell.stages import manifest

DATASET = Dataset(images="photos", captions="captions.csv")
ROWS = "image,caption,split\n0.jpg,a dog,train\n1.jpg,a cat,val\n2.jpg,a cow,test\n"


def look():
    return planning.survey("pets", DATASET, {}, local=True)


@pytest.fixture(params=["read at once", "too large to read at once"])
def first(request, monkeypatch):
    """The survey under which both lists were built."""
    Path("photos").mkdir()
    for number in range(4):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(f"photos/{number}.jpg")
    Path("captions.csv").write_text(ROWS)
    with monkeypatch.context() as patch:
        if "large" in request.param:
            patch.setattr(planning, "QUICK_BYTES", 10)
            patch.delattr(planning, "build_manifest")
        found = look()
    manifest.captions("pets", DATASET, [], Path("captions.json"))
    manifest.photos("pets", DATASET, [], 1, Path("photos.json"))
    return found


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (lambda: None, []),
        (lambda: Path("captions.csv").write_text(ROWS + "\n"), []),
        (lambda: Path("captions.csv").write_text(ROWS.replace("dog", "puppy")), ["captions"]),
        (lambda: Image.new("RGB", (99, 9)).save("photos/1.jpg"), ["photos"]),
        (lambda: Path("captions.csv").write_text(ROWS + "3.jpg,a,val"), ["photos", "captions"]),
    ],
)
def test_an_edit_changes_only_the_marks_of_the_rules_that_read_it(first, edit, changed):
    edit()
    now = look()
    assert [p for p in ("photos", "captions") if getattr(now, p) != getattr(first, p)] == changed


def test_an_edited_split_list_is_noticed_beside_downloaded_captions():
    dataset, marks = Dataset(downloads={"text": {}}, splits={"train": "train.txt"}), []
    for names in ("0.jpg", "0.jpg\n1.jpg"):
        Path("train.txt").write_text(names)
        marks.append(planning.survey("pets", dataset, {}, local=False)[:3])
    assert all(old != new for old, new in zip(*marks, strict=True))
