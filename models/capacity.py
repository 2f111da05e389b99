"""Checks a plan's capacity promise: no pool overflows in its timeline (`windows`), or in any timeline (`strict`)."""

from streamplan.models.errors import InvalidPlanError, listing, quote
from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline
from streamplan.models.values import show_us


def require_windows(execution: Execution, timeline: Timeline) -> None:
    """Refuse a plan in which an op queues, naming the first window that overflows."""
    if not timeline.queued_ns:
        return
    placement, ready, start, finish = execution.placement, timeline.ready_ns, timeline.start_ns, timeline.finish_ns
    if placement.hardware.shared_pools:
        _refuse_short_start(execution, timeline)
    now, late = min((ready[op], op) for op in range(execution.op_count) if start[op] > ready[op])
    device = placement.device_of[late]
    running = [
        op for op in range(execution.op_count) if placement.device_of[op] == device and start[op] <= now < finish[op]
    ]
    for pool in placement.demand[late]:
        holders = [op for op in [*running, late] if pool in placement.demand[op]]
        wanted, size = sum(placement.demand[op][pool] for op in holders), placement.hardware.resources_on(device)[pool]
        if wanted > size:
            names = listing([placement.graph.ops[op].name for op in holders])
            raise InvalidPlanError(
                f"pool {quote(pool)} of device {device} overflows from {show_us(now)} to {show_us(start[late])}: "
                f"{names} demand {wanted} of {size}, so {placement.name(late)} queues"
            )


def _refuse_short_start(execution: Execution, timeline: Timeline) -> None:
    """Refuse the first op that starts on fewer units of a shared pool than it demands."""
    placement = execution.placement
    for pool in placement.hardware.shared_pools:
        holders = [op for op, demand in enumerate(placement.demand) if pool in demand]
        changes = [(timeline.start_ns[op], True, op) for op in holders]
        running: dict[int, dict[int, int]] = {device: {} for device in placement.streams_on}
        for now, starts, op in sorted(changes + [(timeline.finish_ns[op], False, op) for op in holders]):
            held = running[device := placement.device_of[op]]
            if not starts:
                del held[op]
                continue
            held[op] = placement.demand[op][pool]
            if (wanted := sum(held.values())) > (size := placement.hardware.resources_on(device)[pool]):
                names = listing([placement.graph.ops[other].name for other in held])
                raise InvalidPlanError(
                    f"pool {quote(pool)} of device {device} overflows at {show_us(now)}: "
                    f"{names} demand {wanted} of {size}, so one starts on fewer than it demands"
                )


def require_strict(execution: Execution) -> None:
    """Refuse a plan that leaves unordered some ops which together exceed a pool."""
    placement = execution.placement
    for device in placement.streams_on:
        for pool, size in placement.hardware.resources_on(device).items():
            weight = {
                op: demand[pool]
                for op, demand in enumerate(placement.demand)
                if pool in demand and placement.device_of[op] == device
            }
            if sum(max((weight.get(op, 0) for op in ops), default=0) for ops in placement.streams) <= size:
                continue
            ops = _heaviest_unordered(execution, weight)
            if (wanted := sum(weight[op] for op in ops)) > size:
                names = listing([placement.graph.ops[op].name for op in ops])
                raise InvalidPlanError(
                    f"pool {quote(pool)} of device {device} can overflow: "
                    f"nothing orders {names}, which demand {wanted} of {size}"
                )


def _heaviest_unordered(execution: Execution, weight: dict[int, int]) -> list[int]:
    """The heaviest antichain, read off the minimum cut of a network in which ops pass their units on to later ops."""
    from ortools.graph.python.max_flow import SimpleMaxFlow

    size = len(execution.before)  # a task is entered at its own number and left at that plus `size`
    source, sink, unlimited = 2 * size, 2 * size + 1, sum(weight.values()) + 1
    network = SimpleMaxFlow()
    for task, earlier in enumerate(execution.before):
        network.add_arc_with_capacity(task, task + size, unlimited)
        for other in earlier:
            network.add_arc_with_capacity(other + size, task, unlimited)
    for op, held in weight.items():
        network.add_arc_with_capacity(source, op + size, held)
        network.add_arc_with_capacity(op, sink, held)
    network.solve(source, sink)
    source_side = set(network.get_source_side_min_cut())
    return [op for op in weight if op + size in source_side and op not in source_side]
