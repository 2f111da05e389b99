"""The priority rules that list scheduling tries. No single one suits every graph."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.kernels.arrays import AUTO, NEVER, Ints, tables_of
from streamplan.heuristics.streams.splits import splits
from streamplan.heuristics.structure.deadlines import latest_ends_ns
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.stream_groups import stream_groups


class PriorityRule(NamedTuple):
    """The choices of one pass of list scheduling, as the arguments of `StreamSolution.set`."""

    order: Ints
    mode: Ints
    leader: Ints | int
    """For each op, the op whose stream it joins; or `AUTO` for all."""
    wait_price_ns: int


@per_problem
def priority_rules(problem: Problem) -> list[PriorityRule]:
    """List the rules for a problem, the most promising first."""
    rules = list(map(PriorityRule._make, _rules(problem)))
    return [*_constrained_rules(problem, rules[0]), *rules] if problem.constraints else rules


def _constrained_rules(problem: Problem, plain: PriorityRule) -> Iterator[PriorityRule]:
    """Yield rules that take ops with deadlines first, and that give ops which must be apart streams that suit.

    An op's priority is its latest start: for its deadline, or for the graph to end by some time. The first rule is the
    likeliest to keep all constraints.
    """
    groups, latest_ns, least = stream_groups(problem), latest_ends_ns(problem), np.array(problem.least_ns)
    coloured = np.full(problem.size, AUTO)
    for ops, stream, others in zip(groups.members, groups.streams, groups.apart, strict=True):
        coloured[list(ops)] = -2 - stream if others else AUTO
    rank, by_deadline = np.array(problem.tails_ns) + least, np.full(problem.size, NEVER)
    by_deadline[list(latest_ns)] = [ns - problem.kernel_ns(problem.least_ns[op]) for op, ns in latest_ns.items()]
    ends_ns = [NEVER, *np.geomspace(1 + least.sum(), 1 + rank.max(), 4).astype(int)] if latest_ns else [NEVER]
    for end_ns in ends_ns:
        order = np.argsort(np.minimum(by_deadline, end_ns - rank), kind="stable")
        if any(groups.apart):
            yield plain._replace(order=order, leader=coloured)
        if latest_ns:
            yield plain._replace(order=order)
            yield plain._replace(order=order, leader=path_genes(problem))


def _rules(problem: Problem) -> Iterator[tuple[Ints, Ints, Ints | int, int]]:
    """Combine op orders (by upward rank, slack, graph order and head) with modes, stream genes and prices of a wait.

    Sorting is stable, so ops of equal priority stay in the graph order.
    """
    heads, tails, least = np.array(problem.heads_ns), np.array(problem.tails_ns), np.array(problem.least_ns)
    rank = tails + least
    orders = [np.argsort(key, kind="stable") for key in (-rank, heads - rank, np.arange(problem.size), heads)]
    modes, paths, hand_over = np.array(problem.fastest), path_genes(problem), problem.hand_over_ns
    yield orders[0], modes, AUTO, hand_over // 2
    is_short = problem.hardware.max_events is not None and problem.hardware.max_events < problem.size
    for factor in (1, 4) if is_short else ():
        yield orders[0], modes, AUTO, factor * (hand_over + int(least.mean()) + 1)
    for split, leaders in splits(problem, orders[0], paths) if problem.any_split else ():
        yield orders[0], split, leaders, hand_over // 2
    for shared in _shared_modes(problem, heads, rank):
        yield orders[0], shared, AUTO, hand_over // 2
        yield orders[0], shared, paths, hand_over // 2
    yield _by_chains(problem, rank), modes, paths, hand_over // 2
    for order in orders:
        if order is not orders[0]:
            yield order, modes, AUTO, hand_over // 2
        if hand_over:
            yield order, modes, paths, hand_over // 2
            yield order, modes, AUTO, 0
            yield order, modes, AUTO, 2 * hand_over
    if is_short:
        for factor in (1, 4, 16, 64):
            yield orders[2], modes, paths, factor * (hand_over + int(least.mean()) + 1)


def _by_chains(problem: Problem, rank: Ints) -> Ints:
    """The order of the coarser graph in which each unbranched chain is one op, as urgent as its first."""
    first = list(range(problem.size))
    for op, earlier in enumerate(problem.before):
        if len(earlier) == 1 and len(problem.after[earlier[0]]) == 1:
            first[op] = first[earlier[0]]
    return np.lexsort((np.array(first), -rank[first]))


def _shared_modes(problem: Problem, heads: Ints, rank: Ints) -> Iterator[Ints]:
    """Yield modes in which each op that may overlap others keeps within a half, or a quarter, of its pool.

    One op that shares its cores gains nothing, so local search finds these only slowly.
    """
    if all(len(modes) == 1 for modes in problem.modes):
        return
    length = int((heads + rank).max())
    ends = length - rank + np.array(problem.least_ns)
    overlaps = np.searchsorted(np.sort(heads), ends) - np.searchsorted(np.sort(ends), heads, side="right") - 1
    tables, fastest = tables_of(problem), np.array(problem.fastest)
    first = tables.mode_at[:-1]
    owner = np.repeat(np.arange(problem.size), np.diff(tables.mode_at))
    shares = (tables.demand / np.maximum(1, tables.pool_size)).max(axis=1, initial=0)
    for parts, min_overlaps in ((2, 1), (4, 3), (2, 8)):
        chosen = np.lexsort((tables.duration, np.maximum(shares, 1 / parts), owner))[first] - first
        yield np.where(overlaps >= min_overlaps, chosen, fastest)


@per_problem
def path_genes(problem: Problem) -> Ints:
    """Genes by which each op hands its stream on to its most urgent successor that has none yet."""
    rank = np.array(problem.tails_ns) + np.array(problem.least_ns)
    leader, urgency, after = [AUTO] * problem.size, rank.tolist(), problem.after
    for op in np.argsort(-rank, kind="stable").tolist():
        successor = -1
        for later in after[op]:
            if leader[later] == AUTO and (successor < 0 or urgency[later] > urgency[successor]):
                successor = later
        if successor >= 0:
            leader[successor] = op
    return np.array(leader)
