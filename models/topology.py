"""Orders and cycles of a directed graph given as predecessor lists."""

import heapq
from collections.abc import Sequence


def invert(before: Sequence[Sequence[int]]) -> list[list[int]]:
    """Successor lists from predecessor lists."""
    after: list[list[int]] = [[] for _ in before]
    for node, earlier in enumerate(before):
        for other in earlier:
            after[other].append(node)
    return after


def lowest_first_order(before: Sequence[Sequence[int]], after: Sequence[Sequence[int]]) -> list[int]:
    """The topological order that always takes the lowest ready node. It omits the nodes that a cycle blocks."""
    pending = [len(earlier) for earlier in before]
    free = [node for node, waiting in enumerate(pending) if not waiting]
    order = []
    while free:
        node = heapq.heappop(free)
        order.append(node)
        for later in after[node]:
            pending[later] -= 1
            if not pending[later]:
                heapq.heappush(free, later)
    return order


def find_cycle(before: Sequence[Sequence[int]], short_order: Sequence[int]) -> list[int]:
    """One cycle among the nodes that an order left out, from its lowest node round to that node again."""
    stuck = set(range(len(before))).difference(short_order)
    step_of: dict[int, int] = {}
    node = min(stuck)
    while node not in step_of:
        step_of[node] = len(step_of)
        node = next(other for other in before[node] if other in stuck)
    cycle = list(step_of)[step_of[node] :][::-1]
    first = cycle.index(min(cycle))
    return [*cycle[first:], *cycle[: first + 1]]
