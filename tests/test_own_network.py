"""A network from outside the package, through every stage."""

import json
import py_compile
import shutil
from pathlib import Path

import pytest
from support import ROOT, TINY, build

from showtell import Captioner, ShowtellError
from showtell.config.catalog import Catalog
from showtell.config.network_file import load_class
from showtell.testing import check_network

EXAMPLE = (ROOT / "examples/updown.py").read_text()
MINE = TINY | {"network": {"source": "mine.py:UpDown", "options": {"width": 16}}}
PHOTO = "source/images/scene-0001.jpg"


def edited(old, new, file="mine.py"):
    assert EXAMPLE.count(old) == 1
    Path(file).write_text(EXAMPLE.replace(old, new))
    return f"{file}:UpDown"


@pytest.fixture
def folder(built, tmp_path, monkeypatch, no_java):
    folder = built.copy(tmp_path / "work")
    monkeypatch.chdir(folder.path)
    Path("mine.py").write_text(EXAMPLE)
    folder.set(models={"mine": MINE})
    return folder


def test_the_example_is_short_and_passes_the_checks():
    assert len(EXAMPLE.splitlines()) < 100
    check_network(load_class(f"{ROOT}/examples/updown.py:UpDown"), width=16)


@pytest.mark.parametrize(
    ("old", "new", "broken"),
    [
        (
            "self.output(hidden).float()",
            "self.output(2 * hidden)",
            "stepwise equals teacher-forced",
        ),
        (
            "energy.masked_fill(~state.mask[:, None], -torch.inf)",
            "energy",
            "padding changes nothing",
        ),
        ("beams, images)\n", "beams.sort().values, images)\n", "beam order changes nothing"),
        ("state.keys[images]", "state.keys[: len(images)]", "beam order changes nothing"),
    ],
)
def test_the_checks_say_which_one_broke(old, new, broken):
    with pytest.raises(ShowtellError) as caught:
        check_network(load_class(edited(old, new)), width=16)
    assert [line.strip().split(":")[0] for line in str(caught.value).splitlines()[1:]] == [broken]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class UpDown(nn.Module):", "class UpDown(nn.Module)", r"mine.py, line \d+: not valid Py"),
        ("import torch\n", "import torhc\n", r"mine.py, line \d+: .*No module named 'torhc'"),
        ("import torch\n", "raise SystemExit\n", r"mine.py, line \d+: running the file failed"),
        ("class UpDown(", "class Other(", "no class UpDown, only State, lstm, Other"),
        ("UpDown(nn.Module)", "UpDown", "subclass of torch.nn.Module"),
        ("def reorder", "def sort", "UpDown lacks `reorder`"),
        ("width: int = 256", "wide: int = 256", r"width=16\) failed: TypeError"),
        ("nn.Linear(width, words)", "nn.Linear(width, 9)", r"logits \[N, V\] must have the shape"),
        (".float().log_softmax(-1)", "", "log-probabilities, not logits"),
        ("self.key(rows)", "self.keys(rows)", r"mine.py, line \d+: it failed: AttributeError"),
    ],
)
def test_a_broken_file_is_refused_before_any_training(folder, computed, old, new, message):
    edited(old, new)
    with pytest.raises(ShowtellError, match=message):
        build(model="mine")
    assert computed == []


@pytest.mark.slow
def test_it_goes_through_every_stage_and_an_edit_retrains_it_alone(folder, computed):
    both = {"ensemble": ["mine", "tiny"], "decode": {"consensus": 3}}
    tuned = MINE | {"init_from": "models/scenes_mine", "train": {"epochs": 1}}
    folder.set(models={"mine": {"scst": {"epochs": 1}}, "both": both, "tuned": tuned})
    Path("sizes.py").write_text("DROPOUT = 0.3\n")
    edited("import torch\n", "import sizes\nimport torch\n")
    build("page", model="mine")
    build("page", model="both")
    assert computed == ["xe", "scst"]
    first, *_, last = (e for e in folder.read("models/scenes_mine/history.json") if "loss" in e)
    assert last["loss"] < first["loss"]
    assert 'data-shade="data:' in Path("reports/scenes_mine.html").read_text()
    assert build(model="both") == []

    for file in ("mine.py", "sizes.py"):
        Path(file).write_text(Path(file).read_text() + "# edited\n")
        computed.clear()
        build(model="both")
        assert (computed, build(model="tiny")) == (["xe", "scst"], [])
    build(model="tuned")
    untrained = folder.read("models/scenes_tuned/history.json")[0]
    assert untrained["cider"] == pytest.approx(
        max(e["cider"] for e in folder.read("models/scenes_mine/history.json"))
    )


def test_opening_its_folder_runs_no_code(folder, cli, logs):
    build("predictions", model="mine")
    written = folder.read("reports/scenes_mine/predictions.json")[0]
    photo, model = f"source/images/{written['image_id']}", "models/scenes_mine"
    Path("kept").mkdir()
    shutil.copy("mine.py", "kept")
    for place in ("mine.py", f"{model}/mine.py"):
        Path(place).write_text("open('ran', 'w')")
    folder.set(models={"given": {"weights": model, "extractor": "tiny"}})
    shutil.copytree(model, "copy")
    folder.set(models={"given": {"weights": "copy"}})
    for opening in (lambda: Captioner.load(model), lambda: build(model="given")):
        with pytest.raises(ShowtellError, match="network=UpDown"):
            opening()
    captioner = Captioner.load(model, network=load_class("kept/mine.py:UpDown"))
    assert captioner.caption(photo)[0].text == written["caption"]
    assert "blue" in captioner.caption(photo, must_say=["blue"])[0].words
    assert "is not the code" not in logs.text
    Captioner.load(model, network=load_class(edited("import torch\n", "import torch  #\n", "b.py")))
    assert "b.py is not the code" in logs.text

    refused = cli("caption", model, photo)
    assert (refused.code, "--network mine.py:UpDown" in refused.err) == (1, True)
    done = cli("caption", model, photo, "--network", "kept/mine.py:UpDown", "--json")
    assert json.loads(done.out)["caption"] == written["caption"]
    assert not Path("ran").exists()


def with_layers(folder, factor, importing="import layers"):
    """The example, whose logits are scaled by the `layers.py` beside it."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "layers.py").write_text(f"FACTOR = {factor}\n")
    code = EXAMPLE.replace("self.output(", "self.scaled_output(")
    method = "    def scaled_output(self, x):\n        return factor() * self.output(x)\n\n"
    code = code.replace("    def reorder", f"{method}    def reorder")
    code += f"\ndef factor():\n    {importing}\n    return layers.FACTOR\n"
    Path(folder, "net.py").write_text(code)
    return f"{folder}/net.py:UpDown"


def factor_of(source):
    return load_class(source).step.__globals__["factor"]()


def test_an_ensemble_runs_each_network_with_its_own_modules(folder):
    models = {"both": {"ensemble": ["a", "b"]}}
    for name, factor in (("a", 1), ("b", 3)):
        network = {"source": with_layers(name, factor), "options": {"width": 8}}
        models[name] = TINY | {"network": network, "train": {"epochs": 1}}
    folder.set(models=models)
    build("model", model="both")
    a, b = (load_class(f"{name}/net.py:UpDown") for name in "ab")
    assert [factor_of(f"{name}/net.py:UpDown") for name in "ab"] == [1, 3]

    def log_prob(model, network):
        return Captioner.load(f"models/scenes_{model}", network=network).log_prob(PHOTO, "a red")[0]

    assert log_prob("both", [b, a]) == pytest.approx((log_prob("a", a) + log_prob("b", b)) / 2)


@pytest.mark.parametrize(
    "importing",
    [
        "import layers",
        "from . import layers",
        "from parts import layers",
        "import parts.layers; layers = parts.layers",
    ],
)
def test_stale_bytecode_never_runs(importing):
    source = with_layers("net", 1, importing)
    Path("net/parts").mkdir()
    Path("net/parts/layers.py").write_text("from layers import FACTOR\n")
    assert factor_of(source) == 1
    py_compile.compile(
        "net/layers.py", invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
    )
    with_layers("net", 2, importing)
    assert factor_of(source) == 2


def test_a_network_without_attention_says_so(folder, cli):
    source = edited('{"attention": attention}', "{}")
    build("page", model="mine")
    assert "its network gives no attention" in Path("reports/scenes_mine.html").read_text()
    done = cli("caption", "models/scenes_mine", PHOTO, "--network", source, "--attention", "a")
    assert (done.code, "explains no attention" in done.err) == (1, True)


def test_its_settings_replace_the_bases_network_and_keep_their_numbers():
    options = {"rate": "1e-4", "share": "0.10", "sizes": ["3", 4], "kind": "gru", "id": "007"}
    models = {
        "a": {"base": "m2-small", "network": {"source": "a.py:A", "options": options}},
        "more": {"base": "a", "network": {"options": {"kind": "lstm"}}},
        "other": {"base": "a", "network": {"source": "b.py:B"}},
    }
    catalog = Catalog({"models": models})
    expected = {"rate": 1e-4, "share": 0.1, "sizes": [3, 4], "kind": "lstm", "id": "007"}
    assert catalog.model("more").network.options == expected
    assert catalog.model("other").network.options == {}
    with pytest.raises(
        ShowtellError, match=r"models\.a\.network\.source: 'a\.py' must name a file"
    ):
        Catalog({"models": {"a": {"base": "m2-small", "network": {"source": "a.py"}}}})
