"""Draws a layout's bars, arrows and curves on matplotlib's axes: x is nanoseconds, and y is points from the top."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from streamplan.reporting.drawing import CRITICAL, EVENT, TRANSFER
from streamplan.reporting.pictures.layout import PLOT_PT, Arrow, Bar, PictureLayout

INK = "#22262a"
_POOLS = ("#2b7bba", "#e07b00", "#2e8b57", "#8250b5", "#8c6d4f", "#c4529a")
_Points = Sequence[Sequence[float]]


def draw_marks(axes: Axes, layout: PictureLayout) -> list[Artist]:
    """Draw everything but the text, and return the legend's entries."""
    ns_per_pt = layout.span_ns / PLOT_PT
    _bars(axes, layout.bars, ns_per_pt)
    under = (_box(a, max(b, a + ns_per_pt / 3), y + 0.6, y + 2.8) for a, b, y in layout.critical)
    _shapes(axes, under, "critical-path", fc=CRITICAL, lw=0)
    _shapes(axes, ([(0, y), (layout.span_ns, y)] for y in layout.rules), "devices", fill=False, ec="#b8bec5", lw=0.5)
    ends = ([(time, top), (time, bottom)] for time, top, bottom in layout.ends)
    _shapes(axes, ends, "makespans", fill=False, ec=INK, lw=0.9)
    legend: list[Artist] = [Line2D([], [], color=CRITICAL, lw=2.2, label="critical path")]
    legend.append(Line2D([], [], color=INK, ls="", marker="|", ms=9, label="makespan"))
    for kind, colour, style in ("event", EVENT, "-"), ("transfer", TRANSFER, "--"):
        arrows = [arrow for arrow in layout.arrows if arrow.kind == kind]
        for critical, name in (False, f"{kind}s"), (True, f"critical-{kind}s"):
            chosen = [arrow for arrow in arrows if arrow.critical == critical]
            _arrows(axes, chosen, name, CRITICAL if critical else colour, style, ns_per_pt)
        if arrows:
            colour = CRITICAL if all(arrow.critical for arrow in arrows) else colour
            legend.append(Line2D([], [], color=colour, lw=0.8, ls=style, marker=">", ms=3, label=kind))
    return legend + _strips(axes, layout)


def _bars(axes: Axes, bars: Sequence[Bar], ns_per_pt: float) -> None:
    """Draw the bars. Thin ones get a fainter outline, which would otherwise hide their colour."""
    boxes: dict[tuple[str, bool], list[_Points]] = defaultdict(list)
    for bar in bars:
        finish_ns = max(bar.finish_ns, bar.start_ns + ns_per_pt / 3)
        boxes[bar.fill, finish_ns - bar.start_ns > 3 * ns_per_pt].append(
            _box(bar.start_ns, finish_ns, bar.top, bar.bottom)
        )
    for (fill, wide), shapes in boxes.items():
        _shapes(axes, shapes, None, fc=fill, ec=_darker(fill), lw=0.5 if wide else 0.15)
    instants = ([(bar.start_ns, bar.top), (bar.start_ns, bar.bottom)] for bar in bars if bar.start_ns == bar.finish_ns)
    _shapes(axes, instants if len(bars) < 200 else (), None, fill=False, ec="#4a5158", lw=0.6)


def _arrows(axes: Axes, arrows: Sequence[Arrow], name: str, colour: str, style: str, ns_per_pt: float) -> None:
    scale, heads = np.array([ns_per_pt, 1]), []
    for arrow in arrows:
        along = np.subtract(arrow.head, arrow.tail) / scale
        along /= np.hypot(*along)
        base, across = arrow.head - 4 * along * scale, 1.5 * np.array([-along[1], along[0]]) * scale
        heads.append([arrow.head, base + across, base - across])
    _shapes(axes, ([arrow.tail, arrow.head] for arrow in arrows), name, fill=False, ec=colour, ls=style, lw=0.65)
    _shapes(axes, heads, None, fc=colour, lw=0)


def _strips(axes: Axes, layout: PictureLayout) -> list[Artist]:
    pools = sorted({pool for strip in layout.strips for pool in strip.shares})
    colours = {pool: _POOLS[at % len(_POOLS)] for at, pool in enumerate(pools)}
    for top, bottom, shares in layout.strips:
        for pool, steps in shares.items():
            outline = [(steps[0][0], bottom)]
            for (began, share), (ended, _) in pairwise(steps):
                outline += [(time, bottom - share * (bottom - top)) for time in (began, ended)]
            outline.append((steps[-1][0], bottom))
            _shapes(axes, [outline], None, fc=(colours[pool], 0.3), ec=colours[pool], lw=0.5)
    full = ([(0, strip.top), (layout.span_ns, strip.top)] for strip in layout.strips)
    _shapes(axes, full, "capacity", fill=False, ec=INK, ls=":", lw=0.6)
    legend: list[Artist] = [Patch(fc=(colours[pool], 0.3), ec=colours[pool], label=f"{pool} in use") for pool in pools]
    return [*legend[:4], Line2D([], [], color=INK, ls=":", lw=0.8, label="capacity")] if pools else []


def _darker(colour: str) -> tuple[float, ...]:
    return tuple(0.62 * part for part in to_rgb(colour))


def _box(left: float, right: float, top: float, bottom: float) -> _Points:
    return [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]


def _shapes(axes: Axes, shapes: Iterable[Any], name: str | None, **style: Any) -> None:
    """Draw all the shapes as one path, which is quick to draw and short to write."""
    points, codes = [], []
    for shape in shapes:
        points += shape
        codes += [Path.MOVETO] + [Path.LINETO] * (len(shape) - 1)
    if points:
        axes.add_artist(PathPatch(Path(points, codes), gid=name, clip_on=False, snap=False, zorder=2, **style))
