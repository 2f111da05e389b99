"""Rewrites a plan's events as GE makes them when control edges hold it to the plan's order, as under torchair.

GE gives every edge between two streams an event, and drops one only for another event between the same two streams.
So an edge that the plan orders through a third stream still costs a wait.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from streamplan.models.errors import InvalidPlanError
from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.placement import Placement
from streamplan.models.plan import Event, Plan
from streamplan.models.request import Capacity
from streamplan.models.simulator import replay

MAX_REPAIRS = 50


def with_direct_events(graph: Graph, hardware: Hardware, plan: Plan, capacity: Capacity) -> Plan:
    """The plan with the events that GE would make. One that has them already, or is not valid, is unchanged.

    The new waits delay some ops, which may then hold cores that another wants. Under `windows` that one waits for
    them, in place of queueing.
    """
    try:
        placement = Execution(Placement(graph, hardware, plan)).placement
        pairs = [*placement.events, *((edge.source, edge.target) for edge in graph.dependencies)]
        for _ in range(MAX_REPAIRS):
            if set(events := _uncovered(placement, pairs)) == set(placement.events):
                break
            names = ((graph.ops[record].name, graph.ops[wait].name) for record, wait in events)
            plan = replace(plan, events=tuple(Event(record, wait) for record, wait in names))
            placement = Placement(graph, hardware, plan)
            pairs = [*events, *(_releases(placement) if capacity == "windows" else ())]
    except InvalidPlanError:
        pass  # The checker says why.
    return plan


def _uncovered(placement: Placement, pairs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The pairs across streams, without those that another pair between the same two streams implies."""
    stream_of, device_of = placement.stream_of, placement.device_of
    position = {op: at for ops in placement.streams for at, op in enumerate(ops)}
    sources: dict[int, list[int]] = defaultdict(list)
    for source, target in pairs:
        if stream_of[source] != stream_of[target] and device_of[source] == device_of[target]:
            sources[target].append(source)
    events = []
    for ops in placement.streams:
        awaited: dict[int, int] = {}  # for each other stream, the last position on it that this one has waited for
        for op in ops:
            for source in sorted(sources.get(op, ()), key=position.__getitem__, reverse=True):
                if awaited.get(stream_of[source], -1) < position[source]:
                    awaited[stream_of[source]] = position[source]
                    events.append((source, op))
    return events


def _releases(placement: Placement) -> Iterator[tuple[int, int]]:
    """Pair each op that queues with an op whose end gave it its cores."""
    timeline, demand = replay(Execution(placement)), placement.demand
    ending: dict[int, list[int]] = defaultdict(list)
    for op, wanted in enumerate(demand):
        if wanted and timeline.start_ns[op] < timeline.finish_ns[op]:
            ending[timeline.finish_ns[op]].append(op)
    for op, wanted in enumerate(demand):
        if timeline.ready_ns[op] < timeline.start_ns[op]:
            holders = [other for other in ending[timeline.start_ns[op]] if wanted.keys() & demand[other].keys()]
            yield from ((holder, op) for holder in holders[:1])
