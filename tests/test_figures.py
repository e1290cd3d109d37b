import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import build
from torch import nn

from showtell.config.data import Extractor
from showtell.datasets.words import as_sentence
from showtell.figures.attention import heatmap, overlay, thumbnail
from showtell.figures.curves import in_order, kept_epoch
from showtell.hardware.devices import CPU
from showtell.nets.papers import paper_row
from showtell.vision.grids import Grid
from showtell.vision.photos import load_photo


class Redness(nn.Module):
    def forward(self, pixels):
        return nn.functional.avg_pool2d(pixels[:, :1] - pixels[:, 2:], 16), None


@pytest.mark.parametrize("style", ["smooth", "cell", "boxes"])
@pytest.mark.parametrize("fit", ["centre", "whole"])
def test_the_overlay_peaks_on_an_object_in_a_wide_rotated_photo(backbone, fit, style):
    upright, exif, (x, y) = Image.new("RGB", (1200, 500), "grey"), Image.Exif(), (0.61, 0.22)
    upright.paste("red", (712, 90, 752, 130))
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save("x.jpg", exif=exif)

    grid = Grid(Extractor(backbone="x", crop={"fit": fit}, summary=True), backbone, CPU)
    grid.backbone, photo = Redness(), load_photo("x.jpg")
    (rows,) = grid([grid.prepare(photo)])
    weights = torch.tensor(rows["features"][:, 0]).float().mul(10).softmax(0).numpy()
    small = thumbnail(photo)
    heat = np.asarray(heatmap(weights, rows["boxes"], small.size, style))
    ys, xs = np.nonzero(heat == heat.max())
    assert (xs.mean() / small.width, ys.mean() / small.height) == pytest.approx((x, y), abs=0.035)
    shown = overlay(small, weights, rows["boxes"], style)
    printed = shown.convert("L")
    assert printed.getpixel((round(x * small.width), round(y * small.height))) > 140
    assert printed.getpixel((10, small.height - 10)) < 80


def test_the_papers_row_comes_with_the_reasons_why_it_differs(built):
    report = built.read("reports/scenes_tiny.json")
    assert paper_row(report) is None
    row = paper_row(report | {"dataset": "coco"})
    assert row.metrics["CIDEr"] == 1.312
    assert "Visual Genome" in row.caveats[0]


@pytest.mark.parametrize(
    ("format", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_figures_come_in_each_format_and_are_drawn_once(built, cli, format, start):
    photo, figure = built / "source/images/scene-0001.jpg", f"scene-0001.attention.{format}"
    command = ["caption", built / "models/scenes_tiny", photo, "--out", "x.csv", "--attention", "."]
    assert cli(*command, "--figure-format", format).code == 0
    content, written = Path(figure).read_bytes(), Path(figure).stat().st_mtime_ns
    assert content.startswith(start)
    assert b"/Type3" not in content
    assert format != "svg" or b"share of peak attention" in content
    cli(*command, "--figure-format", format)
    assert Path(figure).stat().st_mtime_ns == written


def test_more_attention_is_lighter_in_print():
    boxes = np.array([(i / 16, 0, (i + 1) / 16, 1) for i in range(16)])
    grey = Image.new("RGB", (320, 20), "grey")
    printed = np.asarray(overlay(grey, np.arange(16.0), boxes, "boxes").convert("L"))
    assert (np.diff(printed[10, 10::20].astype(int)) > 0).all()


def epochs(stage, scores, first=1):
    return [{"stage": stage, "epoch": n, "cider": s} for n, s in enumerate(scores, first)]


@pytest.mark.parametrize(
    ("scst", "kept"),
    [([], ("xe", 2, 2)), ([0.5, 0.4], ("xe", 2, 2)), ([0.5, 0.6, 0.6], ("scst", 2, 5))],
)
def test_curves_have_one_value_an_epoch_and_mark_the_kept_one(scst, kept):
    history = epochs("xe", [0.1, 0.5, 0.3]) + epochs("scst", scst, 0)
    assert [e["x"] for e in in_order(history)] == [*range(1, 4 + len(scst[1:]))]
    assert tuple(map(kept_epoch(history, "cider").get, ("stage", "epoch", "x"))) == kept


def test_the_curves_can_be_had_as_a_pdf(built, tmp_path, monkeypatch):
    monkeypatch.chdir(built.copy(tmp_path / "work").path)
    assert build("curves") == ["curves"]
    assert Path("reports/scenes_tiny/curves.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("caption", "sentence"),
    [
        ("a dog runs", "A dog runs."),
        ("a man 's dog does n't run", "A man's dog doesn't run."),
        ("über dem dach", "Über dem dach."),
        ("3 dogs in the u.s.", "3 dogs in the u.s."),
        ("一只狗", "一只狗。"),
        ("", ""),
    ],
)
def test_a_sentence_has_a_capital_and_a_full_stop(caption, sentence):
    assert as_sentence(caption) == sentence


def test_caption_writes_sentences_in_place_of_its_earlier_rows(built, cli):
    command = ["caption", built / "models/scenes_tiny", built / "source/images/scene-0001.jpg"]
    plain = cli(*command, "--json", "--out", "x.jsonl").lines()[0]["caption"]
    (line,) = cli(*command, "--json", "--out", "x.jsonl", "--sentence", "--top", "1").lines()
    assert line["caption"] == line["alternatives"][0]["caption"] == f"{plain.capitalize()}."
    assert json.loads(Path("x.jsonl").read_text())["caption"] == line["caption"]
