"""Writes docs/images/report.png: the top of the report on docs/examples/towers.json."""

import sys
import tempfile
from pathlib import Path

from PIL import Image

import streamplan
from streamplan.api.report import report

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests" / "support"))
import browser  # noqa: E402

WIDTH = 1280


def main() -> None:
    if not browser.chromium():
        sys.exit(browser.INSTALL)
    graph, target = ROOT / "docs" / "examples" / "towers.json", ROOT / "docs" / "images" / "report.png"
    target.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, browser.launched() as chromium:
        page, shot = Path(folder, "report.html"), Path(folder, "report.png")
        report(graph, streamplan.solve(graph, work_limit=3000), page)
        opened = browser.Opened(chromium, page, width=WIDTH)
        opened.settle()
        box = opened.page.locator("#structure").bounding_box()
        clip = {"x": 0, "y": 0, "width": WIDTH, "height": box["y"] + box["height"] + 12}
        opened.page.screenshot(path=shot, full_page=True, clip=clip)
        Image.open(shot).convert("RGB").quantize(256).save(target, optimize=True)


if __name__ == "__main__":
    main()
