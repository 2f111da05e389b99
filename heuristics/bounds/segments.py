"""Cuts a graph into segments whose bounds add, where side branches leave it few cut ops of its own.

An *anchor* is a cut op of what remains without the branches that could run long before they are needed. A segment runs
from one anchor to the next. Ops that are beside an anchor are in no segment, which only admits more plans. So only a
bound that allows for other ops on the same streams holds for a segment.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from streamplan.heuristics.structure.blocks import cuts_among
from streamplan.heuristics.structure.problem import Problem

MAX_IDLE_RATIO = 4
"""A branch is left out if it can wait for over this many times its length."""


class Segment(NamedTuple):
    problem: Problem
    """Its value is its last op's end. It has its anchors, and no overhead, slow-down or host."""
    copies: int
    anchors_ns: int
    """The least durations of its anchors."""


def segments_of(problem: Problem) -> tuple[int, list[Segment]]:
    """Return the least duration of all anchors together, and the distinct segments."""
    anchors, least = _anchors(problem), problem.least_ns
    hardware = replace(problem.hardware, stream_overhead_ns=0, overlap_slowdown=0, max_events=None)
    shapes: dict[Hashable, Segment] = {}
    for first, last in pairwise([-1, *anchors, problem.size]):
        if last - first > 1 and (ops := _between(problem, first, last)):
            ends = [op for op in (first, last) if 0 <= op < problem.size]
            part = replace(problem.restricted_to(sorted(ops + ends)), hardware=hardware, repeats=True)
            modes = tuple(tuple(mode[:2] for mode in row) for row in part.modes)
            shape = tuple(map(tuple, part.before)), modes, tuple(part.labels), first < 0, last == problem.size
            known = shapes.get(shape, Segment(part, 0, sum(least[op] for op in ends)))
            shapes[shape] = known._replace(copies=known.copies + 1)
    return sum(least[op] for op in anchors), list(shapes.values())


def _anchors(problem: Problem) -> list[int]:
    """List the cut ops of the graph without its idle branches. A branch ends where an op has to wait for another."""
    heads, least, size = problem.heads_ns, problem.least_ns, problem.size
    end_ns = max((head + duration for head, duration in zip(heads, least, strict=True)), default=0)
    idle, length = [0] * size, [0] * size
    for op in reversed(range(size)):
        done_ns = heads[op] + least[op]
        ways = [(heads[o] - done_ns, 0) if heads[o] > done_ns else (idle[o], length[o]) for o in problem.after[op]]
        idle[op], rest_ns = min(ways, default=(end_ns - done_ns, 0))
        length[op] = least[op] + rest_ns
    kept: dict[int, int] = {}
    for op, earlier in enumerate(problem.before):
        if same_branch := [length[o] for o in earlier if idle[o] == idle[op] and heads[o] + least[o] == heads[op]]:
            length[op] = max(length[op], *same_branch)
        if idle[op] <= MAX_IDLE_RATIO * length[op] and (not earlier or any(other in kept for other in earlier)):
            kept[op] = len(kept)
    ops = list(kept)
    for op in reversed(ops):  # What only an idle branch needs is idle too.
        if problem.after[op] and idle[op] and not any(other in kept for other in problem.after[op]):
            del kept[op]
    ops, number = list(kept), {op: at for at, op in enumerate(kept)}
    return [ops[at] for at in cuts_among([[number[o] for o in problem.before[op] if o in number] for op in ops])]


def _between(problem: Problem, first: int, last: int) -> list[int]:
    """List the ops that follow `first` and precede `last`. Either may be just outside the graph."""
    ops = range(first + 1, last)
    following = _reached(first, ops, problem.before) if first >= 0 else set(ops)
    preceding = _reached(last, ops[::-1], problem.after) if last < problem.size else set(ops)
    return [op for op in ops if op in following and op in preceding]


def _reached(root: int, ops: range, neighbours: Sequence[Sequence[int]]) -> set[int]:
    reached = {root}
    for op in ops:
        if not reached.isdisjoint(neighbours[op]):
            reached.add(op)
    return reached
