"""Earliest starts that count all the work among an op's ancestors, not just the longest path through them."""

import math
from typing import NamedTuple

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import Floats, Ints

SAFETY = 1 - 1e-10
"""Covers the rounding of sums of floats."""


class HeadState(NamedTuple):
    """A graph, or its reverse, with the arrays in which its heads are raised."""

    before_at: Ints
    before: Ints
    least: Ints
    weight: Floats
    """[op, resource]: ops that may run together never weigh more than the time that they share."""
    gap: int
    """The part of `least` that has no weight. Of any ops with a weight, the last one's gap follows all their work."""
    head: Ints
    """Lower bounds on the starts, which `raise_heads` raises."""
    ancestors: Ints
    """[op, word]: a bit for each op."""
    by_head: Ints
    total: Floats


@step
def _energetic_start(s: HeadState, op: int, streams: int, hand_over: int) -> int:
    """A lower bound on the op's start from the work of its ancestors.

    For any time t, the ancestors that cannot start before t must all run between t and the op's start. Those that are
    not on the op's stream must end a hand-over earlier.
    """
    for resource in range(len(s.total)):
        s.total[resource] = 0
    start, work = 0, 0
    for at in range(op - 1, -1, -1):
        other = s.by_head[at]
        if s.ancestors[op, other >> 6] >> (other & 63) & 1:
            work += s.least[other]
            most = min(work, (work + (streams - 1) * hand_over) / streams)
            for resource in range(len(s.total)):
                s.total[resource] += s.weight[other, resource]
                most = max(most, s.total[resource] + s.gap * (s.total[resource] > 0))
            start = max(start, s.head[other] + math.ceil(most * SAFETY))
    return start


@step
def _joined_start(s: HeadState, op: int, hand_over: int) -> int:
    """A lower bound on the op's start from its two predecessors that end last.

    One of them is on another stream, or they run one after the other.
    """
    last, second = -1, -1
    for at in range(s.before_at[op], s.before_at[op + 1]):
        other = s.before[at]
        if last < 0 or s.head[other] + s.least[other] > s.head[last] + s.least[last]:
            last, second = other, last
        elif second < 0 or s.head[other] + s.least[other] > s.head[second] + s.least[second]:
            second = other
    start = s.head[last] + s.least[last]
    if second >= 0:
        in_turn = min(s.head[last], s.head[second]) + s.least[last] + s.least[second]
        start = max(start, min(in_turn, s.head[second] + s.least[second] + hand_over))
    return int(start)


@kernel
def raise_heads(s: HeadState, streams: int, hand_over: int) -> int:
    """Raise each op's head in topological order, and sort `by_head`. Return the work done."""
    work = 0
    for op in range(len(s.head)):
        first, last = s.before_at[op], s.before_at[op + 1]
        for at in range(first, last):
            other = s.before[at]
            for word in range((other >> 6) + 1):
                s.ancestors[op, word] |= s.ancestors[other, word]
            s.ancestors[op, other >> 6] |= 1 << (other & 63)
        if last > first:
            s.head[op] = max(s.head[op], _joined_start(s, op, hand_over))
        if last > first + 1:
            s.head[op] = max(s.head[op], _energetic_start(s, op, streams, hand_over))
            work += op
        at = op
        while at and s.head[s.by_head[at - 1]] > s.head[op]:
            s.by_head[at] = s.by_head[at - 1]
            at -= 1
        s.by_head[at] = op
    return work


@kernel
def squeeze(s: HeadState, tail: Ints, thresholds: Ints, streams: int) -> int:
    """A lower bound on the makespan from the ops with a head of at least t and a tail of at least q.

    They must all fit between the two. `by_head` must be sorted.
    """
    best = 0
    for threshold in thresholds:
        for resource in range(len(s.total)):
            s.total[resource] = 0
        work = 0
        for at in range(len(s.head) - 1, -1, -1):
            op = s.by_head[at]
            if tail[op] >= threshold:
                work += s.least[op]
                most = work / streams
                for resource in range(len(s.total)):
                    s.total[resource] += s.weight[op, resource]
                    most = max(most, s.total[resource] + s.gap * (s.total[resource] > 0))
                best = max(best, s.head[op] + math.ceil(most * SAFETY) + threshold)
    return best
