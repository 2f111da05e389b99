"""Draws a plan's timeline in a few lines of text."""

import sys
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from streamplan.analysis.playback import Playback
from streamplan.models.values import show_us
from streamplan.reporting.drawing import busy, folded, shortened, shown

MAX_ROWS = 18


def timeline_lines(playback: Playback, width: int, encoding: str | None = None) -> list[str]:
    """Draw a row for each lane, at most `width` columns wide, or 40 if that is more.

    They are ASCII if `encoding`, by default stdout's, has no blocks.
    """
    encoding = encoding or getattr(sys.stdout, "encoding", None) or "utf-8"
    idle, some, most, critical = " ░▒█" if _fits("░▒█", encoding) else " .=#"
    rows, width = folded(playback, MAX_ROWS), max(40, width)
    titles = [
        row.title.replace("device ", "d").replace(", stream", " stream") if "," in row.title else row.title
        for row in rows
    ]
    margin = max(map(len, titles), default=0)
    size, span_ns = max(10, width - margin - 8), max(1, playback.verdict.makespan_ns)
    on_path = {step.task for step in playback.critical_path}
    lines = []
    for title, row in zip(titles, rows, strict=True):
        spans = busy(playback, row.tasks)
        held = _covered(spans, span_ns, size)
        held_up = _covered(busy(playback, on_path.intersection(row.tasks)), span_ns, size)
        cells = [
            idle if not part else some if 2 * part < span_ns else critical if 2 * path > part else most
            for part, path in zip(held, held_up, strict=True)
        ]
        _name(cells, playback, row.tasks, span_ns, encoding)
        lines.append(f"{title:<{margin}} |{''.join(cells)}| {sum(b - a for a, b in spans) / span_ns:>4.0%}")
    end = f"{show_us(playback.verdict.makespan_ns)} simulated"
    lines.append(f"{'':<{margin}} 0 {end:>{size}} busy" if len(end) <= size else f"0 to {end}")
    key = f"{critical} critical path  {most} busy  {some} under half"
    return [*lines, " " * min(margin + 1, width - len(key)) + key]


def _covered(spans: Iterable[tuple[int, int]], span_ns: int, size: int) -> list[int]:
    """Measure how much of each cell the spans cover, where a whole cell is `span_ns`."""
    parts = [0] * size
    for began, ended in spans:
        for cell in range(began * size // span_ns, -(-ended * size // span_ns)):
            parts[cell] += min(ended * size, (cell + 1) * span_ns) - max(began * size, cell * span_ns)
    return parts


def _name(cells: list[str], playback: Playback, tasks: Sequence[int], span_ns: int, encoding: str) -> None:
    """Write names into the bars that have room, with a cell of the bar left on each side."""
    start, finish, free_from = playback.timeline.start_ns, playback.timeline.finish_ns, 0
    for task in sorted(tasks, key=start.__getitem__):
        first, last = -(-start[task] * len(cells) // span_ns), finish[task] * len(cells) // span_ns
        if first >= free_from and last - first > 2:
            name = shown(playback.name(task)).encode(encoding, "backslashreplace").decode(encoding)
            name = shortened(name, last - first - 2, cell_len, "..")
            if 0 < (taken := cell_len(name)) <= last - first - 2:
                at, free_from = first + (last - first - taken) // 2, last
                cells[at : at + taken] = [name] + [""] * (taken - 1)


def _fits(text: str, encoding: str) -> bool:
    """Say whether the encoding has each character in one column. In Chinese code pages blocks take two."""
    try:
        return encoding.lower().startswith("utf") or len(text.encode(encoding)) == len(text)
    except UnicodeEncodeError:
        return False
