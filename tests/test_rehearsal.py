"""A data set's `limit:`, and COCO as people have it."""

import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import build

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.datasets.manifest import Item, limited
from showtell.io import digests
from showtell.io.files import write_json
from showtell.planning import rehearsal
from showtell.planning.plan import Plan

pytestmark = pytest.mark.usefixtures("no_java")


@given(st.tuples(*[st.integers(1, 200)] * 3), st.integers(3, 700), st.randoms())
def test_a_limit_keeps_the_same_images_with_the_splits_in_proportion(sizes, limit, random):
    sizes = dict(zip(("train", "val", "test"), sizes, strict=True))
    items = [Item(f"{split}{n}", n, split) for split, size in sizes.items() for n in range(size)]
    kept = limited(items, limit)
    assert len(kept) == min(limit, len(items))
    counts = Counter(item.split for item in kept)
    for split, size in sizes.items():
        assert counts[split] >= 1
        assert abs(counts[split] - len(kept) * size / len(items)) <= 2
    random.shuffle(items)
    assert {item.name for item in kept} <= {item.name for item in limited(items, limit + 1)}


def test_the_full_run_reuses_a_rehearsals_rows(released, computed):
    released.set(
        datasets={"trial": {"base": "scenes", "limit": 10}}, extractors={"tiny": {"grid": 1}}
    )
    build("store", dataset="trial")
    assert len(computed) == 10
    build("store")
    assert len(computed) == 30
    build("store", ["extract_grid"], dataset="trial")
    assert len(computed) == 40


def test_a_rehearsal_has_the_full_runs_downloads_and_settings():
    plan = Plan(
        Catalog({"datasets": {"mine": {"base": "coco"}, "trial": {"base": "mine", "limit": 9}}})
    )
    jobs = [plan.job("score", {"dataset": d, "model": "m2"}).upstream for d in ("trial", "mine")]
    trial, full = ({job.out for job in found if job.rule == "download"} for found in jobs)
    assert (trial, len(full)) == (full, 3)
    catalog = Catalog({"datasets": {"trial": {"base": "coco", "limit": 9}}})
    assert catalog.model("soft", "trial").text.captions_per_image == 5


def test_a_rehearsal_reads_only_its_own_photos(released, server, monkeypatch):
    write_coco(released, [OLD])
    Path("coco/dataset_coco.json").rename(server.folder / "dataset_coco.json")
    karpathy = {"karpathy": {"url": f"{server.url}/dataset_coco.json"}}
    released.set(datasets={"coco": {"downloads": karpathy}, "trial": {"base": "coco", "limit": 5}})
    read, real = set(), digests.file_digest
    monkeypatch.setattr(digests, "file_digest", lambda path: (read.add(path), real(path))[1])
    build("store", dataset="trial")
    assert sum(path.suffix == ".jpg" for path in read) == 5
    assert build("store", dataset="trial") == []


def test_the_estimate_scales_the_loops_and_not_the_start(monkeypatch):
    model = Plan(Catalog()).job("model", {"dataset": "coco", "model": "soft"})
    crop, train = (next(j for j in model.upstream if j.rule == rule) for rule in ("crop", "train"))
    write_json(train.out / "history.json", [{"epoch": 4, "step": 40}])
    write_json(
        crop.out.with_name(f".{crop.out.name}.work.json"), {"claim": "work/saved/crops/a/b/c/d"}
    )
    Path("work/saved/crops/a/b").mkdir(parents=True)
    Path("work/saved/crops/a/b/part.h5").write_bytes(bytes(2_000_000))
    taken = {"seconds": 78, "in_loops": 18, "items": 40}
    monkeypatch.setattr(rehearsal, "timing", lambda _: taken)
    # A 32nd of the photos: 60 s + 100 × 18 s.
    # An epoch: 100 × 18 s / 4, for patience + 1 to 100 epochs.
    assert [
        " ".join(line.split())
        for line in rehearsal.estimate([train, crop], 1280, 128000).splitlines()
    ] == [
        "On this hardware, all of them take about 77.0 minutes to 13.0 hours of jobs and 0.2 GB, "
        "beside the downloads.",
        "crop 31.0 minutes",
        "train 7.5 minutes an epoch, for 6 to 100 epochs",
    ]


def write_coco(released, names, count=30):
    """Karpathy's file under coco/, and its photos under each of these patterns."""
    images = []
    for n, id in enumerate(range(167126, 167126 + count)):
        split, part = (
            ("train", "train2014") if n % 3 == 0 else (("val", "test")[n % 3 - 1], "val2014")
        )
        names_2014 = {"filepath": part, "filename": f"COCO_{part}_{id:012}.jpg", "cocoid": id}
        images.append(names_2014 | {"split": split, "sentences": [{"raw": f"a photo of {n % 2}"}]})
        for size, name in enumerate(names, 20):
            (path := Path("coco", name.format(part=part, id=id))).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.new("RGB", (size, size), (n * 8 % 256, 0, 0)).save(path)
    Path("coco/dataset_coco.json").write_text(json.dumps({"images": images}))
    quick = {"train": {"epochs": 1}, "scst": {"epochs": 0}}
    coco = {"root": "coco", "shards": 1, "metrics": "cider"}
    released.set(datasets={"coco": coco}, models={"tiny": quick})


OLD, NEW = "{part}/COCO_{part}_{id:012}.jpg", "images/train2017/{id:012}.jpg"


@pytest.mark.parametrize(
    ("names", "images"),
    [([NEW, "masks/{id:012}.png"], []), ([OLD, NEW], []), ([NEW], ["coco/images"])],
    ids=["2017", "both", "under images"],
)
def test_cocos_photos_are_found_by_id(released, names, images):
    write_coco(released, names)
    released.set(datasets={"coco": {"images": images}})
    build("store", dataset="coco")
    found = sorted(path for _, path in released.read("work/coco/photos.json").values())
    assert (len(found), found[0]) == (30, "coco/" + names[0].format(part="train2014", id=167126))


def test_a_resized_copy_gets_a_short_message_and_a_file(released):
    write_coco(released, [f"large/{OLD}", f"small/{OLD}"], 90)
    with pytest.raises(ShowtellError, match="under `images:`") as error:
        build("store", dataset="coco")
    assert len(str(error.value).splitlines()) == 13
    (file,) = re.findall(r"and 80 more; all are in (.*)", str(error.value))
    assert len(Path(file).read_text().splitlines()) == 90
    Path(file).unlink()


def test_the_one_known_bad_photo_is_skipped_and_counted(released):
    write_coco(released, [OLD])
    known, other, *_ = sorted(Path("coco/train2014").iterdir())
    known.write_bytes(known.read_bytes()[:300])
    build(dataset="coco")
    report = released.read("reports/coco_tiny.json")
    assert report["diagnostics"]["skipped_in_any_split"] == {"train": 1}
    assert "Skipped in the train split: 1 missing or broken image." in report["warnings"]
    shutil.copy(known, other)
    with pytest.raises(ShowtellError, match="2 of coco's 30 images"):
        build(dataset="coco")
