"""Cuts a graph into blocks that follow one another: its layers, or else the stretches between its narrowest places."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from streamplan.heuristics.mapping.layers import layer_names
from streamplan.models.graph import Graph

STRETCHES = 24


class Stretch(NamedTuple):
    name: str
    ops: Sequence[int]


def blocks_of(graph: Graph) -> list[Stretch]:
    """List blocks that hold each op once. No edge leads to an earlier block."""
    order = _by_need(graph)
    ends = _layer_ends(graph, order) or {
        end: f"up to {graph.ops[order[end - 1]].name}" for end in _narrows(graph, order)
    }
    return [Stretch(ends[end], order[begin:end]) for begin, end in pairwise([0, *sorted(ends)])]


def _by_need(graph: Graph) -> list[int]:
    """Order the ops by the work that must follow them, so that one which prepares a weight stands by its reader."""
    place, tail_ns = {op: at for at, op in enumerate(graph.order)}, [0] * len(graph.ops)
    for source, target, _, _ in sorted(graph.dependencies, key=lambda edge: -place[edge.target]):
        tail_ns[source] = max(tail_ns[source], tail_ns[target] + graph.ops[target].duration_ns)
    return sorted(graph.order, key=lambda op: -tail_ns[op])


def _layer_ends(graph: Graph, order: Sequence[int]) -> dict[int, str]:
    """Name each layer under the position at which it ends: that of its last op which a later layer needs, if any."""
    layers, before = layer_names([op.name for op in graph.ops]), graph.edge_predecessors()
    read = {other for op, inputs in enumerate(before) for other in inputs if layers[other] != layers[op]}
    members = [(layer, end, op) for end, op in enumerate(order, 1) if (layer := layers[op])]
    last = {layer: end for layer, end, _ in members} | {layer: end for layer, end, op in members if op in read}
    if len(last) < 2:
        return {}
    ends = {end: layer for layer, end in last.items()}
    if first := members[0][1] - 1:
        ends[first] = f"before {ends[min(ends)]}"
    ends.setdefault(len(order), f"after {ends[max(ends)]}")
    return ends


def _narrows(graph: Graph, order: Sequence[int]) -> list[int]:
    """In each of some equal parts of the order, find the last position at which the fewest results are still needed."""
    place = {op: at for at, op in enumerate(order)}
    last_read = list(range(len(order)))
    for source, target, _, _ in graph.dependencies:
        last_read[place[source]] = max(last_read[place[source]], place[target])
    changes = [1] * len(order)
    for at in last_read:
        changes[at] -= 1
    live, size = list(accumulate(changes)), max(4, -(-len(order) // STRETCHES))
    parts = (range(min(first + size, len(order)) - 1, first - 1, -1) for first in range(0, len(order), size))
    return [min(part, key=live.__getitem__) + 1 for part in parts]
