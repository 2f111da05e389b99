"""Helpers for all that draws a timeline or a graph: shortens names, assigns colours, and folds rows to fit."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from streamplan.analysis.playback import Lane, Playback, merged
from streamplan.models.values import counted, show_us

FILLS = ("#9ecae9", "#ffc685", "#a8dba0", "#cdb8e6", "#f3e08a", "#92d8d2", "#d8bfa8", "#f5bcd8")
"""Light enough for black text. Red is kept for the critical path."""
LINK_FILL, CRITICAL, EVENT, TRANSFER = "#cfd4da", "#d1202f", "#1f4e9c", "#5c636b"


def shown(text: str, most: int = 200) -> str:
    """Make a name safe to draw: on one line, with control characters escaped. A long text loses its middle."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return text if len(text) <= most else f"{text[: most // 2]}...{text[len(text) - (most - 3 - most // 2) :]}"


def shortened(text: str, room: float, width: Callable[[str], float], mark: str = "…") -> str:
    """Shorten a name to fit in `room`, or to nothing if too little is left.

    Its end is kept, as that tells the ops of one layer apart.
    """
    if sum(map(width, text)) <= room:
        return text
    room -= sum(map(width, mark))
    kept = 0
    while (room := room - width(text[-kept - 1])) >= 0:
        kept += 1
    return mark + text[-kept:] if kept >= 4 else ""


def fills(playback: Playback) -> list[str]:
    """Give each task its stream's colour. On each device, the streams take the colours in turn."""
    colours = [LINK_FILL] * len(playback.timeline.start_ns)
    for _, lanes in groupby((lane for lane in playback.lanes if lane.target is None), lambda lane: lane.device):
        for number, lane in enumerate(lanes):
            for task in lane.tasks:
                colours[task] = FILLS[number % len(FILLS)]
    return colours


def summary(playback: Playback) -> str:
    verdict = playback.verdict
    period = "" if verdict.period_ns is None else f", period {show_us(verdict.period_ns)}"
    parts = [counted(sum(lane.target is None for lane in playback.lanes), "stream"), counted(verdict.events, "event")]
    if verdict.devices > 1:
        parts = [counted(verdict.devices, "device"), *parts, counted(len(playback.plan.transfers), "transfer")]
    return f"{show_us(verdict.makespan_ns)} simulated{period}; {', '.join(parts)}"


def folded(playback: Playback, most: int) -> Sequence[Lane]:
    """Fold the lanes into at most `most` rows, keeping every task.

    A device's links share a row first, then its last streams, and then whole devices.
    """
    if len(playback.lanes) <= most:
        return playback.lanes
    devices = [list(lanes) for _, lanes in groupby(playback.lanes, lambda lane: lane.device)]
    streams = [[lane for lane in lanes if lane.target is None] for lanes in devices]
    links = [[lane for lane in lanes if lane.target is not None] for lanes in devices]
    links = [lanes if len(lanes) < 2 else [_joined(f"links from {lanes[0].device}", lanes)] for lanes in links]
    for kept in range(most, 0, -1):
        if sum(min(kept, len(lanes)) for lanes in streams) + sum(map(len, links)) <= most:
            return [lane for own, sent in zip(streams, links, strict=True) for lane in (*_first(own, kept), *sent)]
    size = -(-len(streams) // max(1, most - 1))
    rows = []
    for at in range(0, len(streams), size):
        lanes = [lane for own in streams[at : at + size] for lane in own]
        first, last = lanes[0].device, lanes[-1].device
        rows.append(_joined(f"device {first}" if first == last else f"devices {first}-{last}", lanes))
    sent = [lane for lanes in links for lane in lanes]
    return [*rows, _joined("links", sent)] if sent else rows


def _first(lanes: list[Lane], kept: int) -> list[Lane]:
    if len(lanes) <= kept:
        return lanes
    title = f"{lanes[0].title.removesuffix(' 0')}s {kept - 1}-{len(lanes) - 1}"
    return [*lanes[: kept - 1], _joined(title, lanes[kept - 1 :])]


def _joined(title: str, lanes: Sequence[Lane]) -> Lane:
    return lanes[0]._replace(title=title, tasks=[task for lane in lanes for task in lane.tasks])


def busy(playback: Playback, tasks: Iterable[int], gap_ns: float = 0) -> list[tuple[int, int]]:
    """List the disjoint intervals in which any of the tasks runs, bridging gaps shorter than `gap_ns`."""
    return merged(((playback.timeline.start_ns[task], playback.timeline.finish_ns[task]) for task in tasks), gap_ns)
