"""The fewest disjoint paths that cover a DAG. Nodes are numbered in a topological order.

A matched edge joins two paths into one, so a maximum matching of ops to successors leaves the fewest paths.
"""

from collections.abc import Iterable, Sequence

UNMATCHED = -1

Neighbours = Sequence[Sequence[int]]


def path_cover(after: Neighbours, priority: Iterable[int] | None = None) -> list[list[int]]:
    """Paths along direct edges, in the order of their heads.

    Ties between covers lean to nodes early in `priority`, and to the successors that each lists first.
    """
    size = len(after)
    following, preceding = [UNMATCHED] * size, [UNMATCHED] * size
    free = [node for node in (range(size) if priority is None else priority) if after[node]]
    for node in free:
        if (later := _first_unmatched(after[node], preceding)) != UNMATCHED:
            following[node], preceding[later] = later, node
    while free := [node for node in free if following[node] == UNMATCHED]:
        seen = [False] * size
        if not sum(_augment(node, after, following, preceding, seen) for node in free):
            break
    paths = [[node] for node in range(size) if preceding[node] == UNMATCHED]
    for path in paths:
        while following[path[-1]] != UNMATCHED:
            path.append(following[path[-1]])
    return paths


def _first_unmatched(nodes: Sequence[int], preceding: Sequence[int]) -> int:
    return next((node for node in nodes if preceding[node] == UNMATCHED), UNMATCHED)


def _augment(root: int, after: Neighbours, following: list[int], preceding: list[int], seen: list[bool]) -> bool:
    """Match `root` along an alternating path, if there is one. A round's searches share `seen`, so it is linear."""
    stack = [(root, iter(after[root]))]
    end = _first_unmatched(after[root], preceding)
    while stack and end == UNMATCHED:
        for later in stack[-1][1]:
            if not seen[later]:
                seen[later], rival = True, preceding[later]
                stack.append((rival, iter(after[rival])))
                end = _first_unmatched(after[rival], preceding)
                break
        else:
            stack.pop()
    for node, _ in reversed(stack):
        preceding[end] = node
        following[node], end = end, following[node]
    return bool(stack)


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
