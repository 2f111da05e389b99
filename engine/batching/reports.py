"""A batch's reports. They are drawn from the stored plans, so a job that was kept gets one with no new solve."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from streamplan.batching.folder import INDEX, PLANS, report_path
from streamplan.batching.jobs import Job
from streamplan.batching.results import BatchRow
from streamplan.formats.files import write_atomic
from streamplan.loading import load_graph, load_plan
from streamplan.models.errors import InputError, StreamplanError, StreamplanWarning, quote
from streamplan.reporting.html.reports import index_page
from streamplan.reporting.text import Table, counted, in_us, percent, times
from streamplan.showing import report


def write_reports(folder: Path, jobs: Sequence[Job], rows: Sequence[BatchRow]) -> None:
    """Draws those that are missing: `Folder.keep` removes a report when its plan changes."""
    links: list[str | None] = []
    for job, row in zip(jobs, rows, strict=True):
        path = folder / report_path(job.stem)
        if row.plan and not path.exists():
            try:
                _draw(folder, job, folder / row.plan, path)
            except (StreamplanError, OSError) as error:
                warnings.warn(f"{quote(job.name)} has no report: {error}", StreamplanWarning, stacklevel=3)
        links.append(report_path(job.stem) if row.plan and path.is_file() else None)
    write_atomic(folder / INDEX, index_page(f"A batch of {counted(len(rows), 'job')}", _table(rows), links))


def _draw(folder: Path, job: Job, plan_path: Path, path: Path) -> None:
    plan, setting = load_plan(plan_path), job.setting
    derived = folder / PLANS / f"{job.stem}.graph.json"
    with warnings.catch_warnings(action="ignore", category=StreamplanWarning):  # The job's row has them.
        graph = load_graph(
            job.source, hardware=setting.hardware, profile=setting.profile, dims=setting.dims, **setting.reading
        )
        if graph.digest != plan.graph_digest and derived.exists():
            graph = load_graph(derived, hardware=plan.hardware)
        if graph.digest != plan.graph_digest:
            raise InputError(f"{job.source} has changed since it was solved; run the batch again")
        path.parent.mkdir(exist_ok=True)
        report(graph, plan, path, resolve=False)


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
