"""Modulo scheduling by first fit: each node starts as soon as its stream and pools are free in every round."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.periodic.loop import Loop, LoopEdge, Timetable

MAX_PASSES, MAX_TRIES, WORK_PER_PAIR = 3, 8, 0.0005


def shortest_first_fit(loop: Loop, least_ns: int, most_ns: int, budget: Budget) -> Timetable | None:
    """Find a timetable with a short period: try `least_ns`, and then bisect up to `most_ns`."""
    best, period = None, max(1, least_ns)
    for _ in range(MAX_TRIES):
        budget.spend(len(loop.nodes) ** 2 * WORK_PER_PAIR)
        if found := first_fit(loop, period):
            best, most_ns = found, period
        else:
            least_ns = period
        if (period := (least_ns + most_ns) // 2) <= least_ns or budget.exhausted:
            break
    return best


def first_fit(loop: Loop, period: int) -> Timetable | None:
    """Find a timetable with this period, or None.

    A node that turns out too early for a later one of an earlier round starts later in the next pass.
    """
    lengths = [max(1, ns) for ns in loop.held_ns]
    if max(lengths) > period:
        return None
    into: list[list[LoopEdge]] = [[] for _ in lengths]
    for edge in loop.edges:
        into[edge.target].append(edge)
    starts = [0] * len(lengths)

    def ready(edge: LoopEdge) -> int:
        lag = loop.hardware.event_latency_ns * loop.crosses(edge)
        return starts[edge.source] + lengths[edge.source] + lag - edge.distance * period

    for _ in range(MAX_PASSES):
        changes: dict[Hashable, Counter[int]] = defaultdict(Counter)
        for at, (stage, _, stream) in enumerate(loop.nodes):
            wants = [(pool, stage.demand.get(pool, 0), size) for pool, size in loop.scarce.items() if stage.duration_ns]
            needs: list[tuple[Hashable, int, int]] = [((stream,), 1, 1), *(want for want in wants if want[1])]
            full = [span for key, wanted, size in needs for span in _fuller(changes[key], size - wanted)]
            earliest = max(0, *map(ready, into[at]))
            if (start := _first_gap(full, earliest, lengths[at], period)) >= earliest + period:
                return None
            starts[at] = start
            for key, wanted, _ in needs:
                _occupy(changes[key], start % period, lengths[at], period, wanted)
        if all(starts[edge.target] >= ready(edge) for edge in loop.edges):
            return Timetable(starts, lengths, period)
    return None


def _first_gap(full: list[tuple[int, int]], earliest: int, length: int, period: int) -> int:
    """The first start from `earliest` on at which a node misses all the `full` spans, which repeat every period."""
    start, origin = earliest, earliest - earliest % period
    for begin, end in sorted((a + turn * period, b + turn * period) for a, b in full for turn in range(3)):
        if origin + begin < start + length:
            start = max(start, origin + end)
    return start


def _occupy(changes: Counter[int], phase: int, length: int, period: int, units: int) -> None:
    """Add a node's use of a resource to the changes of its load in one round. The use may wrap round the end."""
    for begin, end in ((phase, min(period, phase + length)), (0, phase + length - period)):
        if begin < end:
            changes[begin] += units
            changes[end] -= units


def _fuller(changes: Counter[int], most: int) -> Iterator[tuple[int, int]]:
    """The spans of a round in which more than `most` is in use."""
    used = since = 0
    for time in sorted(changes):
        if used > most:
            yield since, time
        used, since = used + changes[time], time
