"""Draws the frontier of a sweep of layouts: throughput a device against time a token."""

import io
from typing import Literal

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from streamplan.driver.layouts.results import Layouts
from streamplan.reporting.drawing import CRITICAL, EVENT, TRANSFER, shown
from streamplan.reporting.layouts import short_name
from streamplan.reporting.pictures import DRAWING, STYLE, metadata_of


def frontier_picture(found: Layouts, kind: Literal["svg", "png"]) -> bytes:
    output = io.BytesIO()
    with DRAWING, matplotlib.style.context(["default", STYLE]):
        _figure(found).savefig(output, format=kind, dpi=144, metadata=metadata_of(kind))
    return output.getvalue()


def _figure(found: Layouts) -> Figure:
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    best = [found.best] if found.best else []
    for rows, shape, colour, label in (
        (found.rows, ".", TRANSFER, "each layout at its largest batch"),
        (found.frontier, "o-", EVENT, "frontier"),
        (best, "D", CRITICAL, "best within the limits"),
    ):
        times, rates = [row.token_ns / 1e6 for row in rows], [row.tokens_per_s_per_device for row in rows]
        axes.plot(times, rates, shape, color=colour, label=label if rows else None)
    for at, row in enumerate(found.frontier):
        place, is_left = (row.token_ns / 1e6, row.tokens_per_s_per_device), at % 2
        text, offset = f"{short_name(row.layout)}, batch {row.batch}", (-7, 3) if is_left else (7, -7)
        axes.annotate(text, place, offset, textcoords="offset points", ha="right" if is_left else "left", size=7)
    if limit_ns := found.workload.max_token_ns:
        axes.axvline(limit_ns / 1e6, color=CRITICAL, linestyle=":", label="limit")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 3, 5, 7)))
        axis.set_major_formatter(FormatStrFormatter("%g"))
        axis.set_minor_formatter(NullFormatter())
    axes.margins(0.15, 0.06)
    axes.grid(color="#e9ecef")
    axes.set(xlabel="simulated time a token, ms", ylabel="tokens/s a device")
    axes.set_title(shown(f"{found.model} on {found.hardware}", 80))
    axes.legend(loc="lower right", frameon=False)
    return figure
