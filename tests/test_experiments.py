"""Sweeps, outside captions, groups, longer runs, and the tables that come of them."""

import csv
import json
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
from support import TINY, build, need
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.figures.tables import Cell, Row, as_latex

STEADY = {"schedule": "constant", "warmup": 2}


@pytest.fixture
def folder(built, tmp_path, monkeypatch, request):
    folder = built.copy(tmp_path / "work")
    request.getfixturevalue("no_java")  # for speed, in this process; commands keep their path
    monkeypatch.chdir(folder.path)
    return folder


def items(split="test"):
    images = json.loads(Path("work/scenes/captions.json").read_text())["images"]
    return [item for item in images if item["split"] == split]


def table(name):
    with open(f"reports/{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


def write_outside(chosen):
    rows = [{"image_id": item["name"], "caption": item["captions"][0]} for item in chosen]
    Path("theirs.json").write_text(json.dumps(rows))


def test_a_sweep_on_validation_never_decodes_the_test_split(folder, computed):
    vary = {"train.rate": ["1e-2", 0.001], "decode": {"beam": [1, 5]}}
    sweep = {"dataset": "scenes", "split": "val", "models": ["tiny", "nearest"], "vary": vary}
    folder.set(compare={"rates": sweep}, models={"nearest": {"extractor": "tiny"}})
    build("compare", comparison="rates")
    rows = table("rates")
    grid = [(rate, beam) for beam in "15" for rate in ("1e-2", "0.001")]
    assert [(row["train.rate"], row["decode.beam"]) for row in rows] == [*grid, ("", "")]
    assert computed == ["xe"]  # one rate is `tiny`'s own, and a beam trains nothing
    assert [*Path("reports").glob("*/details/test.json")] == [
        Path("reports/scenes_tiny/details/test.json")
    ]
    for row in rows:
        report = folder.read(f"reports/scenes_{row['model']}/val.json")
        assert (report["split"], report["metrics"]["CIDEr"]) == ("val", float(row["CIDEr"]))
    settings = folder.read(f"models/scenes_{rows[1]['model']}/model.json")["settings"]
    assert (settings["train"]["rate"], settings["decode"]["beam"]) == (0.001, 1)
    assert build("compare", comparison="rates") == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vary": {}}, "give it settings and their values"),
        ({"vary": None}, "give it settings and their values"),
        ({"vary": {"train.rate": []}}, "train.rate has no values"),
        ({"vary": {"train.rate": [1, 1]}}, "has a value twice"),
        ({"vary": {f"train.{k}": [*range(1, 999)] for k in ("rate", "batch")}}, "996,004 comb"),
        (
            {"vary": {"train.rat": [1, 2]}},
            "for m2: train.rat: unknown setting; did you mean 'rate'",
        ),
        ({"vary": {"trian.rate": [1]}}, "did you mean 'train'"),
        ({"vary": {"train.rate": [1, -1]}}, "for m2: train.rate: it should be greater than 0"),
        ({"vary": {"extractor": ["vgg"]}}, "no 'vgg' in extractors"),
        ({"vary": {"seed": [1, 2]}}, "under `seeds:`"),
        ({"vary": {"train.rate": [1]}, "models": "nearest"}, "none of its models reads train.rate"),
        ({"models": []}, "compare.rates.models"),
        ({"dataset": None}, "give it a `dataset:`"),
    ],
)
def test_a_bad_grid_gets_one_message(change, message):
    with pytest.raises(ShowtellError, match=message) as caught:
        Catalog({"compare": {"rates": {"dataset": "coco", "models": ["m2"]} | change}})
    assert len(str(caught.value).splitlines()) == 2


def test_a_swept_models_page_is_headed_by_its_settings(folder):
    folder.set(compare={"scenes": {"models": ["tiny"], "vary": {"decode.beam": [2]}, "seeds": [0]}})
    build("compare")
    (page,) = Path("reports").glob("scenes_tiny-v*.html")
    assert "<h1>tiny, decode.beam 2, seed 0 on scenes</h1>" in page.read_text()


@pytest.mark.parametrize("first", [0, 1], ids=["with its caption", "without"])
def test_an_outside_file_skips_the_bad_images_that_the_other_models_skip(folder, first):
    write_outside(items()[first:])
    Path("source/images", items()[0]["name"]).write_bytes(b"no photo")
    folder.set(
        datasets={"scenes": {"skip_bad_images": True}},
        models={"theirs": {"predictions": "theirs.json"}},
        compare={"scenes": {"models": ["tiny", "theirs"]}},
    )
    build("compare")
    for model in ("tiny", "theirs"):
        report = folder.read(f"reports/scenes_{model}.json")
        assert (report["images"], report["diagnostics"]["skipped_images"]) == (len(items()) - 1, 1)


def test_the_table_has_seeds_and_an_outside_file(folder, cli):
    write_outside(items() + items("val"))
    final = {"dataset": "scenes", "models": ["tiny", "theirs"], "seeds": [0, 1]}
    folder.set(models={"theirs": {"predictions": "theirs.json"}}, compare={"final": final})
    build("compare", comparison="final")
    seeds = [
        100 * folder.read(f"reports/scenes_tiny-seed{n}.json")["metrics"]["CIDEr"] for n in "01"
    ]
    mine, theirs = (
        next(
            line for line in Path("reports/final.tex").read_text().splitlines() if f" {m} &" in line
        )
        for m in ("tiny", "theirs")
    )
    deviation = statistics.stdev(seeds)
    assert mine.endswith(rf"{statistics.mean(seeds):.1f}{{\scriptsize\,$\pm$\,{deviation:.1f}}} \\")
    assert r"& \textbf{100.0}" in theirs  # it copies a reference
    write_outside(items())
    files = "--references", "captions.csv", "--predictions", "theirs.json"
    alone = json.loads(cli("score", *files, "--metrics", "cider", "--json").out)
    assert float(table("final")[1]["CIDEr"]) == pytest.approx(alone["metrics"]["CIDEr"])
    assert "outside" in build(model="theirs")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda all: all[1:], "no caption for 1 of the"),
        (lambda all: [*all, all[0] | {"captions": ["another"]}], "is repeated"),
        (lambda all: [one | {"name": f"x{one['name']}"} for one in all], "has no references"),
    ],
)
def test_predictions_for_other_images_are_refused(folder, edit, message):
    write_outside(edit(items()))
    folder.set(models={"theirs": {"predictions": "theirs.json"}})
    with pytest.raises(ShowtellError, match=message):
        build(model="theirs")


@pytest.mark.slow
def test_latex_compiles_the_table_and_prints_names_as_they_are():
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "needs pdflatex and pdftotext")
    text = r"50% & #1 {a} $x$ \input{y} <b|c> ~^_"
    rows = [
        Row(name, name, {"prompt": text}, {"a": 1, "b": 2}, {}, {"ROUGE_L": cell})
        for name, cell in [
            ("a--b", Cell(0.5, 0.012, [], None, 0)),
            ("c", Cell(0.623, 0.02, [], 0.01, -1, True)),
        ]
    ]
    rows[1].warnings = ["Mend `a_b`: कुत्ता.jpg, café.jpg & 5%."]
    Path("table.tex").write_text(as_latex(rows, "x", "Scores", 0.05))
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], check=True)
    printed = subprocess.check_output(["pdftotext", "-layout", "paper.pdf", "-"], text=True)
    for part in ("a--b", "50% & #1 {a}", r"\input{y} <b|c>", "62.3", "±", "†", "ROUGE-L"):
        assert part in printed
    assert "Warning. c, prompt" in " ".join(printed.split())
    assert "??????.jpg, cafe" in printed


@pytest.mark.parametrize("source", ["column", "coco", "csv", "json"])
def test_groups_are_scored_apart_and_train_nothing(folder, computed, source):
    with open("captions.csv", newline="") as file:
        _, *rows = csv.reader(file)
    group = {name: str(int(name[6:9]) % 2) for name, _, _ in rows}
    change = {"groups": "kind"}
    if source == "column":  # before captions whose commas are not quoted
        lines = (f"{name},{split},{group[name]},{text}\n" for name, text, split in rows)
        Path("captions.csv").write_text("image,split,kind,caption\n" + "".join(lines))
    elif source == "coco":
        images = {n: {"id": n, "file_name": n, "split": s, "kind": group[n]} for n, _, s in rows}
        notes = [{"image_id": name, "caption": text} for name, text, _ in rows]
        Path("c.json").write_text(json.dumps({"images": [*images.values()], "annotations": notes}))
        change["captions"] = "c.json"
    else:
        lines = "file,class\n" + "".join(f"{name},{kind}\n" for name, kind in group.items())
        change = {"groups": f"kinds.{source}"}
        Path(change["groups"]).write_text(lines if source == "csv" else json.dumps(group))
    folder.set(datasets={"scenes": change})
    build("page")
    each = folder.read("reports/scenes_tiny/per_image.json")
    groups = folder.read("reports/scenes_tiny.json")["groups"]
    assert ([*groups], computed) == (["0", "1"], [])
    for name, scores in groups.items():
        own = [image["CIDEr"] for image in each if group[image["image_id"]] == name]
        assert (scores["images"], scores["CIDEr"]) == (
            len(own),
            pytest.approx(statistics.mean(own)),
        )


def test_bad_groups_are_refused(folder):
    first = items()[0]["name"]
    folder.set(datasets={"scenes": {"groups": "kinds.csv"}})
    for lines, message in [
        (f"{first},a\n", "has no group for"),
        (f"{first},a\n{first},b\n", "line 3: .* is in both 'a' and 'b'"),
    ]:
        Path("kinds.csv").write_text(f"image,group\n{lines}")
        with pytest.raises(ShowtellError, match=message):
            build()
    folder.set(datasets={"scenes": {"groups": "species"}})
    with pytest.raises(ShowtellError, match="no column 'species'"):
        build()


def test_metrics_that_cannot_score_the_language_are_refused_before_training(folder, computed):
    folder.set(datasets={"scenes": {"language": "zh", "metrics": ["meteor"]}})
    with pytest.raises(ShowtellError, match="meteor can score only English"):
        build("page")
    assert computed == []


@pytest.mark.parametrize("stage", ["train", "scst"])
def test_more_epochs_go_on_to_the_weights_of_an_unbroken_run(folder, logs, stage):
    folder.set(models={"tiny": {"train": STEADY}})
    folder.set(models={"tiny": {stage: {"epochs": 1}}})
    build("model")
    folder.set(models={"tiny": {stage: {"epochs": 2}}})
    build("model")
    assert "going on from step" in logs.text
    files = [Path("models/scenes_tiny", name) for name in ("weights.safetensors", "history.json")]
    extended = [file.read_bytes() for file in files]
    logs.clear()
    build("model", force=[stage])
    assert "going on from" not in logs.text
    assert [file.read_bytes() for file in files] == extended


def test_more_epochs_say_why_they_cannot_go_on(folder, logs):
    folder.set(models={"tiny": {"train": {"epochs": TINY["train"]["epochs"] + 1}}})
    build("model")
    assert "of 3 epochs cannot go on: under `schedule: cosine`" in logs.text
    assert "going on from" not in logs.text


def test_tensorboard_reads_what_the_history_has(folder):
    folder.set(models={"tiny": {"scst": {"epochs": 1}}})
    build("model")
    history = folder.read("models/scenes_tiny/history.json")
    for stage, figure in ("xe", "loss"), ("scst", "reward"):
        (run,) = Path("logs/tensorboard/scenes_tiny").glob(f"{stage}-*")
        events, own = (
            EventAccumulator(str(run)).Reload(),
            [e for e in history if e["stage"] == stage],
        )
        validated = [(e.step, e.value) for e in events.Scalars("validation/cider")]
        assert validated == [(e["step"], pytest.approx(e["cider"])) for e in own]
        last = [e.value for e in events.Scalars(f"train/{figure}") if e.step > own[-2]["step"]]
        assert statistics.mean(last) == pytest.approx(own[-1][figure])
        peak = TINY["train"]["rate"] if stage == "xe" else 1e-4
        assert max(e.value for e in events.Scalars("train/rate")) == pytest.approx(peak)
        text = (
            events.Tensors("validation/captions/text_summary")[-1]
            .tensor_proto.string_val[0]
            .decode()
        )
        assert text.startswith(f"    {items('val')[0]['name']}: ")


@pytest.mark.slow
def test_run_shows_its_stages_and_ends_with_the_scores(folder):
    target = "reports/scenes_tiny.html"
    done = folder.run(target, "--forcerun", "page")
    assert "] page: scenes, tiny\n" in done.err
    assert "jobid" not in done.err
    assert "jobid" in next((folder / ".snakemake/log").iterdir()).read_text()
    cider = folder.read("reports/scenes_tiny.json")["metrics"]["CIDEr"]
    assert f"CIDEr    {cider:.3f}" in done.out
    assert done.out.endswith(f"Open in a browser: {target}\n")
    again = folder.run(target, "--verbose")
    assert ("Building DAG" in again.err, again.out) == (True, done.out)


@pytest.mark.slow
def test_run_passes_on_answers_and_gives_a_failure_once(folder):
    listed = folder.run("--list-rules")
    assert "extract_grid" in listed.out + listed.err
    assert "nothing.txt" in folder.run("nothing.txt", ok=False).err
    (folder / "theirs.csv").write_text("image,caption\nother.jpg,a dog\n")
    models = {"theirs": {"predictions": "theirs.csv"}}
    folder.set(models=models, compare={"scenes": {"models": ["tiny-seed5", "theirs"]}})
    failed = folder.run("reports/scenes.tex", ok=False)
    assert failed.err.count("other.jpg has no references") == 1
    assert "its log is logs/scenes/outside/theirs.test.log" in failed.err
    assert ("train" in failed.jobs(), "__main__.py" in failed.err, failed.out) == (False, False, "")
