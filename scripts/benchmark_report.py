"""Measures a large graph's report: its size, the time to write it, and how soon it answers in Chromium."""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import streamplan
from streamplan.api.report import report

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
import browser


def median_ms(opened: "browser.Opened", action: Callable[[int], object]) -> float:
    """Until three frames after the action, so about 50 ms of each figure is waiting for frames."""
    times = []
    for turn in range(5):
        began = time.perf_counter()
        action(turn)
        opened.settle()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


def measure(chromium: object, kind: str, ops: int, path: Path) -> str:
    graph = streamplan.load_graph(f"zoo:{kind}", dims={"ops": ops})
    plan = streamplan.solve(graph, method="greedy", streams=8, noise=0, time_limit_s=2)
    began = time.perf_counter()
    report(graph, plan, path)
    written = time.perf_counter()
    opened = browser.Opened(chromium, path)
    opened.settle()
    open_s, page = time.perf_counter() - written, opened.page
    x, y = opened.at(opened.window_us()[1] / 2, "stream 0")
    press = "selector => document.querySelector(selector).click()"
    figures = [
        median_ms(opened, lambda turn: page.mouse.move(x + 9 * turn, y)),
        median_ms(opened, lambda turn: page.fill("#search", f"op{turn + 1}")),
        median_ms(opened, lambda _: page.evaluate(press, "#timeline-zoom [data-zoom=in]")),
        median_ms(opened, lambda _: page.evaluate(press, "#graph-zoom [data-zoom=all]")),
    ]
    page.close()
    if opened.troubles:
        sys.exit(f"{kind}: {opened.troubles[0]}")
    cells = [f"{path.stat().st_size / 1e6:.1f} MB", f"{written - began:.1f} s", f"{open_s:.1f} s"]
    return f"| `{kind}` | {' | '.join([*cells, *(f'{each:.0f} ms' for each in figures)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["random-deep", "random-wide", "random-layered"])
    parser.add_argument("--ops", type=int, default=20_000)
    arguments = parser.parse_args()
    if not browser.chromium():
        sys.exit(browser.INSTALL)
    print("| graph | size | write | open | hover | search | zoom | whole graph |\n" + "| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder, browser.launched() as chromium:
        for kind in arguments.kinds:
            print(measure(chromium, kind, arguments.ops, Path(folder, "report.html")), flush=True)


if __name__ == "__main__":
    main()
