"""Computes where the bars, arrows and labels of a picture go.

Times are nanoseconds; heights are points, from the top.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from streamplan.analysis.holding import Levels
from streamplan.analysis.playback import Playback
from streamplan.models.values import counted, show_us
from streamplan.reporting.drawing import busy, fills, folded, shown

PLOT_PT = 720
"""The width of the time axis."""
MAX_BARS = 4000
"""Above this, neighbours that are too thin to tell apart become one bar."""
MAX_ARROWS = 150
"""Of each kind. More would hide the bars."""


class Bar(NamedTuple):
    start_ns: int
    finish_ns: int
    top: float
    bottom: float
    fill: str
    name: str
    tooltip: str


class Arrow(NamedTuple):
    kind: Literal["event", "transfer"]
    critical: bool
    tail: tuple[int, float]
    head: tuple[int, float]


class Strip(NamedTuple):
    """The use of pools: for each, the share of it that is held from each time on."""

    top: float
    bottom: float
    shares: dict[str, list[tuple[float, float]]]


@dataclass
class PictureLayout:
    span_ns: int
    height: float = 0
    headings: list[tuple[float, str]] = field(default_factory=list)
    labels: list[tuple[float, str]] = field(default_factory=list)
    rules: list[float] = field(default_factory=list)
    """Between devices."""
    bars: list[Bar] = field(default_factory=list)
    critical: list[tuple[int, int, float]] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    strips: list[Strip] = field(default_factory=list)
    ends: list[tuple[int, float, float]] = field(default_factory=list)
    arrows_left_out: int = 0
    averaged: bool = False

    def add(self, heading: str, playback: Playback, among: int) -> None:
        """Put a plan under those before it, as one of `among`."""
        self.headings.append((self.height + 11, heading))
        self.height = top = self.height + 21
        self._add_arrows(playback, self._add_rows(playback, among))
        self._add_strips(playback, among)
        self.ends.append((playback.verdict.makespan_ns, top, self.height))
        self.height += 6

    def _add_rows(self, playback: Playback, among: int) -> dict[int, tuple[float, float]]:
        rows = folded(playback, 32 if among == 1 else 24 if among < 5 else 16)
        pitch = 30 if len(rows) * among <= 10 else 21 if len(rows) * among <= 24 else 17
        on_path = {step.task for step in playback.critical_path}
        colours, places = fills(playback), {}
        thin_ns = self.span_ns / PLOT_PT * 1.5 if len(colours) * among > MAX_BARS else 0
        for at, row in enumerate(rows):
            if at and row.device != rows[at - 1].device:
                self.rules.append(self.height + 1)
                self.height += 3
            top = self.height + pitch * 0.12
            self.height += pitch if row.target is None else 16
            bottom = self.height - max(4, pitch * 0.2)
            self.labels.append(((top + bottom) / 2, row.title))
            places.update(dict.fromkeys(row.tasks, (top, bottom)))
            for run in _runs(playback, row.tasks, thin_ns):
                began, ended = playback.timeline.start_ns[run[0]], max(playback.timeline.finish_ns[t] for t in run)
                name = shown(playback.name(run[0]))
                what = (
                    name if len(run) == 1 else f"{counted(len(run), 'task')}, {name} to {shown(playback.name(run[-1]))}"
                )
                tooltip = f"{what}\n{row.title}: {show_us(began)} to {show_us(ended)}, simulated"
                if on_path.issuperset(run):
                    tooltip += "\non the critical path"
                label = name if row.target is None else name.partition("(")[2][:-1]
                self.bars.append(Bar(began, ended, top, bottom, colours[run[0]], label * (len(run) == 1), tooltip))
            self.critical += [(*span, bottom) for span in busy(playback, on_path & {*row.tasks}, thin_ns / 6)]
        return places

    def _add_arrows(self, playback: Playback, places: dict[int, tuple[float, float]]) -> None:
        hops = set(pairwise(step.task for step in playback.critical_path))
        start, finish = playback.timeline.start_ns, playback.timeline.finish_ns
        kinds: dict[Literal["event", "transfer"], Sequence[tuple[int, int]]] = {
            "event": playback.placement.events,
            "transfer": playback.transfer_arrows,
        }
        for kind, pairs in kinds.items():
            drawn = pairs if len(pairs) <= MAX_ARROWS else [pair for pair in pairs if pair in hops]
            drawn = [pair for pair in drawn if places[pair[0]] != places[pair[1]] and len(drawn) <= MAX_ARROWS]
            self.arrows_left_out += len(pairs) - len(drawn)
            for first, second in drawn:
                tail, head = sum(places[first]) / 2, places[second][places[second] < places[first]]
                self.arrows.append(Arrow(kind, (first, second) in hops, (finish[first], tail), (start[second], head)))

    def _add_strips(self, playback: Playback, among: int) -> None:
        """Add the curves of pool use.

        Alone on one device, each pool has a strip. Otherwise each device has, or with many, all share one.
        """
        strips: dict[str, dict[str, list[Levels]]] = defaultdict(lambda: defaultdict(list))
        sizes: dict[tuple[str, str], int] = defaultdict(int)
        devices = playback.verdict.devices
        together = devices > (8 if among == 1 else 1)
        for (device, pool), steps in playback.pool_use.items():
            size = playback.hardware.resources_on(device)[pool]
            title = "pools, all devices" if together else f"device {device}, pools" if devices > 1 else "pools"
            if among == devices == 1 and len(playback.pool_use) <= 8:
                title = f"{shown(pool, 14)}, of {size}"
            strips[title][pool].append(steps)
            sizes[title, pool] = size
        for title, pools in strips.items():
            top = self.height + 6
            self.height = top + (28 if len(strips) * among <= 4 else 17)
            self.labels.append(((top + self.height) / 2, title))
            shares = {}
            for pool, uses in pools.items():
                used = playback.placement.streams_on if together else ()
                size = sum(playback.hardware.resources_on(at).get(pool, 0) for at in used) or sizes[title, pool]
                shares[shown(pool, 14)] = self._shares(uses, size)
            self.strips.append(Strip(top, self.height, shares))

    def _shares(self, uses: Sequence[Levels], size: int) -> list[tuple[float, float]]:
        """Compute the share of a pool in use over time.

        If the steps are too many to see, average every three points.
        """
        times = np.array(sorted({time for steps in uses for time, _ in steps}), dtype=float)
        if len(times) > PLOT_PT // 2:
            self.averaged = True
            times = np.linspace(times[0], times[-1], PLOT_PT // 3)
        area = np.zeros(len(times))
        for steps in uses:
            at, level = np.array(steps, dtype=float).T
            area += np.interp(times, at, np.append(0, np.cumsum(np.diff(at) * level[:-1])))
        return list(zip(times.tolist(), [*(np.diff(area) / np.diff(times) / size).tolist(), 0.0], strict=True))


def _runs(playback: Playback, tasks: Sequence[int], thin_ns: float) -> Iterator[list[int]]:
    start, finish = playback.timeline.start_ns, playback.timeline.finish_ns
    run: list[int] = []
    for task in sorted(tasks, key=start.__getitem__):
        if run and finish[task] - start[run[0]] >= thin_ns:
            yield run
            run = []
        run.append(task)
    yield run
