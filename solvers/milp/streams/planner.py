"""The method `milp` on one device: it chooses the models that the graph's size allows, and shares out the budget."""

from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule, one_stream
from streamplan.solvers.milp.backend.solver import find_solver
from streamplan.solvers.milp.streams.exact import add_exact_constraints, exact_size
from streamplan.solvers.milp.streams.exact_search import ExactSearch
from streamplan.solvers.milp.streams.neighbourhoods import slide_window, solve_relaxation
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.claims import breaks_constraints, claims_only_if_exact
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent
from streamplan.solvers.shared.order import PartialOrder

MAX_TINY_SIZE = 350
"""Up to this `exact_size`, the exact model needs no better start. Any 7 ops are within it."""
MAX_EXACT_SIZE = 1800
"""Up to this size it is the one that proves the bound. Any 12 ops are within it."""
MAX_LAST_RESORT_SIZE = 20_000
"""Up to this size it is tried when nothing else finds a plan, because only it counts events."""
MAX_RELAXED_PAIRS = 1000
"""With more unordered pairs than this, the relaxation of the whole graph proves nothing in seconds."""
RELAXATION_SHARE, WORK_PER_PAIR = 0.3, 3
"""That model gets this share of the budget, if the share pays for building it and solving its root."""
EXACT_SHARE = 0.7


@claims_only_if_exact
def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    find_solver(problem.solver)
    if problem.label_count > cap:
        return Proposal(impossible=f"the labels need {problem.label_count} streams, and the cap is {cap}")
    if not problem.size:
        return Proposal(one_stream(problem))
    cap = min(cap, problem.size)
    incumbent, graph = _first_plan(problem, cap, start, budget), PartialOrder.of_graph(problem)
    size, pairs = exact_size(graph), len(graph.unordered())
    can_relax = pairs <= MAX_RELAXED_PAIRS and RELAXATION_SHARE * budget.left >= WORK_PER_PAIR * pairs
    if size > MAX_TINY_SIZE:
        reserved_share = EXACT_SHARE if size <= MAX_EXACT_SIZE else RELAXATION_SHARE * can_relax
        slide_window(incumbent, cap, budget, reserve=budget.left * reserved_share)
    if budget.exhausted or incumbent.meets(budget.target_ns):
        return Proposal(incumbent.schedule)
    if size <= (MAX_EXACT_SIZE if incumbent.best else MAX_LAST_RESORT_SIZE):
        return _solve_exact_model(incumbent, cap, budget)
    bound_ns = solve_relaxation(incumbent, cap, budget) if can_relax else 0
    return Proposal(incumbent.schedule, bound_ns)


def _first_plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Incumbent:
    """Take the given start if it is valid, or else the better of greedy's plan and one stream for each label."""
    incumbent = Incumbent(problem)
    if start is None or start.stream_count > cap or not (incumbent.check_and_offer(start, budget) and incumbent.best):
        if schedule := greedy.plan(problem, cap, None, budget).schedule:
            incumbent.check_and_offer(schedule, budget)
        by_label = [0 if label == NO_LABEL else label for label in problem.labels]
        incumbent.check_and_offer(with_data_events(problem, range(problem.size), by_label, problem.fastest), budget)
    incumbent.search_if_none(cap, budget)
    return incumbent


def _solve_exact_model(incumbent: Incumbent, cap: int, budget: Budget) -> Proposal:
    v = StreamVariables.of_every_plan(incumbent.problem, cap, horizon_ns(incumbent, cap))
    add_exact_constraints(v, break_symmetry=True)
    search, start = ExactSearch(v, incumbent), incumbent.best
    search.minimise_makespan(budget)
    if search.impossible:
        return Proposal(impossible=_why_impossible(incumbent.problem, cap, budget))
    if incumbent.best is not start:  # The makespan alone does not penalise needless events.
        search.break_ties(budget.portion(min(budget.left / 4, 500)))
    return Proposal(incumbent.schedule, search.bound_ns)


def _why_impossible(problem: Problem, cap: int, budget: Budget) -> str:
    """Blame the labels and `max_events`: one stream needs no event, and enough events can order anything."""
    if problem.constraints:
        return breaks_constraints(cap)
    reason = f"max_events is {problem.hardware.max_events}, and the {problem.label_count} labelled streams need more"
    with_queueing = Incumbent(replace(problem, capacity="queue"))
    if problem.capacity != "queue" and not _solve_exact_model(with_queueing, cap, budget).impossible:
        return f"{reason} to order their edges and keep --capacity {problem.capacity}"
    return f"{reason} to order their edges"
