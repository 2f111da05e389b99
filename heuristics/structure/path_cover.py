"""Finds a minimum path cover of a DAG whose nodes are numbered in a topological order.

A matched edge joins two paths into one, so a maximum matching of ops to successors leaves the fewest paths.
"""

from collections.abc import Iterable, Sequence

from streamplan.heuristics.structure.dag import Neighbours

UNMATCHED = -1


def path_cover(after: Neighbours, priority: Iterable[int] | None = None) -> list[list[int]]:
    """The fewest disjoint paths along direct edges that cover all nodes, in the order of their first nodes.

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
