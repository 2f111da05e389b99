"""Builds the graph in which chosen chains of ops are fused, and a relaxation that bounds all such graphs."""

import math
from collections.abc import Sequence
from dataclasses import replace

from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Mode, Op
from streamplan.models.topology import invert, lowest_first_order
from streamplan.transforms.fusion.chains import FusedOps
from streamplan.transforms.fusion.prices import FusionCostModel
from streamplan.transforms.names import UniqueNames


def fused_names(graph: Graph, chains: Sequence[FusedOps]) -> list[str]:
    names = UniqueNames(graph.index)
    return [names.fresh(f"{graph.ops[chain[0]].name}#fused") for chain in chains]


def fused_graph(prices: FusionCostModel, chains: Sequence[FusedOps]) -> Graph:
    """Replace each chain by one op. The ops are listed in an order that keeps that of the collectives."""
    graph = prices.graph
    kernel = {
        chain[0]: _kernel(prices, chain, name) for chain, name in zip(chains, fused_names(graph, chains), strict=True)
    }
    head = {member: chain[0] for chain in chains for member in chain}
    kept = [at for at in graph.order if head.get(at, at) == at]
    number = {at: position for position, at in enumerate(kept)}
    before: list[list[int]] = [[] for _ in kept]
    for source, target, _, _ in graph.dependencies:
        if (first := number[head.get(source, source)]) != (second := number[head.get(target, target)]):
            before[second].append(first)
    ops = [kernel.get(kept[at]) or graph.ops[kept[at]] for at in lowest_first_order(before, invert(before))]
    renamed = {graph.ops[member].name: kernel[first].name for member, first in head.items()}
    tensors: dict[tuple[str, str], str] = {}
    fresh, edges = UniqueNames(()), []
    for edge in graph.edges:
        if edge.source not in renamed and edge.target not in renamed:
            edges.append(edge)
        elif (start := renamed.get(edge.source, edge.source)) != (end := renamed.get(edge.target, edge.target)):
            tensor = edge.tensor
            if tensor is not None and edge.source in renamed:  # Two members may give their results one name.
                if (edge.source, tensor) not in tensors:
                    tensors[edge.source, tensor] = fresh.fresh(tensor)
                tensor = tensors[edge.source, tensor]
            edges.append(Edge(start, end, edge.size_bytes, tensor, edge.guessed))
    return replace(graph, ops=tuple(ops), edges=tuple(edges))


def relaxed_graph(prices: FusionCostModel, chains: Sequence[FusedOps]) -> Graph:
    """Give the ops every saving of fusion with no loss of overlap. No way to fuse them has a faster schedule.

    A fused kernel has one gap, so every member but the last is shortened by the gap that it would have.
    """
    ops, hardware = list(prices.graph.ops), prices.hardware
    gap_ns = math.ceil(hardware.kernel_gap_ns * max([1, *map(hardware.speed_of, hardware.devices)]))
    for chain in chains:
        for at, least in prices.least(chain).items():
            own, *modes = (Mode(max(0, mode.duration_ns - gap_ns * (at != chain[-1])), mode.demand) for mode in least)
            ops[at] = replace(ops[at], duration_ns=own.duration_ns, modes=tuple(modes))
    return replace(prices.graph, ops=tuple(ops), constraints=())


def _kernel(prices: FusionCostModel, chain: FusedOps, name: str) -> Op:
    """Make the fused op. It has no `work`: with one, its duration would be estimated afresh at each load."""
    ops = [prices.graph.ops[at] for at in chain]
    own, *modes = prices.fused(chain)
    return Op(
        name,
        own.duration_ns,
        own.demand,
        tuple(modes),
        type="Fused",
        stream=next((op.stream for op in ops if op.stream is not None), None),
        device=next((op.device for op in ops if op.device is not None), None),
        group=next((op.group for op in ops if op.group is not None), None),
        weight_bytes=sum(op.weight_bytes for op in ops),
        state_bytes=sum(op.state_bytes for op in ops),
        weights={weight: size for op in ops for weight, size in op.weights.items()},
        backward=ops[0].backward,
        collective=any(op.collective for op in ops),
        timing="estimated",
        origin=ops[0].name,
        limit_rule=("cap" if modes else "ignore") if all(op.limit_rule for op in ops) else None,
        launch_ns=max((op.launch_ns for op in ops if op.launch_ns is not None), default=None),
        sync=any(op.sync for op in ops),
        meta={"members": [op.name for op in ops]},
    )
