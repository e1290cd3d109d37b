"""No scored photo, and no photo of its group, was trained on or indexed."""

import csv
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import build

from showtell import ShowtellError
from showtell.model_folder.trained_on import TrainedOn
from showtell.training.loop import Trainer

pytestmark = pytest.mark.usefixtures("no_java")
METRICS = ["bleu", "rouge", "cider"]
WORDS = "red green blue dark pale square round wide tall plain".split()


@pytest.fixture
def folder(released):
    for name in ("work", "features", "models", "reports"):
        shutil.rmtree(name)
    quick = {"train": {"epochs": 1, "batch": 40}, "scst": {"epochs": 0}}
    released.set(models={"tiny": quick, "near": {"base": "nearest", "extractor": "tiny"}})
    return released


def write_set(folder, name, rows, **settings):
    """Each row has an `image`'s name and the number of its `photo`, and any other columns."""
    for row in rows:
        path = Path(name, row["image"])
        path.parent.mkdir(parents=True, exist_ok=True)
        rng = random.Random(row["photo"])
        Image.frombytes("RGB", (8, 8), rng.randbytes(192)).save(path)
        row["caption"] = f"a {' '.join(rng.sample(WORDS, 3))} thing {row['photo']}"
    with open(f"{name}.csv", "w", newline="") as file:
        headings = [key for key in rows[0] if key != "photo"]
        writer = csv.DictWriter(file, headings, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    described = {"images": name, "captions": f"{name}.csv", "shards": 1, "metrics": METRICS}
    folder.set(datasets={name: described | settings})


def stated(prefix, **splits):
    return [
        {"image": f"{prefix}{photo}.png", "photo": photo, "split": split, "kind": photo % 2}
        for split, photos in splits.items()
        for photo in photos
    ]


def scored(folder, dataset, model):
    return [row["image_id"] for row in folder.read(f"reports/{dataset}_{model}/per_image.json")]


@pytest.fixture
def shifted(folder):
    """A model of one set, and another set whose test split has four of its training photos."""
    write_set(folder, "first", stated("", train=range(12), val=[12, 13], test=[14, 15]))
    rows = stated("moved/", train=range(20, 30), val=[30, 31], test=[*range(8, 16), 32])
    write_set(folder, "second", rows, groups="kind")
    given = {"weights": "models/first_tiny", "extractor": "tiny"}
    tuned = {"base": "tiny", "init_from": "models/first_tiny", "scst": {"epochs": 1, "beam": 2}}
    folder.set(models={"given": given, "tuned": tuned})
    return folder


UNSEEN = [f"moved/{photo}.png" for photo in (12, 13, 14, 15, 32)]


@pytest.mark.parametrize("model", ["given", "tuned"])
def test_photos_that_a_model_or_its_ancestor_trained_on_are_left_out(shifted, model):
    build("page", dataset="second", model=model)
    report = shifted.read(f"reports/second_{model}.json")
    assert (report["images"], report["seen_in_training"]) == (5, 4)
    assert scored(shifted, "second", model) == UNSEEN
    assert len(shifted.read(f"reports/second_{model}/predictions.json")) == 9
    page = Path(f"reports/second_{model}.html").read_text()
    assert all(f'alt="{name}"' in page for name in UNSEEN) and 'alt="moved/8.png"' not in page


def test_a_comparison_scores_all_its_models_on_the_same_photos(shifted, cli):
    shifted.set(compare={"second": {"models": ["given", "near"]}})
    build("compare", comparison="second")
    assert shifted.read("reports/second_near.json")["images"] == 9

    with open("second.csv") as file:
        references = [row for row in csv.DictReader(file) if row["image"] in UNSEEN]
    written = shifted.read("reports/second_near/predictions.json")
    Path("references.csv").write_text(
        "image,caption\n" + "".join(f"{row['image']},{row['caption']}\n" for row in references)
    )
    Path("written.json").write_text(json.dumps([r for r in written if r["image_id"] in UNSEEN]))
    files = ["--references", "references.csv", "--predictions", "written.json"]
    expected = json.loads(cli("score", *files, "--metrics", *METRICS, "--json").out)["metrics"]
    with open("reports/second.csv") as file:
        _, near = csv.DictReader(file)
    for key in ("Bleu_1", "ROUGE_L", "CIDEr"):
        assert float(near[key]) == pytest.approx(expected[key], abs=1e-4)
    assert "5 test images of second" in Path("reports/second.tex").read_text()


def test_a_split_that_was_all_trained_on_is_refused(shifted):
    write_set(shifted, "old", stated("", test=range(4)), train_on="first")
    for model in ("tiny", "near"):
        with pytest.raises(ShowtellError, match="trained on all 4 images"):
            build(dataset="old", model=model)


def test_a_model_that_does_not_list_its_photos_is_warned_of_only_elsewhere(released):
    shutil.copytree("models/scenes_tiny", "theirs")
    tuned = {"base": "tiny", "init_from": "theirs", "train": {"epochs": 1}, "scst": {"epochs": 0}}
    released.set(models={"tuned": tuned})
    for model, warned in (("tuned", True), ("tiny", False)):
        build(model=model)
        warnings = released.read(f"reports/scenes_{model}.json")["warnings"]
        assert any("does not say which photos" in text for text in warnings) == warned


def test_a_model_from_before_copies_were_left_out_is_not_scored_on_them(folder):
    write_set(folder, "old", stated("", train=range(6), val=[6, 7], test=[8, 9, 10]))
    Path("arrays").mkdir()
    for photo in range(11):  # the features of 10 are those of 0
        np.save(f"arrays/{photo}", np.full((2, 4), photo % 10))
    folder.set(extractors={"mine": {"from": "arrays"}}, models={"tiny": {"extractor": "mine"}})

    def counts():
        build(dataset="old", force=["decode"])
        report = folder.read("reports/old_tiny.json")
        return report["seen_in_training"], report["diagnostics"]["copies_left_out"]

    assert counts() == (0, 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainedOn, "read", lambda _: TrainedOn(complete=False))
        assert counts() == (1, 0)


def planted(rng, name, given):
    """Some of a pool of photos, three to a patient, and some of them again in another folder."""
    photos = rng.sample(range(240), 90)
    rows = [{"image": f"{name}/{photo}.png", "photo": photo} for photo in photos]
    rows += [{"image": f"best-of/{photo}.png", "photo": photo} for photo in rng.sample(photos, 15)]
    for row in rows:
        if given:
            row["split"] = rng.choice(["train", "train", "val", "test"])
        else:  # each set numbers its patients anew
            row["patient_id"] = f"{name}-{row['photo'] // 3}"
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_with_copies_groups_renamed_folders_and_fine_tuning_nothing_leaks(
    folder, monkeypatch, seed
):
    rng = random.Random(seed)
    trained = set()  # the photos in the steps of a chain of models
    real_step = Trainer.step

    def step(trainer, batch):
        trained.update(int(Path(name).stem) for name in batch.names)
        real_step(trainer, batch)

    monkeypatch.setattr(Trainer, "step", step)
    given_splits = rng.randrange(3)
    left_out = 0
    for link in range(3):
        name = f"set{link}"
        rows = planted(rng, name, given=link == given_splits)
        write_set(folder, name, rows)
        model = {"base": "tiny", "decode": {"consensus": 2}}
        if link:
            model["init_from"] = f"models/set{link - 1}_link{link - 1}"
        folder.set(models={f"link{link}": model})
        report = f"reports/{name}_link{link}.json"
        build(dataset=name, model=f"link{link}")

        index = folder.read(f"models/{name}_link{link}/neighbours.json")
        indexed = {int(captions[0].split()[-1]) for captions in index}
        assert trained and indexed
        by_name = {row["image"]: row for row in rows}
        for image in scored(folder, name, f"link{link}"):
            patient = by_name[image].get("patient_id")
            group = {row["photo"] for row in rows if patient and row["patient_id"] == patient}
            assert not ({by_name[image]["photo"]} | group) & (trained | indexed), image
        seen = folder.read(report)["seen_in_training"]
        assert link or seen == 0
        if link == given_splits:  # that test split stays whole, but for what was learnt before
            test = [row["photo"] for row in rows if row["split"] == "test"]
            assert folder.read(report)["images"] == sum(photo not in trained for photo in test)
        left_out += seen
    assert left_out
