"""Describes a sweep of layouts in tables and sentences, and as JSON."""

import re
from collections.abc import Sequence

from streamplan.driver.layouts.results import LayoutRow, Layouts, RefusedLayout, best_of
from streamplan.models.layout import Layout
from streamplan.models.values import counted, show_bytes
from streamplan.reporting.sections import Section, Table, untitled

_SIZES = ["devices", "TP", "PP", "EP", "DP", "batch"]
_BAR, _NAMED = 30, 6
_COUNT = re.compile(r"[0-9]+(?= devices$)")


def sections(found: Layouts) -> list[Section]:
    """What `layouts` prints: each layout, those refused, the frontier, and last the verdict."""
    return [
        Section("Layouts", [_table(_shown(found.rows), found.best)]) if found.rows else untitled(),
        Section("Refused", _refusals(found)) if found.refused else untitled(),
        Section("Frontier", [_frontier(found)]) if found.rows else untitled(),
        untitled(assumed(found), verdict(found)),
    ]


def short_name(layout: Layout) -> str:
    """Name a layout by its sizes above 1: `TP4 PP2`."""
    sizes = {"TP": layout.tensor, "PP": layout.pipeline, "EP": layout.expert, "DP": layout.data}
    return " ".join(f"{name}{size}" for name, size in sizes.items() if size > 1) or "1 device"


def describe(layout: Layout) -> str:
    return (
        f"tensor-parallel {layout.tensor}, pipeline-parallel {layout.pipeline}, expert-parallel {layout.expert}, "
        f"data-parallel {layout.data}; layers {','.join(map(str, layout.layers))}"
    )


def layout_lines(layout: Layout | None) -> list[str]:
    """Say what a plan with a layout stands for."""
    return [f"Layout: {describe(layout)}. The figures are of the first device of each stage."] if layout else []


def verdict(found: Layouts) -> str:
    if (best := found.best) is None:
        return f"No verdict: {found.reason}."
    return (
        f"Verdict: use {counted(best.layout.devices, 'device')} with {describe(best.layout)}. "
        f"At batch {best.batch}: first token {_ms(best.first_token_ns)} ms, {_ms(best.token_ns)} ms a token, "
        f"{best.tokens_per_s_per_device:,.0f} tokens/s a device."
    )


def _ms(nanoseconds: int) -> str:
    return f"{nanoseconds / 1e6:.2f}"


def assumed(found: Layouts) -> str:
    work = found.workload
    return (
        f"Simulated from estimated durations on {found.hardware}, for prompts of {work.sequence:,} tokens, answers of "
        f"{work.output:,} and caches of {work.past:,}, with {show_bytes(work.reserve_bytes)} of each device left free."
    )


def _shown(rows: Sequence[LayoutRow]) -> list[LayoutRow]:
    """Leave out plain copies of a layout that is listed, unless they are the best for their count."""
    alone = {(row.layout.tensor, row.layout.pipeline) for row in rows if row.layout.data == 1}
    return [
        row
        for row in rows
        if row.layout.data == 1
        or row.layout.expert > 1
        or (row.layout.tensor, row.layout.pipeline) not in alone
        or row is best_of(one for one in rows if one.layout.devices == row.layout.devices)
    ]


def _sizes(row: LayoutRow) -> list[str]:
    layout = row.layout
    return list(map(str, (layout.devices, layout.tensor, layout.pipeline, layout.expert, layout.data, row.batch)))


def _table(rows: Sequence[LayoutRow], best: LayoutRow | None) -> Table:
    numeric = [*_SIZES, "first token ms", "token ms", "tokens/s a device", "weights", "cache tokens"]
    cells = [
        [
            *_sizes(row),
            _ms(row.first_token_ns),
            _ms(row.token_ns),
            f"{row.tokens_per_s_per_device:,.0f}",
            show_bytes(row.weight_bytes),
            f"{row.cache_tokens:,}",
            ",".join(map(str, row.layout.layers)),
            "best" if row is best else f"misses {row.missed}" if row.missed else "",
        ]
        for row in rows
    ]
    return Table([[*numeric, "layers", ""], *cells], numeric, rows.index(best) if best in rows else None)


def _refusals(found: Layouts) -> list[str]:
    """Give each reason once, after the layouts that it rules out. Those that differ in a count of devices are one."""
    groups: dict[str, list[RefusedLayout]] = {}
    for one in found.refused:
        groups.setdefault(_COUNT.sub("", one.reason), []).append(one)
    lines = []
    for own in groups.values():
        names = [short_name(one.layout) for one in own]
        *counts, last = dict.fromkeys("".join(_COUNT.findall(one.reason)) for one in own)
        reason = _COUNT.sub(f"{', '.join(counts)} or {last}" if counts else last, own[0].reason)
        more = f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)
        lines.append(f"{', '.join(names[:_NAMED])}{more}: {reason}.")
    return lines


def _frontier(found: Layouts) -> Table:
    rows, numeric = found.frontier, [*_SIZES, "token ms", "tokens/s a device"]
    most = rows[-1].tokens_per_s_per_device
    cells = [
        [
            *_sizes(row),
            _ms(row.token_ns),
            f"{row.tokens_per_s_per_device:,.0f}",
            ("." if row.missed else "#") * max(1, round(_BAR * row.tokens_per_s_per_device / most)),
        ]
        for row in rows
    ]
    caption = "Nothing else has both a shorter time a token and more throughput."
    caption += " Dotted ones miss a limit." * any(row.missed for row in rows)
    return Table([[*numeric, ""], *cells], numeric, rows.index(found.best) if found.best in rows else None, caption)


def to_json(found: Layouts) -> dict[str, object]:
    work = found.workload
    return {
        "model": found.model,
        "hardware": found.hardware,
        "figures": "simulated from estimated durations",
        "sequence": work.sequence,
        "output_tokens": work.output,
        "past": work.past,
        "reserve_bytes": work.reserve_bytes,
        "best": found.best and _row_json(found.best),
        "reason": found.reason,
        "devices_needed": found.devices_needed,
        "layouts": list(map(_row_json, found.rows)),
        "frontier": list(map(_row_json, found.frontier)),
        "refused": [_sizes_json(one.layout) | {"reason": one.reason} for one in found.refused],
    }


def _sizes_json(layout: Layout) -> dict[str, object]:
    return {key: getattr(layout, key) for key in ("devices", "tensor", "pipeline", "expert", "data")}


def _row_json(row: LayoutRow) -> dict[str, object]:
    return _sizes_json(row.layout) | {
        "layers": list(row.layout.layers),
        "batch": row.batch,
        "requests": row.requests,
        "first_token_us": row.first_token_ns / 1000,
        "token_us": row.token_ns / 1000,
        "decode_us": row.decode_ns / 1000,
        "tokens_per_s_per_device": round(row.tokens_per_s_per_device, 3),
        "weight_bytes": row.weight_bytes,
        "cache_tokens": row.cache_tokens,
        "cache_requests": row.cache_requests,
        "missed": row.missed,
    }
