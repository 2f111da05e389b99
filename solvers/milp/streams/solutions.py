"""Translates between schedules and the variables' values: warm starts in one direction, solutions in the other."""

from collections.abc import Mapping

from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.milp.backend.model import StartValues, Term, by_name, choosing, value
from streamplan.solvers.milp.backend.result import Values
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.incumbent import TimedSchedule
from streamplan.solvers.shared.order import PartialOrder
from streamplan.solvers.shared.symmetry import canonical_streams


def warm_start(v: StreamVariables, timed: TimedSchedule | None) -> Values:
    """Return the value that each integer variable has in a schedule. The solver works out the others."""
    return {**by_name(_choices(v, timed)), **by_name(_orders_and_queues(v, timed))} if timed else {}


def read_exact(v: StreamVariables, values: Values) -> Schedule | None:
    """Read a solution of the exact model. Return None if rounding has left a cycle in its order."""
    stream, modes = _read_choices(v, values)
    if v.problem.order == "fixed":
        return with_data_events(v.problem, v.ops, stream, modes)
    order = PartialOrder(v.problem.size, (pair for pair, ordered in v.ordered.items() if value(ordered, values) > 0.5))
    events = [(first, second) for first, second in order.covers if stream[first] != stream[second]]
    return Schedule(order.topological, stream, modes, events) if order.is_acyclic else None


def read_relaxed(v: StreamVariables, values: Values) -> Schedule:
    """Read the order, streams and modes of a solution of the relaxation. It has no events."""
    stream, modes = _read_choices(v, values)
    keys: list[tuple[float, bool]] = []
    for op, earlier in enumerate(v.problem.before):
        own = round(value(v.start[op], values), 3), v.problem.modes[op][modes[op]].duration_ns > 0
        keys.append(max([own, *(keys[other] for other in earlier)]))  # No rounding may reverse an edge.
    return Schedule(sorted(v.ops, key=keys.__getitem__), stream, modes, ())


def _read_choices(v: StreamVariables, values: Values) -> tuple[list[int], list[int]]:
    def chosen(binaries: Mapping[int, Term]) -> int:
        return max(binaries, key=lambda choice: value(binaries[choice], values))

    return list(map(chosen, v.on_stream)), list(map(chosen, v.in_mode))


def _choices(v: StreamVariables, timed: TimedSchedule) -> StartValues:
    stream = canonical_streams(v.problem, timed.schedule.stream)
    for op in v.ops:
        yield from choosing(v.on_stream[op], stream[op])
        yield from choosing(v.in_mode[op], timed.schedule.mode[op])
    yield from ((is_used, own in stream) for own, is_used in v.is_used.items())
    yield from ((binary, timed.ends_before(*pair)) for pair, binary in v.ends_before.items())
    if v.scale.is_integral:
        yield v.makespan, int(v.scale(timed.makespan_ns))


def _orders_and_queues(v: StreamVariables, timed: TimedSchedule) -> StartValues:
    def runs_at_ready(other: int, op: int) -> bool:
        return timed.start_ns[other] <= timed.ready_ns[op] < timed.freed_ns[other]

    if v.problem.order == "free":  # Under fixed order these follow from the streams.
        yield from ((ordered, timed.order.has(*pair)) for pair, ordered in v.ordered.items())
        yield from ((event, pair in timed.schedule.events) for pair, event in v.event.items())
    for op, causes in v.released_by.items():
        # Of equal arrivals the last in the order is the cause, because no op lies between it and this one.
        arrivals = [(time_ns, timed.order.topological.index(other), other) for time_ns, other in timed.arrivals[op]]
        yield from choosing(causes, max(arrivals)[2] if arrivals else op)
    yield from ((binary, runs_at_ready(*pair)) for pair, binary in v.runs_at_ready.items())
    for (op, pool), is_short in v.is_short.items():
        demand = sum(timed.modes[other].demand[pool] for other in v.ops if other == op or runs_at_ready(other, op))
        yield is_short, demand > v.problem.pool_sizes[pool]
