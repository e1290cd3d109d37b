"""Real browsers, and a page in one."""

import io
import os
import shutil

import numpy as np
from PIL import Image
from support import need

BROWSERS = ["chromium", "firefox"]


class Page:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder

    def open(self, name, width=1200):
        return self.visit((self.folder / f"{name}.html").as_uri(), width)

    def visit(self, url, width=1200):
        self.driver.get(url)
        size, window = {"width": width, "height": 800}, self.driver.current_window_handle
        self.driver.browsing_context.set_viewport(window, size)
        assert self.js("return innerWidth") == width
        return self

    def js(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def all(self, selector):
        script = (
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        )
        return self.js(script, selector)

    def one(self, selector):
        return self.all(selector)[0]

    def texts(self, selector):
        return self.js("return arguments[0].map(e => e.innerText)", self.all(selector))

    @property
    def text(self):
        return self.texts("body")[0]

    @property
    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.driver, duration=0)

    def is_uncovered(self, element):
        """Whether both its ends show, without scrolling sideways."""
        script = """const e = arguments[0], r = e.getBoundingClientRect(), y = r.top + r.height / 2;
            const shows = x => e.contains(document.elementFromPoint(x, y));
            return shows(r.left + 3) && shows(r.right - 3)"""
        return self.js(script, element)

    def focus(self, element):
        self.js("arguments[0].scrollIntoView({block: 'center'}); arguments[0].focus()", element)

    def pixels(self, selector):
        shot = Image.open(io.BytesIO(self.one(selector).screenshot_as_png))
        return np.asarray(shot.convert("L"), float)


def start_browser(name, downloads=None, dark=False):
    chromium = name == "chromium"
    browser = shutil.which(name) or shutil.which(f"{name}-esr")
    program = shutil.which("chromedriver" if chromium else "geckodriver")
    need(browser and program, f"needs {name} and its driver")
    from selenium import webdriver

    options = webdriver.ChromeOptions() if chromium else webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = os.path.realpath(browser), True
    for flag in ["--headless"] + ["--no-sandbox", "--disable-dev-shm-usage"] * chromium:
        options.add_argument(flag)
    if dark and chromium:
        options.add_argument("--blink-settings=preferredColorScheme=0")
    elif dark:
        options.set_preference("layout.css.prefers-color-scheme.content-override", 0)
    if downloads and chromium:
        options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    elif downloads:
        options.set_preference("browser.download.folderList", 2)
        options.set_preference("browser.download.dir", str(downloads))
    service = (webdriver.ChromeService if chromium else webdriver.FirefoxService)(program)
    return (webdriver.Chrome if chromium else webdriver.Firefox)(options, service)
