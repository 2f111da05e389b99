"""Improves the incumbent with the relaxation: a few ops at a time, or all at once for a bound."""

import random
from collections.abc import Collection
from itertools import permutations

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import NO_LABEL
from streamplan.solvers.milp.backend.model import total
from streamplan.solvers.milp.backend.result import MilpResult
from streamplan.solvers.milp.backend.solver import minimise
from streamplan.solvers.milp.streams.relaxation import add_relaxed_constraints
from streamplan.solvers.milp.streams.solutions import read_relaxed, warm_start
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent, TimedSchedule
from streamplan.solvers.shared.order import PartialOrder, edges_of
from streamplan.solvers.shared.symmetry import canonical_streams

MIN_WIDTH, MAX_WIDTH = 6, 14
WORK_PER_SOLVE = 400
MAX_NEW_STREAMS = 2
"""How many streams one neighbourhood may open."""


def slide_window(incumbent: Incumbent, cap: int, budget: Budget, reserve: float) -> None:
    """Slide a window over the ops by start time, and widen it after a pass that gains nothing.

    It stops when only `reserve` of the budget is left.
    """
    size, rng, width = incumbent.problem.size, random.Random(budget.seed), MIN_WIDTH
    while incumbent.best and width <= min(MAX_WIDTH, size - 1):
        before_ns = incumbent.best.makespan_ns
        for first in range(-rng.randrange(width // 2), size - width // 2, width - 2):
            if budget.left <= reserve or incumbent.meets(budget.target_ns):
                return
            by_start = sorted(range(size), key=incumbent.best.start_ns.__getitem__)
            v = build_neighbourhood(incumbent.best, cap, set(by_start[max(0, first) : first + width]))
            budget.spend(size / 2 + size**2 / 1000)
            portion = budget.portion(min(WORK_PER_SOLVE + 4 * size, budget.left - reserve))
            _solve(v, cap, incumbent, portion)
            if budget.work is not None:
                budget.spend(-portion.left)
        width += 0 if incumbent.best.makespan_ns < before_ns else 2


def solve_relaxation(incumbent: Incumbent, cap: int, budget: Budget) -> int:
    """Solve the relaxation of the whole problem, and return its bound in ns."""
    v = StreamVariables.of_every_plan(incumbent.problem, cap, horizon_ns(incumbent, cap))
    add_relaxed_constraints(v, break_symmetry=True)
    return v.scale.bound_ns(_solve(v, cap, incumbent, budget).bound)


def build_neighbourhood(timed: TimedSchedule, cap: int, free: Collection[int]) -> StreamVariables:
    """Build the relaxation in which only the `free` ops may change streams, modes and their order among themselves."""
    problem, schedule, ops = timed.problem, timed.schedule, range(timed.problem.size)
    stream, edges = canonical_streams(problem, schedule.stream), edges_of(problem)
    kept = [(a, b) for a, b in permutations(ops, 2) if not (a in free and b in free) and timed.ends_before(a, b)]
    anywhere = range(min(cap, schedule.stream_count + MAX_NEW_STREAMS))
    streams = [anywhere if op in free and problem.labels[op] == NO_LABEL else [stream[op]] for op in ops]
    modes = [range(len(problem.modes[op])) if op in free else [schedule.mode[op]] for op in ops]
    v = StreamVariables(problem, timed.makespan_ns, PartialOrder(problem.size, [*kept, *edges]), streams, modes)
    add_relaxed_constraints(v, break_symmetry=False)
    if problem.hardware.max_events is not None:
        spare_events = problem.hardware.max_events - len(schedule.events)
        _limit_crossings(v, sum(stream[a] != stream[b] for a, b in edges) + spare_events)
    return v


def _limit_crossings(v: StreamVariables, limit: int) -> None:
    """A guess that keeps proposals near `max_events`: each further edge between streams takes one more event.

    It may cut off valid plans, which is harmless since a neighbourhood proves no bound.
    """
    v.model.add(total(1 - v.together(*edge) for edge in edges_of(v.problem)) <= limit)


def _solve(v: StreamVariables, cap: int, incumbent: Incumbent, budget: Budget) -> MilpResult:
    """Solve, and offer the plans that the last solutions decode to. An equal plan replaces the incumbent."""
    problem = v.problem
    result = minimise(v.model.lp, budget, problem.solver, warm_start(v, incumbent.best))
    solution = StreamSolution(problem, cap, budget)
    for values in result.solutions[-10:]:
        proposal = read_relaxed(v, values)
        if problem.capacity == "queue":
            plain = with_data_events(problem, proposal.order, proposal.stream, proposal.mode)
            incumbent.check_and_offer(plain, budget, wins_ties=True)
        if problem.order == "free":
            solution.adopt(proposal)
            incumbent.check_and_offer(solution.schedule(), budget, wins_ties=True)
    return result
