"""A lower bound from the events that a fork and its join cost, however the work between them is spread."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import Problem


def fork_join_ns(problem: Problem, streams: int) -> int:
    """A bound for a problem that begins and ends with a cut op; else 0.

    Between the two, each stream has only so much time. All but the fork's begin a hand-over late. The join pays for
    each of its waits, while every stream idles. A stream that it does not wait for must end early enough for another
    op to wait for it, and run. The streams' times must add up to the work, and hold as many ops as there are.
    """
    cuts, least = cut_ops(problem), problem.least_ns
    if not problem.hand_over_ns or problem.size < 4 or cuts[:1] + cuts[-1:] != [0, problem.size - 1] or streams > 16:
        return 0
    shortest = list(accumulate(sorted(least[1:-1])))
    latency, wait, hand_over = problem.hardware.event_latency_ns, problem.hardware.event_wait_ns, problem.hand_over_ns
    best = shortest[-1]
    for used in range(2, streams + 1):
        for waits in range(used):
            ends = [0, *[latency] * waits, *[hand_over + shortest[0]] * (used - 1 - waits)]
            for fork in {0, 1, used - 1}:
                losses = [end + waits * wait + hand_over * (stream != fork) for stream, end in enumerate(ends)]
                best = bisect_left(
                    range(best), True, key=lambda time: _holds(shortest, [time - loss for loss in losses])
                )
    return least[0] + best + least[-1]


def _holds(shortest: list[int], times: list[int]) -> bool:
    """Whether streams with these free `times` can hold all ops. `shortest[i]` is the least that i + 1 ops take."""
    usable = [time for time in times if time >= shortest[0]]
    return sum(usable) >= shortest[-1] and sum(bisect_right(shortest, time) for time in usable) >= len(shortest)
