"""`greedy`, `search` and merging back, without the driver's safety net."""

from dataclasses import replace

import pytest
from brute_force import best_makespan_ns
from random_graphs import fork_join, random_case

from streamplan import Graph, Hardware, Mode, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy, search
from streamplan.heuristics.streams.merge_back import merge_back
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule, one_stream
from streamplan.models.checker import check_plan


def simulated(graph, problem, schedule):
    verdict = check_plan(graph, problem.hardware, schedule.to_plan(problem), capacity=problem.capacity)
    assert verdict.valid, verdict.reason
    return verdict


def run(planner, graph, hardware, cap, work=30, poor_start=False, **request):
    problem = Problem.of(graph, hardware, Request(**request))
    start = one_stream(problem) if poor_start else None
    return simulated(graph, problem, planner.plan(problem, cap, start, Budget(work=work)).schedule)


def test_greedy_spreads_long_branches_and_keeps_short_ones_together():
    hardware = Hardware("h", {}, 4000, 1000)
    assert run(greedy, fork_join(3, 100_000), hardware, 3).streams == 3
    assert run(greedy, fork_join(3, 1000), hardware, 3).streams == 1


@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_search_from_one_stream_overtakes_greedy(capacity):
    """It starts poor, so that a good seed cannot hide a dead search."""
    cases = [random_case(seed, size) for seed, size in enumerate([30, 60, 90, 150])]
    searched = [run(search, *case, 4, work=250, poor_start=True, capacity=capacity).makespan_ns for case in cases]
    listed = [run(greedy, *case, 4, capacity=capacity).makespan_ns for case in cases]
    assert sum(searched) < 0.97 * sum(listed)


def test_search_nearly_always_finds_the_best_plan_of_a_tiny_graph():
    cases = [random_case(seed, 5) for seed in range(25)]
    assert sum(run(search, *case, 3).makespan_ns <= best_makespan_ns(*case, 3) + 500 for case in cases) >= 24


def test_search_limits_cores_where_sharing_pays():
    graph = Graph([Op(name, 10_000, {"aic": 4}, [Mode(15_000, {"aic": 2})]) for name in "ab"])
    hardware = Hardware("h", {"aic": 4})
    assert run(search, graph, hardware, 2).makespan_ns == 15_000
    assert run(search, graph, hardware, 2, core_limits=False).makespan_ns == 20_000


def test_search_gets_within_max_events():
    graph, hardware = fork_join(4, blocks=5), Hardware("h", {}, 100, 100)
    assert run(search, graph, hardware, 4).events > 10
    limited = run(search, graph, replace(hardware, max_events=10), 4, work=200)
    assert limited.makespan_ns < run(search, graph, hardware, 1).makespan_ns


def test_a_stream_that_gains_nothing_is_merged_back():
    graph = Graph([Op("long", 10_000), Op("a", 1000), Op("b", 1000)])
    problem = Problem.of(graph, Hardware(), Request())
    merged = merge_back(problem, Schedule([0, 1, 2], [0, 1, 2], [0, 0, 0], []), 10_000, Budget(work=10))
    verdict = simulated(graph, problem, merged)
    assert (verdict.streams, verdict.makespan_ns) == (2, 10_000)
