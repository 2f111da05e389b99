"""Dual feasible functions: weights such that ops which can run together never weigh more than 1.

An op's weight times its duration is then time that it takes from the whole device. The share of a pool is one such
weight. Others see what the share misses: that nothing fits beside a large op, or only K ops run at once.
"""

from collections.abc import Iterator

import numpy as np

from streamplan.heuristics.kernels.arrays import Floats, Ints, tables_of
from streamplan.heuristics.structure.problem import Problem

MAX_KEPT = 4
"""How many weights each pool keeps beside its plain share."""
MAX_UNITS = 512
"""Pools up to this size are small enough to rescale weights by a knapsack."""


def weights_of(problem: Problem, streams: int) -> Floats:
    """[op, resource]: the least over the op's modes of weight times duration, without the gap."""
    tables = tables_of(problem)
    least, held = (np.maximum(0, np.array(ns, np.float64) - tables.gap) for ns in (problem.least_ns, tables.duration))
    columns = [least * (tables.label == label) for label in range(min(problem.label_count, 64))]
    for pool, size in enumerate(problem.pool_sizes):
        demand = tables.demand[:, pool]
        if pool in problem.shared_pools:  # Any ops can run together, but each still needs its time times its demand.
            columns.append(np.minimum.reduceat(demand / size * held, tables.mode_at[:-1]))
        elif demand.any():
            times = [
                np.minimum.reduceat(weight * held, tables.mode_at[:-1]) for weight in _weights(demand, size, streams)
            ]
            columns += [times[0], *sorted(times[1:], key=lambda time: -time.sum())[:MAX_KEPT]]
    return np.stack(columns, axis=1) if columns else np.zeros((problem.size, 0))


def _weights(demand: Ints, size: int, streams: int) -> Iterator[Floats]:
    share = demand / size
    yield share
    present = np.unique(demand[demand > 0])
    halves = present[2 * present <= size]
    for small in {*halves[:: max(1, len(halves) // 6)].tolist(), size // 2 + 1}:
        # An op that leaves less than `small` has only ops below `small` beside it, and those weigh nothing.
        alone = (demand > size - small) & (2 * demand > size)
        yield np.where(alone, 1.0, np.where(demand >= small, share, 0.0))
        yield np.where(alone, 1.0, np.where(demand >= small, 1 / min(streams, max(1, size // small)), 0.0))
    for parts in (2, 3):  # Fekete and Schepers
        yield np.where(demand * (parts + 1) % size == 0, share, demand * (parts + 1) // size / parts)
    if size <= MAX_UNITS:
        for floor in (0.5, 1.0):
            yield _lifted(present, size, streams, floor)[demand]


def _lifted(present: Ints, size: int, streams: int, floor: float) -> Floats:
    """A weight for each demand: a mix of its share of the pool and one stream's worth.

    Ops that take over half the pool are lifted as far as the heaviest ops that fit beside them allow.
    """
    weight = np.zeros(size + 1)
    weight[present] = (1 - floor / 2) * present / size + floor / (2 * streams)
    company = np.zeros(size // 2 + 1)  # the most that the other streams can weigh within each number of units
    for _ in range(min(streams - 1, size // 2)):
        fewer = company.copy()
        for units in present[2 * present <= size].tolist():
            company[units:] = np.maximum(company[units:], fewer[:-units] + weight[units])
        if (company == fewer).all():
            break
    large = present[2 * present > size]
    weight[large] = 1 - company[size - large]
    return weight
