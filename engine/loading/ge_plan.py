"""Rebuilds the plan that GE made for a compiled dump, from its stream ids and its Send and Recv nodes."""

from collections import defaultdict
from dataclasses import replace

from streamplan.heuristics.structure.events import fixed_order_events, reduced_events
from streamplan.heuristics.structure.given import schedule_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.importers.ge.dump import GeDump
from streamplan.importers.ge.streams import NO_STREAM, logical_streams
from streamplan.models.errors import InvalidPlanError
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Event, Plan, Stream
from streamplan.models.request import Request


def plan_of(dump: GeDump) -> Plan:
    """Return GE's streams and events. A node that has no stream is listed on the first, where it costs nothing."""
    stream = logical_streams(dump.flat.nodes)
    graph = dump.build({})
    problem = Problem.of(graph, Hardware(), Request(capacity="queue"))
    ops_on: dict[int, list[str]] = defaultdict(list)
    stream.update((graph.ops[at].name, NO_STREAM) for at in graph.streamless)
    first = min((at for at in stream.values() if at >= 0), default=0)
    for name in problem.names:
        stream[name] = max(stream[name], first)
        ops_on[stream[name]].append(name)
    own = {pair: None for pair in dump.flat.events if stream[pair[0]] != stream[pair[1]]}
    if not dump.flat.events:  # The dump is from before GE adds them.
        derived = fixed_order_events(problem, [stream[name] for name in problem.names])
        own = {(problem.names[record], problem.names[wait]): None for record, wait in derived}
    plan = Plan(tuple(Stream(tuple(ops_on[at])) for at in sorted(ops_on)), tuple(Event(*pair) for pair in own))
    try:
        schedule = schedule_of(problem, plan)
    except InvalidPlanError:
        return plan
    needed = reduced_events(problem.before, schedule.order, schedule.stream, schedule.events)
    own.update(dict.fromkeys((problem.names[record], problem.names[wait]) for record, wait in needed))
    return replace(plan, events=tuple(Event(*pair) for pair in own))
