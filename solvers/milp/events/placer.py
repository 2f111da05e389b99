"""Chooses the events for given streams: it solves the exact model with the streams, orders and modes as constants."""

from collections.abc import Iterator
from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.events import reduced_events, with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.solvers.milp.backend.solver import find_solver
from streamplan.solvers.milp.streams.exact import add_exact_constraints, exact_size
from streamplan.solvers.milp.streams.exact_search import ExactSearch
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.claims import NO_EVENTS_KEEP_CONSTRAINTS, claims_only_if_exact
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent, keeps_labels
from streamplan.solvers.shared.order import PartialOrder, edges_of, stream_arcs

MAX_OPS = 300
MAX_EXACT_SIZE = 30_000


@claims_only_if_exact
def place_events(problem: Problem, schedule: Schedule, budget: Budget) -> Proposal:
    """Place the events. Under `queue` the streams may come back renumbered, since their numbers settle ties."""
    find_solver(problem.solver)
    if problem.size > MAX_OPS:
        return Proposal()
    given = PartialOrder(problem.size, [*edges_of(problem), *stream_arcs(schedule)])
    if not given.is_acyclic:
        return Proposal(impossible="the order on the streams goes against the graph's edges")
    if not keeps_labels(problem, schedule):
        return Proposal(impossible="the streams do not keep the ops' labels")
    if problem.order == "fixed" or not problem.size:
        return _with_derived_events(problem, schedule, budget)
    return _solve(problem, schedule, given, budget) if exact_size(given) <= MAX_EXACT_SIZE else Proposal()


def _solve(problem: Problem, schedule: Schedule, given: PartialOrder, budget: Budget) -> Proposal:
    incumbent = Incumbent(problem)
    for start in _starts(problem, schedule, given, budget):
        incumbent.check_and_offer(start, budget)
    if budget.exhausted:
        return Proposal(incumbent.schedule)
    streams, modes = [[own] for own in schedule.stream], [[mode] for mode in schedule.mode]
    v = StreamVariables(problem, horizon_ns(incumbent, schedule.stream_count), given, streams, modes)
    add_exact_constraints(v, break_symmetry=False)
    search = ExactSearch(v, incumbent)
    search.minimise_makespan(budget)
    if search.impossible and problem.constraints:
        return Proposal(impossible=NO_EVENTS_KEEP_CONSTRAINTS)
    if search.impossible:
        capacity = f" and keep --capacity {problem.capacity}" * (problem.capacity != "queue" and bool(problem.pools))
        limit = problem.hardware.max_events
        return Proposal(impossible=f"max_events is {limit}, and these streams need more to order their edges{capacity}")
    search.break_ties(budget)
    return Proposal(incumbent.schedule, search.bound_ns)


def _with_derived_events(problem: Problem, schedule: Schedule, budget: Budget) -> Proposal:
    """Handle fixed order, in which the streams decide the events."""
    if any(first > second for first, second in stream_arcs(schedule)):
        return Proposal(impossible="the order on the streams is not the graph order, which --order fixed keeps")
    derived = with_data_events(problem, schedule.order, schedule.stream, schedule.mode)
    if not problem.size:
        return Proposal(derived)
    if timed := Incumbent(problem).check_and_offer(derived, budget):
        return Proposal(derived, timed.makespan_ns) if timed.keeps_constraints else Proposal()
    limit = problem.hardware.max_events
    return Proposal(impossible=f"max_events is {limit}, and --order fixed gives these streams {len(derived.events)}")


def _starts(problem: Problem, schedule: Schedule, given: PartialOrder, budget: Budget) -> Iterator[Schedule]:
    """Yield the schedule with its own events less the implied ones, with those of its edges, and with the decoder's."""
    hinted = PartialOrder(problem.size, [*given.covers, *schedule.events])
    order = hinted.topological if hinted.is_acyclic else given.topological
    schedule = replace(schedule, order=order)
    if hinted.is_acyclic:
        yield replace(schedule, events=reduced_events(problem.before, order, schedule.stream, schedule.events))
    yield replace(schedule, events=reduced_events(problem.before, order, schedule.stream))
    solution = StreamSolution(problem, schedule.stream_count, budget)
    solution.adopt(schedule)
    yield replace(schedule, events=reduced_events(problem.before, order, schedule.stream, solution.schedule().events))
