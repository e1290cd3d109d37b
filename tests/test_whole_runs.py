"""The built-in names, from served archives or real weights to their reports."""

import base64
import csv
import io
import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ATTEND, MESHED, ROOT, Workspace, build, write_frcnn_weights, write_vgg19_weights
from vg_weights import random_weights, write_class_names, write_pickle

from showtell import Captioner
from showtell.config.catalog import Catalog
from showtell.metrics.cider import CiderD
from showtell.metrics.tokens import plain_tokens
from showtell.vision.store import Store

pytestmark = pytest.mark.slow
PLAIN = ["bleu", "rouge", "cider"]


def serve_miniature_coco(data, server):
    """Laid out like COCO's, Karpathy's, Anderson's and nocaps' own files."""
    source = json.loads((data / "coco-mini/annotations/captions_val2017.json").read_text())
    splits = ["train"] * 6 + ["restval"] * 2 + ["val"] * 2 + ["test"] * 3
    images, rows, rng = [], io.StringIO(), np.random.default_rng(0)
    for number, (image, split) in enumerate(zip(source["images"], splits, strict=False)):
        part = "train2014" if split == "train" else "val2014"
        name, photo = (
            f"COCO_{part}_{image['id']:012}.jpg",
            data / "coco-mini/val2017" / image["file_name"],
        )
        with zipfile.ZipFile(server.folder / f"{part}.zip", "a") as zipped:
            zipped.write(photo, f"{part}/{name}")
        sentences = [
            {"raw": a["caption"]} for a in source["annotations"] if a["image_id"] == image["id"]
        ]
        names = {"filepath": part, "filename": name, "cocoid": image["id"], "imgid": number}
        images.append(names | {"split": split, "sentences": sentences})
        arrays = (rng.random((10 + number, width), np.float32) for width in (4, 32))
        print(
            image["id"],
            1,
            1,
            10 + number,
            *(base64.b64encode(a).decode() for a in arrays),
            sep="\t",
            file=rows,
        )
    with zipfile.ZipFile(server.folder / "caption_datasets.zip", "w") as zipped:
        zipped.writestr("dataset_coco.json", json.dumps({"images": images}))
    with zipfile.ZipFile(server.folder / "trainval.zip", "w") as zipped:
        zipped.writestr(
            "trainval/karpathy_train_resnet101_faster_rcnn_genome.tsv.0", rows.getvalue()
        )
    for number, image in enumerate(source["images"][-4:]):  # none that a model trains on
        photo = data / "coco-mini/val2017" / image["file_name"]
        shutil.copy(photo, server.folder / f"{number}.jpg")
    nocaps = {
        "images": [
            {
                "id": i,
                "file_name": f"{i}.jpg",
                "coco_url": f"{server.url}/{i}.jpg",
                "domain": domain,
            }
            for i, domain in enumerate(["in-domain", "out-domain"] * 2)
        ],
        "annotations": [
            {"image_id": i, "caption": s["raw"]} for i in range(4) for s in images[i]["sentences"]
        ],
    }
    (server.folder / "nocaps_val_4500_captions.json").write_text(json.dumps(nocaps))
    return images


def serve_miniature_coco_in_2017s_layout(data, server):
    for part in ("train", "val"):
        with zipfile.ZipFile(server.folder / f"{part}2014.zip", "w") as zipped:
            for photo in (data / f"coco-mini/{part}2017").iterdir():
                zipped.write(photo, f"{part}2017/{photo.name}")


def serve_vg(server):
    """Returns the extractor's settings."""
    write_pickle(server.folder / "vg.pkl", random_weights())
    write_class_names(server.folder / "names.txt")
    return {
        "weights": f"{server.url}/vg.pkl",
        "classes": f"{server.url}/names.txt",
        "regions": {"short_side": 64, "proposals": 3},
    }


@pytest.mark.parametrize("year", [2014, 2017])
def test_the_headline_run_through_a_server_that_breaks_off(data, server, tmp_path, year):
    serve_miniature_coco(data, server)
    if year == 2017:
        serve_miniature_coco_in_2017s_layout(data, server)
    archives = {"karpathy": "caption_datasets", "train2014": "train2014", "val2014": "val2014"}
    files = {key: {"url": f"{server.url}/{name}.zip"} for key, name in archives.items()}
    m2 = {
        "network": MESHED,
        "text": {"min_count": 1},
        "train": {"epochs": 1},
        "scst": {"epochs": 1},
    }
    folder = Workspace(tmp_path / "work")
    folder.environment["SHOWTELL_CACHE"] = str(tmp_path / "cache")
    folder.set(
        datasets={
            "coco": {"downloads": files, "shards": 1, "metrics": PLAIN, "size": 13},
            "trial": {"base": "coco", "limit": 6},
        },
        extractors={"vg": serve_vg(server)},
        models={"m2": m2},
    )
    server.cuts, server.refusals = [900] * 20, [None, None, (503, {"Retry-After": "1"})] * 8
    if year == 2014:
        log = folder.run("reports/trial_m2.json").err
        assert "trial is 6 of 13 images. On this hardware, all of them take about" in log
        assert "A rehearsal, on 6 of the set's 13 images." in log
        server.requests.clear()
    log = folder.run("reports/coco_m2.json").err
    assert (server.cuts, server.refusals, not server.requests) == ([], [], year == 2014)
    assert f"extracting {7 if year == 2014 else 13} of 13" in log
    assert folder.read("reports/coco_m2.json")["images"] == 3
    assert Store(folder / "features/coco/vg.h5").width == 2048


def test_every_built_in_model_runs_on_a_miniature_coco(data, server, tmp_path, monkeypatch):
    images = serve_miniature_coco(data, server)
    write_vgg19_weights(server.folder / "vgg19.pth")
    write_frcnn_weights(server.folder / "frcnn.pth")
    archives = {"karpathy": "caption_datasets", "train2014": "train2014", "val2014": "val2014"}
    small = {"text": {"min_count": 1}, "train": {"epochs": 1}}
    folder = Workspace(tmp_path / "work")
    folder.environment["SHOWTELL_CACHE"] = str(tmp_path / "cache")
    folder.set(
        datasets={
            "coco": {
                "downloads": {
                    key: {"url": f"{server.url}/{name}.zip"} for key, name in archives.items()
                },
                "shards": 2,
                "size": 13,
                "metrics": PLAIN,
            },
            "nocaps": {
                "downloads": {"captions": {"url": f"{server.url}/nocaps_val_4500_captions.json"}},
                "shards": 1,
                "metrics": PLAIN,
            },
        },
        extractors={
            "vgg19": {"weights": f"{server.url}/vgg19.pth"},
            "vg": serve_vg(server),
            "frcnn": {
                "weights": f"{server.url}/frcnn.pth",
                "regions": {"short_side": 96, "proposals": 30},
            },
            "bottom-up": {"downloads": {"trainval": {"url": f"{server.url}/trainval.zip"}}},
        },
        models={
            "soft": small | {"network": ATTEND},
            "m2": small | {"network": MESHED, "scst": {"epochs": 1}},
            "m2-frcnn": small | {"network": MESHED, "scst": {"epochs": 0}},
            "m2-nocaps": {
                "word_vectors": "sentence-transformers/all-MiniLM-L6-v2",
                "decode": {"constraints": {"confidence": 0}},
            },
            "soft-small": small | {"network": ATTEND, "extractor": "bottom-up"},
            "m2-small": small
            | {"network": MESHED, "extractor": "bottom-up", "scst": {"epochs": 1}},
            "m2-siglip": {"extractor": "vgg19"},
            "m2-best": {"extractor": "vgg19"},
            "m2-fast": {"extractor": "vgg19"},
            "nearest": {"extractor": "vgg19"},
            "mixed": {"ensemble": ["m2-paper", "hard"]},
            "theirs": {"weights": "models/coco_m2", "extractor": "vg", "decode": {"beam": 2}},
        },
    )
    models = [*Catalog().names("models"), "mixed", "theirs"]
    targets = [f"reports/coco_{model}.json" for model in models]
    targets += [
        "reports/nocaps_m2-nocaps.html",
        "reports/coco_m2-paper.html",
        "reports/coco_mixed.html",
    ]
    assert "GB of disk" in folder.command("fetch", *targets).err
    shutil.rmtree(tmp_path / "cache")
    folder.command("fetch", *targets)  # fills it again
    fetched, folder.environment["HF_HUB_OFFLINE"] = len(server.requests), "1"
    # In this process: 130 jobs would spend minutes importing torch.
    monkeypatch.chdir(folder.path)
    monkeypatch.setenv("SHOWTELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for target in targets:
        dataset, model = Path(target).stem.split("_")
        build("page" if target.endswith("html") else "score", dataset=dataset, model=model)
    assert folder.run(*targets, "reports/coco_soft/val.json").jobs() == {
        "decode": 1,
        "score_val": 1,
    }
    assert len(server.requests) == fetched

    test_ids = sorted(image["cocoid"] for image in images if image["split"] == "test")
    for model in models:
        predictions = folder.read(f"reports/coco_{model}/predictions.json")
        assert [one["image_id"] for one in predictions] == test_ids
        assert folder.read(f"reports/coco_{model}.json")["metrics"]["CIDEr"] >= 0
    assert folder.read("reports/coco_soft/val.json")["images"] == 2
    assert any("no end token" in w for w in folder.read("reports/coco_m2-paper.json")["warnings"])
    assert len(folder.read("reports/coco_m2-ensemble.json")["provenance"]["networks"]) == 4
    decode = folder.read("reports/coco_theirs.json")["provenance"]["decode"]
    assert (decode["beam"], decode["steps"]) == (2, 20)
    widths = [
        Store(folder / f"features/coco/{name}.h5").width for name in ("vgg19", "frcnn", "bottom-up")
    ]
    assert widths == [512, 1024, 32]

    nocaps = folder.read("reports/nocaps_m2-nocaps.json")
    assert {name: domain["images"] for name, domain in nocaps["domains"].items()} == {
        "in-domain": 2,
        "out-domain": 2,
    }
    assert nocaps["diagnostics"]["unmet_constraints"] == {}
    first = folder.read("reports/nocaps_m2-nocaps/predictions.json")[0]["caption"]
    detected = Store(folder / "work/nocaps/detections/test/frcnn.h5").read("0.jpg", "classes")
    assert any(name.decode() in first for name in detected)

    folder.set(
        models={"greedy": {"base": "m2", "decode": {"beam": 1}}},
        compare={"coco": {"models": ["m2", "mixed", "greedy"], "seeds": [1, 2]}},
    )
    folder.run("reports/coco.html")
    row, mixed, other = csv.DictReader((folder / "reports/coco.csv").open())
    seeds = [folder.read(f"reports/coco_m2-seed{n}.json")["metrics"]["ROUGE_L"] for n in (1, 2)]
    assert [float(row["ROUGE_L"]), float(row["ROUGE_L_sd"])] == pytest.approx(
        [np.mean(seeds), np.std(seeds, ddof=1)]
    )
    assert (mixed["seeds"], mixed["ROUGE_L_sd"]) == ("1", "")
    assert (row["ROUGE_L_p"], 0 < float(other["ROUGE_L_p"]) <= 1) == ("", True)


def test_a_set_without_captions_gets_predictions_with_cocos_ids(built, tmp_path):
    folder = built.copy(tmp_path / "copy")
    info = {"images": [{"id": 7 + n, "file_name": f"scene-000{n}.jpg"} for n in range(2)]}
    (folder / "info.json").write_text(json.dumps(info))
    server = {"images": "source/images", "captions": "info.json", "train_on": "scenes", "shards": 1}
    tuned = {"base": "tiny", "init_from": "models/scenes_tiny", "train": {"epochs": 1}}
    folder.set(datasets={"server": server}, models={"tuned": tuned})
    folder.run("reports/server_tuned/predictions.json")
    predictions = folder.read("reports/server_tuned/predictions.json")
    assert [(list(one), one["image_id"]) for one in predictions] == [
        (["image_id", "caption"], n) for n in (7, 8)
    ]
    assert "no captions to score against" in folder.run("reports/server_tuned.json", ok=False).err


def install_wheel(tmp_path):
    """Into a new environment that borrows this one's libraries, but not its showtell."""
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    subprocess.run([tmp_path / "env/bin/pip", "install", "--no-deps", wheel], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return [tmp_path / "env/bin/showtell"]


def test_the_demo_runs_from_a_wheel_without_a_network_and_looks_at_its_photos(tmp_path, server):
    showtell = install_wheel(tmp_path)
    subprocess.run([*showtell, "init", "my demo"], check=True)
    folder = Workspace(Path("my demo").absolute(), showtell, cold=True)
    folder.set(datasets={"demo": {"scenes": 420}})
    assert (
        str(tmp_path / "env") in folder.command("fetch", "demo", "--verbose").err
    )  # its Snakefile
    folder.environment |= {"HF_ENDPOINT": server.url, "SHOWTELL_CORENLP": server.url}
    folder.run()
    assert server.requests == []
    assert "Nothing to be done" in folder.command("run", "--cores", "8").err

    store = Store(folder / "features/demo/dinov2-small.h5")
    test = [
        item for item in folder.read("work/demo/captions.json")["images"] if item["split"] == "test"
    ]
    references = [[text.split() for text in plain_tokens(item["captions"])] for item in test]
    shuffled = [store.read(item["name"]) for item in test[1:] + test[:1]]
    for model in ("m2-small", "soft-small"):
        captions = Captioner.load(folder / f"models/demo_{model}").caption_features(shuffled)
        cider = CiderD(references)
        blind = np.mean(
            [cider.scores([c.words], r) for c, r in zip(captions, references, strict=True)]
        )
        seeing = folder.read(f"reports/demo_{model}.json")["metrics"]["CIDEr"]
        print(f"{model}: CIDEr {seeing:.2f}, on shuffled features {blind:.2f}")
        assert seeing >= max(1, 2 * blind)
