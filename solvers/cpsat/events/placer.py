"""Chooses the events for given streams: least makespan, and then fewest events."""

import heapq
from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.events.given_streams import GivenStreams
from streamplan.solvers.cpsat.events.vector_clocks import VectorClockModel
from streamplan.solvers.cpsat.streams.exact_search import ExactSearch
from streamplan.solvers.shared.claims import NO_EVENTS_KEEP_CONSTRAINTS, claims_only_if_exact
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent
from streamplan.solvers.shared.order import Pair

MAX_OPS, MAX_STREAMS = 1000, 32
ENTRIES_PER_WORK, MAX_ENTRIES = 1.5, 100_000
"""An entry is one candidate event on one stream's clock."""
MAKESPAN_SHARE = 0.8
"""The rest of the budget is kept for removing events."""


@claims_only_if_exact
def place_events(problem: Problem, schedule: Schedule, budget: Budget) -> Proposal:
    """Place the events. Under `queue` the streams may come back renumbered, since their numbers settle ties."""
    if problem.order == "fixed" or schedule.stream_count == 1:
        return _with_derived_events(problem, schedule, budget)
    if problem.size > MAX_OPS or schedule.stream_count > MAX_STREAMS:
        return Proposal()
    incumbent = Incumbent(problem)

    def repair(broken: Schedule) -> None:
        """Let the decoder add the events that capacity needs."""
        solution = StreamSolution(problem, broken.stream_count, budget)
        solution.adopt(broken)
        incumbent.complete_and_offer(replace(broken, events=solution.schedule().events), budget)

    incumbent.complete_and_offer(schedule, budget)
    incumbent.complete_and_offer(replace(schedule, events=()), budget)
    repair(schedule)
    given, horizon = GivenStreams(problem, schedule), horizon_ns(incumbent, schedule.stream_count)
    candidates = list(given.candidates(horizon))
    kept = _affordable(candidates, given, incumbent.schedule, budget)
    try:
        search = ExactSearch(VectorClockModel(given, kept, horizon, budget), incumbent, budget, repair)
    except TooLargeError:
        return Proposal(incumbent.schedule)
    bound_ns = search.minimise_makespan(budget.target_ns, budget.left * (MAKESPAN_SHARE if incumbent.best else 1))
    search.break_ties()
    if len(kept) < len(candidates):
        return Proposal(incumbent.schedule)
    return Proposal(incumbent.schedule, bound_ns, _why_impossible(problem) if search.impossible else None)


def _with_derived_events(problem: Problem, schedule: Schedule, budget: Budget) -> Proposal:
    """Handle the cases in which the streams decide the events, so that only their numbering is left to choose."""
    incumbent, derived = Incumbent(problem), with_data_events(problem, schedule.order, schedule.stream, schedule.mode)
    all_were_timed = incumbent.offer_every_numbering(derived, budget)
    if incumbent.best is None:
        return Proposal(impossible=_why_impossible(problem))
    return Proposal(incumbent.schedule, incumbent.best.makespan_ns if all_were_timed else 0)


def _affordable(candidates: list[Pair], given: GivenStreams, best: Schedule | None, budget: Budget) -> list[Pair]:
    """Keep what the budget covers: the events in use, and then those whose record ends near their wait's start."""
    count = int(min(MAX_ENTRIES, budget.left * ENTRIES_PER_WORK) / len(given.ops))
    if len(candidates) <= count:
        return candidates
    times = times_of(given.problem, best or replace(given.schedule, events=given.data_events), may_share=False)
    start = times.start_ns if times else given.head_ns
    nearest = heapq.nsmallest(
        count, candidates, key=lambda pair: abs(start[pair[1]] - start[pair[0]] - given.duration_ns[pair[0]])
    )
    return sorted({*nearest, *given.data_events, *(best.events if best else ())})


def _why_impossible(problem: Problem) -> str:
    """Blame `max_events`, since enough events can order anything."""
    if problem.constraints:
        return NO_EVENTS_KEEP_CONSTRAINTS
    also = f" and keep {problem.capacity} capacity" if problem.capacity != "queue" and problem.pools else ""
    return (
        f"to order their edges{also}, these streams need more events than max_events, "
        f"which is {problem.hardware.max_events}; raise it or merge streams"
    )
