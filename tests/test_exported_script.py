"""caption.py's search and spelling against showtell's own. torch stands in for the graphs."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import NETWORKS, WIDTH, random_arrays, tiny_net

from showtell.config.model import Decode, Model
from showtell.datasets.words import Vocabulary, split
from showtell.decoding.generator import CaptionGenerator
from showtell.export import caption as script
from showtell.export import graphs
from showtell.export.onnx_folder import script_settings
from showtell.export.spelling import spelling_rules
from showtell.hardware.devices import CPU
from showtell.model_folder.folder import Card, ModelFolder
from showtell.model_folder.weights import load_net, serialize

SEARCHES = [
    {},
    {"beam": 1, "no_repeat": 1, "glimpse": "argmax"},
    {"beam": 3, "length_penalty": 1, "no_repeat": 2, "allow_unknown": True},
    {"beam": 20, "length_penalty": 0.7, "steps": 4, "collapse_repeats": True},
]
TEXTS = {
    "en": "The CT (left-sided) doesn't show 3.5 mm; it's 50% clear. (See Dr. Li's.) Why? A/B!",
    "fr": "L'homme qu'il a vu, aujourd'hui. Élan ? Oui.",
    "es": "¿Qué es? ¡Un perro!",
    "zh": "一只狗在跑，很快。CT 正常（左）。",
    "th": "สุนัขวิ่ง 2 ตัว",
    "bo": "ཁྱི་ཞིག་རྒྱུག། ཞི་མི།",
    "hi": "कुत्ता दौड़ता है। बिल्ली, नहीं।",
}


def as_session(module):
    @torch.no_grad()
    def run(_, inputs):
        outputs = module(**{name: torch.from_numpy(value) for name, value in inputs.items()})
        return [output.numpy() for output in outputs]

    return SimpleNamespace(run=run)


@pytest.mark.parametrize("decode", SEARCHES)
@pytest.mark.parametrize("network", NETWORKS)
def test_the_search_finds_the_same_caption(network, decode):
    settings = Model(extractor="grid", network=NETWORKS[network], decode=decode)
    extractor = {"settings": {"crop": {}}}
    card = Card(settings=settings, max_words=7, features=WIDTH, extractor=extractor, no_repeat=3)
    folder = ModelFolder(Path("model"), card, Vocabulary("abcdefg"), [])
    folder.save(folder.path, serialize(tiny_net(network).state_dict()))
    arrays = [rows.astype(np.float16) for rows in random_arrays([5] * 3)]
    expected = CaptionGenerator(folder, CPU).generate([arrays])

    net = load_net(folder, settings.decode.glimpse)
    stated = script_settings(folder)
    captioner = object.__new__(script.Captioner)
    captioner.search = stated["search"]
    captioner.encoder = as_session(graphs.Encoder(net).eval())
    captioner.step = as_session(graphs.step_of(net, torch.zeros(5, WIDTH)).eval())
    for rows, caption in zip(arrays, expected, strict=True):
        ids, log_prob = captioner.beam_search(rows)
        assert script.write(ids, stated["text"]) == caption.text
        assert log_prob == pytest.approx(caption.log_prob, abs=1e-4)


@pytest.mark.parametrize("wording", ["words", "sentences", "tokens"])
def test_any_series_of_words_is_spelt_the_same(wording):
    texts = [next(split([text], "xx", wording)) for text in TEXTS.values()]
    texts += [next(split([TEXTS[language]], language, wording)) for language in ("en", "fr")]
    vocabulary = Vocabulary(word for words in texts for word in words)
    settings = Model(extractor="grid", network=NETWORKS["m2"])
    card = Card(settings=settings, max_words=9, wording=wording, capitals={"ct": "CT"})
    rules = spelling_rules(card, vocabulary.words)

    def check(words):
        assert script.write(vocabulary.encode(words), rules) == card.text_of(words)

    for words in texts:
        check(words)
    given(st.lists(st.sampled_from(vocabulary.words[4:]), min_size=1, max_size=9))(check)()


def test_each_setting_of_the_search_is_followed_or_refused():
    """Teach a new one to caption.py, or add it to `refuse_uncovered`."""
    followed = {"beam", "steps", "length_penalty", "no_repeat", "collapse_repeats", "allow_unknown"}
    followed |= {"glimpse"}
    refused = {"constraints", "consensus", "less_likely", "rerank"}
    assert Decode.model_fields.keys() - followed - refused == {"precision"}  # the pipeline's alone
