"""Describes how the estimates of a profile's kernels compare with their measurements, as a section and as JSON."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from streamplan.analysis.estimates import Accuracy, EstimateSummary, KernelEstimate
from streamplan.formats.result_json import in_us
from streamplan.reporting import text
from streamplan.reporting.sections import Section, Table

MAX_ROWS = 20
MAX_NAME_CHARS = 60


def section(rows: Sequence[KernelEstimate], summary: EstimateSummary, hardware: str | None) -> Section:
    lines = [f"All kernels: {_sentence(summary.overall)}"]
    if summary.compute != summary.overall:
        lines.append(f"Without the collectives, whose times include waiting: {_sentence(summary.compute)}")
    lines.append(
        "Error is the median of |estimated / measured - 1|, and bias the median of estimated / measured. "
        "A kernel whose shapes the profile lacks has no estimate. --json lists every kernel."
    )
    return Section(f"Estimates for {hardware}", [_by_kernel(rows), _by_type(summary), *lines])


def _sentence(accuracy: Accuracy) -> str:
    priced = f"{accuracy.priced_share:.1%} of the time is priced"
    if accuracy.total_ratio is None:
        return f"{priced}."
    error, bias, total = _figures(accuracy)
    return f"{priced}, with a median error of {error} and a bias of {bias}; the estimates sum to {total} of that time."


def _figures(accuracy: Accuracy) -> list[str]:
    if accuracy.total_ratio is None:
        return ["-"] * 3
    return [f"{accuracy.median_error:.0%}", f"{accuracy.bias:.2f}", f"{accuracy.total_ratio:.2f}"]


def _by_kernel(rows: Sequence[KernelEstimate]) -> Table:
    """List the kernels that take the most time. Runs of one name that have one estimate share a row."""
    runs: dict[tuple[str, str, int | None], list[int]] = defaultdict(list)
    for row in rows:
        runs[row.name, row.type, row.estimated_ns].append(row.measured_ns)
    header = ["kernel", "type", "runs", "mean measured us", "estimated us"]
    cells = [
        [_cut(name), _cut(op_type), str(len(own)), text.in_us(sum(own) // len(own)), text.in_us(estimated_ns)]
        for (name, op_type, estimated_ns), own in sorted(runs.items(), key=lambda entry: -sum(entry[1]))[:MAX_ROWS]
    ]
    return Table([header, *cells], header[2:], caption=_caption(len(runs), "kernels"))


def _by_type(summary: EstimateSummary) -> Table:
    header = ["type", "runs", "measured us", "priced", "median error", "bias", "sum ratio"]
    cells = [
        [_cut(name), str(own.kernels), text.in_us(own.measured_ns), f"{own.priced_share:.0%}", *_figures(own)]
        for name, own in list(summary.by_type.items())[:MAX_ROWS]
    ]
    return Table([header, *cells], header[1:], caption=_caption(len(summary.by_type), "types"))


def _caption(count: int, things: str) -> str:
    return f"The {MAX_ROWS} of {count} {things} that take the most time:" if count > MAX_ROWS else ""


def _cut(name: str) -> str:
    return name.removeprefix("void ").replace("at::native::", "")[:MAX_NAME_CHARS]


def to_json(rows: Sequence[KernelEstimate], summary: EstimateSummary) -> dict[str, Any]:
    return {
        "estimates": [in_us(row._asdict()) for row in rows],
        "estimate_summary": {
            "overall": in_us(summary.overall),
            "compute": in_us(summary.compute),
            "by_type": [{"type": name, **in_us(accuracy)} for name, accuracy in summary.by_type.items()],
        },
    }
