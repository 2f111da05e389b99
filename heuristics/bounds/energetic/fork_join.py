"""A lower bound from the events that a fork and its join cost, however the work between them is spread."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import Problem

MAX_STREAMS = 16
MAX_TRIALS = 100
"""After this many ways to spread the waits have been tried, the rest are taken to fit."""


class _Layout(NamedTuple):
    """How the streams hand over to each other. The first is the join's."""

    losses: list[int]
    """[stream]: the time between fork and join in which it can run no op."""
    loose_waits: int
    """The waits that streams other than the join's must still pay."""


def fork_join_ns(problem: Problem, streams: int, known_ns: int = 0, is_rough: bool = False) -> int:
    """A bound for a problem that begins and ends with a cut op, if it is above `known_ns`; else 0.

    Between the two, each stream has only so much time. All but the fork's begin a hand-over late. Some op must wait for
    the last op of each stream but the join's. If that is the join, every stream idles while it pays. If it is another
    op, that one's stream pays, and the awaited stream must end early enough for it to run. The streams' times must hold
    the ops. It is the least over all such layouts, and does not hold if other ops may run beside these.
    A rough bound is weaker and much quicker: it counts no wait but the join's and each stream's first.
    """
    cuts, least = cut_ops(problem), problem.least_ns
    is_block = problem.size >= 4 and cuts[:1] + cuts[-1:] == [0, problem.size - 1]
    if not problem.hand_over_ns or not is_block or streams > MAX_STREAMS:
        return 0
    totals = [0, *accumulate(sorted(least[1:-1]))]
    latency, wait = problem.hardware.event_latency_ns, problem.hardware.event_wait_ns
    # A stream's first op may pay a loose wait in place of the wait for the fork, but then starts an op later.
    fits = partial(_fits, totals, min(wait, totals[1]))
    best, floor = totals[-1], max(0, known_ns - least[0] - least[-1])
    for used in range(min(streams, problem.size - 1), 1, -1):
        for waits in range(used - 1, -1, -1):
            early = [0, *[latency] * waits, *[latency + wait + totals[1]] * (used - 1 - waits)]
            hopeful = [loss + waits * wait + (latency + wait) * (at > 0) for at, loss in enumerate(early)]
            if sum(max(0, best - 1 - loss) for loss in hopeful) + latency + wait < totals[-1]:
                continue
            layouts = _rough_layouts(early, waits, latency, wait)
            for layout in layouts if is_rough else _layouts(used, waits, latency, wait, totals[1]):
                if best > floor and fits(layout, best - 1):
                    if fits(layout, floor):
                        return 0
                    best = bisect_left(range(best), True, floor, key=partial(fits, layout))
    return least[0] + best + least[-1] if best > floor else 0


def _rough_layouts(early: Sequence[int], waits: int, latency: int, wait: int) -> Iterator[_Layout]:
    """The layouts in which each stream must end so much `early`, and the fork is on a stream of each kind."""
    for fork in {0, 1, len(early) - 1}:
        yield _Layout([loss + waits * wait + (latency + wait) * (at != fork) for at, loss in enumerate(early)], 0)


def _layouts(used: int, waits: int, latency: int, wait: int, shortest: int) -> Iterator[_Layout]:
    """The layouts in which the join waits for the last ops of `waits` streams.

    Of the other streams, `near` are awaited by earlier ops on the join's stream, where the i-th last of those waits
    ends at least an op and i - 1 waits before the join's release. The rest are awaited on streams that end a latency
    early.
    """
    hand_over = latency + wait
    for near in range(used - waits):
        loose = used - 1 - waits - near
        if loose and not waits + near:
            continue
        early = [0, *[latency] * waits, *(hand_over + shortest + at * wait for at in range(near))]
        early += [latency + hand_over + shortest] * loose
        for fork in {0, 1, *range(waits + 1, waits + near + 1), used - 1}:
            losses = [loss + waits * wait + hand_over * (stream != fork) for stream, loss in enumerate(early)]
            losses[0] += near * (min(wait, shortest) if fork else wait)
            yield _Layout(losses, loose)


def _fits(totals: Sequence[int], wait: int, layout: _Layout, time: int) -> bool:
    """Whether the ops may fit in this time, with the loose waits spread over the streams in some way."""
    own, *others = (time - loss for loss in layout.losses)
    pending = [(tuple(sorted(others)), layout.loose_waits)]
    seen = set(pending)
    for _ in range(MAX_TRIALS):
        if not pending:
            return False
        times, waits = pending.pop()
        if _holds(totals, [own, *times]):
            if not waits:
                return True
            for at, free in enumerate(times):
                if (paid := (tuple(sorted((*times[:at], free - wait, *times[at + 1 :]))), waits - 1)) not in seen:
                    seen.add(paid)
                    pending.append(paid)
    return True


def _holds(totals: Sequence[int], times: Sequence[int]) -> bool:
    """Whether streams with these free `times` may hold all ops. `totals[i]` is the least that i ops take.

    Any of the streams must hold the ops that are too many for the others. Those with the least time an op are tried.
    """
    if min(times[1:]) < totals[1]:  # Only the join's stream can be in use with no op of these.
        return False
    counts = [(time, bisect_right(totals, time) - 1) for time in times if time >= totals[1]]
    needed, room = len(totals) - 1 - sum(count for _, count in counts), 0
    if needed > 0:
        return False
    for time, count in sorted(counts, key=lambda pair: pair[0] / pair[1]):
        needed, room = needed + count, room + min(time, totals[-1] - totals[-1 - count])
        if room < totals[max(0, needed)]:
            return False
    return True
