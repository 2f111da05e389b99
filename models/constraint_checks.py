"""Checks a plan against its graph's constraints."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise

from streamplan.models.constraints import Constraint
from streamplan.models.errors import InvalidPlanError
from streamplan.models.execution import Execution
from streamplan.models.placement import Placement
from streamplan.models.request import Capacity
from streamplan.models.simulator import Timeline
from streamplan.models.values import show_us

_IN_TURN = ("order", "no_overlap")


def require_constraints(execution: Execution, timeline: Timeline, capacity: Capacity) -> None:
    """Refuse a plan that breaks a constraint, naming the first and the ops that break it."""
    graph = execution.placement.graph
    for constraint in graph.constraints:
        ops = [graph.index[name] for name in constraint.ops]
        for breach in _breaches(constraint, ops, execution, timeline, capacity):
            raise InvalidPlanError(f"the constraint {constraint} is broken: {breach}")
    if len(execution.placement.streams_on) > 1:
        _require_edges_between_devices(execution.placement)


def _require_edges_between_devices(placement: Placement) -> None:
    """Refuse an order or an exclusion between two devices, unless the graph's edges give it. Nothing else would."""
    graph, device_of = placement.graph, placement.device_of
    sets = {one: [graph.index[name] for name in one.ops] for one in graph.constraints if one.kind in _IN_TURN}
    sets = {one: ops for one, ops in sets.items() if len({device_of[op] for op in ops}) > 1}
    if not sets:
        return
    bit = {op: 1 << at for at, op in enumerate({op for ops in sets.values() for op in ops})}
    rank, earlier = {op: at for at, op in enumerate(graph.order)}, [bit.get(op, 0) for op in range(len(device_of))]
    for source, target, _, _ in sorted(graph.dependencies, key=lambda edge: rank[edge.target]):
        earlier[target] |= earlier[source]
    for one, ops in sets.items():
        for first, second in (
            pairwise(ops) if one.kind == "order" else combinations(sorted(ops, key=rank.__getitem__), 2)
        ):
            if device_of[first] != device_of[second] and not earlier[second] & bit[first]:
                pair = f"{placement.name(first)} and {placement.name(second)}"
                raise InvalidPlanError(
                    f"the constraint {one} is broken: {pair} are on two devices, and no edges order them"
                )


def _breaches(
    constraint: Constraint, ops: Sequence[int], execution: Execution, timeline: Timeline, capacity: Capacity
) -> Iterator[str]:
    placement, start, finish = execution.placement, timeline.start_ns, timeline.finish_ns
    name, kind = placement.name, constraint.kind
    noun, place = ("stream", placement.stream_of) if "stream" in kind else ("device", placement.device_of)
    if kind in ("same_stream", "same_device"):
        apart = (op for op in ops if place[op] != place[ops[0]])
        yield from (f"{name(ops[0])} is on {noun} {place[ops[0]]}, and {name(op)} on {place[op]}" for op in apart)
    elif kind in ("different_streams", "different_devices"):
        shared = (pair for pair in pairwise(sorted(ops, key=place.__getitem__)) if place[pair[0]] == place[pair[1]])
        yield from (f"{name(first)} and {name(second)} are both on {noun} {place[first]}" for first, second in shared)
    elif kind == "order":
        yield from _unordered(ops, execution, timeline)
    elif kind == "no_overlap":
        in_turn = sorted((op for op in ops if placement.duration_ns[op]), key=start.__getitem__)
        for first, second in pairwise(in_turn):
            if start[second] < finish[first]:
                yield f"{name(second)} starts at {show_us(int(start[second]))}, while {name(first)} runs"
        if capacity == "strict":
            yield from _unordered(in_turn, execution, timeline)
    else:
        late = (op for op in ops if finish[op] > (constraint.by_ns or 0))
        yield from (f"{name(op)} finishes at {show_us(int(finish[op]))}" for op in late)


def _unordered(ops: Sequence[int], execution: Execution, timeline: Timeline) -> Iterator[str]:
    name = execution.placement.name
    for first, second in pairwise(ops):
        if not _leads_to(first, second, execution, timeline):
            yield f"nothing makes {name(second)} wait for {name(first)}"


def _leads_to(first: int, second: int, execution: Execution, timeline: Timeline) -> bool:
    """Search back from `second` through stream order, events and transfers, among tasks that end after `first`."""
    finish, seen, stack = timeline.finish_ns, {second}, [second]
    while stack:
        for task in execution.before[stack.pop()]:
            if task == first:
                return True
            if task not in seen and finish[task] >= finish[first]:
                seen.add(task)
                stack.append(task)
    return False
