"""Small algorithms on a DAG whose nodes are numbered in a topological order: orders, levels and reduction."""

from collections.abc import Callable, Sequence

Neighbours = Sequence[Sequence[int]]


def depth_first_order(before: Neighbours, after: Neighbours, priority: Callable[[int], int]) -> list[int]:
    """Walk back from the sinks, highest priority first, so that each node comes just before a successor needs it."""
    order, seen = [], [False] * len(before)
    pending = sorted((node for node, later in enumerate(after) if not later), key=priority)
    while pending:
        if (node := pending.pop()) < 0:  # ~node marks a node whose predecessors are all listed
            order.append(~node)
        elif not seen[node]:
            seen[node] = True
            pending += [~node, *sorted(before[node], key=priority)]
    return order


def levels(before: Neighbours) -> list[int]:
    """Each node's longest distance from a source, in edges."""
    level: list[int] = []
    for earlier in before:
        level.append(max([level[other] for other in earlier], default=-1) + 1)
    return level


def without_implied_edges(before: Neighbours, after: Neighbours) -> list[list[int]]:
    """The transitive reduction, as predecessor lists.

    Only a fork can have an implied edge, so the sets of ancestors hold only forks, and each is dropped once used up.
    """
    bit = {node: at for at, node in enumerate(node for node, later in enumerate(after) if len(later) > 1)}
    ancestors, uses_left = [0] * len(before), [len(later) for later in after]
    reduced = []
    for node, earlier in enumerate(before):
        reached = 0
        for other in earlier:
            reached = reached | ancestors[other] if reached else ancestors[other]
            uses_left[other] -= 1
            if not uses_left[other]:
                ancestors[other] = 0
        reduced.append([other for other in earlier if other not in bit or not reached >> bit[other] & 1])
        if after[node]:
            ancestors[node] = reached | sum(1 << bit[other] for other in reduced[-1] if other in bit)
    return reduced


def find_root(parent: list[int], node: int) -> int:
    """The representative of a node's set in a union-find forest. The path to it is halved on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node
