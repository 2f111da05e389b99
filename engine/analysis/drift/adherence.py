"""Checks whether a measured step followed a plan's streams, order, edges and events."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamplan.analysis.playback import Playback
from streamplan.profiles.observed import Span

Spans = Sequence[Span | None]
"""By task."""


class Breach(NamedTuple):
    """`second` started `early_ns` before `first` had finished."""

    first: int
    second: int
    early_ns: int


@dataclass(frozen=True, slots=True)
class Adherence:
    streams: Mapping[int, str]
    """The profile's stream for each of `playback.lanes` that has one."""
    moved: Mapping[int, str]
    """Ops that ran on another stream than that, with the one on which they ran."""
    reordered: Sequence[int]
    """The fewest ops without which each stream ran in the plan's order."""
    broken_edges: Sequence[Breach]
    broken_events: Sequence[Breach]
    """Those that are not edges too."""

    @property
    def applied(self) -> bool | None:
        """Whether the run followed the plan. None if nothing speaks against it, but the profile names no streams."""
        if self.moved or self.reordered or self.broken_edges or self.broken_events:
            return False
        return True if self.streams else None


def adherence(playback: Playback, spans: Spans, tolerance_ns: int) -> Adherence:
    ran = {op: span for op, span in enumerate(spans[: len(playback.graph.ops)]) if span}
    shared = Counter((playback.lane_of[op], span.stream) for op, span in ran.items() if span.stream is not None)
    streams: dict[int, str] = {}
    for (lane, stream), _ in shared.most_common():
        if lane not in streams and stream not in streams.values():
            streams[lane] = stream
    moved = {op: s.stream for op, s in ran.items() if s.stream and s.stream != streams.get(playback.lane_of[op])}
    kept = [[op for op in lane.tasks if op in ran and op not in moved] for lane in playback.lanes]
    reordered = [ops[at] for ops in kept for at in _out_of_order([ran[op].start_ns for op in ops])]

    def breaches(pairs: Sequence[tuple[int, int]]) -> list[Breach]:
        found = (Breach(a, b, ran[a].finish_ns - ran[b].start_ns) for a, b in pairs if a in ran and b in ran)
        return sorted((one for one in found if one.early_ns > tolerance_ns), key=lambda one: -one.early_ns)

    edges = dict.fromkeys((source, op) for op, own in enumerate(producers(playback, spans)) for source in own)
    events = [pair for pair in playback.placement.events if pair not in edges]
    return Adherence(streams, moved, reordered, breaches(list(edges)), breaches(events))


def producers(playback: Playback, spans: Spans) -> list[list[int]]:
    """List, for each op, the measured ops that it needs.

    An op with no times is replaced by its own producer that ended last.
    """
    graph = playback.graph
    direct: list[list[int]] = [[] for _ in graph.ops]
    for source, target, _, _ in playback.placement.dependencies:
        direct[target].append(source)
    found: list[list[int]] = [[] for _ in graph.ops]
    for op in graph.order:
        found[op] = [other for source in direct[op] for other in ([source] if spans[source] else found[source])]
        if not spans[op] and found[op]:
            found[op] = [max((span.finish_ns, other) for other in found[op] if (span := spans[other]))[1]]
    return found


def _out_of_order(starts_ns: Sequence[int]) -> list[int]:
    """List the positions outside a longest non-decreasing subsequence."""
    ends: list[int] = []
    before = []
    for at, start_ns in enumerate(starts_ns):
        length = bisect_right(ends, start_ns, key=starts_ns.__getitem__)
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [at]
    outside, at = set(range(len(starts_ns))), ends[-1] if ends else -1
    while at >= 0:
        outside.remove(at)
        at = before[at]
    return sorted(outside)
