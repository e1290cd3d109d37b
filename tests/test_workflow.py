"""showtell as Snakemake users meet it: through the `snakemake` command, with their own rules."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from support import ROOT, Workspace, build

from showtell.cache.paths import OUTPUTS, patterns
from showtell.config.catalog import Catalog
from showtell.planning.plan import Plan
from showtell.planning.rules import RULES
from showtell.vision.store import Store

REPORT = "reports/scenes_tiny.json"
PAGE = "reports/scenes_tiny.html"
CAPTIONS = "work/scenes/captions.json"
TO_THE_PAGE = {
    *("captions", "photos", "weights", "crop", "extract_grid", "store", "tokens", "train"),
    *("model", "decode", "predictions", "score", "page"),
}
MODULE = """
import showtell

configfile: "config/config.yaml"

module captioning:
    snakefile: showtell.SNAKEFILE
    config: config
    {prefix}

use rule * from captioning as st_*

rule greet:
    input: "work/scenes/captions.json"
    output: "greeting.txt"
    shell: "echo {{config[greeting]}} > {{output}}"
"""


@pytest.fixture
def folder(built, tmp_path, monkeypatch, cli):
    copy = built.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.path)
    cli("init", ".")
    return copy


def add_rules(text):
    with open("Snakefile", "a") as file:
        file.write(text)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def test_users_rules_run_before_after_and_beside_ours(folder):
    Path("captions.csv").rename("raw.csv")
    add_rules(f"""
onstart:
    print("their own hook")

rule clean_up:
    input: "raw.csv"
    output: "captions.csv"
    shell: "grep -v ^# {{input}} > {{output}}"

rule count:
    input: "{CAPTIONS}"
    output: "reports/count.csv"
    shell: "grep -o 'We see' {{input}} | wc -l > {{output}}"

rule beside:
    output: "notes/{{model}}.txt"
    shell: "echo {{wildcards.model}} > {{output}}"
""")
    edit("raw.csv", "There is", "We see")
    result = folder.snakemake("reports/count.csv", "notes/Any_Name.txt")
    assert result.jobs() == {"clean_up": 1, "captions": 1, "count": 1, "beside": 1}
    assert "their own hook" in result.out
    assert int(Path("reports/count.csv").read_text()) == Path("raw.csv").read_text().count("We see")


@pytest.mark.slow
def test_one_command_runs_a_users_rule_and_all_that_follows_from_what_changed(folder):
    shutil.copy("captions.csv", "raw.csv")
    add_rules("""
rule clean_up:
    input: "raw.csv"
    output: "captions.csv"
    shell: "grep -v ^# {input} > {output}"
""")
    weights = Path("models/scenes_tiny/weights.safetensors")
    before = weights.read_bytes()
    with open("raw.csv", "a") as file:
        file.write("# a comment\n")
    log = folder.snakemake(REPORT).err
    assert "clean_up" in log and "running on" not in log

    shutil.rmtree("work/scenes")
    assert folder.snakemake(REPORT).jobs() == {}
    edit("raw.csv", "There is", "We see")
    log = folder.snakemake(REPORT).err
    assert "xe epoch" in log and not re.search("extracting [1-9]", log)
    assert weights.read_bytes() != before
    assert (build(), folder.snakemake(REPORT).jobs()) == ([], {})


@pytest.mark.slow
def test_a_users_rule_makes_a_folder_of_features(folder):
    Path("value.txt").write_text("1")
    Path("extract.py").write_text(
        "import numpy, os\n"
        "os.makedirs('mine/arrays')\n"
        "for name in os.listdir('source/images'):\n"
        "    rows = numpy.full((2, 3), float(open('value.txt').read()))\n"
        "    numpy.save('mine/arrays/' + name[:-4], rows)\n"
    )
    add_rules(f"""
rule my_features:
    input: "value.txt"
    output: directory("mine")
    shell: "{sys.executable} extract.py"
""")
    folder.set(extractors={"mine": {"from": "./mine/arrays/"}})
    for value in (1, 2):
        Path("value.txt").write_text(str(value))
        folder.snakemake("features/scenes/mine.h5")
        with Store(Path("features/scenes/mine.h5")) as store:
            np.testing.assert_array_equal(store.read("scene-0000.jpg"), np.full((2, 3), value))


@pytest.mark.slow
def test_showtell_run_uses_the_folders_snakefile_and_tells_of_its_failures(folder):
    add_rules('\nrule broken:\n    output: "x.txt"\n    shell: "exit 3"\n')
    log = folder.run("x.txt", ok=False).err
    assert "Error in rule broken" in log and "exit 3" in log


@pytest.mark.slow
def test_it_works_as_a_module_beside_the_outer_workflows_settings(folder):
    shutil.rmtree("profiles")
    Path("Snakefile").write_text(MODULE.format(prefix=""))
    folder.set(greeting="hello")
    assert folder.snakemake("greeting.txt", "--forcerun", "st_captions").jobs() == {
        "st_captions": 1,
        "greet": 1,
    }
    assert Path("greeting.txt").read_text() == "hello\n"
    assert folder.read("work/scenes/.captions.json.work.json")["forced_at"] > 0

    # The outer workflow has its own use for a key of ours.
    folder.settings = {"models": ["theirs"], "showtell": folder.settings}
    del folder.settings["showtell"]["greeting"]
    folder.set(greeting="hello")
    jobs = folder.snakemake("-n", REPORT).jobs()
    assert "st_train" in jobs and "st_extract_grid" not in jobs


@pytest.mark.slow
def test_a_handwritten_file_may_be_named_like_ours_but_hides_no_mistake(released, cli):
    cli("init", ".")
    Path("reports/notes.csv").touch()
    add_rules(f'\nrule notes:\n    input: "reports/notes.csv"\nrule old:\n    input: "{REPORT}"\n')
    assert released.snakemake("-n", "notes").jobs() == {}
    os.remove("captions.csv")  # and the first release's report has no record
    assert "captions.csv: no such file" in released.snakemake("-n", "old", ok=False).err


@pytest.mark.slow
def test_a_modules_prefix_is_refused_with_the_reason(folder):
    Path("Snakefile").write_text(MODULE.format(prefix='prefix: "sub"'))
    assert "cannot take a `prefix:`" in folder.snakemake(f"sub/{REPORT}", ok=False).err


def test_a_misspelt_heading_is_refused_unless_the_users_rules_may_read_it(folder, cli):
    folder.set(dataset={})
    assert "did you mean 'datasets'?" in cli("clean").err
    add_rules("\n# and mine\n")
    result = cli("clean")
    assert result.code == 0 and "`dataset:` is left to your own rules" in result.err


def rules_in(graph):
    return set(re.findall(r'label = "(\w+)', graph))


@pytest.mark.slow
def test_the_graph_is_whole_after_a_finished_run_even_without_work(folder):
    graph = folder.snakemake(PAGE, "--dag").out
    assert rules_in(graph) == TO_THE_PAGE
    assert graph.count("dashed") == len(TO_THE_PAGE)  # none of them is due
    shutil.rmtree("work")
    assert rules_in(folder.snakemake(PAGE, "--rulegraph").out) == TO_THE_PAGE


def summary(folder):
    rows = [line.split("\t") for line in folder.snakemake(PAGE, "--summary").out.splitlines()[1:]]
    return {(row[2], row[4], row[5]) for row in rows}


@pytest.mark.slow
def test_the_summary_calls_changed_only_what_has_changed(folder):
    folder.snakemake("reports/scenes_tiny/predictions.json", "--forcerun", "predictions")
    build("page")
    os.utime("captions.csv")
    assert summary(folder) == {(rule, "ok", "no update") for rule in TO_THE_PAGE}
    folder.set(models={"tiny": {"decode": {"beam": 2}}})
    pending = {rule for rule, _, plan in summary(folder) if plan == "update pending"}
    assert pending == {"model", "decode", "predictions", "score", "page"}


@pytest.mark.slow
def test_the_report_shows_our_pages_and_tables(folder):
    folder.set(compare={"scenes": {"models": ["tiny"]}})
    build("compare")
    folder.snakemake("reports/scenes.html", "--report", "all.html")
    embedded = re.findall(r"base64,([\w+/=]+)", Path("all.html").read_text())
    shown = [base64.b64decode(text + "==") for text in embedded]
    for name in (PAGE, REPORT, "reports/scenes.html", "reports/scenes.csv"):
        assert Path(name).read_bytes() in shown, name


@pytest.mark.slow
def test_what_is_untracked_and_what_is_deleted(folder):
    Path("stray.txt").touch()
    result = folder.snakemake(PAGE, "--list-untracked")
    untracked = set((result.out + result.err).split())
    assert "stray.txt" in untracked
    assert not untracked & {"captions.csv", "features/scenes/tiny.h5", CAPTIONS, REPORT}

    folder.snakemake(PAGE, "--delete-all-output")
    outputs = [PAGE, REPORT, "models/scenes_tiny", "features/scenes/tiny.h5", CAPTIONS]
    assert [name for name in outputs if os.path.lexists(name)] == []
    assert Path("captions.csv").exists() and len(os.listdir("source/images")) == 40
    assert set(build("page")) == TO_THE_PAGE


def reasons(result):
    return dict(re.findall(r"(?s)^rule (\w+):.*?reason: (.*?)\n", result.out + result.err, re.M))


def test_a_dry_run_names_the_file_or_setting_that_changed(folder):
    edit("captions.csv", "There is", "We see")
    found = reasons(folder.snakemake("-n", REPORT))
    assert found["captions"] == found["train"] == "captions.csv changed"
    assert not found.keys() & {"photos", "crop", "extract_grid", "store"}

    edit("captions.csv", "We see", "There is")
    folder.set(models={"tiny": {"decode": {"beam": 2}}})
    shutil.rmtree("profiles")  # and so our logger
    assert "the_setting_decode.beam_changed" in reasons(folder.snakemake("-n", REPORT))["model"]


def test_the_rules_pass_the_linter(tmp_path):
    result = Workspace(tmp_path).snakemake("--snakefile", ROOT / "Snakefile", "--lint")
    assert "in a good condition" in result.out + result.err


def test_a_run_gives_a_line_for_each_job_and_the_time_and_memory_of_heavy_ones(folder):
    os.remove("work/scenes/photos.json")
    lines = folder.snakemake("work/scenes/photos.json").err.splitlines()
    assert [line for line in lines if "profile" not in line] == ["[1/1] photos: scenes"]
    headings, values = map(str.split, Path("logs/scenes/photos.tsv").read_text().splitlines())
    measured = dict(zip(headings, values, strict=True))
    assert float(measured["s"]) > 0 and float(measured["max_rss"]) > 0


@pytest.mark.slow
def test_keep_going_builds_the_other_data_sets(folder):
    Path("bad.csv").write_text("nothing of use\n")
    good = {"base": "scenes"}
    folder.set(datasets={"bad": good | {"captions": "bad.csv"}, "good": good})
    targets = ["reports/bad_tiny.json", "work/good/captions.json"]
    assert folder.snakemake(*targets, ok=False).jobs() == {}
    log = folder.snakemake(*targets, "--keep-going", ok=False).err
    assert log.count("error: ") == 1 and "bad.csv" in log
    assert Path("work/good/captions.json").exists() and not Path("work/bad").exists()


@pytest.mark.slow
def test_files_from_the_future_and_a_result_from_there_are_borne(folder):
    edit("captions.csv", "There is", "We see")
    later = time.time() + 3600
    for name in ("captions.csv", CAPTIONS):
        os.utime(name, (later, later))
    assert folder.snakemake(CAPTIONS).jobs() == {"captions": 1}
    assert "We see" in Path(CAPTIONS).read_text()


# Prints each job that Snakemake would run, with its inputs, outputs and needs.
LIST_JOBS = """
import json, logging, sys
import snakemake.cli, snakemake.logging

def note(record):
    if hasattr(record, "rule_name"):
        fields = [record.rule_name, record.input, record.output, record.resources.get("gpu", 0)]
        print(json.dumps(fields), file=open("jobs.jsonl", "a"), flush=True)
    return False

snakemake.logging.logger.addFilter(note)
snakemake.cli.main(sys.argv[1:])
"""


def test_the_rules_list_all_that_the_plan_reads_writes_and_needs(built, tmp_path):
    """On settings that use every rule."""
    folder = Workspace(tmp_path / "all")
    shutil.copytree(built / "models/scenes_tiny", folder / "theirs")
    shutil.copy(ROOT / "examples/updown.py", folder.path)
    for name in ("theirs.csv", "objects.csv", "groups.csv", "vectors.txt", "test.txt"):
        (folder / name).write_text("image,caption\n")
    rows = [{"image": {"bytes": b"x", "path": "a.jpg"}, "text": "a photo"}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "packed.parquet")
    judged = {"metrics": ["clipscore", "chair", "spice"], "objects": "objects.csv"}
    folder.set(
        datasets={
            "flickr8k": judged | {"groups": "groups.csv", "splits": {"test": "test.txt"}},
            "packed": {"captions": "packed.parquet"},
            "taught": {"captions": "reports/demo_smol/predictions.json", "images": "theirs"},
        },
        models={
            "own": {"base": "m2-small", "network": {"source": "updown.py:UpDown"}},
            "given": {"weights": "theirs", "extractor": "dinov2-small"},
            "tuned": {"base": "m2-small", "init_from": "models/demo_own"},
            "both": {"ensemble": ["given", "m2-best"]},
            "smol": {"pretrained": "some/model"},
            "file": {"predictions": "theirs.csv"},
            "named": {"base": "m2-nocaps", "extractor": "vgg19", "word_vectors": "vectors.txt"},
            "imported": {"base": "m2-small", "extractor": "bottom-up"},
        },
        compare={
            "flickr8k": {"models": ["own", "smol", "file", "nearest"]},
            "tuning": {"dataset": "demo", "models": ["both", "tuned"], "split": "val"},
        },
    )
    targets = ["reports/flickr8k.html", "reports/tuning.html", "reports/nocaps_m2-nocaps.json"]
    targets += ["reports/demo_named.json", "reports/coco_imported/curves.pdf"]
    targets += ["reports/coco_m2-frcnn.json", "reports/demo/audit.csv"]
    targets += ["work/packed/photos.json", "work/taught/captions.json"]
    command = [sys.executable, "-c", LIST_JOBS, "-n", "-s", ROOT / "Snakefile", *targets]
    subprocess.run(command, cwd=folder.path, check=True)
    listed = [json.loads(line) for line in (folder / "jobs.jsonl").read_text().splitlines()]
    assert {rule for rule, *_ in listed} == RULES.keys() == OUTPUTS.keys()

    with chdir(folder.path):
        plan = Plan(Catalog.here())
        due = {}
        for target in targets:
            plan.due(plan.job_at(target), due)
        for rule, inputs, outputs, gpus in listed:
            job = due.pop(Path(outputs[0].split()[0]))
            assert [Path(name.split()[0]) for name in outputs] == list(job.outputs.values())
            assert (job.rule, gpus) == (rule, RULES[rule].gpu)
            needs = {path for earlier in plan.needs(job) for path in earlier.outputs.values()}
            needs |= {check.out for check in plan.checks_before(job)}
            needs |= {Path(p) for paths in job.files.values() for p in paths if Path(p).exists()}
            assert {Path(name.split()[0]) for name in inputs} == needs, rule
    assert due == {}


def test_a_job_that_two_targets_share_waits_for_the_checks_of_both(tmp_path):
    folder = Workspace(tmp_path)
    extractors = ["dinov2-small", "siglip-base"]  # they read the same crops
    stores = [f"features/demo/{name}.h5" for name in extractors]
    command = [sys.executable, "-c", LIST_JOBS, "-n", "-s", ROOT / "Snakefile", *stores]
    subprocess.run(command, cwd=folder.path, check=True)
    listed = [json.loads(line) for line in (folder / "jobs.jsonl").read_text().splitlines()]
    (inputs,) = [inputs for rule, inputs, *_ in listed if rule == "crop"]
    assert {f"work/weights/{name}.json" for name in extractors} <= {*inputs}


def test_just_the_rules_that_need_the_network_say_so():
    texts = "".join(path.read_text() for path in ROOT.glob("workflow/rules/*.smk"))
    rules = dict(re.findall(r'(?s)JobsOf\(pipeline, "(\w+)"\)(.*?)shell:', texts))
    assert {name: "job.needs_network" in text for name, text in rules.items()} == {
        name: rule.network for name, rule in RULES.items()
    }
    assert all(f'"{out}"' in rules[name] for name in rules for out in patterns(name).values())


@pytest.mark.slow
def test_a_snakemake_without_a_patched_name_is_refused():
    script = (
        "import snakemake.api, snakemake.persistence as p; del p.FileBackupMixin.backup_output;"
        "import showtell.scheduling.patches"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "has no FileBackupMixin.backup_output" in done.stderr


@pytest.mark.slow
def test_a_run_of_two_processes_asks_for_their_gpus_on_one_node_and_trains(folder):
    folder.set(models={"tiny": {"train": {"processes": 2, "epochs": 1}}}, device="auto")
    model = "models/scenes_tiny"
    planned = folder.snakemake(model, "-n", "--workflow-profile", "none")
    asked = re.search(r"rule train:.*?resources: (.*?)\n", planned.out + planned.err, re.S)[1]
    assert {"gpu=2", "nodes=1", "mem_mb=10002"} <= set(asked.split(", "))
    folder.set(device="cpu")
    assert "2 processes share each step" in folder.snakemake(model).err
    assert [epoch["epoch"] for epoch in folder.read(f"{model}/history.json")] == [1]
