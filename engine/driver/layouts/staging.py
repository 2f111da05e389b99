"""Cuts a layout's layers into stages by the dynamic program, and makes the plan of one rank of each."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.stages.chain import Chain, Split
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout
from streamplan.models.plan import Plan
from streamplan.models.request import Request
from streamplan.transforms.sharding.ranks import Ranks


def unstaged(layers: int, *, tensor: int, pipeline: int, expert: int = 1, data: int = 1) -> Layout:
    """Return a layout with even stages, to stand for its sizes until the stages are cut."""
    stages = tuple((layers + stage) // pipeline for stage in range(pipeline))
    return Layout(layers=stages, tensor=tensor, pipeline=pipeline, expert=expert, data=data)


def splits_of(graph: Graph, hardware: Hardware, request: Request, devices: Sequence[int]) -> Iterator[Split]:
    """Yield the best split of the graph's units over the first device, the first two, and so on, where one fits."""
    problem = MappingProblem.of(graph, hardware, request, devices)
    return Chain(problem).splits(problem.devices, dict(enumerate(problem.memory_bytes)))


def staged(ranks: Ranks, layout: Layout, split: Split) -> Layout:
    """Return the layout with the split's stages."""
    layers = (sum(len(unit.names) for unit in ranks.units[first:end]) for first, end in pairwise(split.cuts))
    return replace(layout, pipeline=len(split.devices), layers=tuple(layers))


def plan_of(ranks: Ranks, layout: Layout) -> Plan:
    """Return the plan for `ranks.graph_of(layout)`: one stream for each stage, on its first device."""
    of_layer = [stage for stage, count in enumerate(layout.layers) for _ in range(count)]
    stage_of, layer = dict[str | None, int](), 0
    for unit in ranks.units:
        stage_of.update(dict.fromkeys(unit.ops, of_layer[layer]))
        layer += len(unit.names)
    problem = MappingProblem.of(ranks.graph_of(layout), ranks.hardware, Request(), layout.first_ranks)
    stages = [stage_of[op.name if op.name in stage_of else op.origin] for op in problem.ops]
    return replace(Mapping(range(problem.size), stages).to_plan(problem), layout=layout)
