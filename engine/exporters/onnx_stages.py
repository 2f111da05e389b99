"""Cuts a plan over several devices into stages: sub-models that each need all their inputs before they start."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import NamedTuple

import networkx as nx

from streamplan.importers.onnx_model.split import Splitter
from streamplan.models.plan import Plan

_Edges = list[tuple[int, int]]


class OnnxStage(NamedTuple):
    device: int
    nodes: list[int]


def stages_of(splitter: Splitter, plan: Plan) -> list[OnnxStage]:
    """List the stages in an order that can run. A device has one, unless data that leaves it comes back."""
    devices = {at: stream.device for stream in plan.streams for at in splitter.positions(stream.ops)}
    splitter.require_whole(devices)
    beside = _shape_nodes(splitter, devices)
    flow = nx.DiGraph(_data_edges(splitter, devices))
    flow.add_nodes_from(devices)
    ordered = flow.copy()
    for ops in (*(stream.ops for stream in plan.streams), *((event.record, event.wait) for event in plan.events)):
        ordered.add_edges_from(pairwise(splitter.positions(ops)))
    if nx.is_directed_acyclic_graph(ordered):  # Not if an op is planned before a tensor whose shape it needs.
        flow = ordered
    traffic = nx.DiGraph([(devices[first], devices[second]) for first, second in flow.edges])
    traffic.add_nodes_from(devices.values())
    components = nx.condensation(traffic)
    ranks = {component: rank for rank, component in enumerate(nx.topological_sort(components))}
    rank = {device: ranks[component] for device, component in components.graph["mapping"].items()}
    crossings: dict[int, int] = {}
    for at in nx.topological_sort(flow):
        in_component = (other for other in flow.predecessors(at) if rank[devices[other]] == rank[devices[at]])
        crossings[at] = max((crossings[other] + (devices[other] != devices[at]) for other in in_component), default=0)
    members: dict[tuple[int, int, int], list[int]] = defaultdict(list)
    for at in sorted((*devices, *beside)):
        op = beside.get(at, at)
        members[rank[devices[op]], crossings[op], devices[op]].append(at)
    return [OnnxStage(key[-1], members[key]) for key in sorted(members)]


def _shape_nodes(splitter: Splitter, devices: Mapping[int, int]) -> dict[int, int]:
    """Place each Shape or Size that is no op beside the op that makes its tensor, so that only the result is sent."""
    beside = {}
    for at, node in enumerate(splitter.source.nodes):
        if at not in devices and node.type in ("Shape", "Size") and node.inputs:
            maker = splitter.maker.get(node.inputs[0], -1)
            if maker in devices:
                beside[at] = maker
    return beside


def _data_edges(splitter: Splitter, devices: Mapping[int, int]) -> _Edges:
    """List the data edges between ops, also those through folded nodes."""
    edges: _Edges = []
    behind: list[Iterable[int]] = []
    for at, node in enumerate(splitter.source.nodes):
        sources = {op for name in node.inputs if name in splitter.maker for op in behind[splitter.maker[name]]}
        if at in devices:
            edges += [(op, at) for op in sorted(sources)]
        behind.append((at,) if at in devices else sources)
    return edges
