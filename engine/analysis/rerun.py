"""Makes changed copies of a plan's execution, for the simulator to score: other durations, hardware or events."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise

from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.simulator import replay
from streamplan.models.throughput import loads
from streamplan.models.topology import invert

Pair = tuple[int, int]


def value_ns(execution: Execution, throughput: bool) -> int:
    """Score an execution: its period under the throughput objective, else its makespan."""
    return loads(execution).period_ns if throughput else replay(execution).makespan_ns


def varied(
    execution: Execution,
    *,
    hardware: Hardware | None = None,
    duration_ns: Sequence[int] | None = None,
    demand: Sequence[Mapping[str, int]] | None = None,
) -> Execution:
    """Copy an execution with other hardware, op durations or demands. The order and the transfers' times stay."""
    changed = copy(execution)
    changed.placement = copy(execution.placement)
    if hardware is not None:
        changed.placement.hardware = hardware
    if duration_ns is not None:
        changed.duration_ns = [*duration_ns, *execution.duration_ns[execution.op_count :]]
    if demand is not None:
        changed.placement.demand = list(demand)
    return changed


def order_without_events(execution: Execution, transfers: bool = True) -> list[list[int]]:
    """List each task's predecessors by stream order and, if asked, by transfers."""
    ops = execution.op_count
    before = [
        [other for other in earlier if transfers and (task >= ops or other >= ops)]
        for task, earlier in enumerate(execution.before)
    ]
    for stream in execution.placement.streams:
        for first, second in pairwise(stream):
            before[second].append(first)
    return before


def with_events(execution: Execution, events: Iterable[Pair], transfers: bool = True) -> Execution:
    """Copy an execution with the same streams and other events.

    Without transfers nothing is sent, and events may join devices.
    """
    changed = varied(execution)
    changed.placement.events = list(events)
    changed.before = order_without_events(execution, transfers)
    for record, wait in changed.placement.events:
        changed.before[wait].append(record)
    changed.after = invert(changed.before)
    if not transfers:
        changed.duration_ns = [*execution.duration_ns[: execution.op_count], *(0 for _ in execution.transfer_bytes)]
        changed.placement.graph = Graph(())  # The period prices sends from the graph's edges.
    return changed


def unordered(execution: Execution) -> Execution:
    """Copy an execution as if each op had a stream of its own, and streams and events were free.

    Devices and transfers stay.
    """
    hardware, ops = execution.placement.hardware, execution.op_count
    changed = varied(execution, hardware=replace(hardware, event_latency_ns=0, event_wait_ns=0, stream_overhead_ns=0))
    changed.before = [[other for other in row if max(task, other) >= ops] for task, row in enumerate(execution.before)]
    for source, target, _, _ in execution.placement.dependencies:
        changed.before[target].append(source)
    changed.after = invert(changed.before)
    return changed


def crossing_edges(execution: Execution, between_devices: bool = False) -> list[Pair]:
    """List the edges that cross the streams of one device and, if asked, those that cross devices."""
    stream_of, device_of = execution.placement.stream_of, execution.placement.device_of
    pairs = (
        (source, target)
        for source, target, _, _ in execution.placement.dependencies
        if stream_of[source] != stream_of[target] and (between_devices or device_of[source] == device_of[target])
    )
    return list(dict.fromkeys(pairs))
