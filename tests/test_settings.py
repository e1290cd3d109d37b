from pathlib import Path

import pytest

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.layers import read_settings


def test_every_mistake_is_named_at_once():
    with pytest.raises(ShowtellError) as error:
        Catalog(
            {
                "devise": "cpu",
                "datasets": {"My_Birds": {"images": "x"}, "b": {"image": "x", "train_on": "coco"}},
                "extractors": {"e": {"base": "dinov2-smal"}},
                "models": {
                    "a": {"base": "m2", "train": {"epocs": 2, "batch": 0}, "network": {"hedas": 2}},
                    "b": {"base": "soft", "extractor": "vgg-19"},
                    "c": {"base": "c2"},
                    "c2": {"base": "c"},
                },
                "compare": {"coco": {"models": ["m3"]}},
            }
        )
    for expected in (
        "devise: unknown setting; did you mean 'device'?",
        "datasets.My_Birds: names are lower-case",
        "datasets.b.image: unknown setting; did you mean 'images'?",
        "extractors.e.base: no 'dinov2-smal' in extractors; did you mean 'dinov2-small'?",
        "models.a.train.epocs: unknown setting; did you mean 'epochs'?",
        "models.a.train.batch: it should be greater than or equal to 1, not 0",
        "models.a.network.hedas: unknown setting; did you mean 'heads'?",
        "models.b.extractor: no 'vgg-19' in extractors; did you mean 'vgg19'?",
        "models.c: its `base:` leads back to itself",
        "compare.coco.models: no 'm3' in models",
    ):
        assert expected in str(error.value)


def test_overrides_go_key_by_key_and_lists_replace():
    first = {
        "models": {"m2": {"train": {"rate": "1e-4"}}},
        "datasets": {"coco": {"metrics": "cider"}},
    }
    catalog = Catalog(first, {"models": {"m2": {"train": {"epochs": "2"}}}, "extractors": None})
    train = catalog.model("m2-no-memory").train
    assert (train.rate, train.epochs, train.warmup) == (1e-4, 2, 10_000)
    assert catalog.dataset("coco").metrics == ["cider"]
    assert catalog.model("m2-seed7").seed == 7


def test_soft_follows_the_paper_for_each_data_set_unless_told_otherwise():
    catalog = Catalog({"models": {"mine": {"base": "soft", "train": {"optimizer": "adam"}}}})
    optimizers = [
        catalog.model("hard", d).train.optimizer for d in ("flickr8k", "flickr30k", "coco")
    ]
    assert optimizers == ["rmsprop", "adam", "adam"]
    assert catalog.model("soft", "coco").text.captions_per_image == 5
    assert catalog.model("mine", "flickr8k").train.optimizer == "adam"


def test_a_network_of_another_kind_replaces_its_bases():
    catalog = Catalog({"models": {"x": {"base": "m2-small", "network": {"kind": "attend"}}}})
    assert catalog.model("x").network.lstm == 1800


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_settings_file_reads_alike_however_it_was_saved(encoding):
    Path("c.yaml").write_bytes("datasets:\r\n  2024: {images: café}\r\n".encode(encoding))
    assert Catalog(read_settings(Path("c.yaml"))).dataset("2024").images == ["café"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("models: {}\ndevice: cpu\nmodels: {}\n", "line 3: .*'models' appears twice"),
        ("models:\n\tx: 1\n", r"line 2: .*'\\t'"),
        ("- a\n", "expected `key: value`"),
        ("x: !!python/object/apply:os.getcwd []\n", "line 1"),
    ],
)
def test_a_broken_settings_file_is_refused_with_its_line(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(ShowtellError, match=message):
        read_settings(Path("c.yaml"))


@pytest.mark.parametrize("text", ["no", "On", "1.10", "1.5", "007", "2024-05-01", "12:30", "1_000"])
def test_names_and_paths_stay_as_they_were_typed(text):
    Path("c.yaml").write_text(
        f"datasets: {{a: {{images: {text}, columns: {{caption: [{text}]}}}}}}"
    )
    found = Catalog(read_settings(Path("c.yaml"))).dataset("a")
    assert (found.images, found.columns.caption) == ([text], [text])


def test_such_words_are_still_numbers_and_truths_where_those_are_wanted():
    Path("c.yaml").write_text(
        "models: {no: {base: m2, train: {rate: 1.10, warmup: 1_000}, scst: {reward_end: no}}, "
        "on: {base: no}}"
    )
    model = Catalog(read_settings(Path("c.yaml"))).model("on")
    assert (model.train.rate, model.train.warmup, model.scst.reward_end) == (1.1, 1000, False)


def test_nested_anchors_get_a_short_refusal():
    nested = [f"x{i + 1}: &x{i + 1} [{f'*x{i}, ' * 9}]" for i in range(9)]
    for text in ("\n".join(["x0: &x0 [a]", *nested]), "device: &a [*a]"):
        Path("c.yaml").write_text(text)
        with pytest.raises(ShowtellError, match=r"^.{,80}past the limit of 100,000 values\.$"):
            read_settings(Path("c.yaml"))


@pytest.mark.parametrize("network", [{"kind": "mesh"}, {"width": 8}])
def test_a_wrong_kind_of_network_is_told_plainly(network):
    with pytest.raises(ShowtellError, match=r"x\.network\.kind: .*choose attend or meshed or own$"):
        Catalog({"models": {"x": {"extractor": "vgg19", "network": network}}})
