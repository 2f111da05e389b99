"""Describes a plan that several buckets share, as sections and as JSON."""

from typing import Any

from streamplan.driver.buckets.results import SharedPlan
from streamplan.driver.uncertainty import WORTH_STREAMS
from streamplan.models.values import counted, show_us, to_us
from streamplan.reporting.sections import Section, Table, untitled
from streamplan.reporting.text import in_us


def sections(shared: SharedPlan) -> list[Section]:
    header = ["bucket", "share", "one stream us", "shared plan us", "own plan us", "own plan gains"]
    rows = [
        [
            row.name,
            f"{row.weight:.0%}",
            *map(in_us, (row.single_stream_ns, row.shared_ns, row.own_ns)),
            f"{row.gain - 1:.1%}",
        ]
        for row in shared.rows
    ]
    plan = shared.plan
    summary = (
        f"One plan with {counted(len(plan.streams), 'stream')} and {counted(len(plan.events), 'event')} is valid in "
        f"every bucket, and takes {show_us(shared.mean_ns)} in the mean. All times are simulated."
    )
    return [untitled(Table([header, *rows], header[1:]), summary, _verdict(shared))]


def _verdict(shared: SharedPlan) -> str:
    gain, most = f"{shared.gain - 1:.1%}", max(shared.rows, key=lambda row: row.weight * (row.shared_ns - row.own_ns))
    if shared.own_plans_pay:
        return f"Verdict: a plan for each bucket pays. It gains {gain} in the mean, and most in {most.name}."
    proof = f", and no plans could gain over {shared.most_gain - 1:.1%}" * (shared.most_gain < WORTH_STREAMS)
    return f"Verdict: keep one plan. A plan for each bucket gains {gain} in the mean{proof}."


def to_json(shared: SharedPlan) -> dict[str, Any]:
    times = "single_stream", "shared", "own", "lower_bound"
    return {
        "streams": len(shared.plan.streams),
        "events": len(shared.plan.events),
        "mean_us": to_us(shared.mean_ns),
        **{name: getattr(shared, name) for name in ("gain", "most_gain", "own_plans_pay", "interrupted")},
        "buckets": [
            {"name": row.name, "weight": row.weight, "gain": row.gain}
            | {f"{time}_us": to_us(getattr(row, f"{time}_ns")) for time in times}
            for row in shared.rows
        ],
    }
