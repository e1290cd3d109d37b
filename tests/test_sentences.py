"""Texts of several sentences: their marks, their loops, and `tokenized` data sets."""

import csv
import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    NETWORKS,
    TINY,
    Workspace,
    build,
    random_arrays,
    random_images,
    save_model,
    tiny_net,
)
from test_search import log_probs

from showtell import Captioner
from showtell.datasets.marks import has_several_sentences, usual_capitals
from showtell.datasets.words import EOS, UNK, as_sentence, split, write
from showtell.decoding.consensus import Consensus
from showtell.hardware.devices import CPU
from showtell.metrics.cider import CiderD
from showtell.metrics.tokens import as_scored, plain_tokens
from showtell.model_folder.neighbours import Neighbours
from showtell.search.beam import beam_search
from showtell.search.constraints import Constrained
from showtell.search.repeats import is_a_loop, rarely_repeated
from showtell.search.sampling import Sampler
from showtell.stages.score import _caption_warnings, _diagnostics

pytestmark = pytest.mark.usefixtures("no_java")
TEXTS = [
    ("en", "No effusion. Opacity is seen.", "no effusion . opacity is seen ."),
    ("en", "Is it 3.5 cm? No: 50%, e.g. here.", "is it 3.5 cm ? no : 50 % , e.g. here ."),
    ("en", "An x-ray (left/right). It's old!", "an x - ray ( left / right ) . it 's old !"),
    ("en", "Cannot tell. It cannot grow.", "can not tell . it can not grow ."),
    ("es", "¿Qué es? Un perro, creo.", "¿ qué es ? un perro , creo ."),
    ("fr", "L'été est là. C'est bon.", "l' été est là . c' est bon ."),
    ("zh", "心脏正常，肺清。无液（左）！", "心 脏 正 常 ， 肺 清 。 无 液 （ 左 ） ！"),
    ("und", "犬が走る。猫は、寝る。", "犬 が 走 る 。 猫 は 、 寝 る 。"),
    ("und", "एक कुत्ता है। वह दौड़ रहा है।", "एक कुत्ता है । वह दौड़ रहा है ।"),
    ("und", "كلب يجري، بسرعة. هل هو سعيد؟", "كلب يجري ، بسرعة . هل هو سعيد ؟"),
    ("und", "ཁྱི་རྒྱུག། ཞི་མི་ཉལ།", "ཁྱི རྒྱུག ། ཞི མི ཉལ །"),
]


@pytest.mark.parametrize(("language", "text", "words"), TEXTS)
def test_sentences_become_words_and_marks_and_are_written_back(language, text, words):
    assert has_several_sentences([text])
    assert list(split([text], language, "sentences")) == [words.split()]
    assert write(words.split(), "sentences") == text == as_sentence(text)
    scored = as_scored(words.split(), language, "sentences")
    if "e.g." not in text:
        assert [" ".join(scored)] == plain_tokens([text], language)


def test_stray_marks_are_mended():
    texts = ['. Clear lungs.. No "mass" .Normal.There - yes', "(...)"]
    found = [" ".join(words) for words in split(texts, "und", "sentences")]
    assert found == ["clear lungs . no mass . normal . there yes", ""]
    assert as_sentence("no effusion . it is clear") == "No effusion. It is clear."


@pytest.mark.parametrize(
    "text", ["A St. Bernard runs .", "1. No disease.", "The U.S. flag, 3.5 m up!", "J. Doe waves."]
)
def test_one_sentence_is_not_taken_for_several(text):
    assert not has_several_sentences([text])
    assert not has_several_sentences([text] * 9 + ["It runs. It jumps."])


def test_words_keep_the_capitals_that_they_mostly_have_inside_a_sentence():
    texts = ["The CT is old. The ct shows COPD.", "The last CT (Berlin) is Old, very old."]
    words = ["the", "ct", "old", "berlin"]
    assert usual_capitals(texts, words) == {"ct": "CT", "berlin": "Berlin"}


def says_twice(ids, length):
    spans = [ids[i : i + length] for i in range(len(ids) - length + 1)]
    return any(spans.count(span) > 1 for span in spans)


@pytest.mark.parametrize("length", [1, 2, 3])
@pytest.mark.parametrize("name", ["soft", "m2"])
def test_a_wide_beam_finds_all_the_captions_without_a_repeat_and_no_other(name, length):
    every = [
        [*words, EOS][:5] for n in range(1, 6) for words in itertools.product((4, 5), repeat=n)
    ]
    allowed = [ids for ids in every if not says_twice(ids, length)]
    net = tiny_net(name, words=6)
    images = random_images()
    how = {"beam": len(every), "n_best": len(every), "steps": 5, "no_repeat": length}
    found = beam_search(net, images, count=3, device=CPU, **how)
    for group, exact in zip(found, log_probs(net, images, allowed), strict=True):
        assert [each.ids for each in group] == [allowed[i] for i in exact.argsort(descending=True)]


@given(st.sampled_from(sorted(NETWORKS)), st.integers(0, 999), st.integers(1, 3), st.booleans())
def test_drawn_and_constrained_captions_repeat_nothing(name, seed, length, is_drawn):
    net = tiny_net(name, words=7, seed=seed)
    selector = Constrained([[[(4, 5)]]] * 3, 1, [UNK], CPU)
    if is_drawn:
        selector = Sampler(1 - torch.rand(3, 9, 3), [UNK], temperature=0.3)
    how = {"beam": 3, "n_best": 3, "steps": 9, "selector": selector, "no_repeat": length}
    for group in beam_search(net, random_images(), count=3, device=CPU, **how):
        assert all(np.isfinite(each.log_prob) for each in group)
        assert not any(says_twice(each.ids, length) for each in group)
        assert is_drawn or (4, 5) in itertools.pairwise(group[0].ids)


def test_auto_rules_out_what_hardly_any_training_text_repeats():
    plain = [list("abcdefgh")] * 90
    assert rarely_repeated(plain) == 3
    assert rarely_repeated(plain + [list("abcdxabcd")] * 10) == 5
    assert rarely_repeated(plain + [list("abcdxabcd")] * 4) == 3


def test_a_loop_is_told_from_a_long_text():
    assert is_a_loop("the lungs are clear . no mass . no mass . no mass . no".split())
    assert not is_a_loop("there is no mass . there is no fluid . the heart is normal".split())


def test_the_consensus_counts_no_marks():
    texts = ["no mass clear lungs", "big heart", "old fracture"]
    index = Neighbours(np.eye(3), [[text] for text in texts])
    consensus = Consensus(index, lambda words: as_scored(words, "en", "sentences"))
    (nearest,) = consensus.nearest(np.eye(3)[:1])
    candidates = [tuple("no mass . clear lungs .".split()), tuple(texts[0].split())]
    marked, bare = consensus.rank(candidates, candidates[:1], nearest, lambda _: False).values()
    assert marked == bare > 0


def test_an_older_folder_has_no_limit_and_a_stated_one_holds():
    for no_repeat, loops in [("auto", True), (2, False)]:
        out = save_model(Path(f"m{no_repeat}"), max_words=14, decode={"no_repeat": no_repeat})
        found = Captioner.load(out).caption_features(random_arrays(), sample=True, top=9, seed=0)
        assert any(says_twice(c.words, 2) for each in found for c in each.alternatives) == loops


def write_reports(folder, text):
    """Features of 3 kinds, each with its own report."""
    Path("rows").mkdir(exist_ok=True)
    rows = [("image", "caption", "split")]
    for number in range(30):
        (noise,) = random_arrays([1], seed=number)
        np.save(f"rows/{number}.npy", 3 * np.eye(3, 6)[[number % 3]] + 0.05 * noise)
        part = "train" if number < 24 else "val" if number < 27 else "test"
        rows.append((number, text.format(["mass", "fluid", "scar"][number % 3]), part))
    with open("reports.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    train = {"epochs": 12, "batch": 6, "rate": 0.03}
    folder.set(
        datasets={"scenes": {"captions": "reports.csv", "metrics": ["bleu", "cider"]}},
        extractors={"tiny": {"from": "rows"}},
        models={"tiny": TINY | {"train": train, "network": TINY["network"] | {"dropout": 0}}},
        device="cpu",
    )
    return [text for _, text, part in rows if part == "test"]


def written(folder, model="tiny"):
    return [row["caption"] for row in folder.read(f"reports/scenes_{model}/predictions.json")]


def test_reports_are_learnt_written_and_validated_as_they_are_scored(tmp_path, monkeypatch):
    folder = Workspace(tmp_path)
    texts = write_reports(folder, "The CT shows {}. No x-ray, yet.")
    counted = set()
    against = CiderD.against

    def spy(self, captions, references):
        counted.update(*captions)
        return against(self, captions, references)

    monkeypatch.setattr(CiderD, "against", spy)
    folder.set(models={"tiny": {"scst": {"epochs": 1}}})
    build()
    assert written(folder) == texts
    assert counted & {"<eos>", "x-ray", ".", ",", "-"} == {"<eos>", "x-ray"}  # the reward's too
    build("score_val")
    best = max(epoch["cider"] for epoch in folder.read("models/scenes_tiny/history.json"))
    assert best == pytest.approx(folder.read("reports/scenes_tiny/val.json")["metrics"]["CIDEr"])

    decode = {"consensus": 4}
    folder.set(models={"both": {"ensemble": ["tiny", "tiny"], "decode": decode}})
    assert "train" not in build("predictions", model="both")
    assert written(folder, "both") == texts
    assert folder.read("models/scenes_both/model.json")["no_repeat"] == 3


@pytest.mark.slow
def test_punctuation_can_be_overruled_and_validation_keeps_to_no_repeat(tmp_path, computed):
    folder = Workspace(tmp_path)
    texts = write_reports(folder, "No {0} is seen. No {0} is left.")
    folder.set(models={"tiny": {"text": {"punctuation": False}}})
    build()
    assert written(folder) == [text.lower().replace(".", "") for text in texts]
    folder.set(models={"tiny": {"decode": {"no_repeat": 0}}})
    build()
    assert computed == ["xe"]  # `auto` had set no limit either

    folder.set(models={"tiny": {"decode": {"no_repeat": 2}}})
    build("score_val")
    best = max(epoch["cider"] for epoch in folder.read("models/scenes_tiny/history.json"))
    assert best == pytest.approx(folder.read("reports/scenes_tiny/val.json")["metrics"]["CIDEr"])
    assert best < 9


@pytest.mark.slow
def test_a_tokenized_set_counts_its_full_stops_as_the_command_does(tmp_path, cli):
    folder = Workspace(tmp_path)
    texts = write_reports(folder, "the CT shows {} . no x-ray .")
    folder.set(datasets={"scenes": {"tokenized": True}})
    for model in ("tiny", "near"):
        folder.set(models={"near": {"nearest": 1, "extractor": "tiny"}})
        build(model=model)
        assert written(folder, model) == texts

    guesses = [{"image_id": str(n), "caption": "the ct shows it . no x-ray"} for n in (27, 28, 29)]
    Path("theirs.json").write_text(json.dumps(guesses))
    folder.set(models={"theirs": {"predictions": "theirs.json"}})
    build(model="theirs")
    found = folder.read("reports/scenes_theirs.json")["metrics"]["Bleu_1"]
    assert found == pytest.approx(5 / 7 * np.exp(1 - 8 / 7))
    files = ["--references", "reports.csv", "--predictions", "theirs.json"]
    result = cli("score", *files, "--metrics", "bleu", "--tokenized", "--json")
    assert json.loads(result.out)["metrics"]["Bleu_1"] == pytest.approx(found)


@pytest.mark.parametrize(("words", "remedy"), [("no mass . " * 5, "no_repeat"), ("a b c", "steps")])
def test_more_steps_are_advised_only_where_they_would_help(words, remedy):
    rows = [{"words": words.split(), "ended": False, "unmet": []}]
    (warning,) = _caption_warnings(
        _diagnostics("test", rows, {"skipped_images": 0}, {"left_out": 0})
    )
    assert [key for key in ("no_repeat", "steps") if f"decode.{key}" in warning] == [remedy]
