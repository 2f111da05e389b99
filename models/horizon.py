"""Checks that every time in any plan of a graph stays inside the planners' 64-bit integers."""

from operator import itemgetter

from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_HORIZON_NS


def require_countable(graph: Graph, hardware: Hardware) -> None:
    """Refuse a graph whose longest plan could pass `MAX_HORIZON_NS`.

    On one device no plan outlasts this: each op in its slowest mode, after an event, on a stream of its own.
    """
    slowest = min(hardware.devices, key=hardware.speed_of, default=0)
    work_ns = sum(max(op.modes_on({}), key=itemgetter(0))[0] if op.modes else op.duration_ns for op in graph.ops)
    ops, edges = len(graph.ops), len(graph.edges)
    events_ns = ops * (hardware.event_latency_ns + hardware.stream_overhead_ns) + (ops + edges) * hardware.event_wait_ns
    name = quote(hardware.name)
    for time_ns, culprit, fix in (
        (work_ns, "in their slowest modes", "check the unit of the modes' durations"),
        (hardware.duration_on(slowest, work_ns), f"on device {slowest} of {name}", "check its speed"),
        (events_ns, f"with the costs of events and streams of {name}", "check their unit"),
    ):
        if time_ns > MAX_HORIZON_NS:
            raise InputError(f"{culprit}, the ops could take more than {MAX_HORIZON_NS:.0e} ns, the limit; {fix}")
