"""`dp`: splits a graph into series and parallel parts, and deals streams out to them by dynamic programming.

Its times are estimates. So its answers, and those of list scheduling, are all decoded, and each block
between two cut ops keeps the one that really ran it fastest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.streams import greedy
from streamplan.heuristics.streams.dp.allocation import Allocation
from streamplan.heuristics.streams.dp.parts import Part, split
from streamplan.heuristics.streams.fixed_order import FixedOrderSearch
from streamplan.heuristics.streams.priority_rules import PriorityRule, priority_rules
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

MAX_STREAMS = 16
"""The programme deals out no more; list scheduling may use the rest."""


class _Prepared:
    """The DP's table, which all caps share. It holds a copy of the problem, so that the cache can drop that."""

    def __init__(self, problem: Problem, parts: Sequence[Part], streams: int) -> None:
        self.allocation, self.cuts = Allocation(replace(problem), parts, streams), cut_ops(problem)
        self._rules: dict[int, PriorityRule] = {}

    def candidates(self, problem: Problem, streams: int) -> Iterator[PriorityRule]:
        """Yield the DP's answers and greedy's priority rules. Each is made only when the budget gets to it."""
        for count in (streams, *range(1, streams)):
            if count not in self._rules:
                self._rules[count] = _rule(problem, *self.allocation.streams(count))
            yield self._rules[count]
            if count == streams:
                yield from priority_rules(problem)


_PREPARED: WeakKeyDictionary[Problem, _Prepared] = WeakKeyDictionary()


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    solution = StreamSolution(problem, cap, budget)
    streams = min(solution.streams, MAX_STREAMS)
    prepared = _PREPARED.get(problem)
    if prepared is None or len(prepared.allocation.counts) < streams:
        parts = split(problem, budget)
        if budget.is_late(problem.size):
            return greedy.plan(problem, cap, start, budget)
        prepared = _PREPARED[problem] = _Prepared(problem, parts, streams)
    candidates = prepared.candidates(problem, streams)
    if problem.order == "fixed":
        search = FixedOrderSearch(problem, cap, budget)
        for _ in _decode_each(solution, candidates):
            search.consider(solution.state.stream[:-1], solution.genome.mode)
        return Proposal(search.schedule())

    tried, scores, lengths, results = [], [], [], []
    for rule in _decode_each(solution, candidates):
        tried.append(rule)
        ends = [0, *solution.state.finish[prepared.cuts], solution.state.finish.max()]
        scores.append(solution.score)
        lengths.append(np.diff(ends))
        results.append((solution.genome.order.copy(), solution.state.stream[:-1].copy()))
    order, stream = _stitch(problem, prepared.cuts, np.argmin(lengths, axis=0), results)
    solution.set(order, problem.fastest, -2 - stream)
    if min(scores) < solution.score:
        solution.set(*tried[scores.index(min(scores))])
    return Proposal(solution.schedule())


def _decode_each(solution: StreamSolution, candidates: Iterator[PriorityRule]) -> Iterator[PriorityRule]:
    for rule in candidates:
        solution.set(*rule)
        yield rule
        if solution.budget.exhausted:
            return


def _rule(problem: Problem, order: list[int], stream: list[int]) -> PriorityRule:
    """Turn the DP's streams into genes, ordered by rough start times: the decoder gives cores to the first ops."""
    start, free = [0] * problem.size, dict.fromkeys(stream, 0)
    least = problem.least_ns
    for op in order:
        start[op] = max([free[stream[op]], *(start[other] + least[other] for other in problem.before[op])])
        free[stream[op]] = start[op] + least[op]
    return PriorityRule(
        np.array(sorted(order, key=start.__getitem__)), np.array(problem.fastest), -2 - np.array(stream), 0
    )


def _stitch(problem: Problem, cuts: list[int], winners: Ints, results: list[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Join the best result of each block into one order and one stream for each op.

    A block ends with its cut op, and fills the same positions of every order. Streams are renamed to join up.
    """
    order, stream = (np.zeros(problem.size, np.int64) for _ in range(2))
    begin = 0
    for end, winner in zip([*(cut + 1 for cut in cuts), problem.size], winners, strict=True):
        its_order, its_stream = results[winner]
        order[begin:end], stream[begin:end] = its_order[begin:end], its_stream[begin:end]
        ours, theirs = stream[begin - 1], its_stream[begin - 1]
        if begin and ours != theirs and min(ours, theirs) >= problem.label_count:
            block = stream[begin:end]
            stream[begin:end] = np.where(block == theirs, ours, np.where(block == ours, theirs, block))
        begin = end
    return order, stream
