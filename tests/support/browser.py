"""A real Chromium or Firefox that opens reports and records all that they should not do."""

import contextlib
import os
import shutil

INSTALL = "install the browsers and a CJK font: apt-get install chromium firefox-esr fonts-wqy-microhei"
_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def chromium():
    """The program that `CHROMIUM` names, else the one on the path, else None."""
    return next(filter(None, map(shutil.which, [os.environ["CHROMIUM"]] if "CHROMIUM" in os.environ else _NAMES)), None)


def firefox():
    """The program that `FIREFOX` names, else the one on the path, else None."""
    names = [os.environ["FIREFOX"]] if "FIREFOX" in os.environ else ("firefox-esr", "firefox")
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright, name):
    """Firefox is the system's own, driven over WebDriver BiDi."""
    if name == "firefox":
        return playwright.firefox.launch(channel="moz-firefox", executable_path=firefox())
    return playwright.chromium.launch(executable_path=chromium(), args=[*_QUIET, "--disable-webgl"])


@contextlib.contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, contextlib.closing(launch(playwright, "chromium")) as browser:
        yield browser


class Opened:
    """A report in a tab with no network. `troubles` has its errors, dialogs and requests."""

    def __init__(self, browser, path, width=1400, height=1000):
        self.troubles, address = [], path.resolve().as_uri()
        self.allowed = {address}
        self.page = page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
        page.on("console", lambda message: message.type in ("error", "warning") and self.troubles.append(message.text))
        page.on("pageerror", lambda error: self.troubles.append(error.stack))
        page.on("dialog", lambda dialog: (self.troubles.append(dialog.message), dialog.dismiss()))
        page.on(
            "request",
            lambda request: request.url.split("#")[0] not in self.allowed and self.troubles.append(request.url),
        )
        page.set_default_timeout(180_000)
        page.goto(address)

    def settle(self):
        """Charts are drawn on the next frame."""
        self.page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame); }")

    def window_us(self, chart="timeline"):
        self.settle()
        return self.page.evaluate("id => document.getElementById(id).layout.xaxis.range", chart)

    def labels(self, chart="timeline"):
        self.settle()
        return self.page.locator(f"#{chart} .textpoint text").all_text_contents()

    def shapes(self, name, chart="timeline"):
        """How many lines of this kind are drawn."""
        self.settle()
        count = "([id, name]) => document.getElementById(id).data.find(t => t.name === name)?.x.filter(x => x === null)"
        return len(self.page.evaluate(count, [chart, name]) or [])

    def at(self, time_us, row, nth=0):
        """The point of the timeline at this time, in the row of this title."""
        first, last = self.window_us()
        tick = self.page.locator("#timeline .ytick text").get_by_text(row, exact=True).nth(nth)
        tick.evaluate("(tick) => tick.scrollIntoView({ block: 'center' })")
        area, title = self.page.locator("#timeline .nsewdrag").bounding_box(), tick.bounding_box()
        return area["x"] + area["width"] * (time_us - first) / (last - first), title["y"] + title["height"] / 2

    def hover(self, time_us, row, nth=0):
        """The tooltip's title and facts."""
        self.page.mouse.move(*self.at(time_us, row, nth))
        return self.details("#tooltip")

    def details(self, box="#selected"):
        read = """(id) => {
            const box = document.querySelector(id), rows = [...box.querySelectorAll("dl > div")];
            const facts = rows.map((row) => [...row.children].map((cell) => cell.textContent));
            return box.hidden ? [null, []] : [box.querySelector("strong").textContent, facts];
        }"""
        title, facts = self.page.evaluate(read, box)
        return title, dict(facts)

    def keys(self, *keys):
        """Press these keys, and return the title of what is then selected."""
        for key in keys:
            self.page.keyboard.press(key)
        return self.details()[0]

    def is_in_sight(self, selector, text=None):
        """Whether an element is wholly in the window, with nothing of another part of the page on top of it."""
        self.settle()
        check = """([selector, text]) => {
            const all = [...document.querySelectorAll(selector)];
            const one = all.find((each) => text === null || each.textContent === text);
            const box = one.getBoundingClientRect();
            const top = document.elementFromPoint((box.left + box.right) / 2, (box.top + box.bottom) / 2);
            const isInWindow = box.height > 0 && box.top >= 0 && box.bottom <= innerHeight;
            return isInWindow && !!one.closest("div[id]").contains(top);
        }"""
        return self.page.evaluate(check, [selector, text])

    def drag(self, from_us, to_us, row):
        start, end = self.at(from_us, row), self.at(to_us, row)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()
