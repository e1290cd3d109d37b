import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import fake_program, need

from showtell import ShowtellError
from showtell.figures.tables import Row
from showtell.io.files import write_bytes
from showtell.metrics import spice
from showtell.metrics.bleu import bleu, bleu_counts
from showtell.metrics.diagnostics import diagnose
from showtell.metrics.java import java_version
from showtell.metrics.scores import score
from showtell.metrics.statistic import Statistic, mean_counts, mean_of, over_seeds
from showtell.metrics.tokens import plain_tokens, ptb_tokens
from showtell.stages.compare import _fill

REFERENCES = [
    ["A dog runs on the grass.", "The brown dog is running outside"],
    ["Two children play in the snow", "Kids playing outside in winter."],
    ["A red bus drives down a street", "a bus on the road"],
]
CAPTIONS = ["a dog is running on grass", "two kids play in snow", "A bus on the road."]
PLAIN = ("bleu", "rouge", "cider")
# What Stanford's tokenizer makes of these, less pycocoevalcap's punctuation.
TOKENS = {
    'A man (left) says "hi", don\'t he?': "a man -lrb- left -rrb- says hi do n't he",
    "The dog's 3.5 ft, black-and-white T-shirt...": "the dog 's 3.5 ft black-and-white t-shirt",
    "It’s 10:30 o'clock; I cannot -- [really]!": "it 's 10:30 o'clock i can not -lsb- really -rsb-",
}


def test_tokens_without_java_imitate_the_ptb_tokenizer():
    assert plain_tokens(TOKENS) == list(TOKENS.values())


def test_no_character_shifts_a_caption_to_another_image(java):
    breaks = [f"one{c}two" for c in "\r\n\f\v\x1c\x85\u2028\u2029"]
    found = ptb_tokens([*breaks, '<a href="x', 'y">', "", "a\0b 🐕", *TOKENS])
    assert found[: len(breaks)] == ["one two"] * len(breaks)
    assert found[-3:] == list(TOKENS.values())


@pytest.mark.slow
def test_scores_are_pycocoevalcaps_even_in_a_german_jvm(java, monkeypatch):
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.meteor.meteor import Meteor

    with monkeypatch.context() as patch:
        patch.setenv("_JAVA_OPTIONS", "-Duser.language=de -Duser.country=DE")
        patch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE")
        scores = score(
            [*CAPTIONS, "a ||| dog", ""], [*REFERENCES, ["a dog"], ["!"]], [*PLAIN, "meteor"]
        )
    texts = (
        dict(enumerate(scores.sample.references)),
        {i: [c] for i, c in enumerate(scores.sample.captions)},
    )
    report, each = scores.report(), scores.per_image(range(5))
    meteor, meteor_each = Meteor().compute_score(*texts)
    assert report["metrics"]["METEOR"] == pytest.approx(meteor, abs=1e-9)
    assert [image["METEOR"] for image in each] == pytest.approx(meteor_each, abs=1e-9)
    expected = Bleu().compute_score(*texts, verbose=0)[0]
    assert [report["metrics"][f"Bleu_{n}"] for n in range(1, 5)] == pytest.approx(
        expected, abs=1e-12
    )
    assert list(each[4].values())[1:] == pytest.approx([0] * 7, abs=1e-9)


def test_what_the_jvm_says_of_itself_is_no_answer(java, monkeypatch):
    need(java_version() >= 9, "needs a Java with -Xlog")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Xlog:gc -XX:+PrintCommandLineFlags")
    assert ptb_tokens(TOKENS) == list(TOKENS.values())


def test_bleu_without_the_brevity_penalty():
    counts = bleu_counts("a dog", ["a dog runs fast"])
    assert bleu(counts, 2, penalty=False) == pytest.approx(1)
    assert bleu(counts, 2) == pytest.approx(np.exp(1 - 4 / 2))


def fake_java(monkeypatch, script, version=11):
    says = f"""[ "$1" = -version ] && echo 'openjdk version "{version}.0.2"' >&2 && exit"""
    monkeypatch.setenv("PATH", fake_program("java", f"{says * bool(version)}\n{script}"))


@pytest.mark.parametrize(
    ("script", "version", "message"),
    [
        ("echo Unable to locate a Java Runtime. >&2; exit 1", None, "Unable to locate"),  # macOS
        ("exec sleep 600", 11, "did not finish tokenising within 1 s"),
        ("echo out of memory >&2; exit 3", 11, "exit code 3: out of memory"),
        ("echo one line", 11, "1 answers for 9 captions"),
    ],
)
def test_a_broken_java_costs_only_its_metrics(monkeypatch, script, version, message):
    fake_java(monkeypatch, script, version)
    monkeypatch.setenv("SHOWTELL_JAVA_SECONDS", "1")
    report = score(CAPTIONS, REFERENCES, [*PLAIN, "meteor", "spice"]).report()
    assert list(report["unavailable"]) == ["METEOR", "SPICE"]
    assert message in report["unavailable"]["METEOR"]
    assert message in report["warnings"][0]
    assert report["metrics"]["CIDEr"] > 0


def test_one_scorers_failure_leaves_the_others_and_spice_gets_the_threads(monkeypatch):
    script = 'case "$*" in *PTB*) cat;; *Spice*) echo "$*" >&2; exit 1;; *) exit 137;; esac'
    fake_java(monkeypatch, script)
    monkeypatch.setattr(spice, "spice_jars", list)
    report = score(CAPTIONS, REFERENCES, [*PLAIN, "meteor", "spice"], threads=7).report()
    assert "exit code 137" in report["unavailable"]["METEOR"]
    assert "-threads 7" in report["unavailable"]["SPICE"]
    assert (report["provenance"]["tokenizer"], len(report["unavailable"])) == ("PTB", 2)


def test_without_java_the_rest_still_comes(no_java):
    report = score(CAPTIONS, REFERENCES, [*PLAIN, "meteor", "spice"]).report()
    assert [name for name, value in report["metrics"].items() if value is None] == [
        "METEOR",
        "SPICE",
    ]
    assert "showtell env java" in report["unavailable"]["METEOR"]
    assert "without Java" in report["provenance"]["tokenizer"]
    assert any("CIDEr means nothing" in warning for warning in report["warnings"])


def test_english_only_metrics_are_flagged_for_other_languages():
    report = score(["一只狗在跑"], [["一只狗在跳。"]], ["bleu", "meteor"], "zh").report()
    assert report["metrics"]["Bleu_1"] == pytest.approx(4 / 5)
    assert "English only" in report["unavailable"]["METEOR"]


def test_spice_takes_its_jars_from_the_zip_or_says_what_is_missing(server, monkeypatch):
    fake_java(monkeypatch, "")
    monkeypatch.setenv("SHOWTELL_CACHE", "cache")
    monkeypatch.setenv("SHOWTELL_CORENLP", f"{server.url}/corenlp.zip")
    with pytest.raises(ShowtellError, match=r"lacks stanford-corenlp-3\.6\.0\.jar.*404"):
        spice.spice_jars()
    names = [Path(path).name for path in spice.CORENLP]
    with zipfile.ZipFile(server.folder / "corenlp.zip", "w") as zipped:
        for name in (*names, "other.jar"):
            zipped.writestr(f"stanford-corenlp-full-2015-12-09/{name}", name)
    assert [path.read_text() for path in spice.spice_jars()] == names
    monkeypatch.setenv("SHOWTELL_CACHE", "empty")
    monkeypatch.setenv("SHOWTELL_CORENLP", "cache/spice")
    assert [path.read_text() for path in spice.spice_jars()] == names

    fake_java(monkeypatch, "", version=17)  # which needs Nashorn too
    monkeypatch.setenv("SHOWTELL_MAVEN", server.url)
    write_bytes(server.folder / next(iter(spice.NASHORN)), b"another file")
    with pytest.raises(ShowtellError, match=r"lacks nashorn-core.*SHA-256"):
        spice.spice_jars()


@pytest.mark.slow
def test_spice_counts_matching_tuples(java):
    scores = score(["a red car", "a dog"], [["a blue car"], ["a dog"]], ["spice"])
    parts = scores.report()["spice"]
    # {car, red car} against {car, blue car}; then {dog} against {dog}
    assert [image["SPICE"] for image in scores.per_image([0, 1])] == [0.5, 1]
    assert (parts["Object"], parts["Color"]) == (1, 0)


def test_diagnostics():
    found = diagnose(["a dog", "a dog", "a cat on a", ""], "en")
    assert found == {
        "distinct_captions": 0.75,
        "vocabulary_used": 4,
        "mean_length": 2,
        "dangling_endings": 0.25,
    }


def simulated(rng, kind, images=150):
    """A system whose true score is known: 0.8 as a skewed mean, 0.5 as BLEU-1."""
    if kind == "mean":
        return Statistic(mean_counts(rng.gamma(2, 0.4, images)), mean_of)
    counts, lengths = np.ones((images, 10)), rng.integers(6, 15, images)
    counts[:, :3], counts[:, 6] = (
        lengths[:, None],
        rng.binomial(lengths, rng.beta(4, 4, images)),
    )
    return Statistic(counts, lambda sums: bleu(sums, 1))


@pytest.mark.parametrize(("kind", "truth"), [("mean", 0.8), ("bleu", 0.5)])
@pytest.mark.slow
def test_intervals_cover_and_the_paired_test_rejects_as_often_as_they_claim(kind, truth):
    rng, trials = np.random.default_rng(1), 500
    intervals = [simulated(rng, kind).interval(seed) for seed in range(trials)]
    assert np.mean([low <= truth <= high for low, high in intervals]) == pytest.approx(
        0.95, abs=0.025
    )
    p = [simulated(rng, kind).against(simulated(rng, kind), seed)["p"] for seed in range(trials)]
    assert np.mean(np.array(p) < 0.05) == pytest.approx(0.05, abs=0.025)


def test_the_paired_test_sees_a_small_steady_gain():
    baseline = simulated(np.random.default_rng(0), "mean")
    better = Statistic(baseline.counts + np.array([0.01, 0]), mean_of)
    assert better.against(baseline)["p"] < 0.001
    assert baseline.against(baseline)["p"] == 1
    assert over_seeds([baseline, better]).value == pytest.approx(baseline.value + 0.005)


def test_one_run_is_compared_with_several_seeds_as_with_their_mean():
    one, *seeds = (simulated(np.random.default_rng(n), "mean") for n in range(3))
    mean = Statistic((seeds[0].counts + seeds[1].counts) / 2, mean_of)
    for own, baseline, plain in (([one], seeds, one), (seeds, [one], mean)):
        rows = [Row(name, name, {}, {}, {}, {}) for name in "ab"]
        _fill(rows, "CIDEr", [baseline, own])
        cell = rows[1].cells["CIDEr"]
        assert [cell.mean, *cell.interval] == pytest.approx([plain.value, *plain.interval()])
        assert cell.p == pytest.approx(one.against(mean)["p"])


@pytest.fixture
def scored(cli, no_java):
    images = [{"id": 40 + i, "file_name": f"photo {i}.jpg"} for i in range(3)]
    explanation = [
        {"image_id": 40 + i, "caption": c} for i, group in enumerate(REFERENCES) for c in group
    ]
    Path("r.json").write_text(json.dumps({"images": images, "annotations": explanation}))

    def run(predictions, *options):
        Path("p").write_text(
            predictions if isinstance(predictions, str) else json.dumps(predictions)
        )
        code, out, err = cli(
            "score", "--references", "r.json", "--predictions", "p", "--json", *options
        )
        return err if code else json.loads(out)

    return run


def test_predictions_are_matched_by_id_whatever_their_form(scored):
    pairs = list(enumerate(CAPTIONS))
    expected = scored([{"image_id": 40 + i, "caption": c} for i, c in pairs])
    assert expected["metrics"] == score(CAPTIONS, REFERENCES, PLAIN).report()["metrics"]
    for form in (
        [{"img_id": str(40 + i), "prediction": [c]} for i, c in reversed(pairs)],
        [{"file_name": f"photos/photo {i}.jpg", "caption": c} for i, c in pairs],
        {40 + i: c for i, c in pairs},
        "image_id;caption\n" + "".join(f"{40 + i};{c}\n" for i, c in pairs),
    ):
        assert scored(form) == expected


def test_subsets_unknown_ids_and_repeats(scored):
    report = scored({"40": CAPTIONS[0], "41": ""}, "--per-image", "each.json")
    assert any("the 2 images" in w and "of the 3" in w for w in report["warnings"])
    assert json.loads(Path("each.json").read_text())[1]["CIDEr"] == 0
    message = scored([{"image_id": i, "caption": f"x {i!r}"} for i in (40, "40", 7)])
    assert "item 2: image 40 is repeated" in message
    assert "item 3: image 7 has no references" in message


def test_intervals_and_tests_do_not_depend_on_the_order_of_the_images():
    rng = np.random.default_rng(0)
    ours, theirs, order = rng.random(30), rng.random(30), rng.permutation(30)
    found = []
    for chosen in (np.arange(30), order):
        one, other = (Statistic(mean_counts(x[chosen]), mean_of) for x in (ours, theirs))
        found.append((one.interval(), one.against(other)))
    assert found[0] == found[1]


def test_tokenized_text_is_only_split_at_spaces(scored):
    predictions = {"40": "dog's DOG", "41": "x", "42": "y"}
    assert scored(predictions)["diagnostics"]["mean_length"] == 5 / 3
    report = scored(predictions, "--tokenized")
    assert report["diagnostics"]["mean_length"] == 4 / 3
    assert report["provenance"]["tokenizer"].startswith("none")


def test_the_report_names_the_tokenizer_that_ran_and_explains_a_cider_of_nothing():
    report = score(["con chó"] * 12, [["con chó chạy"]] * 12, ["cider"], "vi").report()
    assert "(xx)" in report["provenance"]["tokenizer"]
    assert report["metrics"]["CIDEr"] == 0
    assert "the same references" in report["warnings"][0]


def test_a_baseline_must_cover_the_same_images(scored):
    Path("b.json").write_text(json.dumps({"40": "a cat", "41": "a cat"}))
    report = scored({"40": CAPTIONS[0], "41": CAPTIONS[1]}, "--baseline", "b.json")
    test = report["baseline"]["CIDEr"]
    assert test["difference"] == pytest.approx(report["metrics"]["CIDEr"] - test["baseline"])
    assert test["p"] == pytest.approx(0.5, abs=0.05)  # two of the four swaps are as extreme
    assert "only one of them has photo 1.jpg" in scored({"40": "x"}, "--baseline", "b.json")


def test_scoring_writes_nothing_into_an_install_with_a_space_in_its_path(java, monkeypatch):
    import shutil

    from showtell.metrics import tokens
    from showtell.metrics.java import jar

    install = Path(shutil.copytree(jar("tokenizer"), "my install/tokenizer"))
    before = install.stat().st_mtime_ns
    monkeypatch.setattr(tokens, "jar", lambda path: install.parent.absolute() / path)
    assert ptb_tokens(TOKENS) == list(TOKENS.values())
    assert install.stat().st_mtime_ns == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "predictions",
    [
        "scoring/fakecap/predictions.json",
        "scoring/magic/predictions.json",
        "scoring/magic/predictions_other.json",
        "nocaps/predictions.json",
    ],
)
def test_published_scores(data, java, cli, predictions):
    expected = json.loads((data / "expected_scores.json").read_text())[predictions]
    files = ["--references", data / expected["references"], "--predictions", data / predictions]
    report = json.loads(cli("score", *files, "--metrics", *PLAIN, "meteor", "--json").out)
    assert report["metrics"] == pytest.approx(expected["metrics"] | {"SPICE": None}, abs=1e-6)
    if "nocaps" in predictions:
        by_domain = {name: metrics["CIDEr"] for name, metrics in report["domains"].items()}
        published = {"in-domain": 0.611, "near-domain": 0.643, "out-domain": 0.650}
        assert by_domain == pytest.approx(published, abs=1e-3)


@pytest.mark.slow
def test_spice_keeps_its_parses_and_outlives_their_damage(java, monkeypatch, tmp_path):
    monkeypatch.setenv("SHOWTELL_CORENLP", str(spice.spice_jars()[0].parent))
    monkeypatch.setenv("SHOWTELL_CACHE", str(tmp_path))

    def scored(*captions):
        return spice.spice_counts(captions, [["a blue car"], ["a dog"]], 1)[0][:, 0].tolist()

    assert scored("a red car", "a dog") == [0.5, 1]
    (kept,) = (tmp_path / "spice/parses").iterdir()
    assert b"a blue car" in kept.read_bytes()
    assert scored("a blue car", "a red car") == [1, 0]
    kept.write_bytes(b"x" * 9999)
    assert scored("a red car", "a dog") == [0.5, 1]
