"""Contracts a problem's ops into blocks: groups, the cycles that they close, backward ops, and free ops."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.mapping.contiguous.blocks import Blocks, ints, pairs
from streamplan.heuristics.mapping.contiguous.orders import adjacency, neighbours, ranks
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.topology import lowest_first_order


def contractions(problem: MappingProblem) -> Iterator[Blocks]:
    """Acyclic blocks, numbered in a topological order.

    Only forward ops order the stages. Where some backward ops share a group with no forward op, there are two
    variants: they stay with a neighbour; or they are free, and run through the devices against their edges.
    """
    units = Blocks.of(problem)
    backward = np.array([op.backward for op in problem.ops])
    backward &= not backward.all()
    edges = ints([(first, op) for op, earlier in enumerate(problem.before) for first in earlier]).reshape(-1, 2).T
    forward = units.of_op[edges[:, ~backward[edges].any(axis=0)]]
    loose = np.bincount(units.of_op[~backward], minlength=units.size) == 0
    yield _acyclic(replace(units, order=forward).merged(_hosts(problem, loose.tolist())))
    if loose.any():
        mirrored = units.of_op[edges[::-1, backward[edges].all(axis=0)]]
        order = np.hstack([forward, mirrored[:, loose[mirrored].any(axis=0)]])
        yield _acyclic(replace(units, order=pairs(*order[:, order[0] != order[1]])))


def folded(blocks: Blocks, room_bytes: Ints) -> Blocks:
    """Join each block that takes no time and has one neighbour to it, where that cannot make a split worse.

    The move only removes transfers. It is safe if the block may go wherever its neighbour may, and has no bytes
    or all the graph fits on any device.
    """
    harmless = (blocks.duration_ns == 0).all(axis=0)
    if blocks.own_bytes.sum() + blocks.tied_bytes.sum() > room_bytes.min():
        harmless &= blocks.own_bytes == 0
        harmless[blocks.tied[0]] = False
    if not harmless.any():
        return blocks
    ends = blocks.source[blocks.targets[0]], blocks.targets[1]
    near = [set(row) for row in neighbours(pairs(np.hstack(ends), np.hstack(ends[::-1])), blocks.size)]
    waiting, moves = np.flatnonzero(harmless).tolist(), []
    while waiting:
        if harmless[block := waiting.pop()] and len(near[block]) == 1:
            near[host := near[block].pop()].remove(block)
            moves.append((block, host))
            waiting.append(host)
    into = np.arange(blocks.size)
    for block, host in reversed(moves):
        into[block] = into[host]
    return blocks.merged(_dense(into))


def _hosts(problem: MappingProblem, loose: list[bool]) -> Ints:
    """Choose the unit that each unit is merged into.

    A `loose` one, which has only backward ops, joins the last forward op that it reads, or else the nearest unit that
    has a place.
    """
    host, unit_of = list(range(len(loose))), problem.unit_of

    def join(unit: int, other: int) -> bool:
        if not loose[unit] or not set(problem.allowed[host[other]]) <= set(problem.allowed[unit]):
            return False
        host[unit], loose[unit] = host[other], False
        return True

    for op in range(problem.size):
        if loose[unit_of[op]] and (read := [at for at in problem.before[op] if not problem.ops[at].backward]):
            join(unit_of[op], unit_of[read[-1]])
    placed = deque(unit for unit, free in enumerate(loose) if not free) if any(loose) else deque()
    while placed:
        for op in problem.units[unit := placed.popleft()]:
            placed.extend(unit_of[at] for at in (*problem.after[op], *problem.before[op]) if join(unit_of[at], unit))
    return _dense(ints(host))


def _acyclic(blocks: Blocks) -> Blocks:
    if (blocks.order[0] < blocks.order[1]).all():
        return blocks
    blocks = blocks.merged(_dense(_components(*adjacency(blocks))))
    return blocks.merged(ranks(lowest_first_order(*adjacency(blocks))))


def _components(before: Sequence[Sequence[int]], after: Sequence[Sequence[int]]) -> Ints:
    """For each node, one node of its strongly connected component (Kosaraju)."""
    seen, finished = [False] * len(after), []
    stack = [(-1, iter(range(len(after))))]
    while stack:
        if (node := next((at for at in stack[-1][1] if not seen[at]), None)) is None:
            finished.append(stack.pop()[0])
        else:
            seen[node] = True
            stack.append((node, iter(after[node])))
    root = [-1] * len(after)
    for first in reversed(finished[:-1]):
        waiting = [first]
        while waiting:
            if root[node := waiting.pop()] < 0:
                root[node] = first
                waiting += before[node]
    return ints(root)


def _dense(labels: Ints) -> Ints:
    return ints(np.unique(labels, return_inverse=True)[1])
