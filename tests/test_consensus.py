"""Choosing a caption by its expected CIDEr, and the rest of `m2-best`."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import TINY, build, random_images

from showtell import Captioner, ShowtellError
from showtell.datasets.words import EOS
from showtell.decoding.consensus import RIDGE, RIVALS, Consensus, splices
from showtell.decoding.generator import CaptionGenerator
from showtell.hardware.devices import CPU
from showtell.model_folder.confidence import SIGNALS, Confidence
from showtell.model_folder.folder import ModelFolder
from showtell.model_folder.neighbours import Neighbours
from showtell.vision.store import Store


def test_neighbours_are_weighted_by_ridge_regression():
    rng = np.random.default_rng(0)
    stored, query = rng.normal(3, size=(20, 8)), rng.normal(3, size=(1, 8))
    consensus = Consensus(Neighbours(stored, [[f"w{i % 9} v{i % 7}"] for i in range(20)]))
    ((photos, weights),) = consensus.nearest(query)
    centred = (np.vstack([stored, query]) - stored.mean(0)) @ consensus.projection.numpy()
    *rows, target = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    system = np.vstack([np.transpose(rows), RIDGE**0.5 * np.eye(20)])
    expected = np.linalg.lstsq(system, np.append(target, np.zeros(20)), rcond=None)[0]
    assert weights == pytest.approx(expected[photos], abs=1e-4)


def test_what_predicts_no_word_does_not_make_photos_near():
    light, animal = np.meshgrid([-3.0, 3.0], [-1.0, 1.0])
    stored = np.column_stack([light.flat, animal.flat])
    consensus = Consensus(Neighbours(stored, [["a cat"], ["a cat"], ["a dog"], ["a dog"]]))
    ((photos, _),) = consensus.nearest(np.array([[3, 0.2]]))
    assert {*photos[:2]} == {2, 3}  # by plain cosine, the bright cat would be second


def test_the_neighbours_outvote_the_samples_and_a_splice_can_win():
    texts = ["a dog runs on the sand", "a cat sits in a box", "some bird flies", "two fish swim"]
    consensus = Consensus(Neighbours(np.eye(4), [[text] for text in texts]))
    (nearest,) = consensus.nearest(np.eye(4)[:1])
    given = ["a cat sits in a box", "a dog runs on the grass", "a man lies on the sand"]
    candidates = [tuple(text.split()) for text in given]
    ranked = [*consensus.rank(candidates, candidates[:1], nearest, lambda _: True)]
    assert " ".join(ranked[0]) == texts[0]
    plain = [*consensus.rank(candidates, candidates[:1], nearest, lambda _: False)]
    assert (plain[0], len(plain)) == (candidates[1], 3)


@given(st.lists(st.lists(st.sampled_from("abc"), max_size=7).map(tuple), max_size=4))
def test_a_splice_has_no_three_words_in_a_row_that_the_model_did_not_write(captions):
    def triples(words):
        whole = ("<bos>", *words, "<eos>")
        return {whole[i : i + 3] for i in range(len(words))}

    written = set().union(*map(triples, captions))
    assert all(triples(words) <= written for words in splices(captions))


@given(st.lists(st.integers(1, 12), min_size=1, max_size=4), st.sampled_from([0.25, 0.5, 0.875]))
def test_dropping_rows_keeps_the_last_and_a_share_of_the_real_ones(counts, share):
    images = random_images(counts)
    for whole, count, rows, mask in zip(
        images.features, counts, *images.drop_rows(share), strict=True
    ):
        kept, real = ({*map(tuple, x.tolist())} for x in (rows[mask], whole[:count]))
        assert len(kept) == mask.sum() == np.ceil(count * (1 - share))
        assert tuple(whole[count - 1].tolist()) in kept <= real
        assert not rows[~mask].any()


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "copy")
    copy.set(models={"chosen": {"base": "tiny", "decode": {"consensus": 8}}})
    monkeypatch.chdir(copy.path)
    return copy


def test_the_pipeline_and_a_moved_folder_choose_alike_and_train_nothing(folder, tmp_path):
    assert "train" not in build("page", model="chosen")
    predictions = folder.read("reports/scenes_chosen/predictions.json")
    assert predictions != folder.read("reports/scenes_tiny/predictions.json")
    model = Captioner.load(shutil.copytree("models/scenes_chosen", tmp_path / "moved"))
    photos = [Path("source/images", one["image_id"]) for one in predictions]
    captions = model.caption(photos[::-1], top=3, attention=True)[::-1]
    assert [c.text for c in captions] == [one["caption"] for one in predictions]
    assert all(len({one.text for one in c.alternatives}) == 3 for c in captions)
    assert all(c.attention.shape == (len(c.words), 10) for c in captions)
    each = [image["log_prob"] for image in folder.read("reports/scenes_chosen/per_image.json")]
    assert model.log_prob(photos, [c.text for c in captions]) == pytest.approx(each, abs=1e-2)
    assert all("cross" in c.words for c in model.caption(photos, must_say="cross"))

    folder.set(models={"given": {"weights": str(tmp_path / "moved"), "extractor": "tiny"}})
    build("predictions", model="given")
    assert folder.read("reports/scenes_given/predictions.json") == predictions
    (tmp_path / "moved/neighbours.json").write_text("[]")
    with pytest.raises(ShowtellError, match=r"neighbours\.json: damaged"):
        Captioner.load(tmp_path / "moved")


def test_a_learnt_consensus_changes_the_reward_and_leaves_no_index(folder):
    histories = []
    for share in (0, 0.8):
        folder.set(models={"taught": {"base": "tiny", "scst": {"epochs": 1, "neighbours": share}}})
        build("model", model="taught")
        histories.append(folder.read("models/scenes_taught/history.json"))
    assert histories[0][-1]["reward"] != histories[1][-1]["reward"]
    assert not [*Path("models/scenes_taught").glob("neighbours*")]


def test_rows_dropped_in_self_critical_training_change_what_is_drawn(folder):
    rewards = []
    for share in (0, 0.8):
        folder.set(models={"taught": {"base": "tiny", "scst": {"epochs": 1, "drop_rows": share}}})
        build("model", model="taught")
        rewards.append(folder.read("models/scenes_taught/history.json")[-1]["reward"])
    assert rewards[0] != rewards[1]


def test_a_choice_is_nearly_as_likely_as_the_beams_best(folder, monkeypatch):
    """Even if the consensus prefers a caption that is no sentence."""
    folder.set(models={"likely": {"base": "chosen", "decode": {"less_likely": 0.3}}})
    for name in ("chosen", "likely"):
        build("model", model=name)
    photos = sorted(Path("source/images").iterdir())[:8]
    beams = Captioner.load("models/scenes_tiny").caption(photos)
    best = [c.log_prob / (len(c.words) + 1) for c in beams]
    rank = Consensus.rank

    def backwards_first(self, candidates, *others):
        return {candidates[0][::-1]: 99.0} | rank(self, candidates, *others)

    monkeypatch.setattr(Consensus, "rank", backwards_first)
    model = Captioner.load("models/scenes_likely")
    for caption, most in zip(model.caption(photos), best, strict=True):
        assert caption.log_prob / (len(caption.words) + 1) >= most - 0.3 - 1e-4
    model = Captioner.load("models/scenes_chosen")
    assert [c.words for c in model.caption(photos)] == [c.words[::-1] for c in beams]


def test_captions_followed_together_keep_their_order_and_their_own_log_probs(folder):
    generator = CaptionGenerator(ModelFolder.open(Path("models/scenes_tiny")), CPU)
    with Store(Path("features/scenes/tiny.h5")) as store:
        items = [store.read_item(name) for name in sorted(store.index)[:3]]
    random = np.random.default_rng(0)

    def caption():
        return [*random.integers(4, len(generator.vocabulary), random.integers(1, 7)).tolist(), EOS]

    groups = [[caption() for _ in range(count)] for count in (4, 1, 3)]
    together = generator.follow([items], groups)
    for item, group, found in zip(items, groups, together, strict=True):
        alone = [generator.follow([[item]], [[ids]])[0][0].log_prob for ids in group]
        assert [one.ids for one in found] == group
        assert [one.log_prob for one in found] == pytest.approx(alone, abs=1e-3)


def test_no_validation_or_test_caption_reaches_the_model_folder(folder):
    with open("captions.csv", newline="") as file:
        rows = list(csv.reader(file))
    marked = [[name, f"{text} in{split}", split] for name, text, split in rows[1:]]
    with open("captions.csv", "w", newline="") as file:
        csv.writer(file).writerows([rows[0], *marked])
    folder.set(models={"tiny": {"train": {"epochs": 1, "drop_rows": 0.5}}})
    build("model", model="chosen")
    index = Neighbours.read(Path("models/scenes_chosen"))
    assert len(index.embeddings) == len({name for name, _, split in marked if split == "train"})
    assert {caption.split()[-1] for group in index.captions for caption in group} == {"intrain"}
    words = json.loads(Path("models/scenes_chosen/vocabulary.json").read_text())
    assert {"intrain", "inval", "intest"} & set(words) == {"intrain"}


def test_withheld_captions_reach_no_consensus(folder):
    with open("captions.csv", newline="") as file:
        head, *rows = csv.reader(file)
    seen = set()
    for row in rows:
        if row[0] in seen:
            row[1] += " withheld"
        seen.add(row[0])
    with open("captions.csv", "w", newline="") as file:
        csv.writer(file).writerows([head, *rows])
    consensus = {"decode": {"consensus": 4}}
    folder.set(
        models={
            "tiny": {"train": {"epochs": 1}, "text": {"captions_per_image": 1}},
            "both": {"ensemble": ["tiny", "tiny"]} | consensus,
            "given": {"weights": "models/scenes_tiny", "extractor": "tiny"} | consensus,
        }
    )
    for model in ("chosen", "both", "given"):
        build("model", model=model)
        index = Neighbours.read(Path(f"models/scenes_{model}"))
        assert {len(group) for group in index.captions} == {1}
        assert "withheld" not in str(index.captions)


def test_a_consensus_without_training_captions_is_refused(folder):
    given = {"weights": "models/scenes_tiny", "extractor": TINY["extractor"]}
    folder.set(
        datasets={"bare": {"images": "source/images", "shards": 1}},
        models={"given": given | {"decode": {"consensus": 4}}},
    )
    with pytest.raises(ShowtellError, match="needs training captions"):
        build("model", dataset="bare", model="given")


@pytest.mark.slow
def test_siglips_own_cosine_reorders_the_best(folder, monkeypatch):
    siglip, tokenizer = tiny_models.write_siglip("siglip")
    best = {"base": "chosen", "extractor": "siglip", "decode": {"rerank": 4}}
    folder.set(
        extractors={"siglip": {"backbone": "./siglip", "summary": True}},
        models={"best": best},
    )
    build("model", model="best")
    model, photo = Captioner.load("models/scenes_best"), Image.open("source/images/scene-0009.jpg")
    pixels = torch.tensor(np.array(photo.resize((32, 32)))).permute(2, 0, 1)[None] / 127.5 - 1
    orders = []
    for weight in (0, 1e9):
        monkeypatch.setattr("showtell.decoding.consensus.COSINE_WEIGHT", weight)
        orders.append([one.text for one in model.caption(photo, top=5)[0].alternatives])
    ids = tokenizer(
        orders[0][:4], padding="max_length", max_length=64, return_tensors="pt"
    ).input_ids
    output, index = siglip(ids, pixels), Neighbours.read(Path("models/scenes_best"))
    others = torch.cosine_similarity(output.text_embeds[:, None], torch.tensor(index.embeddings), 2)
    fits = output.text_embeds @ output.image_embeds[0] - others.topk(RIVALS).values.mean(1)
    assert (
        orders[0]
        != orders[1]
        == [*(orders[0][i] for i in (-fits).argsort(stable=True)), orders[0][4]]
    )
    signals = dict(
        zip(SIGNALS, Confidence.read(Path("models/scenes_best")).odds.means, strict=True)
    )
    assert -1 < signals["text_tower"] < 1  # it is NaN without a tower
    folder.set(
        datasets={"scenes": {"language": "de"}}, models={"plain": best | {"decode": {"rerank": 0}}}
    )
    for name in ("best", "plain"):
        build(model=name)
    ranked, plain = (folder.read(f"reports/scenes_{n}/predictions.json") for n in ("best", "plain"))
    assert ranked == plain
    assert "English only" in " ".join(folder.read("reports/scenes_best.json")["warnings"])


@pytest.mark.parametrize("extractor", ["tiny", "imported"])
def test_reranking_on_another_extractor_is_refused_before_training(folder, computed, extractor):
    untrained = {"base": "tiny", "extractor": extractor, "seed": 7}
    decode = {"consensus": 4, "rerank": 4}
    folder.set(
        extractors={"imported": {"from": "features/scenes/tiny.h5"}},
        models={
            "untrained": untrained,
            "single": untrained | {"decode": decode},
            "several": {"ensemble": ["untrained", "tiny"], "decode": decode},
        },
    )
    for model in ("single", "several"):
        with pytest.raises(ShowtellError, match="needs a SigLIP extractor"):
            build(model=model)
    assert computed == []
