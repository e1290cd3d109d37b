"""What reports, pages and comparisons say, on outside captions, which need no training."""

import csv
import json
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, Workspace, build

from showtell.config import metrics
from showtell.figures.gallery import choose

ANIMALS = ["dog", "cat", "horse", "cow", "sheep", "bird"]
TRUTH = {f"{animal}.jpg": f"a {animal} stands in the field" for animal in ANIMALS}


@pytest.fixture
def folder(tmp_path, no_java):
    folder = Workspace(tmp_path)
    lines = [f"{name},{text},test,{'AB'[i % 2]}\n" for i, (name, text) in enumerate(TRUTH.items())]
    Path("captions.csv").write_text("image,caption,split,kind\n" + "".join(lines))
    folder.set(datasets={"scenes": {"captions": "captions.csv", "metrics": ["bleu", "cider"]}})
    return folder


def compare(folder, **systems):
    """Builds the comparison `scenes` of systems that are given by their captions."""
    for name, captions in systems.items():
        Path(f"{name}.json").write_text(json.dumps(dict(zip(TRUTH, captions, strict=True))))
    models = {name: {"predictions": f"{name}.json"} for name in systems}
    folder.set(models=models, compare={"scenes": {"models": [*systems]}})
    build("compare")


def page(name):
    return BeautifulSoup(Path(f"reports/{name}.html").read_text(), "html.parser")


def table():
    with open("reports/scenes.csv", newline="") as file:
        return {row["model"]: row for row in csv.DictReader(file)}


@pytest.mark.slow
def test_the_metric_in_the_docs_needs_only_its_file_and_its_row(folder, monkeypatch):
    docs = (ROOT / "docs/scoring.md").read_text(encoding="utf-8")
    code, row = re.findall(r"```python\n(.*?)```", docs, re.S)
    Path("exact.py").write_text(code)
    table = Path(metrics.__file__).read_text()
    row = row.replace("showtell.metrics.exact", "exact")
    Path("table.py").write_text(table.replace("METRICS = {\n", "METRICS = {\n" + row))
    Path("half.json").write_text(json.dumps(TRUTH | dict.fromkeys([*TRUTH][:3], "a field")))
    folder.set(
        datasets={"scenes": {"metrics": ["exact"]}},
        models={"half": {"predictions": "half.json"}},
        compare={"scenes": {"models": ["half"]}},
    )
    monkeypatch.setenv("PYTHONPATH", f"{ROOT / 'src'}:{ROOT / 'tests'}")
    program = (
        "import sys, table; sys.modules['showtell.config.metrics'] = table; "
        "assert not {'numpy', 'torch', 'pydantic'} & sys.modules.keys(); "
        "import support; support.build('compare')"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert folder.read("reports/scenes_half.json")["metrics"]["Exact"] == 0.5
    for file in ("scenes.tex", "scenes.html", "scenes_half.html"):
        assert "Exact match" in Path("reports", file).read_text()


def test_every_table_carries_the_reports_warnings(folder):
    folder.set(datasets={"scenes": {"limit": 5}})
    compare(folder, whole=TRUTH.values(), silent=[""] * 6)
    latex = Path("reports/scenes.tex").read_text()
    for name, row in table().items():
        warnings = folder.read(f"reports/scenes_{name}.json")["warnings"]
        assert row["warnings"] == " ".join(warnings)
        assert ("captions are empty" in row["warnings"]) == (name == "silent")
    assert latex.count("A rehearsal, on 5 of the set's 6 images.") == 1
    assert "silent: 5 captions are empty" in latex


def test_a_comparison_has_scores_by_group_and_every_page_a_date(folder):
    folder.set(datasets={"scenes": {"groups": "kind"}})
    began = datetime.now(UTC).replace(microsecond=0)
    only_a = [text if i % 2 == 0 else "nothing" for i, text in enumerate(TRUTH.values())]
    compare(folder, whole=TRUTH.values(), half=only_a)
    shown = {}
    for group in page("scenes").select("#groups ~ div table"):
        rows = group.select("tbody tr")
        shown[group.caption.text] = {row.th.text: float(row.td.text) for row in rows}
    each = [image["CIDEr"] for image in folder.read("reports/scenes_whole/per_image.json")]
    a, b = (round(100 * mean(each[start::2]), 1) for start in (0, 1))
    assert shown == {"A 3 images": {"whole": a, "half": a}, "B 3 images": {"whole": b, "half": 0}}
    model, comparison = (
        datetime.fromisoformat(page(name).time["datetime"]) for name in ("scenes_half", "scenes")
    )
    assert began <= model <= comparison <= datetime.now(UTC)


def test_silence_never_gets_the_best_chair(folder):
    objects = {name: [name.removesuffix(".jpg")] for name in TRUTH}
    Path("objects.json").write_text(json.dumps(objects))
    folder.set(datasets={"scenes": {"metrics": ["chair"], "objects": "objects.json"}})
    honest = ["a zebra", *[*TRUTH.values()][1:]]
    compare(folder, silent=[""] * 6, shy=["a dog", *"....."], vague=["a scene"] * 6, honest=honest)
    scores = {name: float(row["CHAIRs"]) for name, row in table().items()}
    assert scores == {"silent": 1, "shy": 5 / 6, "vague": 0, "honest": 1 / 6}
    assert {cell.find_parent("tr").a.text for cell in page("scenes").select(".best")} == {"honest"}
    lines = Path("reports/scenes.tex").read_text().splitlines()
    assert [line.split()[0] for line in lines if " & " in line and "textbf" in line] == ["honest"]
    assert "CHAIR means nothing" in table()["vague"]["warnings"]


def test_a_page_links_only_to_comparisons_that_are_built(folder):
    never = {"dataset": "scenes", "models": ["whole"]}
    folder.set(compare={"never": never})
    compare(folder, whole=TRUTH.values())

    def links():
        return [link["href"] for link in page("scenes_whole").select("a:not([href^='#'])")]

    assert links() == ["scenes.html"]
    assert "reports/never.html" in page("scenes_whole").text
    build("page", force=["page"], model="whole")
    assert links() == ["scenes.html"]
    Path("reports/scenes.html").unlink()
    build("page", force=["page"], model="whole")
    assert links() == []


def test_a_page_keeps_the_spaces_of_a_caption_beside_chinese_words(folder):
    captions = [f"a 狗 和猫 near the {animal}" for animal in ANIMALS]
    compare(folder, mixed=captions)
    assert {shown.text for shown in page("scenes_mixed").select(".caption")} == set(captions)


def test_groups_are_in_the_order_of_their_numbers(folder):
    groups = ["-3", "2.5", "9", "10", "week 9", "week 10"]
    lines = [f"{name},{group}\n" for name, group in zip(TRUTH, groups[::-1], strict=True)]
    Path("groups.csv").write_text("image,group\n" + "".join(lines))
    folder.set(datasets={"scenes": {"groups": "groups.csv"}})
    compare(folder, whole=TRUTH.values())
    assert [row.text for row in page("scenes_whole").select("#groups + div tbody th")] == groups
    assert [table["aria-label"] for table in page("scenes").select("#groups ~ .scroll")] == groups


def test_one_of_a_kind_is_not_in_the_plural(folder, cli):
    Path("captions.csv").write_text("image,caption,split,kind\ndog.jpg,a dog,test,A\n")
    Path("silent.json").write_text(json.dumps({"dog.jpg": ""}))
    folder.set(
        datasets={"scenes": {"groups": "kind"}},
        models={"silent": {"predictions": "silent.json"}},
        compare={"scenes": {"models": ["silent"]}},
    )
    build("compare")
    shown = cli("show", "reports/scenes_silent.json").out
    pages = [page(name).body.get_text(" ") for name in ("scenes", "scenes_silent")]
    assert all("1 caption is empty" in text for text in pages)
    plural = r"(?<![\w.-])1 (?:test )?(?:images|captions|references|groups)"
    assert re.findall(plural, " ".join([shown, *pages])) == []


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=40))
def test_random_photos_are_not_among_the_best_or_worst_however_they_are_sorted(scores):
    merits = dict(zip(["CIDEr", "log_prob"], zip(*scores, strict=True), strict=True))
    groups = choose(merits, len(scores))
    for key in merits:
        shown = [place for group in groups.values() for place in group.get(key, group.get(""))]
        assert len(shown) == len(set(shown)) == min(len(scores), 24)


def test_a_sweep_names_the_seed_of_a_warning_and_links_to_no_raw_report(
    built, tmp_path, monkeypatch
):
    folder = built.copy(tmp_path / "work")
    monkeypatch.chdir(folder.path)
    folder.set(compare={"scenes": {"models": ["tiny"], "seeds": [0, 7], "split": "val"}})
    monkeypatch.setattr(
        "showtell.stages.score._model_warnings",
        lambda model, _: ["All have it."] + ["One has it."] * (model.card.settings.seed == 7),
    )
    build("compare")
    shown = [notice.text for notice in page("scenes").select(".warning") if " it." in notice.text]
    assert shown == ["All have it.", "Seed 7: One has it."]
    links = [link["href"] for link in page("scenes").select("a:not([href^='#'])")]
    assert links == ["scenes.csv", "scenes.tex"]


def test_show_says_when_a_page_or_a_report_is_out_of_date(folder, cli):
    def shown():
        return cli("show", "reports/scenes_mine.json").out

    compare(folder, mine=TRUTH.values())
    assert "Open in a browser: reports/scenes_mine.html" in shown()

    Path("mine.json").write_text(json.dumps(dict.fromkeys(TRUTH, "an empty field")))
    build("predictions", model="mine")
    assert "These scores are of older captions" in shown()
    assert "an empty field" not in shown()

    build("score", model="mine")
    assert "an empty field" in shown()
    assert "out of date. Build the target reports/scenes_mine.html" in shown()
    assert "Open in a browser" not in shown()

    build("page", model="mine")
    assert "Open in a browser" in shown()
    folder.set(datasets={"scenes": {"metrics": ["rouge"]}})
    build("score", model="mine")
    assert "out of date" in shown()

    for record in Path("reports").glob(".*.json"):  # as after `cp reports/* elsewhere`
        record.unlink()
    assert "an empty field" in shown()
