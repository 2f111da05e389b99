"""Builds the page that lists a batch's jobs and links their reports."""

from collections.abc import Sequence

from streamplan.batching.results import BatchRow
from streamplan.models.values import counted
from streamplan.reporting.html.reports import index_page
from streamplan.reporting.sections import Table
from streamplan.reporting.text import in_us, percent, times


def index_of(rows: Sequence[BatchRow], links: Sequence[str | None]) -> bytes:
    undrawn = sum(bool(row.plan and not link) for row, link in zip(rows, links, strict=True))
    note = f" There is none yet for {counted(undrawn, 'plan')}: run the batch again with --report." * bool(undrawn)
    return index_page(f"A batch of {counted(len(rows), 'job')}", _table(rows), links, note)


def _table(rows: Sequence[BatchRow]) -> Table:
    value = "makespan us" if all(row.period_ns is None for row in rows) else "period or makespan us"
    numeric = [value, "speed-up", "gap", "devices", "streams", "ops"]
    cells = [
        [
            row.name,
            row.status,
            in_us(row.makespan_ns if row.period_ns is None else row.period_ns),
            times(row.speedup),
            percent(row.gap),
            *("-" if number is None else f"{number:,}" for number in (row.devices, row.streams, row.ops)),
            row.hardware or "-",
            row.durations or "-",
            row.reason or "",
        ]
        for row in rows
    ]
    return Table([["name", "status", *numeric, "hardware", "durations", "note"], *cells], numeric)
