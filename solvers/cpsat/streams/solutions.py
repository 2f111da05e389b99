"""Translates between schedules and the variables' values: hints in one direction, solutions in the other."""

from collections.abc import Iterator

from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.cpsat.backend.model import Literal
from streamplan.solvers.cpsat.backend.solver import Solution
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.incumbent import TimedSchedule
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.symmetry import canonical_streams


def hint_values(v: ScheduleVariables, timed: TimedSchedule) -> Iterator[tuple[Literal, int]]:
    """Yield the value that each variable of the relaxation has in a schedule."""
    schedule, stream = timed.schedule, canonical_streams(v.problem, timed.schedule.stream)
    yield v.model.true, 1
    yield v.stream_count, schedule.stream_count
    yield v.makespan, v.units(timed.makespan_ns)
    for op, in_mode in v.in_mode.items():
        start, end = v.units(timed.start_ns[op]), v.units(timed.end_ns[op])
        yield from ((v.start[op], start), (v.duration[op], end - start), (v.end[op], end))
        if len(in_mode) > 1:
            yield from ((literal, mode == schedule.mode[op]) for mode, literal in enumerate(in_mode))
    for op, row in v.on_stream.items():
        yield from ((is_on, own == stream[op]) for own, is_on in row.items())
    yield from ((apart, stream[a] != stream[b]) for (a, b), apart in v.on_different_streams.items())


def chosen_literals(v: ScheduleVariables, schedule: Schedule) -> list[Literal]:
    """List the literals that give each op its mode and its stream, and that say which events there are."""
    events, stream = set(schedule.events), canonical_streams(v.problem, schedule.stream)
    return [
        *(in_mode[schedule.mode[op]] for op, in_mode in v.in_mode.items() if len(in_mode) > 1),
        *(event if pair in events else ~event for pair, event in v.event.items()),
        *(row[stream[op]] for op, row in v.on_stream.items()),
    ]


def read_schedule(v: ScheduleVariables, solution: Solution) -> Schedule:
    """Read a solution's streams, modes and events, with the ops in the order of their times."""
    spans = sorted((solution.value(v.start[op]), solution.value(v.end[op]), op) for op in v.ops)
    modes = [next(at for at, chosen in enumerate(v.in_mode[op]) if solution.boolean_value(chosen)) for op in v.ops]
    stream = [next(own for own, is_on in row.items() if solution.boolean_value(is_on)) for row in v.on_stream.values()]
    if not stream:  # The model only counts streams, so each op takes the first that is free.
        stream, free_at = [0] * v.problem.size, [0] * solution.value(v.stream_count)
        for start, end, op in spans:
            stream[op] = next((own for own, free in enumerate(free_at) if free <= start), 0)
            free_at[stream[op]] = max(end, free_at[stream[op]])
    return Schedule([op for _, _, op in spans], stream, modes, read_events(v, solution))


def read_events(v: ScheduleVariables, solution: Solution) -> list[Pair]:
    return [pair for pair, event in v.event.items() if solution.boolean_value(event)]
