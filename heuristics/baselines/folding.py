"""Folds the chains of a method that knows no cap on streams into a cap. The folding is ours, not its authors'."""

import heapq
from collections.abc import Sequence

from streamplan.heuristics.baselines.labels import open_streams, with_labels
from streamplan.heuristics.structure.dag import levels
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Schedule


def on_streams(problem: Problem, chains: Sequence[Sequence[int]], cap: int) -> Schedule:
    """Give each chain a stream if the cap allows. Else each joins the stream that is free first, counting in ops."""
    chains = [rest for chain in chains if (rest := [op for op in chain if problem.labels[op] == NO_LABEL])]
    streams, stream = open_streams(problem, cap), [0] * problem.size
    order: Sequence[int] = range(problem.size)
    if len(chains) <= len(streams):
        for number, chain in zip(streams, chains, strict=False):
            for op in chain:
                stream[op] = number
    else:
        level, free = levels(problem.before), [(0, number) for number in streams]
        order = sorted(order, key=level.__getitem__)
        for chain in sorted(chains, key=lambda chain: level[chain[0]]):
            since, number = free[0]
            heapq.heapreplace(free, (max(since + len(chain), level[chain[-1]] + 1), number))
            for op in chain:
                stream[op] = number
    return with_data_events(problem, order, with_labels(problem, stream))
