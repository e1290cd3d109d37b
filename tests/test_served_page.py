"""The page of `showtell serve`, in real browsers that prefer dark pages."""

import base64
import csv
import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import requests
from browsers import BROWSERS, Page, start_browser
from PIL import Image
from serving import LOOPBACK, answerer_of, serving

from showtell.serving.access import Access

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pages")]
MARKUP = "<img src=x onerror=document.title='ran'>"
TOKEN = "a+b/c="


@pytest.fixture(scope="module")
def url(built):
    """Of a model whose every word is markup that a spreadsheet would take for a formula."""
    answerer = answerer_of(built / "models/scenes_tiny")
    captioner = answerer.captioner
    words = captioner.generator.vocabulary.words
    words[4:] = [f'=<b>"{word}",</b>' for word in words[4:]]
    each = captioner.each
    captioner.each = lambda *arguments: (
        one if isinstance(one, Exception) else replace(one, confidence=0.625, unfamiliar=True)
        for one in each(*arguments)
    )
    with serving(answerer, Access.on(LOOPBACK, LOOPBACK, TOKEN), pixels=10**6) as address:
        yield address


@pytest.fixture(scope="module", params=BROWSERS)
def page(request, tmp_path_factory):
    downloads = tmp_path_factory.mktemp("downloads")
    with start_browser(request.param, downloads, dark=True) as driver:
        yield Page(driver, downloads)


@pytest.fixture
def photos(built):
    """A browser cannot show the second by itself."""
    paths = [Path(f"={MARKUP}.jpg").absolute(), Path("long" * 40 + ".tif").absolute()]
    for number, path in enumerate(paths):
        Image.open(built / f"source/images/scene-000{number}.jpg").save(path)
    return paths


def wait_for(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it did not come within a minute")


def wait_for_cards(page, count):
    wait_for(lambda: len(page.all(".example:not([aria-busy])")) == count)


def pick(page, paths):
    page.driver.find_element("id", "files").send_keys("\n".join(map(str, paths)))
    wait_for_cards(page, len(paths))


def rows_of(url, paths):
    files = [("image", path.read_bytes()) for path in paths]
    return requests.post(url.replace("/?", "/caption?top=3&"), files=files).json()


def press_paste(page):
    from selenium.webdriver import Keys

    page.actions.key_down(Keys.CONTROL).send_keys("v").key_up(Keys.CONTROL).perform()


def test_picked_photos_get_their_captions_and_markup_stays_text(page, url, photos):
    broken = Path("<b>broken.jpg").absolute()
    broken.write_text("no")
    Image.new("L", (1001, 1000)).save(vast := Path("vast.png").absolute())
    pick(page.visit(url), [*photos, broken, vast])
    rows = rows_of(url, photos)
    assert "<b>" in rows[0]["caption"]
    assert page.texts(".caption") == [row["caption"] for row in rows] + ["No caption"] * 2
    assert page.texts(".name") == [path.name for path in [*photos, broken, vast]]
    assert page.texts(".confidence") == ["Confidence 63%"] * 2
    assert len(page.all(".unfamiliar")) == 2
    unreadable, too_large = page.texts(".error")
    assert unreadable.startswith("<b>broken.jpg: not a readable image")
    assert too_large.startswith("vast.png: past the limit of 1 megapixels")
    assert page.texts("#status")[0].startswith("2 of 4 captioned, 2 failed.")
    page.one("summary").click()
    assert page.texts("li") == [other["caption"] for other in rows[0]["alternatives"][1:]]
    assert page.js("return arguments[0].map(e => e.naturalWidth)", page.all(".photo")) == [440, 440]
    assert (page.driver.title, page.all("b")) == ("scenes_tiny · showtell", [])
    loaded = page.js("return performance.getEntriesByType('resource').map(e => e.name)")
    assert {address.partition("caption?")[0] for address in loaded} == {url.partition("?")[0]}


def test_the_keyboard_alone_points_copies_saves_and_clears(page, url, photos):
    from selenium.webdriver import Keys

    def press(*keys):
        page.actions.send_keys(*keys).perform()
        return page.driver.switch_to.active_element

    page.visit(url).actions.move_to_element(page.one("h1")).perform()
    # A driver cannot work the system's dialog, so only its opening is noted.
    page.js("files.onclick = event => { event.preventDefault(); window.opened = true }")
    assert press(Keys.TAB, Keys.ENTER).text == "Choose photos"
    assert page.js("files.onclick = null; return window.opened")
    pick(page, photos)
    rows = rows_of(url, photos)
    page.focus(page.one("#pick"))

    plain = page.pixels(".frame")
    words = page.all(".example:first-child .word")
    assert press(Keys.TAB * 3) == words[0]
    assert page.all(".word.on") == words[:1]
    darkened = plain - page.pixels(".frame")
    assert darkened.max() > 2  # all is dimmed but where the model looked
    assert (abs(darkened) < 4).mean() > 0.005

    press(Keys.TAB * len(words), Keys.ENTER)
    assert len(page.all("li")) == 2
    press(Keys.TAB, Keys.ENTER)
    wait_for(lambda: page.js("return document.activeElement.textContent") == "Copied")
    box = page.js("return document.body.appendChild(document.createElement('textarea'))")
    page.focus(box)
    press_paste(page)
    assert box.get_property("value") == rows[0]["caption"]

    page.focus(page.one("#pick"))
    assert press(Keys.TAB, Keys.TAB, Keys.ENTER).text == "Choose photos"
    assert page.all(".example") == []

    pick(page, photos)
    page.focus(page.one("#pick"))
    press(Keys.TAB, Keys.ENTER)
    saved = page.folder / "captions.csv"
    wait_for(lambda: saved.exists() and saved.stat().st_size)
    with saved.open(encoding="utf-8-sig", newline="") as file:
        first, second = csv.DictReader(file)
    assert [first["image"], second["image"]] == [f"'{photos[0].name}", photos[1].name]
    assert (first["caption"], first["confidence"]) == (f"'{rows[0]['caption']}", "0.625")
    assert float(second["log_prob"]) == pytest.approx(rows[1]["log_prob"], abs=1e-3)


def test_photos_can_be_dropped_and_pasted(page, url, photos):
    Image.open(photos[0]).save("a.png")
    file = f"""const bytes = atob("{base64.b64encode(Path("a.png").read_bytes()).decode()}");
        const content = Uint8Array.from(bytes, letter => letter.charCodeAt(0));
        const file = new File([content], "dropped.png", {{type: "image/png"}});"""
    drop = """const dataTransfer = new DataTransfer();
        dataTransfer.items.add(file);
        const event = new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true});
        return document.querySelector("h1").dispatchEvent(event)"""
    assert page.visit(url).js(file + drop) is False  # the browser does not leave the page
    wait_for_cards(page, 1)
    if page.driver.name == "firefox":  # without a window, it pastes no picture
        paste = "dispatchEvent(Object.assign(new Event('paste'), {clipboardData: {files: [file]}}))"
        page.js(file + paste)
    else:
        page.one("h1").click()  # only then may a page write to the clipboard
        page.js(file + "return navigator.clipboard.write([new ClipboardItem({'image/png': file})])")
        press_paste(page)
    wait_for_cards(page, 2)
    assert page.texts(".name")[1] == "dropped.png"
    assert page.texts(".caption") == [rows_of(url, [Path("a.png")])[0]["caption"]] * 2


def test_a_clicked_word_stays_lit_when_the_window_loses_the_focus(page, url, photos):
    pick(page.visit(url, 360), photos)
    word = page.all(".word")[1]
    page.js("arguments[0].scrollIntoView({block: 'center'})", word)
    word.click()
    wait_for(lambda: page.all(".word.on") == [word])
    page.js("onblur = () => window.lit = !document.querySelector('.shade').hidden")
    first = page.driver.current_window_handle
    page.driver.switch_to.new_window("tab")
    page.driver.close()
    page.driver.switch_to.window(first)
    assert page.js("return window.lit") is True


def luminance(colour):
    """As WCAG defines it."""
    parts = np.array(re.findall(r"[\d.]+", colour)[:3], float) / 255
    linear = np.where(parts <= 0.04045, parts / 12.92, ((parts + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


def test_it_fits_a_phone_and_can_be_read_in_the_dark(page, url, photos):
    pick(page.visit(url, 360), photos)
    page.one("summary").click()
    assert page.js("return document.documentElement.scrollWidth") <= 360
    for button in page.all("button"):
        page.focus(button)
        assert page.is_uncovered(button)
    page.focus(page.all(".word")[1])  # so that a marked word is among the colours
    assert len(page.all(".shade")) == 1

    colours = """return arguments[0].map(element => {
        let behind = element;
        const isClear = () => getComputedStyle(behind).backgroundColor.endsWith(", 0)");
        while (isClear()) behind = behind.parentNode;
        return [getComputedStyle(element).color, getComputedStyle(behind).backgroundColor];
    })"""
    body, *texts = page.js(colours, page.all("body, p, small, span, button, summary, li"))
    assert luminance(body[1]) < 0.05
    for pair in texts:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair
