"""With a COCO-trained detector, a report on COCO also scores the images that it never saw."""

import hashlib
import json
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from support import Workspace, build, write_frcnn_weights

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.datasets.scenes import generate
from showtell.planning.plan import Plan
from showtell.pretrained.locate import locate
from showtell.vision import coco_trained
from showtell.vision.identity import PUBLISHED, identify

pytestmark = pytest.mark.usefixtures("no_java")
SPLITS = ["train"] * 3 + ["val"] + ["test"] * 4  # of the images 100 to 107
VAL2017 = json.dumps({"images": [{"id": number} for number in (100, 105, 107, 999)]})
REPORT = "reports/renamed_near.json"


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    """A data set in COCO's layout under another name, and a local copy of a detector."""
    folder = Workspace(tmp_path_factory.mktemp("coco"))
    generate(folder / "source", 10)
    images = folder.read("source/dataset_demo.json")["images"][:8]
    for number, (image, split) in enumerate(zip(images, SPLITS, strict=True)):
        image |= {"cocoid": 100 + number, "split": split}
    (folder / "source/dataset_demo.json").unlink()
    (folder / "source/dataset_coco.json").write_text(json.dumps({"images": images}))
    (folder / "val2017.json").write_text(VAL2017)
    weights = tmp_path_factory.mktemp("weights") / "copy.pth"
    write_frcnn_weights(weights)
    renamed = {"root": "source", "shards": 1, "metrics": "rouge", "val2017": "val2017.json"}
    regions = {"short_side": 32, "proposals": 3}
    folder.set(
        datasets={"renamed": renamed},
        extractors={"frcnn": {"weights": str(weights), "regions": regions}},
        models={"near": {"nearest": 1, "extractor": "frcnn"}},
    )
    with chdir(folder.path):
        build("store", dataset="renamed", extractor="frcnn")
    return folder


@pytest.fixture
def folder(extracted, tmp_path, monkeypatch):
    """There, the detector passes for the published one."""
    copy = extracted.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.path)
    monkeypatch.setenv("SHOWTELL_CACHE", str(tmp_path / "cache"))
    sha256 = copy.read("work/weights/frcnn.json")["sha256"]
    monkeypatch.setitem(coco_trained.SHA256, "frcnn", sha256[:8])
    return copy


def report_of(folder, rule="score"):
    build(rule, dataset="renamed", model="near")
    return folder.read(REPORT)


def test_the_unseen_images_are_scored_apart(folder, server, cli):
    with zipfile.ZipFile(server.folder / "all.zip", "w") as archive:
        archive.writestr("annotations/val.json", VAL2017)
    folder.set(datasets={"renamed": {"val2017": f"{server.url}/all.zip#annotations/val.json"}})
    report = report_of(folder, "page")
    rows = folder.read("reports/renamed_near/per_image.json")
    expected = np.mean([row["ROUGE_L"] for row in rows if row["image_id"] in (105, 107)])
    assert report["unseen"] == {"images": 2, "ROUGE_L": pytest.approx(expected)}
    assert expected != pytest.approx(report["metrics"]["ROUGE_L"])
    assert any("has seen 2 of these 4 images" in warning for warning in report["warnings"])
    assert f"never saw: ROUGE_L {expected:.3f}" in cli("show", REPORT).out
    assert f"<td>{100 * expected:.1f}</td>" in Path("reports/renamed_near.html").read_text()


def test_other_weights_are_not_taken_for_coco_trained(folder, monkeypatch):
    monkeypatch.setitem(coco_trained.SHA256, "frcnn", "another")
    report = report_of(folder)
    assert "unseen" not in report
    assert not any("COCO" in warning for warning in report["warnings"])


def test_without_the_list_the_report_says_how_to_get_it(folder, server, cli):
    folder.set(datasets={"renamed": {"val2017": f"{server.url}/gone.json"}})
    report = report_of(folder)
    assert "unseen" not in report
    assert any("Set datasets.renamed.val2017" in warning for warning in report["warnings"])

    folder.set(datasets={"renamed": {"val2017": "val2017.json"}})
    Path("val2017.json").write_text('{"images": [3]}')
    with pytest.raises(ShowtellError, match=r"val2017\.json: not one of COCO's annotation files"):
        report_of(folder)
    Path("val2017.json").write_text('{"images": [{"id": 3}]}')
    assert report_of(folder)["unseen"] == {"images": 0}
    assert "nothing to score" in cli("show", REPORT).out


@pytest.mark.parametrize(
    ("dataset", "model", "expected"),
    [
        ("coco", "m2-frcnn", ["frcnn"]),
        ("mine", "m2-frcnn", ["frcnn"]),
        ("coco", "m2-nocaps", ["frcnn"]),  # for its constraints
        ("coco", "m2", []),
        ("flickr8k", "m2-frcnn", []),
    ],
)
def test_only_cocos_layout_and_cocos_detectors_ask_for_the_list(dataset, model, expected):
    plan = Plan(Catalog({"datasets": {"mine": {"base": "coco"}}}))
    job = plan.job("score", {"dataset": dataset, "model": model})
    assert [read.wildcards["extractor"] for read in job.inputs["unseen"]] == expected


def is_coco_trained(**settings):
    identity = identify("x", Catalog({"extractors": {"x": settings}}).extractor("x"))
    return coco_trained.is_coco_trained(identity, Path("model"))


def test_the_digests_are_those_in_the_published_names(monkeypatch):
    assert PUBLISHED["frcnn"].endswith(f"-{coco_trained.SHA256['frcnn']}.pth")
    assert PUBLISHED["detectron2"].endswith(f"_{coco_trained.MD5['detectron2']}.pkl")
    Path("copy.pkl").write_bytes(b"weights")
    assert not is_coco_trained(base="detectron2", weights="copy.pkl")
    monkeypatch.setitem(coco_trained.MD5, "detectron2", hashlib.md5(b"weights").hexdigest()[:6])
    assert is_coco_trained(base="detectron2", weights="copy.pkl")


@pytest.mark.slow
def test_a_local_copy_of_detr_is_known():
    shutil.copytree(locate(PUBLISHED["detr"]), "copy")
    assert is_coco_trained(base="detr", weights="copy")
