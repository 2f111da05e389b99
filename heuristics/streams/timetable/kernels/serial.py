"""Serial schedule generation: each op in turn starts as early as its predecessors and the pools let it."""

from typing import NamedTuple

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables


class ResourceProfile(NamedTuple):
    """The pools' load over time, as a linked list of the instants at which it changes."""

    time: Ints
    following: Ints
    load: Ints
    """[instant, word], packed as in `Tables`."""
    ends_at: Ints
    """[op]: its finish, as an instant."""
    start: Ints
    slot: Ints
    steps: Ints
    """One number: the instants looked at so far."""


@step
def _overflows(t: Tables, p: ResourceProfile, instant: int, mode: int) -> bool:
    overflow = 0
    for word in range(len(t.guard)):
        overflow |= (p.load[instant, word] + t.packed[mode, word]) & t.guard[word]
    return overflow != 0


@step
def _sort_by_finish(p: ResourceProfile, order: Ints, instants: int, mirrored: Ints) -> int:
    """Put the ops in `mirrored` by falling finish, with a counting sort. Return the makespan."""
    for instant in range(instants):
        p.slot[instant] = 0
    for op in order:
        p.slot[p.ends_at[op]] += 1
    instant, left, makespan = 0, len(order), 0
    while instant != 1:
        makespan, left, p.slot[instant] = p.time[instant], left - p.slot[instant], left
        instant = p.following[instant]
    for op in order:
        p.slot[p.ends_at[op]] -= 1
        mirrored[p.slot[p.ends_at[op]]] = op
    return makespan


@kernel
def generate(
    t: Tables, p: ResourceProfile, before_at: Ints, before: Ints, order: Ints, mode: Ints, mirrored: Ints
) -> int:
    """Schedule the ops in this order, and return the makespan.

    `mirrored` gets the ops by falling finish, which is the order for a pass in the other direction.
    """
    p.time[0], p.following[0], p.time[1], instants = 0, 1, NEVER, 2
    for word in range(len(t.guard)):
        p.load[0, word] = t.headroom[word]
    steps = 0
    for op in order:
        row, first = t.mode_at[op] + mode[op], 0
        for at in range(before_at[op], before_at[op + 1]):
            end = p.ends_at[before[at]]
            first = end if p.time[end] > p.time[first] else first
        instant, finish = first, p.time[first] + t.duration[row]
        while p.time[instant] < finish:
            if _overflows(t, p, instant, row):
                first = p.following[instant]
                finish = p.time[first] + t.duration[row]
            instant, steps = p.following[instant], steps + 1
        p.start[op], instant = p.time[first], first
        while p.time[instant] < finish:
            if p.time[p.following[instant]] > finish:
                p.time[instants], p.following[instants] = finish, p.following[instant]
                for word in range(len(t.guard)):
                    p.load[instants, word] = p.load[instant, word]
                p.following[instant], instants = instants, instants + 1
            for word in range(len(t.guard)):
                p.load[instant, word] += t.packed[row, word]
            instant = p.following[instant]
        p.ends_at[op] = instant

    p.steps[0] += steps + 10 * len(order)
    return _sort_by_finish(p, order, instants, mirrored)
