import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import need
from torch import nn

from showtell.config.data import Extractor
from showtell.figures.attention import heatmap, overlay, thumbnail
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
    assert shown.getpixel((round(x * small.width), round(y * small.height)))[0] > 200
    assert shown.getpixel((10, small.height - 10))[0] < 50


def test_the_papers_row_comes_with_the_reasons_why_it_differs(built):
    report = built.read("reports/scenes_tiny.json")
    assert paper_row(report) is None
    row = paper_row(report | {"dataset": "coco"})
    assert row.metrics["CIDEr"] == 1.312
    assert "Visual Genome" in row.caveats[0]


@pytest.mark.slow
def test_the_page_lights_up_and_keeps_text_as_text(built, tmp_path):
    need(shutil.which("chromium"), "needs Chromium")
    from playwright.sync_api import sync_playwright

    folder, attack = built.copy(tmp_path / "work"), "<script>document.title='ran'</script>"
    captions = folder / "captions.csv"
    captions.write_text(captions.read_text().replace("There is", attack))
    folder.run("reports/scenes_tiny.html")
    file = Path(folder / "reports/scenes_tiny.html")
    assert os.path.getsize(file) < 10e6
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(file.as_uri())
        card = page.locator(".example").first
        shade, word = card.locator(".shade"), card.locator(".word").first

        def brightness():
            return np.mean(Image.open(io.BytesIO(card.locator(".frame").screenshot())))

        card.scroll_into_view_if_needed()
        plain = brightness()
        word.hover()
        assert shade.get_attribute("src") == word.get_attribute("data-shade")
        assert card.locator("progress").first.evaluate("bar => bar.value") > 0
        page.mouse.move(0, 0)
        assert not shade.is_visible()
        word.focus()
        assert brightness() < plain - 2  # all is dimmed but where the model looked

        card.locator("summary").click()
        assert attack in card.inner_text()
        assert page.title() != "ran"
        assert [url for url in requested if not url.startswith("data:")] == [file.as_uri()]
        page.select_option("#sort", "log_prob")
        shown = page.locator(".example:visible small").all_inner_texts()
        each = [image["log_prob"] for image in folder.read("reports/scenes_tiny/per_image.json")]
        assert f"log-probability {max(each):.1f}" in shown[0]
        assert f"log-probability {min(each):.1f}" in shown[-1]
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
