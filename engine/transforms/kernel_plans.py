"""Restates a plan for compiled kernels in terms of the model's nodes."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan


def plan_for_nodes(graph: Graph, plan: Plan) -> Plan:
    """Put each kernel's nodes in its place, for a valid plan. Transfers are left out.

    A kernel that the compiler generated has no node. It goes, and every order that led through it stays.
    """
    nodes = {op.name: _nodes_of(op) for op in graph.ops}
    if all(own == [name] for name, own in nodes.items()):
        return plan
    lane = {name: number for number, stream in enumerate(plan.streams) for name in stream.ops}
    after = defaultdict(list)
    in_streams = [pair for stream in plan.streams for pair in pairwise(stream.ops)]
    for first, second in (*in_streams, *((event.record, event.wait) for event in plan.events)):
        after[first].append(second)
    events = []
    for record in (name for name in lane if nodes[name]):
        reached = list(dict.fromkeys(after[record]))
        for name in reached:  # The list grows.
            if not nodes[name]:
                reached.extend([other for other in after[name] if other not in reached])
            elif lane[name] != lane[record]:
                events.append(Event(nodes[record][-1], nodes[name][0]))
    return replace(
        plan,
        streams=tuple(replace(one, ops=tuple(n for op in one.ops for n in nodes[op])) for one in plan.streams),
        events=tuple(events),
        transfers=(),
        core_limits={node: limit for op, limit in plan.core_limits.items() for node in nodes[op]},
    )


def _nodes_of(op: Op) -> list[str]:
    nodes = op.meta.get("nodes") if op.timing == "measured" and isinstance(op.meta, dict) else None
    return [str(node) for node in nodes] if isinstance(nodes, list) else [op.name]
