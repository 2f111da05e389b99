"""Both exact event placers, held to brute force."""

import pkgutil
import random
from dataclasses import replace

import pytest
from brute_force import best_scores, implied_events
from random_graphs import random_case

from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan

SEEDS = {"cpsat": range(30), "milp": range(10)}

pytestmark = pytest.mark.parametrize("method", ["cpsat", "milp"])


def place(method, problem, schedule):
    return pkgutil.resolve_name(f"streamplan.solvers.{method}.events.placer:place_events")(
        problem, schedule, Budget(work=30_000)
    )


def streams_of(plan):
    return {tuple(stream.ops) for stream in plan.streams}


def assert_equals_brute_force(method, seed, capacity):
    rng = random.Random(seed)
    graph, hardware = random_case(seed, 4 + (seed % 3 > 0), free_events=seed % 7 == 6)
    if seed % 2:
        graph = Graph([replace(op, demand={"aic": rng.randint(1, 3)}, modes=()) for op in graph.ops], graph.edges)
    hardware = replace(hardware, max_events=rng.choice([None, None, 1, 2]))
    problem = Problem.of(graph, hardware, Request(capacity=capacity))
    given = with_data_events(problem, range(problem.size), [rng.choice([0, 2, 5]) for _ in graph.ops])
    keep = streams_of(given.to_plan(problem))
    best = min(best_scores(graph, hardware, 3, capacity, core_limits=False, keep=keep), default=None)
    proposal = place(method, problem, given)
    if best is None:
        assert "max_events" in proposal.impossible, seed
        return
    plan = proposal.schedule.to_plan(problem)
    verdict = check_plan(graph, hardware, plan, capacity=capacity)
    assert (verdict.makespan_ns, verdict.events, proposal.bound_ns) == (*best, best[0]), (seed, verdict)
    assert streams_of(plan) == keep
    assert not implied_events(plan)


@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_makespan_and_events_equal_brute_force(method, capacity):
    for seed in SEEDS[method]:
        assert_equals_brute_force(method, seed, capacity)


@pytest.mark.parametrize(("max_events", "makespan_ns"), [(4, 5600), (2, 6400), (1, 8300)])
def test_one_event_serves_several_edges_when_events_are_short(method, max_events, makespan_ns):
    """Four producers on one stream each feed a consumer on another, so the transitive reduction has four events."""
    ops = [Op(f"{side}{at}", 1000) for side in "pc" for at in range(4)]
    graph = Graph(ops, [Edge(f"p{at}", f"c{at}") for at in range(4)])
    hardware = Hardware("few", {}, 200, 100, 0, max_events=max_events)
    problem = Problem.of(graph, hardware, Request())
    given = with_data_events(problem, range(8), [int(name[0] == "c") for name in problem.names])
    assert len(given.events) == 4
    verdict = check_plan(graph, hardware, place(method, problem, given).schedule.to_plan(problem))
    assert (verdict.makespan_ns, verdict.events) == (makespan_ns, max_events)
