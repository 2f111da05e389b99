"""Finds minimal forbidden sets: ops that together exceed a pool, so that `strict` capacity must order two of them."""

from collections import deque
from collections.abc import Callable, Iterator

from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.shared.order import Pair, stream_arcs

ForbiddenSet = tuple[tuple[int, int], ...]
"""(op, mode) pairs. Without any one of them, the rest fit."""

MAX_TRIES, MAX_SETS = 50_000, 2000
"""Limits on the enumeration, for each pool. The sets that it misses are added later, as cuts."""


def small_forbidden_sets(problem: Problem, may_overlap: Callable[[int, int], bool]) -> Iterator[ForbiddenSet]:
    """Enumerate the sets by size. Members join from the heaviest down, so a set is minimal when it first overflows."""
    for pool, size in enumerate(problem.pool_sizes):
        demands = (
            (mode.demand[pool], op, at) for op, modes in enumerate(problem.modes) for at, mode in enumerate(modes)
        )
        members = sorted((member for member in demands if member[0]), reverse=True)
        growing: deque[tuple[ForbiddenSet, int, int]] = deque([((), 0, 0)])
        tries = found = 0
        while growing and tries < MAX_TRIES and found < MAX_SETS:
            chosen, total, begin = growing.popleft()
            tries += len(members) - begin + 1
            for at, (demand, op, mode) in enumerate(members[begin:], begin + 1):
                if all(op != other and may_overlap(op, other) for other, _ in chosen):
                    if total + demand > size:
                        found += 1
                        yield (*chosen, (op, mode))
                    else:
                        growing.append(((*chosen, (op, mode)), total + demand, at))


def unordered_forbidden_sets(problem: Problem, schedule: Schedule) -> Iterator[ForbiddenSet]:
    """Yield forbidden sets that the schedule leaves unordered: at least one, if there is any."""
    arcs = [*schedule.events, *stream_arcs(schedule)]
    for pool, size in enumerate(problem.pool_sizes):
        demand = [modes[mode].demand[pool] for modes, mode in zip(problem.modes, schedule.mode, strict=True)]
        while sum(demand) > size:
            ops = heaviest_antichain(arcs, demand)
            if sum(demand[op] for op in ops) <= size:
                break
            ops.sort(key=demand.__getitem__, reverse=True)
            while sum(demand[op] for op in ops[:-1]) > size:
                ops.pop()
            yield tuple((op, schedule.mode[op]) for op in ops)
            demand[ops[0]] = 0


def heaviest_antichain(arcs: list[Pair], weight: list[int]) -> list[int]:
    """Return the heaviest set of ops with no path between any two. The checker has its own routine, on purpose.

    By Dilworth's theorem it is the minimum cut of a network in which each op passes its weight on to later ops.
    """
    from ortools.graph.python.max_flow import SimpleMaxFlow

    size, unlimited, network = len(weight), sum(weight) + 1, SimpleMaxFlow()
    source, sink = 2 * size, 2 * size + 1
    for op, units in enumerate(weight):
        network.add_arc_with_capacity(source, size + op, units)
        network.add_arc_with_capacity(op, size + op, unlimited)
        network.add_arc_with_capacity(op, sink, units)
    for first, second in arcs:
        network.add_arc_with_capacity(size + first, second, unlimited)
    network.solve(source, sink)
    reached = set(network.get_source_side_min_cut())
    return [op for op, units in enumerate(weight) if units and size + op in reached and op not in reached]
