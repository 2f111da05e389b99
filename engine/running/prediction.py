"""Checks and simulates a plan on a graph of its model, which need not be the graph that it was solved for."""

from collections.abc import Collection
from dataclasses import replace

from streamplan.models.checker import Verdict, check_plan
from streamplan.models.errors import InvalidPlanError, quote
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op
from streamplan.models.plan import Plan


def require_runnable(graph: Graph, plan: Plan) -> None:
    """Check the plan against the rules of order, which hold whatever the durations and the hardware."""
    bare = replace(graph, ops=tuple(Op(op.name, 0, collective=op.collective) for op in graph.ops))
    simulate(bare, Hardware(link=Link(1)), plan, essential_ops(graph))


def essential_ops(graph: Graph) -> set[str]:
    """Name the ops that every plan must hold. In a profile, any op may be one that the model can fold."""
    return {op.name for op in graph.ops if op.timing != "measured"}


def simulate(graph: Graph, hardware: Hardware, plan: Plan, essential: Collection[str]) -> Verdict:
    """Predict the plan's run, in which ops may queue for cores. Raises `InvalidPlanError`."""
    fitted = _with_ops_of(plan, graph.untimed(), {*essential, *(name for one in graph.constraints for name in one.ops)})
    if not (verdict := check_plan(fitted, _with_exclusive_links_of(plan, hardware), plan)):
        raise InvalidPlanError(f"the plan is not valid for {quote(graph.name)}: {verdict.reason}")
    return verdict


def _with_ops_of(plan: Plan, graph: Graph, essential: Collection[str]) -> Graph:
    """Give the graph the plan's set of ops.

    An estimate folds the nodes that depend only on weights and shapes, and a profile keeps those that ran.
    Such nodes are not `essential`. They go if the plan lacks them, and come in at no cost if the graph does.
    """
    planned = dict.fromkeys(name for stream in plan.streams for name in stream.ops)
    added = [Op(name, 0) for name in planned if name not in graph.index]
    ops = [op for op in graph.ops if op.name in planned or op.name in essential]
    names = {op.name for op in (*ops, *added)}
    sent = {pair for transfer in plan.transfers for pair in transfer.edges}
    edges = [edge for edge in graph.edges if edge.source in names and edge.target in names]
    edges += [Edge(*pair) for pair in sorted(sent) if names.issuperset(pair) and not graph.index.keys() >= set(pair)]
    return replace(graph, ops=(*ops, *added), edges=tuple(edges))


def _with_exclusive_links_of(plan: Plan, hardware: Hardware) -> Hardware:
    """Make each link exclusive just where the plan's own hardware does, since a run follows that."""
    links = dict(hardware.links)
    for ends in {(transfer.source, transfer.target) for transfer in plan.transfers}:
        if plan.hardware and (own := plan.hardware.link_between(*ends)) and (link := hardware.link_between(*ends)):
            links[ends] = replace(link, exclusive=own.exclusive)
    return replace(hardware, links=links)
