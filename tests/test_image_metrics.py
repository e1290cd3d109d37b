"""The metrics that look at the image: CLIPScore and CHAIR."""

import json
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import build

from showtell import ShowtellError
from showtell.datasets.objects import read_objects
from showtell.metrics.chair import COCO, Chair
from showtell.metrics.clipscore import Judge

CAPTIONS = ["a red circle", "blue", "a green square a triangle", "yellow square", "circle a"]
JUDGED = ("--metrics", "clipscore", "--images", "photos", "--judge", "./clip")


def save(name, value):
    Path(name).write_text(json.dumps(value))
    return name


def score(cli, *arguments):
    done = cli("score", *arguments, "--tokenized", "--json", "--per-image", "each.json")
    assert done.code == 0, done.err
    return json.loads(done.out), json.loads(Path("each.json").read_text())


@pytest.fixture
def judged():
    Path("photos").mkdir()
    for i in range(len(CAPTIONS)):
        pixels = np.random.default_rng(i).integers(256, size=(3, 4, 3), dtype="u1")
        Image.fromarray(pixels).resize((60, 44)).save(f"photos/{i}.png")
    save("ours.json", {f"{i}.png": text for i, text in enumerate(CAPTIONS)})
    return tiny_models.write_clip("clip")


def test_clipscore_and_refclipscore_agree_with_torchmetrics(cli, judged):
    from torchmetrics.functional.multimodal import clip_score

    model, processor = judged
    for name in ("get_image_features", "get_text_features"):  # it expects transformers 4's tensors
        own = getattr(model, name)
        setattr(model, name, lambda *given, own=own: own(*given).pooler_output)

    def theirs(one, text):
        with torch.no_grad():
            return (
                clip_score(one, "A photo depicts " + text, lambda: (model, processor)).item() / 100
            )

    references = {f"{i}.png": ["a circle", CAPTIONS[i - 1]] for i in range(len(CAPTIONS))}
    alone, each = score(cli, "--predictions", "ours.json", *JUDGED)
    photos = [
        torch.tensor(np.array(Image.open(f"photos/{n}"))).permute(2, 0, 1) for n in references
    ]
    fit = 2.5 * np.array([*map(theirs, photos, CAPTIONS)])
    assert [one["CLIPScore"] for one in each] == pytest.approx(fit, abs=1e-5)
    assert fit.min() == 0 < fit.max() and "RefCLIPScore" not in alone["metrics"]
    assert alone["provenance"]["judge"]["source"].endswith("clip")

    baseline = save("theirs.json", dict.fromkeys(references, "a"))
    files = "--references", save("references.json", references), "--baseline", baseline
    report, _ = score(cli, "--predictions", "ours.json", *files, *JUDGED)
    pairs = zip(CAPTIONS, references.values(), strict=True)
    like = np.array([max(theirs("A photo depicts " + c, r) for r in group) for c, group in pairs])
    harmonic = [2 / (1 / a + 1 / b) if a and b else 0 for a, b in zip(fit, like, strict=True)]
    assert report["metrics"]["RefCLIPScore"] == pytest.approx(np.mean(harmonic), abs=1e-5)
    assert {*report["intervals"]} == {*report["baseline"]} == {"CLIPScore", "RefCLIPScore"}


def test_a_siglip_judge_reads_lower_case_even_if_its_tokenizer_keeps_capitals():
    model, tokenizer = tiny_models.write_siglip("siglip")  # as SigLIP 2's does
    judge = Judge(Path("siglip"))
    texts = [f"a photo depicts {text}" for text in CAPTIONS]
    ids = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
    with torch.no_grad():
        expected = torch.nn.functional.normalize(model.get_text_features(ids).pooler_output)
    found = judge.embed_texts([text.title() for text in CAPTIONS])
    assert found == pytest.approx(expected.numpy(), abs=1e-5)


def test_bad_input_for_clipscore_gets_one_message(cli, judged):
    tiny_models.write_llava("llava")
    long = save("long.json", {"0.png": "red " * 36, "1.png": "red " * 35})
    for code, message, arguments in [
        (1, "image 0.png: 'red red", ("--predictions", long, *JUDGED)),
        (
            1,
            "9.png: not found in photos",
            ("--predictions", save("x.json", {"9.png": "a"}), *JUDGED),
        ),
        (1, "not a judge", ("--predictions", "ours.json", *JUDGED, "--judge", "./llava")),
        (2, "clipscore needs --images", ("--predictions", "ours.json", *JUDGED[:2])),
        (2, "give --references", ("--predictions", "ours.json")),
    ]:
        done = cli("score", *arguments)
        assert (
            (done.code, done.out) == (code, "") and message in done.err and "1.png" not in done.err
        )


def test_chair_counts_as_the_paper_does(cli):
    ours = {
        "1": "Two dogs and a dog chase a Frisbee.",  # three mentions; the frisbee is invented
        "2": "A man eats a hot dog on a sofa.",  # the couch is only in a reference
        "3": "A sunset.",
        "4": "Cats, and more cats.",  # invented twice
    }
    objects = {"1": ["dog"], "2": ["person", "hot dog"], "3": ["car"], "4": []}
    references = {key: ["Something."] for key in ours} | {"2": ["Someone on a couch."]}
    given = "--predictions", save("p.json", ours), "--objects", save("o.json", objects)
    report, each = score(
        cli, *given, "--references", save("r.json", references), "--metrics", "chair"
    )
    assert (report["metrics"]["CHAIRs"], report["metrics"]["CHAIRi"]) == (2 / 4, 3 / 8)
    assert [one["invented"] for one in each] == [["frisbee"], [], [], ["cats", "cats"]]
    assert [one["CHAIRi"] for one in each] == [1 / 3, 0, 0, 1]
    assert score(cli, *given, "--metrics", "chair")[0]["metrics"]["CHAIRi"] == 4 / 8
    plain, _ = score(cli, *given[:2], "--references", "r.json", "--metrics", "bleu")
    assert len(plain["metrics"]) == 8 and "CHAIRs" not in plain["unavailable"]


@pytest.mark.parametrize(
    ("caption", "classes"),
    [
        ("a baby elephant and a baby", ["elephant", "person"]),
        ("a passenger train on train tracks", ["train"]),
        ("teddy bears, wine glasses, knives", ["teddy bear", "wine glass", "knife"]),
        ("the woman's toilet seat", ["person", "toilet"]),
        ("the seat of the toilet is up", ["toilet"]),
        ("two toilets, their seats and a stool", ["toilet", "chair"]),
        ("a seat by the window", ["chair"]),
        ("a hot-dog, teddy-bears and a dog-shaped cloud", ["hot dog", "teddy bear"]),
        ("calves, policemen and buffaloes", ["cow", "person", "cow"]),
    ],
)
def test_the_longest_name_wins(caption, classes):
    assert [name for _, name in Chair(["dog"]).mentions(caption)] == classes


def test_other_classes_than_cocos_are_the_only_ones_looked_for():
    assert [*Chair(["storage tank", "car"]).mentions("A man, storage tanks and a taxi")] == [
        ("storage tanks", "storage tank"),
        ("taxi", "car"),
    ]


@pytest.mark.parametrize(
    ("label", "said"),
    [
        ("aeroplane", "a jet"),
        ("aeroplane", "an aeroplane"),
        ("sofa", "a couch"),
        ("tvmonitor", "a television"),
        ("motorbike", "a motorcycle"),
        ("pottedplant", "a potted plant"),
        ("diningtable", "a table"),
        ("Hot-Dogs", "a hot dog"),
        ("people", "a man"),
        ("knives", "a knife"),
        ("ski", "skis"),
        ("sofas", "a couch"),
    ],
)
def test_cocos_classes_are_known_however_the_labels_spell_them(cli, label, said):
    ours = save("p.json", {"1": f"{said} and a zebra", "2": said})
    objects = save("o.json", {"1": [label], "2": ["dog"]})
    report, each = score(cli, "--predictions", ours, "--objects", objects, "--metrics", "chair")
    assert each[0]["invented"] == ["zebra"]
    assert report["metrics"]["CHAIRi"] == 2 / 3


@pytest.mark.parametrize(
    ("singular", "plural"),
    [
        ("wolf", "wolves"),
        ("bookshelf", "bookshelves"),
        ("leaf", "leaves"),
        ("roof", "roofs"),
        ("tomato", "tomatoes"),
        ("piano", "pianos"),
        ("snowman", "snowmen"),
        ("human", "humans"),
        ("cactus", "cacti"),
        ("foot", "feet"),
        ("fox", "foxes"),
        ("house", "houses"),
        ("butterfly", "butterflies"),
        ("storage tank", "storage-tanks"),
        ("t-shirt", "t shirts"),
    ],
)
def test_a_class_of_ones_own_is_found_in_either_number(singular, plural):
    for labels in [singular], [plural], [singular, plural]:
        chair = Chair(labels)
        found = [name for _, name in chair.mentions(f"A {singular} and some {plural}.")]
        assert found == [chair.class_of[labels[0]]] * 2 == [chair.class_of[labels[-1]]] * 2


def test_glasses_are_no_glass():
    assert [*Chair(["glasses", "shorts"]).mentions("a short glass")] == []


@given(st.lists(st.sets(st.sampled_from([*COCO]), max_size=3), min_size=1, max_size=5))
def test_an_instances_file_and_a_mapping_give_the_same_objects(shown):
    instances = {
        "images": [{"id": i, "file_name": f"{i:012}.jpg"} for i in range(len(shown))],
        "categories": [{"id": n, "name": name} for n, name in enumerate(COCO)],
        "annotations": [
            {"image_id": i, "category_id": [*COCO].index(n)} for i, s in enumerate(shown) for n in s
        ],
    }
    ids = {f"COCO_val2014_{i:012}.jpg": i for i in range(len(shown))}
    for content in instances, {i: [*names] for i, names in enumerate(shown)}:
        assert [*read_objects([save("o.json", content)], ids).shown.values()] == [
            *map(sorted, shown)
        ]


def test_cocos_own_instances_file_has_our_classes(data):
    (path,) = (data / "coco-mini").rglob("instances_val2017.json")
    assert read_objects([path], {}).classes == sorted(COCO)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"7": ["dog"]}', "image a.jpg is not in it"),
        ('{"1": "dog"}', "lists no objects by image"),
        ('{"images": [], "annotations": [{"caption": "a dog"}]}', "lists no objects by image"),
        ("[1, 2]", "lists no objects by image"),
        ("image,class", "line 1: not JSON"),
    ],
)
def test_a_wrong_objects_file_is_refused(text, message):
    Path("o.json").write_text(text)
    with pytest.raises(ShowtellError, match=message):
        read_objects(["o.json"], {"a.jpg": 1})


def test_a_report_and_its_page_have_both_metrics(built, tmp_path, monkeypatch):
    folder = built.copy(tmp_path / "copy")
    monkeypatch.chdir(folder.path)
    tiny_models.write_clip("clip")
    objects = {photo.name: [] for photo in Path("source/images").iterdir()}
    own = {"metrics": ["clipscore", "chair"], "judge": "./clip", "objects": "o.json"}
    folder.set(
        datasets={"bare": own | {"images": "source/images", "train_on": "scenes", "shards": 1}},
        extractors={"clip": {"backbone": "./clip", "summary": True}},
        models={"nearest": {"extractor": "clip"}},
    )
    save("o.json", {"other.jpg": []})
    with pytest.raises(ShowtellError, match="does not give the objects"):
        build("evidence", dataset="bare", split="test", model=None)
    save("o.json", objects | {"other.jpg": ["circle"]})
    build("page", dataset="bare", model="nearest")
    report, each = map(
        folder.read, ("reports/bare_nearest.json", "reports/bare_nearest/per_image.json")
    )
    rows = folder.read("reports/bare_nearest/predictions.json")
    written = {row["image_id"]: row["caption"] for row in rows}
    captions = [written[image["image_id"]] for image in each]  # training photos are not scored
    assert [len(one["invented"]) for one in each] == [c.count("circle") for c in captions]
    assert 0 < report["metrics"]["CHAIRs"] < 1 and report["metrics"]["CLIPScore"] is not None
    assert any("also this model's extractor" in warning for warning in report["warnings"])
    assert "<mark>circle</mark>" in Path("reports/bare_nearest.html").read_text()
    assert build("page", dataset="bare", model="nearest") == []
    save("o.json", {name: ["circle"] for name in objects})
    build(dataset="bare", model="nearest")
    assert folder.read("reports/bare_nearest.json")["metrics"]["CHAIRs"] == 0
