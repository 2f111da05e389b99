"""What is particular to the MILP stream planner: warm starts, the relaxation, and awkward times."""

from dataclasses import replace

import pytest
from brute_force import best_makespan_ns
from random_graphs import random_case

from streamplan import Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.models.checker import check_plan
from streamplan.solvers.milp.backend.solver import minimise
from streamplan.solvers.milp.streams.exact import add_exact_constraints
from streamplan.solvers.milp.streams.neighbourhoods import build_neighbourhood
from streamplan.solvers.milp.streams.planner import plan
from streamplan.solvers.milp.streams.relaxation import add_relaxed_constraints
from streamplan.solvers.milp.streams.solutions import warm_start
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.incumbent import Incumbent

PROMISES = pytest.mark.parametrize(
    ("capacity", "order"), [("windows", "free"), ("strict", "free"), ("queue", "free"), ("queue", "fixed")]
)


def makespan_ns(graph, problem, schedule):
    verdict = check_plan(
        graph, problem.hardware, schedule.to_plan(problem), capacity=problem.capacity, order=problem.order
    )
    assert verdict, verdict.reason
    return verdict.makespan_ns


@PROMISES
def test_at_30_ops_it_improves_on_one_stream_with_no_help(capacity, order, monkeypatch):
    graph, hardware = random_case(0, 30)
    problem = Problem.of(graph, hardware, Request(capacity=capacity, order=order))
    solution = StreamSolution(problem, 4, Budget(work=10))
    solution.adopt(one_stream(problem))
    assert solution.score[1] == sum(problem.least_ns), "the decoder alone gains nothing"
    monkeypatch.delattr(greedy, "plan")
    proposal = plan(problem, 4, one_stream(problem), Budget(work=400))
    assert proposal.bound_ns <= makespan_ns(graph, problem, proposal.schedule) < 0.9 * sum(problem.least_ns)


@PROMISES
def test_a_plan_is_a_complete_and_feasible_start_for_every_model(capacity, order):
    for seed in range(6):
        problem = Problem.of(
            *random_case(seed, 8, labels=0.2 * (seed % 2), zeros=0.3), Request(capacity=capacity, order=order)
        )
        budget = Budget(work=50)
        known = Incumbent(problem).check_and_offer(greedy.plan(problem, 3, None, budget).schedule, budget)
        exact, relaxation = (StreamVariables.of_every_plan(problem, 3, known.makespan_ns) for _ in range(2))
        add_exact_constraints(exact, break_symmetry=True)
        add_relaxed_constraints(relaxation, break_symmetry=True)
        for formulation in (exact, relaxation, build_neighbourhood(known, 3, {2, 3, 4})):
            start = warm_start(formulation, known)
            for variable in formulation.model.lp.variables():
                if variable.cat == "Integer":
                    variable.lowBound = variable.upBound = start[variable.name]
            assert minimise(formulation.model.lp, Budget(work=1000)).optimal, (seed, formulation)


@PROMISES
def test_no_plan_beats_the_optimum_of_the_relaxation(capacity, order):
    for seed in range(8):
        graph, hardware = random_case(seed, 4, labels=0.3 * (seed % 2))
        problem = Problem.of(graph, hardware, Request(capacity=capacity, order=order))
        relaxation = StreamVariables.of_every_plan(problem, 3, 100_000)
        add_relaxed_constraints(relaxation, break_symmetry=True)
        bound_ns = relaxation.scale.bound_ns(minimise(relaxation.model.lp, Budget(work=5000)).bound)
        assert max(problem.least_ns) <= bound_ns <= best_makespan_ns(graph, hardware, 3, capacity, order=order)


@pytest.mark.parametrize("solver", ["highs", "cbc"])
@pytest.mark.parametrize("stretch", [0, 20, 100_000])
def test_each_solver_equals_brute_force_on_times_with_no_common_factor(solver, stretch):
    for seed in range(3):
        graph, hardware = random_case(seed, 4, modes=0)
        if stretch:
            ops = [replace(op, duration_ns=op.duration_ns * stretch + 7001 * at) for at, op in enumerate(graph.ops)]
            graph, hardware = Graph(ops, graph.edges), replace(hardware, event_wait_ns=101 * stretch)
        problem, best_ns = Problem.of(graph, hardware, Request(solver=solver)), best_makespan_ns(graph, hardware, 3)
        proposal = plan(problem, 3, one_stream(problem), Budget(work=3000))
        assert makespan_ns(graph, problem, proposal.schedule) == best_ns
        assert proposal.bound_ns <= best_ns
        assert proposal.bound_ns == best_ns or stretch == 100_000


def test_a_start_that_meets_the_target_is_returned_at_once():
    problem = Problem.of(*random_case(0, 12), Request())
    start, budget = one_stream(problem), Budget(work=1000, target_ns=sum(problem.least_ns))
    assert plan(problem, 4, start, budget).schedule is start
    assert budget.used < 0.01


def test_a_work_limit_repeats():
    problem = Problem.of(*random_case(1, 20), Request())
    first, second = (plan(problem, 4, one_stream(problem), Budget(work=300)).schedule for _ in range(2))
    assert first.to_plan(problem) == second.to_plan(problem)


def test_ops_that_take_no_time_are_planned():
    graph = Graph([Op(name, 0) for name in "abc"], [])
    problem = Problem.of(graph, Hardware("free", {}, 0, 0, 0), Request())
    assert makespan_ns(graph, problem, plan(problem, 2, None, Budget(work=100)).schedule) == 0
