"""The relaxation: modes, streams and free start times, with no events.

Every plan is a solution of it at its makespan before any slow-down, so its bound is valid. The reverse does not hold: a
plan cannot idle at will and pays for every wait. So a solution is only a proposal until it is decoded.
"""

from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.solvers.cpsat.streams import constraints
from streamplan.solvers.cpsat.streams.user_constraints import add_user_streams
from streamplan.solvers.cpsat.streams.variables import ScheduleVariables
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import edges_of

MAX_OPS_TO_BREAK_SYMMETRY = 40
"""Beyond this size, breaking symmetry costs the search for plans more than it saves the proof."""


def build_relaxation(problem: Problem, cap: int, horizon_ns: int, budget: Budget) -> ScheduleVariables:
    """Build it without the slow-down, against which idling at will would give the solver endless small gains."""
    if problem.hardware.scaled_slowdown:
        problem = replace(problem, hardware=replace(problem.hardware, overlap_slowdown=0))
    v = ScheduleVariables(problem, cap, horizon_ns, budget)
    constraints.add_times_and_pools(v)
    constraints.add_concurrency_limit(v)
    # Otherwise all streams are alike, and only their number matters.
    if problem.hand_over_ns or problem.label_count or problem.numbered.together or problem.numbered.apart:
        for op in v.model.within_budget(v.ops):
            constraints.add_stream_choice(v, op)
        if problem.size <= MAX_OPS_TO_BREAK_SYMMETRY:
            constraints.break_stream_symmetry(v)
        for op in v.model.within_budget(v.ops):
            add_stream_intervals(v, op)
        add_no_overlap_on_streams(v)
    for edge in v.model.within_budget(edges_of(problem)):
        constraints.add_precedence(v, *edge)
    add_user_streams(v)
    return v


def add_stream_intervals(v: ScheduleVariables, op: int) -> None:
    """An op holds its stream from its start to its end."""
    for stream, is_on in v.on_stream[op].items():
        name = name_of("holds_stream", op, stream)
        interval = v.model.new_optional_interval_var(v.start[op], v.duration[op], v.end[op], is_on, name)
        v.stream_intervals[stream].append(interval)


def add_no_overlap_on_streams(v: ScheduleVariables) -> None:
    """A stream runs one op at a time."""
    for intervals in v.stream_intervals:
        v.model.add_no_overlap(intervals)
