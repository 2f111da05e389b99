"""Describes the fusions that a solve made or declined."""

from collections.abc import Sequence

from streamplan.models.result import Fusion, Merge, Result
from streamplan.models.values import counted, show_us
from streamplan.reporting.sections import Table
from streamplan.reporting.text import in_us

MAX_ROWS = 8
"""Of the merged, and again of the declined."""


def tables(result: Result) -> list[Table]:
    """Tabulate the merges, or return no table if there was nothing to merge. The largest savings come first."""
    if result.fusion is None:
        return []
    header = ["ops", "apart us", "fused us", "plan otherwise us", "decision"]
    rows = [
        [
            _members(merge.members),
            *map(in_us, (merge.apart_ns, merge.fused_ns, merge.otherwise_ns)),
            f"declined: {merge.reason}" if merge.reason else "merged",
        ]
        for merges in (result.fusion.merged, result.fusion.declined)
        for merge in sorted(merges, key=_saved_ns, reverse=True)[:MAX_ROWS]
    ]
    return [Table([header, *rows], header[1:-1])] if rows else []


def left_out(result: Result) -> list[str]:
    lists = (result.fusion.merged, result.fusion.declined) if result.fusion else ()
    hidden = sum(max(0, len(merges) - MAX_ROWS) for merges in lists)
    return [f"The table leaves out {counted(hidden, 'merge')}; --json and the plan file list all."] if hidden else []


def summary(fusion: Fusion) -> str:
    if not (fusion.merged or fusion.declined):
        return "Fusion: no two neighbours have the types to merge (element-wise, dispatch, combine)."
    members = sum(len(merge.members) for merge in fusion.merged)
    done = f"{counted(members, 'op')} merged into {len(fusion.merged):,}" if members else "nothing merged"
    unfused = f"; the best plan found with no merge takes {show_us(fusion.unfused_ns)}" if fusion.unfused_ns else ""
    return (
        f"Fusion: {done}, {counted(len(fusion.declined), 'merge')} declined{unfused if members else ''}. "
        f"Fused durations are estimated, at {show_us(fusion.launch_ns)} a launch and {fusion.memory_gb_s:g} GB/s."
    )


def _saved_ns(merge: Merge) -> int:
    return -1 if merge.fused_ns is None else merge.apart_ns - merge.fused_ns


def _members(names: Sequence[str]) -> str:
    return " + ".join(names if len(names) <= 4 else [names[0], f"{len(names) - 2} more", names[-1]])
