"""Describes a finished batch: a table of its jobs, their errors and warnings, and a tally."""

from streamplan.batching.results import Batch, summary
from streamplan.reporting.sections import Section, Table, untitled

MAX_ROWS = 60
_SHOWN = ("name", "status", "makespan_us", "period_us", "speedup", "streams", "devices", "ge_option")


def sections(batch: Batch) -> list[Section]:
    """Tabulate the jobs, unless they are too many for a terminal."""
    if len(batch.rows) > MAX_ROWS:
        return []

    def cell(column: str, value: object) -> str:
        return "" if value is None else f"{value:.2f}" if column == "speedup" else str(value)

    jobs = summary(batch.rows)["jobs"]
    columns = [column for column in _SHOWN if any(job.get(column) is not None for job in jobs)]
    return [untitled(Table([columns, *([cell(c, job[c]) for c in columns] for job in jobs)], _SHOWN[2:-1]))]


def troubles(batch: Batch) -> Section:
    errors = [f"error: {row.name}: {row.reason}" for row in batch.rows if not row.plan]
    warnings = [f"warning: {row.name}: {warning}" for row in batch.rows for warning in row.warnings]
    return untitled(*[*errors, *warnings][:MAX_ROWS])


def tally(batch: Batch) -> str:
    total = len(batch.rows)
    counts = f"{total - batch.kept} run, {batch.kept} kept from before, {len(batch.failed)} with no plan"
    return f"{total} job{'s' * (total != 1)}: {counts}. Times are simulated. Wrote {batch.folder / 'summary.csv'}."
