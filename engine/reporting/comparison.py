"""Describes a comparison of methods, as a table for people and as records for JSON and CSV."""

from typing import Any

from streamplan.driver.comparison import Comparison, MethodRow
from streamplan.driver.methods import AUTO
from streamplan.formats import result_json
from streamplan.models.usage import OVER_MEMORY
from streamplan.models.values import show_us, to_us
from streamplan.reporting import difference
from streamplan.reporting.result import queueing_advice
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_bytes, in_us, percent, times

COLUMNS = (
    "method",
    "status",
    "devices",
    "streams",
    "makespan_us",
    "period_us",
    "speedup",
    "events",
    "queued_us",
    "moved_bytes",
    "gap",
    "seconds",
    "reason",
)


def sections(comparison: Comparison) -> list[Section]:
    why = [difference.overview(comparison.differences)] if comparison.differences else []
    return [untitled(table(comparison), *summary(comparison)), *why]


def table(comparison: Comparison) -> Table:
    header = ["method", "K", "makespan us", "speed-up", "events", "queued us", "gap", "solve s", "note"]
    rows = [
        [
            row.method,
            str(row.streams or "-"),
            in_us(row.makespan_ns),
            times(row.speedup),
            "-" if row.events is None else str(row.events),
            in_us(row.queued_ns),
            percent(row.gap),
            "-" if row.seconds is None else f"{row.seconds:.2f}",
            ": ".join(filter(None, [None if row.status == "feasible" else row.status, row.reason])),
        ]
        for row in comparison.methods
    ]
    if any((row.devices or 0) > 1 for row in comparison.methods):
        header[1:1], header[7:7] = ["devices"], ["moved"]
        for cells, row in zip(rows, comparison.methods, strict=True):
            cells[1:1], cells[7:7] = [str(row.devices or "-")], [in_bytes(row.moved_bytes)]
    if any(row.period_ns is not None for row in comparison.methods):
        at = header.index("makespan us")
        header.insert(at, "period us")
        for cells, row in zip(rows, comparison.methods, strict=True):
            cells.insert(at, in_us(row.period_ns))
    ranks = [
        (row.period_ns or row.makespan_ns, at)
        for at, row in enumerate(comparison.methods)
        if row.makespan_ns is not None and row.status != OVER_MEMORY
    ]
    return Table([header, *rows], header[1:-1], min(ranks)[1] if ranks else None)


def summary(comparison: Comparison) -> list[str]:
    lines = [
        f"Durations: {comparison.durations}. Makespans are simulated.",
        f"Gaps are to {show_us(comparison.lower_bound_ns)}, which no plan within the request beats.",
    ]
    if any((row.gap or 0) < 0 for row in comparison.methods):
        lines.append("A plan below it is outside the request: it queues for cores, say, or overflows the memory.")
    for row in comparison.methods:
        if row.method == AUTO and row.plan and row.plan.result:
            lines += queueing_advice(row.plan.result, least_gain=0)
    if (gain := comparison.profile_gain) is not None:
        blind, informed = show_us(comparison.structure_only_ns or 0), show_us(comparison.with_durations_ns or 0)
        lines.append(
            f"What a profile buys: with queueing, the article's method takes {blind} from structure alone, "
            f"and {informed} with durations ({times(gain)})."
        )
    return lines


def records(comparison: Comparison) -> list[dict[str, Any]]:
    return [{column: _value(row, column) for column in COLUMNS} for row in comparison.methods]


def to_json(comparison: Comparison) -> dict[str, Any]:
    return {
        "lower_bound_us": to_us(comparison.lower_bound_ns),
        "single_stream_us": to_us(comparison.single_stream_ns),
        "durations": comparison.durations,
        "profile_gain": comparison.profile_gain,
        "interrupted": comparison.interrupted,
        "methods": records(comparison),
        "differences": result_json.in_us(comparison.differences),
    }


def _value(row: MethodRow, column: str) -> Any:
    if not column.endswith("_us"):
        return getattr(row, column)
    nanoseconds = getattr(row, f"{column[:-3]}_ns")
    return None if nanoseconds is None else to_us(nanoseconds)
