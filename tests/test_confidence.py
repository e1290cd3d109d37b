"""A caption's `confidence`, and whether its photo is `unfamiliar`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from support import build, unpack_release

from showtell import Captioner, ShowtellError
from showtell.metrics.reliability import calibration_error, reliability, spearman
from showtell.metrics.statistic import Statistic, mean_counts, mean_of
from showtell.model_folder.confidence import CONFIDENCE, SIGNALS, ExpectedWords, Odds
from showtell.model_folder.familiarity import Familiarity, descriptions
from showtell.vision.store import Store

pytestmark = pytest.mark.usefixtures("no_java")
MODEL = Path("models/scenes_tiny")


def test_the_measures_on_examples_worked_by_hand():
    # The ranks are 1, 2.5, 2.5, 4 and 1, 2, 4, 3.
    assert spearman([1, 5, 5, 9], np.array([0, 1, 7, 2])) == pytest.approx(3 / (4.5 * 5) ** 0.5)
    assert spearman([1, 1], np.array([0, 1])) is None
    chances = np.array([0.12, 0.18, 0.9, 1.0])
    good = np.array([False, True, True, False])
    assert calibration_error(chances, good) == pytest.approx((0.7 + 0.9) / 4)

    captions = [{"confidence": c, "unfamiliar": c < 0.15, "log_prob": -c} for c in chances]
    found = reliability(captions, {"CIDEr": Statistic(mean_counts([0, 0.5, 1, 2.5]), mean_of)})
    assert (found["good"], found["unfamiliar"]) == (0.75, 0.25)
    assert (found["spearman"], found["spearman_of_log_prob"]) == pytest.approx((1, -1))
    assert found["kept"][1] == {"share": 0.5, "least_confidence": 0.9, "CIDEr": 1.75}


def photos(count, seed, width=8):
    """They differ far more in some directions than in others."""
    mixing = np.random.default_rng(0).normal(size=(width, width)) * np.logspace(0, -2, width)
    return np.random.default_rng(seed).normal(size=(count, width)) @ mixing.T


def described(*rows):
    """An item whose photos each have one of these rows."""
    return descriptions([row[None] for row in rows], has_summary=False)


def mahalanobis(training, new):
    centred = new - training.mean(0)
    return (centred @ np.linalg.inv(np.cov(training.T, bias=True)) * centred).sum(1)


def test_unfamiliar_is_the_far_end_of_the_mahalanobis_distances():
    training = photos(500, 1)
    fitted = Familiarity.fit(described(*training), [*map(described, photos(1000, 2))])
    new = photos(2000, 3)
    units = [rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (training, new)]
    exact = np.log((1 + mahalanobis(training, new)) * (1 + mahalanobis(*units)))
    assert [fitted.distance(described(row)) for row in new[:9]] == pytest.approx(exact[:9], 0.01)
    assert 0.01 < np.mean(exact > fitted.limit) < 0.04
    for strange in (np.full(8, 0.3), 20 * new[0]):  # near the mean; and in a usual direction
        assert fitted.distance(described(new[0], strange)) > fitted.limit > exact[0]


def test_a_few_training_photos_cannot_be_rebuilt():
    training = described(*np.random.default_rng(0).normal(size=(24, 100)))
    fitted = Familiarity.fit(training, [training])
    rebuilt = fitted.means + (training - fitted.means) @ fitted.axes @ fitted.axes.mT
    assert (np.square(rebuilt - training).sum((1, 2)) > 0.6 * np.square(training).sum((1, 2))).all()


def test_a_caption_with_its_photos_words_can_expect_most():
    kinds = np.tile(np.eye(2), (50, 1))
    references = [[[4, 5]], [[4, 6]]] * 50  # every photo has word 4
    words = ExpectedWords.fit(kinds, references, 9)
    found = [words.cosine(kinds[0], caption) for caption in ([4, 5], [5, 6], [4, 6], [4, 8], [])]
    assert found == pytest.approx([1, 0.5**0.5, 0, 0, 0], abs=0.04)


def judged(count, seed):
    """Signals, of which two tell of the score and one is missing; and the scores."""
    rng = np.random.default_rng(seed)
    signals = rng.normal(size=(count, len(SIGNALS)))
    signals[:, -1] = np.nan
    return signals, np.exp(signals[:, 0] - signals[:, 2] + rng.logistic(size=count) - 1)


def test_the_odds_find_the_true_chances():
    signals, scores = judged(3000, 0)
    new, _ = judged(500, 1)
    true = 1 / (1 + np.exp(1 - new[:, 0] + new[:, 2]))
    assert np.abs(Odds.fit(signals, scores, scores > 1).chances(new) - true).mean() < 0.03


@given(st.integers(1, 4), st.integers(0, 99), st.booleans())
def test_a_handful_of_validation_captions_gives_no_certainty(count, seed, all_good):
    signals, scores = judged(count, seed)
    chances = Odds.fit(signals, scores, np.full(count, all_good)).chances(judged(50, 100)[0])
    assert ((chances > 0.01) & (chances < 0.99)).all()
    assert (chances.mean() > 0.5) == all_good


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "work")
    monkeypatch.chdir(copy.path)
    return copy


def rows_of(names):
    with Store(Path("features/scenes/tiny.h5")) as store:
        return [store.read(name) for name in names]


def test_python_and_the_report_agree_whatever_the_batch(folder):
    build("page")
    scored = folder.read("reports/scenes_tiny/per_image.json")
    arrays = rows_of(row["image_id"] for row in scored)
    noise = np.random.default_rng(0).normal(size=arrays[0].shape)
    model = Captioner.load(MODEL)
    strange, *found = model.caption_features([noise, *arrays], top=2)
    assert strange.unfamiliar is True and strange.confidence <= 0.25
    for caption, row, rows in zip(found, scored, arrays, strict=True):
        (alone,) = model.caption_features([rows])
        for each in (caption, alone):
            assert each.confidence == pytest.approx(row["confidence"], abs=1e-4)
            assert each.unfamiliar is row["unfamiliar"]
        assert 0 < caption.alternatives[1].confidence != caption.confidence
    assert not all(caption.unfamiliar for caption in found)

    report = folder.read("reports/scenes_tiny.json")
    assert report["confidence"]["kept"][-1]["CIDEr"] == pytest.approx(report["metrics"]["CIDEr"])
    page = BeautifulSoup(Path("reports/scenes_tiny.html").read_text(), "html.parser")
    assert page.select("img[alt='CIDEr against the share of captions that is kept']")
    assert f"confidence {scored[0]['confidence']:.2f}" in page.text


def test_an_ensemble_is_fitted_anew_and_given_weights_keep_their_fit(folder, logs):
    shutil.copytree(MODEL, "given")
    other = {"weights": "given", "extractor": "tiny", "decode": {"beam": 2}}
    folder.set(models={"both": {"ensemble": ["tiny", "tiny"]}, "other": other})
    assert "train" not in build("model", model="both") + build("model", model="other")
    assert [*Path("models/scenes_both").rglob(CONFIDENCE)] == [
        Path("models/scenes_both", CONFIDENCE)
    ]
    assert Path("models/scenes_other", CONFIDENCE).read_bytes() == (MODEL / CONFIDENCE).read_bytes()
    assert "was fitted under its own `decode:`" in logs.text
    assert not [*Path("models").glob(".*.draft")]


@pytest.mark.parametrize("damage", ["changed", "deleted", "unchecked"])
def test_a_damaged_fit_is_refused(built, damage):
    file = shutil.copytree(built / MODEL, Path("model")) / CONFIDENCE
    file.unlink()
    if damage != "deleted":
        safetensors.numpy.save_file({"other": np.zeros(1)}, file)
    if damage == "unchecked":
        Path("model/digests.json").unlink()
    with pytest.raises(ShowtellError, match=CONFIDENCE):
        Captioner.load("model")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tiny", "consensus"])
def test_an_older_folder_has_neither_until_its_last_job_runs_again(
    model, tmp_path, monkeypatch, computed
):
    monkeypatch.chdir(unpack_release(tmp_path / "released", "format-1-2651fab").path)
    arrays = rows_of(["scene-0001.jpg"])
    (before,) = Captioner.load(f"models/scenes_{model}").caption_features(arrays)
    assert (before.confidence, before.unfamiliar) == (None, None)
    shutil.rmtree("work")
    build("model", model=model, force=["model"])
    (after,) = Captioner.load(f"models/scenes_{model}").caption_features(arrays)
    assert computed == []
    assert after.text == before.text
    assert 0 < after.confidence < 1 and after.unfamiliar is False
