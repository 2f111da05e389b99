"""The classes that `batch` returns, and their conversion to and from its summaries."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from streamplan.batching.messages import PENDING, version
from streamplan.formats.tables import dump_csv
from streamplan.models.values import to_ns, to_us


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchRow:
    """The result of one job. All figures are simulated."""

    name: str
    status: str = PENDING
    """`optimal` or `feasible`; with no plan, `infeasible`, `unknown`, `failed`, or `pending` if it has not run."""
    makespan_ns: int | None = None
    period_ns: int | None = None
    lower_bound_ns: int | None = None
    gap: float | None = None
    single_stream_ns: int | None = None
    speedup: float | None = None
    streams: int | None = None
    devices: int | None = None
    events: int | None = None
    ops: int | None = None
    method: str
    hardware: str | None = None
    source: str
    options: str
    """The profile, dimensions and options that were given, as `name=value`."""
    durations: str | None = None
    plan: str | None = None
    """The plan's file, relative to the batch's folder."""
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    ge_option: str | None = None
    """The best value of GE's option. The summaries have this column only if a job has a value."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BatchProgress:
    """How a batch is going."""

    total: int
    done: int
    """The jobs that have ended, with those kept from an earlier run."""
    kept: int
    failed: int
    row: BatchRow | None = None
    """The job that has just ended, if one has."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Batch:
    """The result of a batch: a row for each job."""

    folder: Path
    rows: tuple[BatchRow, ...]
    kept: int
    """How many jobs an earlier run had finished."""
    skipped: tuple[str, ...]
    """The files of folders and globs that are not graphs."""

    def __getitem__(self, name: str) -> BatchRow:
        return {row.name: row for row in self.rows}[name]

    @property
    def failed(self) -> tuple[BatchRow, ...]:
        """The jobs that ended with no plan."""
        return tuple(row for row in self.rows if row.plan is None and row.status != PENDING)


_COLUMN_OF = {f.name: f"{f.name[:-2]}us" if f.name.endswith("_ns") else f.name for f in fields(BatchRow)}
COLUMNS = tuple(column for column in _COLUMN_OF.values() if column != "ge_option")


def summary(rows: tuple[BatchRow, ...]) -> dict[str, Any]:
    columns = _columns(any(row.ge_option for row in rows))
    jobs = [{column: record[column] for column in columns} for record in map(_record, rows)]
    return {"format": "streamplan.batch/1", "version": version(), "jobs": jobs}


def summary_files(document: Mapping[str, Any]) -> dict[str, bytes]:
    """Return the content of both summaries, by their names."""
    columns = _columns(any("ge_option" in job for job in document["jobs"]))
    table = dump_csv(columns, (job | {"warnings": " | ".join(job["warnings"])} for job in document["jobs"]))
    text = json.dumps(document, indent=1, ensure_ascii=False) + "\n"
    return {"summary.json": text.encode(errors="backslashreplace"), "summary.csv": table.encode()}


def rows_of(document: Mapping[str, Any]) -> list[BatchRow]:
    """Read back the rows that `summary` was given."""

    def value(job: Mapping[str, Any], name: str, column: str) -> Any:
        return job.get(column) if name == column or job[column] is None else to_ns(job[column])

    return [BatchRow(**{name: value(job, name, at) for name, at in _COLUMN_OF.items()}) for job in document["jobs"]]


def _columns(has_ge_option: bool) -> tuple[str, ...]:
    return (*COLUMNS, "ge_option") if has_ge_option else COLUMNS


def _record(row: BatchRow) -> dict[str, Any]:
    values = ((name, column, getattr(row, name)) for name, column in _COLUMN_OF.items())
    return {column: value if name == column or value is None else to_us(value) for name, column, value in values}
