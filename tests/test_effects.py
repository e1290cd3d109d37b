"""A setting that has no effect is refused."""

import re
from pathlib import Path

import pytest
from support import save_model

from showtell import ShowtellError
from showtell.config.catalog import Catalog

TUNED = {"base": "m2-small", "init_from": "models/demo_m2-small"}
GIVEN = {"weights": "given", "extractor": "vgg19"}
SMALL = {"base": "m2-small"}
XE_ONLY = {"base": "m2-best"}


@pytest.fixture(autouse=True)
def _given_model():
    save_model(Path("given"))  # a mesh with three rows of memory


IDLE = [
    (TUNED, "network.memory", [0, 40]),
    (TUNED, "word_vectors", ["a.txt", "b.txt"]),
    (TUNED | {"init_from": "given"}, "network.memory", [0, 40]),
    (TUNED, "network.source", ["a.py:A", "b.py:B"]),
    (GIVEN, "train.rate", [0.1, 0.2]),
    (GIVEN, "text.min_count", [1, 2]),
    (GIVEN, "scst.epochs", [1, 2]),
    (GIVEN, "decode.glimpse", ["argmax", "sample"]),
    ({"ensemble": ["m2", "m2-seed1"]}, "extractor", ["vgg19", "detr"]),
    ({"ensemble": ["m2", "m2-seed1"]}, "train.epochs", [1, 2]),
    ({"base": "soft-small"}, "train.reinforce", [0.1, 0.2]),
    (SMALL, "train.samples", [2, 3]),
    (SMALL, "decode.glimpse", ["argmax", "sample"]),
    (SMALL, "decode.rerank", [2, 3]),
    (SMALL, "decode.less_likely", [0.2, 0.3]),
    (SMALL | {"train": {"optimizer": "rmsprop"}}, "train.beta2", [0.9, 0.8]),
    (SMALL | {"word_vectors": "a.txt"}, "network.scale_words", [True, False]),
    (XE_ONLY, "scst.rate", [0.1, 0.2]),
    ({"base": "nearest"}, "train.rate", [0.1, 0.2]),
    ({"pretrained": "some/model"}, "decode.consensus", [2, 3]),
    ({"predictions": "theirs.json"}, "decode.beam", [2, 3]),
]


def with_setting(model, key, value):
    section, _, inner = key.partition(".")
    return model | {section: model.get(section, {}) | {inner: value} if inner else value}


@pytest.mark.parametrize(("model", "key", "values"), IDLE)
def test_it_is_refused_stated_or_varied(model, key, values):
    Catalog({"models": {"mine": model}})
    last = key.rpartition(".")[2]
    with pytest.raises(ShowtellError, match=r"models\.mine.*(no effect|does not read)"):
        Catalog({"models": {"mine": with_setting(model, key, values[0])}})
    varied = {"demo": {"models": ["mine"], "vary": {key: values}}}
    with pytest.raises(ShowtellError, match=rf"compare\.demo\.vary.*{last}"):
        Catalog({"models": {"mine": model}, "compare": varied})


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({"models": {"a": {"base": "nearest", "seed": 3}}}, "models.a.seed"),
        (
            {"models": {"a": SMALL | {"per_dataset": {"demo": {"train": {"entropy": 1}}}}}},
            "models.a.per_dataset.demo.train.entropy",
        ),
        ({"extractors": {"frcnn": {"grid": 3}}}, "extractors.frcnn.grid"),
        ({"extractors": {"vgg19": {"regions": {"most": 3}}}}, "extractors.vgg19.regions.most"),
        ({"extractors": {"detr": {"regions": {"proposals": 3}}}}, "regions.proposals"),
        ({"extractors": {"a": {"from": "x", "summary": True}}}, "extractors.a.summary"),
        ({"extractors": {"dinov2-small": {"crop": {"resize": 300}}}}, "crop.resize"),
        ({"datasets": {"demo": {"judge": "some/model"}}}, "datasets.demo.judge"),
        ({"compare": {"demo": {"models": "nearest", "seeds": [0, 1]}}}, "compare.demo.seeds"),
        ({"compare": {"demo": {"models": "m2-small", "vary": {"network.rows": [2, 3]}}}}, "rows"),
    ],
)
def test_so_is_one_of_another_kind(settings, key):
    with pytest.raises(ShowtellError, match=rf"{re.escape(key)}.* no effect"):
        Catalog(settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"models": {"a": TUNED | {"init_from": "given", "network": {"memory": 3}}}},
        {"models": {"a": TUNED | {"network": {"memory": 16}}}},
        {"models": {"a": SMALL | {"scst": {"epochs": 0, "rate": 0.1}}}},
        {"models": {"a": SMALL | {"decode": {"rerank": 0}}}},
        {"models": {"soft-small": {"train": {"entropy": 0.1}}}},  # hard-small is built on it
        {"models": {"a": {"pretrained": "some/model", "temperature": 1, "seed": 3}}},
        {
            "models": {"a": XE_ONLY | {"scst": {"rate": 0.1}}},
            "compare": {"demo": {"models": "a", "vary": {"scst.epochs": [0, 2]}}},
        },
    ],
)
def test_what_is_true_switched_off_or_read_by_another_entry_stays(settings):
    catalog = Catalog(settings)
    assert set(settings["models"]) <= set(catalog.names("models"))
