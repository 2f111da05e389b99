"""Packing, the timetable search and CP-SAT on windows each improve on what they are given, alone."""

import pytest
from brute_force import best_makespan_ns
from random_graphs import random_case

import streamplan
from streamplan import Edge, Graph, Hardware, Mode, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.search.packing import Packer
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.streams.timetable.evolution import evolve
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan
from streamplan.solvers.cpsat.streams.lns import plan_windows


def simulated(graph, problem, schedule):
    verdict = check_plan(graph, problem.hardware, schedule.to_plan(problem), capacity=problem.capacity)
    assert verdict.valid, verdict.reason
    return verdict.makespan_ns


def pack(solution, budget):
    Packer(solution, 0).run(budget)
    return solution.schedule()


def breed(solution, budget):
    evolve(solution, budget)
    return solution.schedule()


def windows(solution, budget):
    return plan_windows(solution.problem, solution.streams, solution.schedule(), budget).schedule


@pytest.mark.parametrize(
    ("improve", "free_events", "work"),
    [(pack, False, 50), (breed, True, 50), (windows, True, 600), (windows, False, 600)],
)
def test_it_improves_on_greedy(improve, free_events, work):
    before = after = 0
    for seed in range(3):
        graph, hardware = random_case(seed, 60, free_events, labels=0.1 * (seed == 2))
        problem = Problem.of(graph, hardware, Request())
        solution = greedy_solution(problem, 4, Budget(work=100))
        before += simulated(graph, problem, solution.schedule())
        after += simulated(graph, problem, improve(solution, Budget(work=work)))
    assert after < 0.99 * before


def test_the_timetable_search_matches_brute_force():
    for seed in range(30):
        graph, hardware = random_case(seed, 5, free_events=True, zeros=0)
        problem = Problem.of(graph, hardware, Request())
        solution = StreamSolution(problem, 2 + seed % 2, Budget(work=1))
        solution.set(range(5), [0] * 5, -2)
        assert simulated(graph, problem, breed(solution, Budget(work=50))) == best_makespan_ns(
            graph, hardware, solution.streams
        )


def test_greedy_shares_cores_between_branches_but_not_on_the_trunk():
    def op(name):
        return Op(name, 10_000, {"aic": 4}, [Mode(15_000, {"aic": 2})])

    graph = Graph([op(name) for name in "tab"], [Edge("t", "a"), Edge("t", "b")])
    plan = streamplan.solve(graph, Hardware("h", {"aic": 4}), method="greedy", work_limit=50)
    assert (set(plan.core_limits), plan.result.makespan_ns) == ({"a", "b"}, 25_000)
