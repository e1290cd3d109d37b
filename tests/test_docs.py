import importlib.metadata
import re
import runpy
import subprocess
import sys
import textwrap
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from support import ROOT

from showtell.config.catalog import Catalog
from showtell.config.layers import read_settings

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "workflow/README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    pytest.param(textwrap.dedent(text), id=page.name)
    for page in PAGES
    for text in re.findall(r"```yaml\n(.*?) *```", page.read_text(encoding="utf-8"), re.S)
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_settings_example_loads(example):
    settings = yaml.safe_load(example)
    assert set(settings.get("models", {})) <= set(Catalog(settings).names("models"))


def test_the_commented_examples_in_the_settings_file_load(tmp_path):
    (tmp_path / "c.yaml").write_text(
        (ROOT / "config/config.yaml").read_text().replace("  # ", "  ")
    )
    assert Catalog(read_settings(tmp_path / "c.yaml")).model("quick").train.epochs == 2


def test_the_settings_reference_is_up_to_date():
    expected = runpy.run_path(ROOT / "docs/settings.py")["page"]()
    assert "| None |" not in expected
    assert (ROOT / "docs/settings.md").read_text(encoding="utf-8") == expected, (
        "run docs/settings.py"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings_that_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text("utf-8")):
        text = (page.parent / file if file else page).read_text("utf-8")
        headings = re.findall(r"^#+ (.*)", text, re.M)
        assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_source_files_exist(page):
    text = page.read_text(encoding="utf-8")
    links = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    packages = "|".join(path.name for path in (ROOT / "src/showtell").iterdir())
    sources = [
        ROOT / "src/showtell" / path for path in re.findall(rf"`((?:{packages})/\w+\.py)`", text)
    ]
    assert [path for path in links + sources if not path.exists()] == []


def test_the_conda_environment_has_the_packages_libraries():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = yaml.safe_load((ROOT / "envs/showtell.yaml").read_text())["dependencies"][-1]["pip"]
    assert listed == [line for line in wanted if not line.startswith("snakemake")]


@pytest.mark.parametrize(
    ("library", "broken"),
    [
        ("pydantic", "2.13.0"),  # cannot write out settings whose class is built late
        ("spacy", "3.8.11"),  # imports click without requiring it
        ("tensorboard", "2.20.0"),  # imports pkg_resources, which setuptools has dropped
        ("timm", "1.0.25"),  # unpickles a folder's weights, even safetensors
        ("transformers", "5.14.1"),  # cannot search with a beam on Qwen2-VL
    ],
)
def test_a_version_that_is_known_to_fail_is_not_allowed(library, broken):
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = [one.specifier for one in map(Requirement, wanted) if one.name == library]
    assert broken not in allowed
    assert importlib.metadata.version(library) in allowed


@pytest.mark.slow
def test_tensorboard_starts():
    subprocess.run([sys.executable, "-m", "tensorboard.main", "--version"], check=True)
