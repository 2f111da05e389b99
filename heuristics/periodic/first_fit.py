"""A timetable without a solver: each node takes the first time at which its lane and pools are free in every round."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.periodic.loop import Loop, Tie, Timetable

MAX_PASSES, MAX_TRIES, WORK_PER_PAIR = 3, 8, 0.0005


def shortest_first_fit(loop: Loop, least_ns: int, most_ns: int, budget: Budget) -> Timetable | None:
    """It tries a round of `least_ns`, and then bisects."""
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
    """A node that turns out too early for a later one of an earlier round starts later in the next pass."""
    lengths = [max(1, ns) for ns in loop.held_ns]
    if max(lengths) > period:
        return None
    into: list[list[Tie]] = [[] for _ in lengths]
    for tie in loop.ties:
        into[tie.target].append(tie)
    starts = [0] * len(lengths)

    def ready(tie: Tie) -> int:
        lag = loop.hardware.event_latency_ns * loop.crosses(tie)
        return starts[tie.source] + lengths[tie.source] + lag - tie.distance * period

    for _ in range(MAX_PASSES):
        changes: dict[Hashable, Counter[int]] = defaultdict(Counter)
        for at, (stage, _, lane) in enumerate(loop.nodes):
            wants = [(pool, stage.demand.get(pool, 0), size) for pool, size in loop.scarce.items() if stage.duration_ns]
            needs: list[tuple[Hashable, int, int]] = [((lane,), 1, 1), *(want for want in wants if want[1])]
            full = [span for key, wanted, size in needs for span in _fuller(changes[key], size - wanted)]
            start = earliest = max(0, *map(ready, into[at]))
            origin = earliest - earliest % period
            for begin, end in sorted((a + lap * period, b + lap * period) for a, b in full for lap in range(3)):
                if origin + begin < start + lengths[at]:
                    start = max(start, origin + end)
            if start >= earliest + period:
                return None
            starts[at], phase = start, start % period
            for key, wanted, _ in needs:
                for begin, end in ((phase, min(period, phase + lengths[at])), (0, phase + lengths[at] - period)):
                    if begin < end:
                        changes[key][begin] += wanted
                        changes[key][end] -= wanted
        if all(starts[tie.target] >= ready(tie) for tie in loop.ties):
            return Timetable(starts, lengths, period)
    return None


def _fuller(changes: Counter[int], most: int) -> Iterator[tuple[int, int]]:
    """The spans of a round in which more than `most` is in use."""
    used = since = 0
    for time in sorted(changes):
        if used > most:
            yield since, time
        used, since = used + changes[time], time
