"""Cuts a graph at the ops that every other op precedes or follows. Real networks are chains of such blocks."""

from collections.abc import Sequence
from itertools import pairwise

from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.topology import invert


@per_problem
def cut_ops(problem: Problem) -> list[int]:
    """The ops that nothing can run beside."""
    return cuts_among(problem.before, problem.after)


def cuts_among(before: Sequence[Sequence[int]], after: Sequence[Sequence[int]] | None = None) -> list[int]:
    """The cut nodes of any graph whose nodes are numbered in a topological order.

    Such an op has one place in every topological order. It is a cut if each earlier op has a successor no later than
    it, and each later op a predecessor no earlier than it.
    """
    size, after = len(before), after or invert(before)
    follows_all, reach = [False] * size, 0
    for op in range(size):
        follows_all[op] = reach <= op
        if (nearest := min(after[op]) if after[op] else size) > reach:
            reach = nearest
    cuts, reach = [], size
    for op in reversed(range(size)):
        if follows_all[op] and reach >= op:
            cuts.append(op)
        if (nearest := max(before[op]) if before[op] else -1) < reach:
            reach = nearest
    return cuts[::-1]


def blocks(problem: Problem) -> list[range]:
    """The ops in stretches that run strictly one after another: each cut op, and what lies between two."""
    edges = sorted({0, problem.size, *(edge for op in cut_ops(problem) for edge in (op, op + 1))})
    return [range(begin, end) for begin, end in pairwise(edges)]
