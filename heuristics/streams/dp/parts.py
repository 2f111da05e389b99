"""Decomposes a graph into a tree of series and parallel parts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, groupby

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.blocks import cuts_among
from streamplan.heuristics.structure.dag import find_root
from streamplan.heuristics.structure.problem import Problem

MAX_DEPTH = 48
"""Beyond this nesting, parts are only halved. So the tree is shallow, and building it takes O(n log n) edges."""


@dataclass(slots=True)
class Part:
    """A chain of `ops`, or else `children` that run side by side or in turn."""

    ops: Sequence[int]
    parallel: bool = False
    children: list[int] = field(default_factory=list)


def split(problem: Problem, budget: Budget | None = None) -> list[Part]:
    """List the parts, the whole graph first and each before its children. Splitting stops when time is up."""
    parts, depths, heads = [Part(range(problem.size))], [0], problem.heads_ns
    for part, depth in zip(parts, depths, strict=False):
        ops = part.ops
        if len(ops) <= 1:
            continue
        if budget and budget.is_late(problem.size):
            break
        number = {op: at for at, op in enumerate(ops)}
        before = [[number[other] for other in problem.before[op] if other in number] for op in ops]
        groups = _components(before)
        part.parallel = len(groups) > 1
        if not part.parallel:
            cuts = set(cuts_among(before))
            if len(cuts) == len(ops):
                continue
            groups = [list(run) for _, run in groupby(range(len(ops)), cuts.__contains__)]
            if not cuts or depth > MAX_DEPTH:
                groups = _halves(before, [heads[op] for op in ops])
        part.children = list(range(len(parts), len(parts) + len(groups)))
        parts += [Part([ops[at] for at in group]) for group in groups]
        depths += [depth + 1] * len(groups)
        part.ops = ()
    return parts


def _components(before: Sequence[Sequence[int]]) -> list[list[int]]:
    root = list(range(len(before)))
    for node, earlier in enumerate(before):
        for other in earlier:
            root[find_root(root, node)] = find_root(root, other)
    groups: dict[int, list[int]] = {}
    for node in range(len(before)):
        groups.setdefault(find_root(root, node), []).append(node)
    return list(groups.values())


def _halves(before: Sequence[Sequence[int]], heads: Sequence[int]) -> list[list[int]]:
    """Split a part that is neither series nor parallel in time, near the middle, where the fewest edges cross."""
    size = len(before)
    order = sorted(range(size), key=heads.__getitem__)
    position = {node: at for at, node in enumerate(order)}
    change = [0] * (size + 1)
    for node, earlier in enumerate(before):
        for other in earlier:
            change[position[other] + 1] += 1
            change[position[node] + 1] -= 1
    crossing = list(accumulate(change))
    middle = min(range(max(1, size // 4), size - size // 4), key=lambda at: (crossing[at], abs(2 * at - size)))
    return [sorted(order[:middle]), sorted(order[middle:])]
