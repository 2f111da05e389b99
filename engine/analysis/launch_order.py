"""Computes the order in which one host thread launches a plan's ops."""

from itertools import pairwise

from streamplan.models.errors import InvalidPlanError
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan
from streamplan.models.topology import invert, lowest_first_order


def launch_order(graph: Graph, plan: Plan) -> list[int]:
    """Sort the ops by their earliest start with free events, so that no stream runs dry while another is filled."""
    pairs = [(event.record, event.wait) for event in plan.events]
    pairs += [pair for stream in plan.streams for pair in pairwise(stream.ops)]
    before: list[list[int]] = [[] for _ in graph.ops]
    for first, second in pairs:
        before[graph.index[second]].append(graph.index[first])
    for dependency in graph.dependencies:
        if dependency.source not in graph.streamless:
            before[dependency.target].append(dependency.source)
    order = lowest_first_order(before, invert(before))
    if len(order) < len(before):
        raise InvalidPlanError("the plan's order and events have a cycle; run streamplan check on it")
    start_ns = [0] * len(before)
    for at in order:
        start_ns[at] = max((start_ns[other] + graph.ops[other].duration_ns for other in before[at]), default=0)
    return sorted(order, key=start_ns.__getitem__)
