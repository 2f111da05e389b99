"""Both exact stream planners, held to brute force."""

import pkgutil
import random
from dataclasses import replace

import pytest
from brute_force import best_makespan_ns, implied_events
from random_graphs import random_case, spec_example

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan

PROMISES = [("windows", "free"), ("strict", "free"), ("queue", "free"), ("queue", "fixed")]
SEEDS = {"cpsat": range(12), "milp": range(6)}
WORK = 30_000

pytestmark = pytest.mark.parametrize("method", ["cpsat", "milp"])


def propose(method, problem, cap):
    return pkgutil.resolve_name(f"streamplan.solvers.{method}.streams.planner:plan")(
        problem, cap, None, Budget(work=WORK)
    )


def small_case(seed):
    """Some have labels, a limit on events, or ops that mostly clash. Those are smaller, for brute force's sake."""
    rng = random.Random(seed)
    labels, contended, max_events = 0.6 * (seed % 3 == 0), seed % 5 < 2, rng.choice([None, None, None, 0, 1, 2])
    size = 4 if labels or contended or max_events is not None else 5
    graph, hardware = random_case(seed, size, labels=labels)
    if contended:
        graph = Graph([replace(op, demand={"aic": rng.randint(1, 3)}, modes=()) for op in graph.ops], graph.edges)
    return graph, replace(hardware, max_events=max_events), rng.choice([2, 3, 4])


def assert_equals_brute_force(method, seed, capacity, order):
    graph, hardware, cap = small_case(seed)
    best = best_makespan_ns(graph, hardware, cap, capacity, order=order)
    problem = Problem.of(graph, hardware, Request(capacity=capacity, order=order))
    proposal = propose(method, problem, cap)
    if best is None:
        assert "max_events" in proposal.impossible, seed
        return
    plan = proposal.schedule.to_plan(problem)
    verdict = check_plan(graph, hardware, plan, capacity=capacity, order=order)
    assert (verdict.makespan_ns, proposal.bound_ns, proposal.impossible) == (best, best, None), (seed, verdict)
    assert verdict.streams <= cap
    assert order == "fixed" or not implied_events(plan)


@pytest.mark.parametrize(("capacity", "order"), PROMISES)
def test_plan_and_bound_equal_brute_force(method, capacity, order):
    for seed in SEEDS[method]:
        assert_equals_brute_force(method, seed, capacity, order)


@pytest.mark.parametrize(("capacity", "order"), PROMISES)
def test_solve_says_optimal(method, capacity, order):
    for seed in range(100, 102):
        graph, hardware = random_case(seed, 5)
        options = {"method": method, "streams": 3, "capacity": capacity, "order": order, "work_limit": WORK}
        result = streamplan.solve(graph, hardware, **options).result
        best = best_makespan_ns(graph, hardware, 3, capacity, order=order)
        assert (result.status, result.makespan_ns) == ("optimal", best), seed


def test_the_worked_example_is_proved(method):
    result = streamplan.solve(*spec_example(), method=method, work_limit=WORK).result
    assert (result.status, result.makespan_ns) == ("optimal", 15_900)


def test_labels_that_need_too_many_events_are_named_as_the_clash(method):
    ops = [Op(name, 1000, stream=label) for name, label in zip("abc", "xyx", strict=True)]
    graph, hardware = Graph(ops, [Edge("a", "b"), Edge("b", "c")]), Hardware("few", {}, 100, 100, 0, max_events=1)
    proposal = propose(method, Problem.of(graph, hardware, Request()), 3)
    assert "label" in proposal.impossible
    assert "max_events" in proposal.impossible
