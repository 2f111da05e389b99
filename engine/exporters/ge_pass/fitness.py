"""Checks that a stream pass can make GE run a fixed-order plan as it was simulated."""

import warnings
from collections.abc import Iterator

from streamplan.exporters.ge_pass.assignment import subgraph_of
from streamplan.models.errors import InputError, StreamplanWarning, listing, quote
from streamplan.models.ge_stages import DYNAMIC, is_at_stream_pass
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.targets import has_switch, loose_collectives

_HOW = "compile with DUMP_GE_GRAPH=2 DUMP_GRAPH_LEVEL=3 and solve ge_proto_*_Build.txt"
_DYNAMIC = (
    "the graph has dynamic shapes, so GE skips the pass unless ENABLE_DYNAMIC_SHAPE_MULTI_STREAM=1 is set; "
    "set it both to dump and to compile, or compile with static shapes"
)


def require_applicable(graph: Graph, plan: Plan, force: bool) -> None:
    for obstacle, fix in _obstacles(graph, plan):
        if not force:
            raise InputError(f"{obstacle}; {fix}, or add --force")
        warnings.warn(obstacle, StreamplanWarning, stacklevel=2)
    if (graph.ge_stage or "").endswith(DYNAMIC):
        warnings.warn(_DYNAMIC, StreamplanWarning, stacklevel=2)


def _obstacles(graph: Graph, plan: Plan) -> Iterator[tuple[str, str]]:
    wanted = "the pass sees GE's graph at the stage RunCustomPass_BeforeAssignLogicStream, which Build keeps"
    if graph.ge_stage is None:
        yield f"{quote(graph.name)} is not from a GE dump, and {wanted}", _HOW
    elif not is_at_stream_pass(graph.ge_stage):
        yield f"the dump's stage is {quote(graph.ge_stage)}, and {wanted}", _HOW
    if inner := sorted(set(subgraph_of(graph).values())):
        obstacle = f"the pass leaves subgraphs alone, so the plan would not reach the ops of {listing(inner, most=4)}"
        yield obstacle, "compile with static shapes, for which GE makes one graph"
    if has_switch(graph):
        for number, stream in enumerate(plan.streams):
            if len({graph.ops[graph.index[name]].stream for name in stream.ops}) > 1:
                obstacle = f"GE starts labelled streams on a condition, and stream {number} also holds unlabelled ops"
                yield obstacle, "convert the dump, give every op a stream label, and solve that"
                break
    if pair := next(loose_collectives(graph, (stream.ops for stream in plan.streams)), None):
        obstacle = f"GE would not keep the collectives {listing(pair, ' and ')} in order, so ranks could deadlock"
        yield obstacle, "convert the dump, give the collectives one stream label, and solve that"
