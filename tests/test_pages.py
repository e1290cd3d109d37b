"""The pages, in real browsers."""

import csv
import json
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from browsers import BROWSERS, Page, start_browser
from PIL import Image
from support import TINY, build, write_frcnn_weights

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pages")]
SCRIPT = "<script>document.title='ran'</script>"
LONG = "a red circle " * 60 + "at last"
LONG_PATH = "captions_" * 12 + "of_another_system.json"
DOMAINS = ["in-domain", "near-domain", "out-domain"]


@pytest.fixture(scope="module")
def pages(built, tmp_path_factory):
    """The reports of a working folder with every kind of page."""
    folder = built.copy(tmp_path_factory.mktemp("pages") / "work")
    with chdir(folder.path), pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")  # so that every report warns of Java
        with open("captions.csv", newline="") as file:
            head, *rows = csv.reader(file)
        names = [*dict.fromkeys(row[0] for row in rows)]
        tested = [*dict.fromkeys(row[0] for row in rows if row[2] == "test")]
        more = [SCRIPT, LONG, *(f"shape number {n}" for n in range(7))]
        tables = {
            "captions.csv": rows + [[name, text, "test"] for name in tested for text in more],
            "zh.csv": [[name, "一个红色的圆" + "大小"[len(text) % 2], s] for name, text, s in rows],
        }
        for file, table in tables.items():
            with open(file, "w", newline="", encoding="utf-8") as out:
                csv.writer(out).writerows([head, *table])
        listed = [{"id": i, "file_name": n, "domain": DOMAINS[i % 3]} for i, n in enumerate(names)]
        notes = [{"image_id": names.index(name), "caption": text} for name, text, _ in rows]
        Path("nocaps.json").write_text(json.dumps({"images": listed, "annotations": notes}))
        Path(LONG_PATH).write_text(json.dumps(dict.fromkeys(tested, "a red circle")))
        Path("rows").mkdir()
        for i, name in enumerate(names):
            np.save(f"rows/{Path(name).stem}.npy", np.random.default_rng(i).random((4, 6)))
        write_frcnn_weights(Path("frcnn.pth"))
        regions = {"short_side": 64, "proposals": 10}
        folder.set(
            datasets={
                "bare": {"captions": "captions.csv", "metrics": "cider"},
                "zh": {"base": "scenes", "captions": "zh.csv", "language": "zh"},
                "wild": {"base": "scenes", "captions": "nocaps.json", "train_on": "scenes"},
                "few": {"base": "scenes", "limit": 6},
            },
            extractors={
                "rows": {"from": "rows"},
                "frcnn": {"weights": "frcnn.pth", "regions": regions},
            },
            models={
                "tiny": {"scst": {"epochs": 1}},
                "both": {"ensemble": ["tiny-seed1", "tiny-seed2"]},
                "outside": {"predictions": LONG_PATH},
                "imported": TINY | {"extractor": "rows"},
                "regions": TINY | {"extractor": "frcnn"},
            },
            compare={
                "scenes": {"models": ["tiny", "both", "imported"], "seeds": [1, 2]},
                "once": {"dataset": "scenes", "models": ["tiny", "both"]},
                "bare": {"models": ["imported"]},
            },
        )
        for name in ("scenes", "once", "bare"):
            build("compare", comparison=name)
        for dataset, model in ("zh", "tiny"), ("wild", "tiny"), ("few", "regions"):
            build("page", dataset=dataset, model=model)
        build("page", model="outside")
        Image.new("RGB", (64, 64)).save(f"source/images/{names[0]}")
        Image.open(f"source/images/{tested[0]}").resize((90, 90)).save(f"source/images/{names[1]}")
        folder.set(datasets={"scenes": {"audit_extractor": "tiny"}})
        build("audit", model=None)
    return folder / "reports"


@pytest.fixture(scope="module", params=BROWSERS)
def page(request, pages):
    with start_browser(request.param) as driver:
        yield Page(driver, pages)


@pytest.mark.parametrize("width", [390, 1920])
def test_cider_comes_first_and_the_names_stay(page, width):
    page.open("scenes", width)
    assert page.texts("thead th")[:2] == ["Model", "CIDEr"]
    assert page.js("return document.documentElement.scrollWidth") <= width
    page.js("document.querySelector('table').scrollIntoView()")
    assert page.is_uncovered(page.one("tbody tr:nth-child(2) td"))
    page.js("document.querySelector('.scroll').scrollLeft = 9999")
    assert page.is_uncovered(page.one("tbody th"))


def test_a_long_path_does_not_widen_the_page_on_a_phone(page):
    assert LONG_PATH in page.open("scenes_outside", 360).text
    assert page.js("return document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("name", ["scenes", "scenes_tiny"])
def test_an_interval_is_whole_on_a_phone(page, name):
    page.open(name, 360).js("document.querySelector('table').scrollIntoView()")
    interval = page.one("tbody td small")
    assert re.fullmatch(r"[\d.]+ to [\d.]+", interval.text)
    assert page.is_uncovered(interval)


@pytest.mark.parametrize("width", [360, 1200])
def test_the_audit_shows_the_worst_first_with_photo_and_text(page, width):
    page.open("scenes/audit", width)
    with open(page.folder / "scenes/audit.csv", encoding="utf-8-sig", newline="") as file:
        worst = [row for row in csv.DictReader(file) if row["finding"] == "caption"][:60]
    shown = page.texts("[data-finding=caption] [dir]")
    assert shown == [row["caption"] for row in worst]
    assert SCRIPT in shown
    assert page.driver.title == "Audit of scenes · showtell"
    assert page.js("return document.documentElement.scrollWidth") <= width
    for link, kind, note in [("copies", "copy", "crosses test and"), ("photos", "photo", "blank")]:
        page.one(f"nav [href='#{link}']").click()
        mark = page.one(f"[data-finding={kind}] mark")
        assert note in mark.text
        assert page.is_uncovered(mark)
    assert page.pixels("[data-finding=caption] img").std() > 0
    assert page.js("return [...document.querySelectorAll('img[src]')].every(i => i.naturalWidth)")


def test_the_table_says_in_text_what_was_done(page):
    page.open("scenes")
    with (page.folder / "scenes.csv").open() as file:
        tiny, both, _ = csv.DictReader(file)
    first, second, _ = page.texts("tbody td:nth-child(2)")
    assert f"{100 * float(tiny['CIDEr']):.1f} ± {100 * float(tiny['CIDEr_sd']):.1f}" in first
    assert (f"p = {float(both['CIDEr_p']):.3f}" in second, "±" in second) == (True, False)
    assert page.texts("tbody th small")[:2] == ["mean of seeds 1, 2; the baseline", "one run"]
    assert "no mark means no significant difference" in page.text
    assert "±" not in page.open("once").text
    assert "Each model ran once" in page.text


def test_cards_have_the_file_name_and_the_seed(page):
    page.open("scenes")
    assert page.texts("dt")[:3] == ["tiny, seed 1", "both", "imported, seed 1"]
    assert page.one(".frame img").get_attribute("alt") in page.texts("figcaption")[0]


def test_what_cannot_be_shown_is_said(page):
    assert "came without boxes" in page.open("scenes_imported-seed1").text
    assert page.all(".frame")
    assert not page.all("[data-shade^=data]")
    assert "no photos to draw it on" in page.open("bare_imported").text
    assert "Point at a word" not in page.text
    for name in ("bare_imported", "bare"):
        assert "Photos cannot be shown" in page.open(name).text
        assert (bool(page.all(".example")), page.all(".frame")) == (True, [])


@pytest.mark.parametrize("name", ["scenes", "scenes_tiny"])
def test_every_reference_is_whole_and_stays_text(page, name):
    page.open(name).one(".example summary").click()
    listed = page.texts(".example li")
    assert (len(listed), LONG in listed, SCRIPT in listed) == (14, True, True)
    assert page.driver.title != "ran"
    assert page.js("return performance.getEntriesByType('resource').length") == 0
    assert (page.folder / f"{name}.html").stat().st_size < 10e6


def test_the_keyboard_reaches_the_worst_captions_and_keeps_its_highlight(page):
    from selenium.webdriver import Keys

    page.open("scenes_tiny")
    page.actions.send_keys(Keys.TAB * (page.texts("nav a").index("Worst captions") + 1)).perform()
    page.actions.send_keys(Keys.ENTER).pause(0.2).send_keys(Keys.TAB).perform()
    word, other, *_ = page.all("#worst + section .word")
    assert page.driver.switch_to.active_element == word
    page.actions.move_to_element(other).perform()
    assert page.all(".word.on") == [other]
    page.actions.move_to_element(page.one("#worst + section .frame")).perform()
    assert page.all(".word.on") == [word]
    assert page.one(".shade").get_attribute("src") == word.get_attribute("data-shade")


def test_a_comparison_and_its_models_link_to_each_other(page):
    page.open("scenes").all("tbody th small a")[1].click()
    assert page.texts("h1") == ["tiny-seed2 on scenes"]
    page.one("nav a[href$='.html']").click()
    assert page.texts("h1") == ["Models on scenes"]
    links = [link.get_dom_attribute("href") for link in page.all("a:not([href^='#'])")]
    assert [link for link in links if not (page.folder / link).exists()] == []


def test_a_warning_stands_once(page):
    assert page.open("scenes").text.count("Tokenised without Java") == 1


def test_chinese_has_no_spaces(page):
    written = json.loads((page.folder / "zh_tiny/predictions.json").read_text())
    shown = page.open("zh_tiny").texts(".caption")
    assert {*shown} == {one["caption"] for one in written}
    assert all(len(text) > 1 and " " not in text for text in shown)


def test_the_notes_are_plain_and_state_the_scale_and_the_kept_epoch(page):
    text = page.open("scenes_tiny").text
    cider = json.loads((page.folder / "scenes_tiny.json").read_text())["metrics"]["CIDEr"]
    assert page.texts("tbody tr")[0].split()[:2] == ["CIDEr", f"{100 * cider:.1f}"]
    assert ("Scores ×100" in text, "`" in text) == (True, False)
    assert "showtell env java" in page.texts("code")
    assert "The kept weights are those of" in text
    assert page.js("return arguments[0].naturalWidth", page.one("[alt$='by epoch']")) > 0


@pytest.mark.parametrize("name", ["scenes_tiny", "few_regions"])
def test_a_word_lights_up_its_cells_or_boxes(page, name):
    page.open(name).actions.move_to_element(page.one("h1")).perform()
    page.focus(word := page.one(".word"))
    lit = page.pixels(".frame")
    assert page.js("return document.querySelector('progress').value") > 0
    page.js("arguments[0].blur()", word)
    darkened = page.pixels(".frame") - lit
    assert darkened.max() > 2  # all is dimmed but where the model looked
    assert (abs(darkened) < 4).mean() > 0.005


def test_captions_can_be_sorted_by_their_log_probability(page):
    page.open("scenes_tiny", 375).one("#sort").send_keys("log")
    each = [
        i["log_prob"] for i in json.loads((page.folder / "scenes_tiny/per_image.json").read_text())
    ]
    for group, value in ("best", max(each)), ("worst", min(each)):
        assert f"log-probability {value:.1f}" in page.texts(f"#{group} ~ section small")[0]
    assert page.js("return document.documentElement.scrollWidth") <= 375


def test_domains_have_a_table(page):
    domains = json.loads((page.folder / "wild_tiny.json").read_text())["domains"]
    rows = page.open("wild_tiny").texts("#domains + div tbody tr")
    expected = [[name, f"{100 * domains[name]['CIDEr']:.1f}"] for name in DOMAINS]
    assert [row.split()[:2] for row in rows] == expected
