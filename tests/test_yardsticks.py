"""Models that train nothing, and data sets that a model labels."""

import csv
import json
import shutil
from itertools import cycle
from pathlib import Path

import pytest
import tiny_models
import transformers
from PIL import Image
from support import TINY, build

from showtell import ShowtellError
from showtell.cache.keys import REVISIONS
from showtell.config.catalog import Catalog
from showtell.datasets.scenes import generate
from showtell.decoding.ready_made import ReadyMadeCaptioner
from showtell.planning.plan import Plan
from showtell.planning.rehearsal import estimate_full_runs

PHOTOS = Path("source/images")


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.path)
    copy.llava = tiny_models.write_llava("llava")
    chat = {"pretrained": "./llava", "prompt": "a photo", "begin": "a", "decode": {"steps": 6}}
    copy.set(models={"chat": chat, "nearest": {"extractor": "tiny"}})
    return copy


@pytest.fixture
def captioned(monkeypatch):
    """The size of each batch that a ready-made model captions."""
    sizes, call = [], ReadyMadeCaptioner.__call__

    def counting(self, photos, seed):
        sizes.append(len(photos))
        return call(self, photos, seed)

    monkeypatch.setattr(ReadyMadeCaptioner, "__call__", counting)
    return sizes


def written(target):
    details = json.loads(Path(f"reports/{target}/details/test.json").read_text())
    return {one["name"]: one["caption"] for one in details["captions"]}


def own_answer(model, processor, name, skip, **text):
    inputs = processor(images=Image.open(PHOTOS / name), **text, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=6)[0]
    return processor.decode(ids[skip:], skip_special_tokens=True)


def test_a_rehearsal_with_a_ready_made_model_ends_with_an_estimate(folder, logs):
    folder.set(datasets={"trial": {"base": "scenes", "limit": 10}})
    build(dataset="trial", model="chat")
    (plan := Plan(Catalog.here({}))).job("score", {"dataset": "trial", "model": "chat"})
    estimate_full_runs(plan)
    assert "trial is 10 of 40 images. On this hardware" in logs.text


def test_a_chat_model_writes_what_transformers_does_and_joins_a_comparison(folder):
    folder.set(compare={"scenes": {"models": ["tiny", "chat", "nearest"], "seeds": [0]}})
    for model in ("chat", "nearest"):
        build("page", model=model)
    captions = written("scenes_chat")
    assert len({*captions.values()}) > 1
    for name, caption in captions.items():  # after four patches and three words
        assert caption == own_answer(*folder.llava, name, 7, text="<image> a photo depicts a")
    assert (
        folder.read("reports/scenes_chat.json")["provenance"]["pretrained"]["prompt"] == "a photo"
    )

    build("compare")
    rows = {
        r["model"]: r for r in csv.DictReader(Path("reports/scenes.csv").read_text().splitlines())
    }
    assert int(rows["chat"]["parameters"]) == folder.llava[0].num_parameters()
    assert int(rows["tiny"]["parameters"]) > int(rows["nearest"]["parameters"]) > 0
    assert all(
        float(r["seconds_a_photo"]) > 0 and r["counted_from"] == "photo" for r in rows.values()
    )


@pytest.mark.parametrize("prompt", ["", "a photo"])
def test_a_model_that_does_not_chat_goes_on_from_its_prompt(folder, prompt):
    blip = tiny_models.write_blip("blip")
    folder.set(models={"blip": {"pretrained": "./blip", "prompt": prompt, "decode": {"steps": 6}}})
    build("predictions", model="blip")
    text = {"text": prompt} if prompt else {}
    for name, caption in written("scenes_blip").items():
        assert caption == own_answer(*blip, name, 1 + len(prompt.split()), **text)


def test_photos_are_captioned_once_whatever_the_kills_and_shards(folder, captioned, monkeypatch):
    folder.set(datasets={"archive": {"images": str(PHOTOS), "shards": 1}})
    with monkeypatch.context() as patch:
        patch.setattr("showtell.stages.generate.note_saved_work", lambda: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            build("predictions", dataset="archive", model="chat")
    folder.set(datasets={"archive": {"shards": 3}})
    build("predictions", dataset="archive", model="chat")
    assert sum(captioned) == len(before := written("archive_chat")) == 40

    Image.new("RGB", (9, 9), "teal").save(PHOTOS / "new.png")
    build("predictions", dataset="archive", model="chat")
    assert sum(captioned) == 41 and before.items() < written("archive_chat").items()
    build("predictions", force=["generate"], dataset="archive", model="chat")
    assert sum(captioned) == 82
    folder.set(models={"chat": {"prompt": "red"}})
    build("predictions", dataset="archive", model="chat")
    assert sum(captioned) == 123


@pytest.mark.parametrize("user", ["captions", "seeds", "target", "report"])
def test_clean_keeps_a_seeds_saved_captions_while_anything_uses_them(folder, cli, user):
    folder.set(models={"chat": {"temperature": 5}})
    build("predictions", model="chat-seed1")
    (saved,) = Path("work/saved/captions/scenes").iterdir()
    labels = "reports/scenes_chat-seed1/predictions.json"
    traces = {"target": "work/scenes/generated", "report": "reports/scenes_chat-seed1"}
    for trace in traces.keys() - {user}:
        shutil.rmtree(traces[trace])
    before = folder.settings
    if user == "captions":
        folder.set(datasets={"taught": {"images": str(PHOTOS), "captions": labels}})
    elif user == "seeds":
        folder.set(compare={"scenes": {"models": "chat", "seeds": [1]}})
    assert cli("clean", "--delete").code == 0
    assert len(list(saved.glob("*.json"))) == len(written("scenes_tiny"))

    folder.settings = before
    folder.set()
    if user in traces:
        shutil.rmtree(traces[user])
    cli("clean", "--delete")
    assert not saved.exists()


@pytest.mark.parametrize(("bos", "again"), [(False, 0), (True, 1)])
def test_captions_of_the_first_revision_are_kept_if_right(
    folder, captioned, monkeypatch, bos, again
):
    tiny_models.write_llava("llava", bos)
    with monkeypatch.context() as patch:
        patch.setitem(REVISIONS, "generate.shard", 1)
        build("predictions", model="chat")
    count = sum(captioned)
    captioned.clear()
    assert "generate" in build("predictions", model="chat")
    assert count == len(written("scenes_chat")) and sum(captioned) == again * count


def test_nearest_gives_a_training_photo_its_own_caption(folder):
    colours = ["red", "green", "blue", "white", "black", "yellow"]
    Path("plain").mkdir()
    rows = ["image,caption,split"]
    for number, split in enumerate(["train", "train", "val", "test"]):
        for colour in colours:
            Image.new("RGB", (40 + number, 40), colour).save(f"plain/{colour}{number}.png")
            text = f"All {colour} (it's [so])."
            rows.append(f"{colour}{number}.png,{text if split == 'train' else colour},{split}")
    Path("plain.csv").write_text("\n".join(rows))
    folder.set(datasets={"plain": {"images": "plain", "captions": "plain.csv", "metrics": "bleu"}})
    assert "train" not in build(dataset="plain", model="nearest")
    assert written("plain_nearest") == {
        f"{colour}3.png": f"All {colour} (it's [so])." for colour in colours
    }
    assert folder.read("reports/plain_nearest.json")["diagnostics"]["copied_from_training"] == 1


@pytest.mark.slow
def test_a_model_labels_the_photos_that_another_learns_from(folder):
    files = [f"reports/archive_{m}/predictions.json" for m in ("chat", "drawn-seed1")]
    generate(Path("more"), 80)  # so that it has photos which the student has not seen
    human = {"base": "scenes", "images": "more/images", "captions": "more/dataset_demo.json"}
    taught = {"images": str(PHOTOS), "captions": files, "shards": 1, "metrics": "bleu"}
    folder.set(
        datasets={
            "archive": {"images": str(PHOTOS), "shards": 1},
            "taught": taught,
            "human": human | {"train_on": "taught"},
        },
        models={
            "drawn": {"base": "chat", "temperature": 5},
            "tiny": TINY | {"train": {"epochs": 1}},
        },
    )
    assert build(dataset="taught").count("generate") == 2
    one, other = written("archive_chat"), written("archive_drawn-seed1")
    items = folder.read("work/taught/captions.json")["images"]
    assert one != other and len(items) == 40
    assert all({*i["captions"]} == {one[i["name"]], other[i["name"]]} for i in items)
    assert build(dataset="taught") == []

    build(dataset="human")
    by = ["chat", "drawn-seed1"]
    own, human = (folder.read(f"reports/{name}_tiny.json") for name in ("taught", "human"))
    assert own["provenance"]["model_labelled"] == {"references": by, "training_captions": by}
    assert human["provenance"]["model_labelled"] == {"training_captions": by}
    assert "The references are model-labelled, by chat, drawn-seed1." in own["warnings"]

    folder.set(models={"chat": {"prompt": "red"}})
    assert {"generate", "train"} < {*build(dataset="taught")}


def test_a_student_learns_no_ending_where_its_teacher_was_cut_off(folder, monkeypatch, logs):
    answers = cycle([("A red square.", True), ("A red  square and a", False)])
    monkeypatch.setattr(
        ReadyMadeCaptioner, "__call__", lambda _, photos, seed: [next(answers) for _ in photos]
    )
    archive = {"images": str(PHOTOS), "shards": 1}
    taught = archive | {"captions": "reports/archive_chat/predictions.json", "metrics": "bleu"}
    folder.set(
        datasets={"archive": archive, "taught": taught}, models={"tiny": {"train": {"epochs": 1}}}
    )
    build(dataset="taught")
    (tokens,) = Path("work/taught/tokens").glob("[!.]*.json")
    corpus = folder.read(tokens)
    learnt = {" ".join(corpus["words"][i] for i in ids) for (ids,) in corpus["captions"]}
    assert learnt == {"a red square <eos>", "a red square and a"}
    assert "cut off in 20 of them" in logs.text
    assert "cut off in 20 of them" in " ".join(folder.read("reports/taught_tiny.json")["warnings"])


def test_labels_follow_their_photos_where_ids_look_like_other_names(folder):
    Path("numbered").mkdir()
    images = [{"id": n + 1, "file_name": f"{n}.jpg"} for n in range(30)]
    for image, photo in zip(images, sorted(PHOTOS.iterdir()), strict=False):
        shutil.copy(photo, Path("numbered", image["file_name"]))
    notes = [{"image_id": image["id"], "caption": "a shape"} for image in images]
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": notes}))
    source = {"images": "numbered", "captions": "coco.json", "train_on": "scenes", "shards": 1}
    taught = {"images": "numbered", "captions": "reports/source_chat/predictions.json"}
    folder.set(datasets={"source": source, "taught": taught})
    build("captions", dataset="taught", model=None)
    items = folder.read("work/taught/captions.json")["images"]
    assert {item["name"]: item["captions"][0] for item in items} == written("source_chat")


def test_bad_input_is_refused_before_any_captioning(folder, captioned):
    transformers.LlamaModel(transformers.LlamaConfig(**tiny_models.TEXT)).save_pretrained("text")
    loop = {"images": str(PHOTOS), "captions": "reports/loop_chat/predictions.json"}
    typo = loop | {"captions": "reports/scenes_chet/predictions.json"}
    folder.set(models={"text": {"pretrained": "./text"}}, datasets={"loop": loop, "typo": typo})
    for message, rule, wildcards in [
        ("a llama model, not an image-to-text model", "score", {"model": "text"}),
        ("has no model folder", "model", {"model": "chat"}),
        ("is made from itself", "score", {"dataset": "loop"}),
        ("did you mean 'chat'", "score", {"dataset": "typo"}),
    ]:
        with pytest.raises(ShowtellError, match=message):
            build(rule, **wildcards)
    (PHOTOS / "scene-0003.jpg").unlink()
    with pytest.raises(ShowtellError, match=r"scene-0003\.jpg: not found"):
        build(model="chat")
    assert not captioned


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"base": "m2-small", "pretrained": "x/y"}, "does not read .*network"),
        ({"pretrained": "x/y", "decode": {"consensus": 4}}, "does not read consensus"),
        ({"base": "m2-small", "prompt": "Hello"}, "`prompt:` is for a `pretrained:` model"),
        ({"nearest": 4}, "give it an `extractor:`"),
    ],
)
def test_settings_that_would_go_unread_are_refused(settings, message):
    with pytest.raises(ShowtellError, match=message):
        Catalog({"models": {"mine": settings}})
