"""Describes an inspected profile, as sections and as JSON."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from streamplan.analysis.inspection import Inspection, Share
from streamplan.formats.result_json import in_us
from streamplan.models.values import counted, show_us, to_us
from streamplan.reporting import estimates, text
from streamplan.reporting.sections import Section, Table, untitled

MAX_ROWS = 10


def sections(inspection: Inspection) -> list[Section]:
    made = [untitled(*_tables(inspection), *_findings(inspection))]
    if inspection.estimate_summary:
        made.append(estimates.section(inspection.estimates or (), inspection.estimate_summary, inspection.hardware))
    return made


def _breakdowns(inspection: Inspection) -> dict[str, Mapping[str, Share]]:
    return {"core type": inspection.by_unit, "op type": inspection.by_type, "stream": inspection.by_stream}


def _tables(inspection: Inspection) -> list[Table]:
    made = []
    for title, shares in _breakdowns(inspection).items():
        total_ns, listed = sum(share.total_ns for share in shares.values()), list(shares.items())
        if len(rest := listed[MAX_ROWS:]) > 1:
            listed[MAX_ROWS:] = [
                (f"({len(rest)} more)", Share(*map(sum, zip(*(share for _, share in rest), strict=True))))
            ]
        header = [title, "tasks", "time us", "share"]
        rows = [[name[:60], str(n), text.in_us(ns), f"{ns / (total_ns or 1):.1%}"] for name, (n, ns) in listed]
        made.append(Table([header, *rows], header[1:]))
    return made


def _findings(inspection: Inspection) -> list[str]:
    size = f"{counted(inspection.steps, 'step')} on {counted(inspection.ranks, 'rank')}"
    lines = [
        f"{counted(inspection.tasks, 'task')} of {inspection.total_us:.3f} us in all; "
        f"{size}, measured with {inspection.source}."
    ]
    if inspection.fullness:
        pools = ", ".join(f"{share:.0%} of {pool}" for pool, share in inspection.fullness.items())
        lines.append(f"While they run, tasks take {pools} on {inspection.hardware}.")
    else:
        needs = "block counts, which a table at level 1 has" if inspection.hardware else "--hardware"
        lines.append(f"How full the cores are needs {needs}.")
    if (activity := inspection.activity) and activity.span_ns:
        busy, overlap = (f"{ns / activity.span_ns:.1%}" for ns in (activity.busy_ns, activity.overlap_ns))
        lines.append(
            f"Of {show_us(activity.span_ns)}, the device is busy for {busy}, with tasks overlapping for {overlap}."
        )
        gaps = f"{counted(activity.long_gaps, 'gap')} of 10 us or more, {show_us(activity.long_gaps_ns)} in all"
        lines.append(f"It idles in {gaps}; the longest gap is {show_us(activity.longest_gap_ns)}.")
    if inspection.between_steps_ns:
        lines.append(
            "The file marks no steps, so they are guessed from repeated names. "
            f"The gaps between them, {show_us(inspection.between_steps_ns)} in all, are not counted above."
        )
    if inspection.queued_ns:
        lines.append(
            f"Of the tasks' time, {show_us(inspection.queued_ns)} is waiting for cores, which plans leave out."
        )
    if inspection.ceiling:
        lines.append(
            f"Ceiling: more streams could make it at most {text.times(inspection.ceiling)} as fast, set by "
            f"{inspection.ceiling_basis}. That ignores all dependencies; solve the graph for a real figure."
        )
    elif inspection.total_us:
        lines.append("There is no ceiling on the gain without the chip's cores; give its --hardware.")
    return lines


def to_json(inspection: Inspection) -> dict[str, Any]:
    bare = replace(inspection, by_unit={}, by_type={}, by_stream={}, fullness={}, estimates=None, estimate_summary=None)
    plain: dict[str, Any] = in_us(bare)
    del plain["estimates"], plain["estimate_summary"]
    if inspection.estimate_summary:
        plain |= estimates.to_json(inspection.estimates or (), inspection.estimate_summary)
    for key, shares in zip(("by_unit", "by_type", "by_stream"), _breakdowns(inspection).values(), strict=True):
        plain[key] = [{"name": name, "tasks": tasks, "total_us": to_us(ns)} for name, (tasks, ns) in shares.items()]
    activity = inspection.activity
    return plain | {"fullness": dict(inspection.fullness), "host_bound": activity and activity.host_bound}
