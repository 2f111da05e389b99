"""Places a graph in layers from left to right, in near-linear time, so that 100,000 ops are no obstacle."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from streamplan.models.graph import Graph
from streamplan.models.topology import invert


def layered(graph: Graph) -> tuple[list[int], list[float]]:
    """Compute each op's layer and height. Edges lead to later layers, and the ops of one layer are at least 1 apart."""
    before: list[list[int]] = [[] for _ in graph.ops]
    for source, target, _, _ in graph.dependencies:
        before[target].append(source)
    after = invert(before)
    layer = [0] * len(before)
    for op in graph.order:
        layer[op] = max((layer[other] + 1 for other in before[op]), default=0)
    for op in reversed(graph.order):  # Inputs, and what only prepares them, move up to their first use.
        if after[op] and len(before[op]) < len(after[op]):
            layer[op] = min(layer[other] for other in after[op]) - 1
    members: dict[int, list[int]] = defaultdict(list)
    for op in graph.order:
        members[layer[op]].append(op)
    height = [0.0] * len(before)
    for neighbours, backward in ((before, False), (after, True), (before, False)):
        for number in sorted(members, reverse=backward):
            ops = members[number]
            wishes = {op: fmean([height[other] for other in neighbours[op]] or [height[op]]) for op in ops}
            ops.sort(key=wishes.__getitem__)
            # The pull towards the middle keeps a deep graph from drifting off.
            for op, place in zip(ops, _apart([0.9 * wishes[op] for op in ops]), strict=True):
                height[op] = place
    return layer, height


def _apart(wishes: Sequence[float]) -> list[float]:
    """Move ascending heights as little as possible so that they are 1 apart, by pooling adjacent violators."""
    pools: list[tuple[float, int]] = []
    for at, wish in enumerate(wishes):
        total, size = wish - at, 1
        while pools and pools[-1][0] / pools[-1][1] > total / size:
            earlier = pools.pop()
            total, size = total + earlier[0], size + earlier[1]
        pools.append((total, size))
    return [at + offset for at, offset in enumerate(total / size for total, size in pools for _ in range(size))]
