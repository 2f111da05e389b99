"""What is particular to CP-SAT's stream planner: hints, budgets, and sizes beyond brute force."""

import pytest
from ortools.sat.python import cp_model
from random_graphs import fork_join, random_case

from streamplan import Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan
from streamplan.solvers.cpsat.events.given_streams import GivenStreams
from streamplan.solvers.cpsat.events.vector_clocks import VectorClockModel
from streamplan.solvers.cpsat.streams import planner
from streamplan.solvers.cpsat.streams.exact_search import ExactSearch
from streamplan.solvers.cpsat.streams.fixed_order import FixedOrderModel
from streamplan.solvers.cpsat.streams.free_order import FreeOrderModel
from streamplan.solvers.shared import forbidden_sets
from streamplan.solvers.shared.incumbent import Incumbent


def clocks(problem, best, budget):
    given = GivenStreams(problem, best.schedule)
    return VectorClockModel(given, given.candidates(best.makespan_ns), best.makespan_ns, budget)


def free_order(problem, best, budget):
    return FreeOrderModel(problem, 4, best.makespan_ns, budget)


def fixed_order(problem, best, budget):
    return FixedOrderModel(problem, 4, best.makespan_ns, budget)


@pytest.mark.parametrize(
    ("build", "capacity", "order"),
    [(build, capacity, "free") for build in (free_order, clocks) for capacity in ("windows", "strict", "queue")]
    + [(fixed_order, "queue", "fixed")],
)
def test_each_hint_is_complete_and_feasible(build, capacity, order):
    for seed in range(3):
        case = random_case(seed, 10, free_events=seed == 2, labels=0.3 * (seed % 2))
        problem = Problem.of(*case, Request(capacity=capacity, order=order))
        incumbent, budget = Incumbent(problem), Budget(work=10_000)
        best = incumbent.offer(greedy.plan(problem, 4, None, budget).schedule, budget)
        exact = build(problem, best, budget)
        assert ExactSearch(exact, incumbent, budget, repair=None).hint()
        model, solver = exact.v.model, cp_model.CpSolver()
        assert len(model.proto.solution_hint.vars) == len(model.proto.variables)
        solver.parameters.fix_variables_to_their_hinted_value = True
        solver.parameters.num_workers = 1
        assert solver.solve(model) == cp_model.OPTIMAL
        assert solver.objective_value * exact.v.unit_ns == best.makespan_ns


def test_cuts_alone_reach_the_strict_optimum(monkeypatch):
    problems = [Problem.of(*random_case(seed, 7), Request(capacity="strict")) for seed in range(6)]
    listed = [planner.plan(problem, 4, None, Budget(work=10_000)).bound_ns for problem in problems]
    monkeypatch.setattr(forbidden_sets, "MAX_TRIES", 0)
    assert [planner.plan(problem, 4, None, Budget(work=10_000)).bound_ns for problem in problems] == listed


def test_a_start_over_max_events_does_not_cut_the_horizon_short():
    graph, hardware = fork_join(3), Hardware("few", {}, 100, 100, 0, max_events=2)
    problem = Problem.of(graph, hardware, Request())
    proposal = planner.plan(problem, 3, with_data_events(problem, range(5), [0, 0, 1, 2, 0]), Budget(work=5000))
    assert check_plan(graph, hardware, proposal.schedule.to_plan(problem)).makespan_ns == proposal.bound_ns == 12_100


def test_equal_makespans_go_to_fewer_streams():
    graph = Graph([Op("long", 9000), *(Op(f"short{at}", 3000) for at in range(3))], [])
    problem = Problem.of(graph, Hardware("plain", {}, 100, 100, 0), Request())
    start = with_data_events(problem, range(4), range(4))
    assert planner.plan(problem, 4, start, Budget(work=5000)).schedule.stream_count == 2


def test_a_work_limit_repeats():
    problem = Problem.of(*random_case(2, 12), Request())
    first, second = (planner.plan(problem, 4, None, Budget(work=400, workers=2)) for _ in range(2))
    assert (first.schedule.to_plan(problem), first.bound_ns) == (second.schedule.to_plan(problem), second.bound_ns)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_model_beyond_the_budget_is_abandoned_for_the_start(cancelled):
    graph, hardware = fork_join(8, blocks=100), Hardware("plain", {}, 100, 100, 0)
    problem, budget = Problem.of(graph, hardware, Request()), Budget(work=10**9 if cancelled else 200)
    if cancelled:
        budget.cancel()
    proposal = planner.plan(problem, 8, None, budget)
    assert check_plan(graph, hardware, proposal.schedule.to_plan(problem))
    assert proposal.bound_ns == 0
    assert cancelled or not budget.exhausted
