"""The workflow itself, run by Snakemake on small data."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import filelock
import pyarrow.parquet
import pytest
from PIL import Image
from support import TINY, Workspace, build

from showtell import ShowtellError
from showtell.config.catalog import Catalog
from showtell.datasets.scenes import generate
from showtell.planning.plan import Plan
from showtell.vision.store import Store

REPORT = "reports/scenes_tiny.json"


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.path)
    return copy


def test_the_report_has_the_public_form(built):
    report = built.read(REPORT)
    assert [report[key] for key in ("format", "dataset", "model", "split", "images")] == [
        1,
        "scenes",
        "tiny",
        "test",
        4,
    ]
    assert list(report["metrics"]) == [
        "Bleu_1",
        "Bleu_2",
        "Bleu_3",
        "Bleu_4",
        "METEOR",
        "ROUGE_L",
        "CIDEr",
        "SPICE",
    ]
    assert [name for name, value in report["metrics"].items() if value is None] == list(
        report["unavailable"]
    )
    each = built.read("reports/scenes_tiny/per_image.json")
    assert sum(image["CIDEr"] for image in each) / 4 == pytest.approx(report["metrics"]["CIDEr"])
    files = "--references captions.csv --predictions reports/scenes_tiny/predictions.json".split()
    again = built.command("score", *files, "--metrics", "bleu", "rouge", "cider")
    assert f"CIDEr    {report['metrics']['CIDEr']:.3f}" in again.out
    assert "scenes_tiny.html" in built.command("show", REPORT).out


def test_a_second_run_does_nothing(folder):
    result = folder.run("reports/scenes_tiny.html", "models/scenes_tiny", "models/scenes_tiny/")
    assert "Nothing to be done" in result.out + result.err


@pytest.mark.slow
def test_every_stage_of_the_papers_runs_is_planned_in_a_fresh_folder(tmp_path):
    targets = ["reports/coco_m2.json", "reports/coco_soft.json", "reports/nocaps_m2-nocaps.json"]
    jobs = Workspace(tmp_path).run("-n", *targets).jobs()
    assert (jobs["crop"], jobs["extract_regions"], jobs["train"], jobs["scst"]) == (32, 36, 3, 2)
    assert jobs.keys() >= {
        "download",
        "download_photos",
        "word_vectors",
        "tokens",
        "decode",
        "score",
    }


def test_a_new_beam_trains_nothing(folder):
    weights = folder / "models/scenes_tiny/weights.safetensors"
    before = weights.stat().st_mtime_ns, weights.read_bytes()
    folder.set(models={"tiny": {"decode": {"beam": 2}}})
    assert build() == ["model", "decode", "predictions", "score"]
    assert (weights.stat().st_mtime_ns, weights.read_bytes()) == before
    assert folder.read(REPORT)["provenance"]["decode"]["beam"] == 2


def test_models_that_differ_after_xe_share_it(folder):
    rates = {
        name: {"base": "tiny", "scst": {"epochs": 1, "rate": r}}
        for name, r in (("a", 1e-4), ("b", 1e-3))
    }
    folder.set(models=rates)
    assert folder.run("-n", "models/scenes_a", "models/scenes_b").jobs() == {"scst": 2, "model": 2}


def test_added_changed_and_removed_photos_cost_only_themselves(folder, computed):
    images = folder / "source/images"
    with (folder / "captions.csv").open("a") as file:
        for n in range(10):
            Image.new("RGB", (50, 40), (n * 20, 0, 0)).save(images / f"new {n}.jpg")
            file.write(f"new {n}.jpg,A plain colour,test\n")
    os.utime(images / "scene-0001.jpg")
    build("model")
    assert computed == ["photo"] * 10  # and no training: they are all in the test split

    Image.new("RGB", (50, 40), "blue").save(images / "new 0.jpg")
    lines = (folder / "captions.csv").read_text().splitlines(True)
    (folder / "captions.csv").write_text("".join(lines[:-1]))
    build("store")
    assert (len(computed), len(Store(folder / "features/scenes/tiny.h5").names)) == (11, 49)


@pytest.mark.slow
def test_bad_input_stops_the_run_and_loses_nothing(folder):
    (folder / "source/images/scene-0003.jpg").unlink()
    (folder / "source/images/scene-0009.jpg").write_bytes(b"")
    result = folder.run(REPORT, ok=False)
    assert "scene-0003.jpg: not found" in result.err
    assert "scene-0009.jpg: the file is empty" in result.err
    assert "extracting" not in result.err
    assert (folder / REPORT).exists()
    assert (folder / "models/scenes_tiny/weights.safetensors").exists()

    folder.set(datasets={"scenes": {"skip_bad_images": True}})
    build()
    assert folder.read(REPORT)["diagnostics"]["skipped_images"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["reports/scenes_m2-smal.json"], "did you mean 'm2-small'?"),
        (["reports/scenes.html"], "add `compare:"),
        ([REPORT, "--config", "models={tiny: {trian: {}}}"], "did you mean 'train'?"),
        ([REPORT, "--config", "datasets={scenes: {captions: gone.csv}}"], "gone.csv: no such file"),
        (
            [
                "reports/nocaps_m2.json",
                "--config",
                "models={m2: {per_dataset: {nocaps: {decode: {beam: 2}}}}}",
            ],
            "decoded by models/coco_m2 as it is",
        ),
    ],
)
def test_mistakes_end_the_run_while_it_is_planned(folder, arguments, message):
    result = folder.run(*arguments, ok=False)
    assert (result.code, message in result.err, result.jobs()) == (1, True, {})


@pytest.mark.slow
def test_fetch_and_until_leave_the_training_alone(folder):
    folder.set(models={"tiny": {"seed": 1}})
    assert folder.command("fetch", REPORT).jobs() == {}
    folder.set(models={"tiny": {"seed": 0}})
    assert folder.run(REPORT, "--forcerun", "store", "train", "--until", "store").jobs() == {
        "store": 1
    }
    assert list((folder / "work/forced").iterdir()) == []


def test_a_job_is_found_from_its_output_alone(folder):
    folder.set(models={"tuned": {"base": "tiny", "init_from": "models/scenes_tiny"}})
    target = Plan(Catalog.here({})).job("model", {"dataset": "scenes", "model": "tuned-seed7"})
    for job in [one for step in target.upstream for one in (step, *step.after)]:
        wildcards = {name: str(value) for name, value in job.wildcards.items()}
        wildcards |= {"key": job.key[:8]} if job.key[:8] in job.out.name else {}
        assert Plan(Catalog.here({})).job(job.rule, wildcards).key == job.key


def test_a_file_that_is_named_by_its_key_is_a_target(folder):
    (tokens,) = (folder / "work/scenes/tokens").glob("[!.]*")
    tokens.unlink()
    assert folder.run("-n", tokens.relative_to(folder.path)).jobs() == {"tokens": 1}


@pytest.mark.slow
def test_a_second_live_run_is_refused(folder):
    with filelock.FileLock(folder / ".snakemake/showtell.lock"):
        assert "another run is working" in folder.run("reports/scenes_tiny/val.json", ok=False).err
        assert "another run is working" in folder.command("clean", "--delete", ok=False).err


@pytest.mark.slow
def test_a_failed_rerun_keeps_the_model_and_clean_finds_what_it_left(folder, cli):
    weights = folder / "models/scenes_tiny/weights.safetensors"
    before = weights.read_bytes()
    folder.set(models={"tiny": {"train": {"rate": 1e30}}})
    assert "training stopped" in folder.run(REPORT, ok=False).err
    assert weights.read_bytes() == before

    def states(*options):
        return [line[:10].strip() for line in cli("clean", *options).out.splitlines()[:-1]]

    assert sorted(states()) == ["in use", "in use", "in use", "unfinished"]
    assert sorted(states("--delete", "--unfinished")) == ["deleted", "in use", "in use", "in use"]
    folder.set(models={"tiny": TINY})
    assert folder.run("-n", REPORT).jobs() == {}
    for output in ("features", "models"):
        shutil.rmtree(folder / output)
    folder.set(extractors={"tiny": {"crop": {"size": 64}}})
    assert states("--delete") == ["deleted"] * 3
    assert list(folder.path.rglob("*.safetensors")) == []  # no link keeps the space
    assert folder.run("-n", "features/scenes/tiny.h5").jobs().keys() == {
        "weights",
        "crop",
        "extract_grid",
        "store",
    }


def test_a_model_of_another_extractor_is_refused_before_extraction(folder, computed):
    theirs = {"weights": "models/scenes_tiny", "extractor": "coarse"}
    folder.set(extractors={"coarse": {"base": "tiny", "grid": 2}}, models={"theirs": theirs})
    with pytest.raises(ShowtellError, match=r"from 'tiny' .* from 'coarse'"):
        build(model="theirs")
    assert computed == []


@pytest.mark.slow
def test_an_ensemble_with_unequal_vocabularies_is_refused_before_training(folder):
    other = {"base": "tiny", "text": {"vocabulary": 5}}
    folder.set(models={"other": other, "both": {"ensemble": ["tiny", "other"]}})
    log = folder.command("run", "reports/scenes_both.json", "--cores", "1", ok=False).err
    assert "tiny has 33 words and other has 9" in log
    assert "xe epoch" not in log


def test_both_stages_validate_with_the_final_search(folder):
    changes = {"train": {"epochs": 1}, "scst": {"epochs": 1, "beam": 2, "rate": 1e-9}}
    for penalty in (0, 3):
        folder.set(models={"tiny": changes | {"decode": {"length_penalty": penalty}}})
        build("score_val")
        history = folder.read("models/scenes_tiny/history.json")
        final = folder.read("reports/scenes_tiny/val.json")["metrics"]["CIDEr"]
        assert [epoch["cider"] for epoch in history] == pytest.approx([final] * 3, abs=1e-6)
    folder.set(models={"tiny": {"train": {"length_penalty": 3}, "decode": {"length_penalty": 1}}})
    assert "train" not in build("score_val")


def test_the_pipeline_and_score_give_the_same_intervals(built, cli):
    rows = (built / "captions.csv").read_text().splitlines()
    Path("references.csv").write_text("\n".join([rows[0], *reversed(rows[1:])]))
    files = ("--predictions", built / "reports/scenes_tiny/predictions.json", "--json")
    found = cli("score", "--references", "references.csv", *files, "--metrics", "bleu", "cider")
    ours = built.read("reports/scenes_tiny.json")["intervals"]
    for name, interval in json.loads(found.out)["intervals"].items():
        assert interval == pytest.approx(ours[name])


def test_photos_inside_parquet_give_the_same_store(folder):
    with (folder / "captions.csv").open() as file:
        rows = [
            {
                "image": {
                    "bytes": Path("source/images", row["image"]).read_bytes(),
                    "path": row["image"],
                },
                "text": row["caption"],
                "split": row["split"],
            }
            for row in csv.DictReader(file)
        ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), "data.parquet")
    folder.set(datasets={"packed": {"captions": "data.parquet", "shards": 1}})
    assert "unpack" in build("store", dataset="packed")
    with (
        Store(Path("features/packed/tiny.h5")) as packed,
        Store(Path("features/scenes/tiny.h5")) as plain,
    ):
        assert (packed.names, packed.checksums) == (plain.names, plain.checksums)
    assert build("store", dataset="packed") == []
    rows[0]["text"] = "Another caption."
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[:-5]), "data.parquet")
    build("store", dataset="packed")
    assert len(Store(Path("features/packed/tiny.h5")).names) == len(plain.names) - 1


@pytest.mark.slow
def test_braces_and_words_like_no_survive_snakemake(tmp_path):
    folder = Workspace(tmp_path / "{work}")
    generate(folder / "1.10", 20)
    (folder / "1.10/dataset_demo.json").rename(folder / "{0} {captions}.json")
    (folder / "mine.yaml").write_text(
        "datasets: {no: {images: 1.10, captions: '{0} {captions}.json'}}"
    )
    folder.run("work/no/photos.json", "--configfile", "mine.yaml")
    assert len(folder.read("work/no/photos.json")) == 20


@pytest.mark.slow
def test_ctrl_c_is_no_error(folder):
    folder.set(models={"tiny": {"train": {"epochs": 5000}}})
    command = [*folder.showtell, "run", "models/scenes_tiny", "--cores", "1"]
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # as in a terminal
    with subprocess.Popen(command, **options) as run:
        assert any("xe epoch" in line for line in run.stderr)
        os.killpg(run.pid, signal.SIGINT)
        rest = run.stderr.read()
    assert run.returncode and "interrupted" in rest
    assert not re.search("Exception|Error|Traceback", rest), rest
