"""Draws timelines as SVG or PNG, for documents and notebooks."""

import io
import threading
import warnings
from collections.abc import Mapping
from typing import Any, Literal
from xml.sax.saxutils import escape

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from streamplan.analysis.playback import Playback
from streamplan.models.errors import InputError, quote
from streamplan.models.values import counted
from streamplan.reporting.drawing import shortened, shown, summary
from streamplan.reporting.pictures.fonts import FAMILY, families_for, width_em
from streamplan.reporting.pictures.layout import PLOT_PT, PictureLayout
from streamplan.reporting.pictures.marks import INK, draw_marks

_NAME_PT, _LABEL_PT, _TOP_PT, _BOTTOM_PT, _RIGHT_PT = 7.5, 8.5, 6, 52, 22
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "streamplan", "text.parse_math": False, "font.size": _LABEL_PT}
DRAWING = threading.Lock()
"""matplotlib reads some settings only from its global table, which is changed for one picture and put back."""


def picture(playbacks: Mapping[str, Playback], kind: Literal["svg", "png"]) -> bytes:
    """Draw each plan's timeline under its name, all on one time axis. The same plans give the same bytes."""
    if kind not in ("svg", "png"):
        raise InputError(f"a picture cannot be {quote(kind)}; ask for svg or png")
    if not playbacks:
        raise InputError("there is no plan to draw; give at least one")
    layout = PictureLayout(max(1, *(playback.verdict.makespan_ns for playback in playbacks.values())))
    for name, playback in playbacks.items():
        layout.add(f"{shown(name or playback.graph.name, 40)}: {summary(playback)}", playback, len(playbacks))
    names, output = _names(layout), io.BytesIO()
    left = 14 + _LABEL_PT * max((sum(map(width_em, label)) for _, label in layout.labels), default=0)
    texts = [name for _, _, name in names] + [text for _, text in (*layout.headings, *layout.labels)]
    texts += [pool for strip in layout.strips for pool in strip.shares]
    with DRAWING:
        style = STYLE | {"font.family": families_for(texts) if kind == "png" else [FAMILY, "sans-serif"]}
        with matplotlib.style.context(["default", style]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            dpi = min(144, 72 * 30_000 // (layout.height + _TOP_PT + _BOTTOM_PT))
            _figure(layout, names, left).savefig(output, format=kind, dpi=dpi, metadata=metadata_of(kind))
    return output.getvalue() if kind == "png" else _with_tooltips(output.getvalue(), layout, left)


def metadata_of(kind: Literal["svg", "png"]) -> dict[str, None]:
    """Blank the fields that would make two pictures of the same thing differ."""
    return dict.fromkeys(("Software",) if kind == "png" else ("Date", "Creator", "Format", "Type"))


def _names(layout: PictureLayout) -> list[tuple[float, float, str]]:
    """Place the op names that fit in their bars. Where a folded row's bars overlap, the first has the place."""
    names, free_from = [], dict[float, int]()
    for bar in layout.bars:
        room = ((bar.finish_ns - bar.start_ns) / layout.span_ns * PLOT_PT - 3) / _NAME_PT
        if room > 0.6 and bar.start_ns >= free_from.get(bar.top, 0) and (name := shortened(bar.name, room, width_em)):
            names.append(((bar.start_ns + bar.finish_ns) / 2, (bar.top + bar.bottom) / 2, name))
            free_from[bar.top] = bar.finish_ns
    return names


def _figure(layout: PictureLayout, names: list[tuple[float, float, str]], left: float) -> Figure:
    width, height = left + PLOT_PT + _RIGHT_PT, _TOP_PT + layout.height + _BOTTOM_PT
    figure = Figure(figsize=(width / 72, height / 72))
    axes = figure.add_axes((left / width, _BOTTOM_PT / height, PLOT_PT / width, layout.height / height))
    axes.set(xlim=(0, layout.span_ns), ylim=(layout.height, 0), yticks=[], axisbelow=True)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ns, _: f"{ns / 1000:,.3f}".rstrip("0").rstrip(".")))
    axes.grid(axis="x", color="#e9ecef", lw=0.6)
    notes = [f"{counted(layout.arrows_left_out, 'arrow')} left out"] if layout.arrows_left_out else []
    notes += ["dense pool use is averaged"] if layout.averaged else []
    axes.set_xlabel("simulated time, us" + (f"  ({'; '.join(notes)})" if notes else ""))
    legend = draw_marks(axes, layout)
    labels = [f" {entry.get_label()}" for entry in legend]  # One that starts with _ would be dropped.
    figure.legend(legend, labels, loc="lower center", ncols=len(legend), frameon=False, borderaxespad=0.3)
    ns_per_pt = layout.span_ns / PLOT_PT
    style: dict[str, Any] = {"va": "center", "color": INK}
    for y, heading in layout.headings:
        axes.text((8 - left) * ns_per_pt, y, heading, size=10.5, **style)
    for y, label in layout.labels:
        axes.text(-6 * ns_per_pt, y, label, ha="right", **style)
    for x, y, name in names:
        axes.text(x, y, name, ha="center", size=_NAME_PT, **style)
    return figure


def _with_tooltips(svg: bytes, layout: PictureLayout, left: float) -> bytes:
    """Lay a clear rectangle with a tooltip over each bar, as matplotlib writes none. Its SVG's unit is the point."""
    scale = PLOT_PT / layout.span_ns
    covers = (
        f'<rect x="{left + bar.start_ns * scale:.2f}" y="{_TOP_PT + bar.top:.1f}" '
        f'width="{max(0.5, (bar.finish_ns - bar.start_ns) * scale):.2f}" height="{bar.bottom - bar.top:.1f}">'
        f"<title>{escape(bar.tooltip)}</title></rect>\n"
        for bar in layout.bars
    )
    body = svg[svg.index(b"<svg") : svg.rindex(b"</svg>")]
    return body + f'<g id="tooltips" fill-opacity="0">\n{"".join(covers)}</g>\n</svg>\n'.encode()
