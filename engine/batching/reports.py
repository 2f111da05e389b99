"""Draws a batch's reports from the stored plans, so a job that was kept gets one with no new solve."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from streamplan.api.report import draw_plan
from streamplan.batching.folder import BatchFolder
from streamplan.batching.index import index_of
from streamplan.batching.jobs import BatchJob
from streamplan.batching.layout import INDEX, PLANS, REPORTS, report_path
from streamplan.batching.results import BatchRow
from streamplan.costs.modes import was_solved_for
from streamplan.loading.plans import load_plan
from streamplan.loading.sources import load_graph
from streamplan.models.errors import InputError, StreamplanError, StreamplanWarning, quote
from streamplan.reporting.html.reports import BatchPlace


def write_reports(folder: BatchFolder, jobs: Sequence[BatchJob], rows: Sequence[BatchRow]) -> None:
    """Draw the missing reports, and write the index. `BatchFolder.keep` removes a report when its plan changes."""
    for job, row in zip(jobs, rows, strict=True):
        path = folder.path / report_path(job.stem)
        if row.plan and not path.exists():
            try:
                page = _draw(folder.path, job, folder.path / row.plan)
                (folder.path / REPORTS).mkdir(exist_ok=True)
                folder.write({report_path(job.stem): page})
            except (StreamplanError, OSError) as error:
                warnings.warn(f"{quote(job.name)} has no report: {error}", StreamplanWarning, stacklevel=3)
    write_index(folder, jobs, rows)


def write_index(folder: BatchFolder, jobs: Sequence[BatchJob], rows: Sequence[BatchRow]) -> None:
    paths = (row.plan and report_path(job.stem) for job, row in zip(jobs, rows, strict=True))
    folder.write({INDEX: index_of(rows, [path if path and (folder.path / path).is_file() else None for path in paths])})


def _draw(folder: Path, job: BatchJob, plan_path: Path) -> bytes:
    plan, setting = load_plan(plan_path), job.setting
    derived = folder / PLANS / f"{job.stem}.graph.json"
    with warnings.catch_warnings(action="ignore", category=StreamplanWarning):  # The job's row has them.
        graph = load_graph(
            job.source, hardware=setting.hardware, profile=setting.profile, dims=setting.dims, **setting.reading
        )
        if graph.by_nodes and graph.by_nodes.digest == plan.graph_digest:
            graph = graph.by_nodes
        if graph.digest != plan.graph_digest and derived.exists():
            graph = load_graph(derived, hardware=plan.hardware)
        if not was_solved_for(plan, graph):
            raise InputError(f"{job.source} has changed since it was solved; run the batch again")
        return draw_plan(graph, plan, "html", files=(job.source, plan_path), batch=BatchPlace(job.name, f"../{INDEX}"))[
            0
        ]
