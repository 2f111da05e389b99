"""The exact device mappers against brute force."""

from importlib import import_module

import pytest
from brute_force_devices import best_value, problem_of, tiny_case, tiny_optimum, value_of

from streamplan import Edge, Graph, Hardware, Op
from streamplan.heuristics.budget import Budget
from streamplan.models.hardware import Link

SEEDS = [*range(30), 67, 76, 83, 86]  # those after the range have no plan
OBJECTIVES = ["latency", "throughput"]


@pytest.fixture(params=["cpsat", "milp"])
def mapper(request):
    return import_module(f"streamplan.solvers.{request.param}.devices.mapper").map_devices


def assert_solved(mapper, graph, hardware, devices, objective, optimum):
    problem = problem_of(graph, hardware, devices, objective)
    proposal = mapper(problem, None, Budget(work=20_000))
    if optimum is None:
        assert proposal.mapping is None
        assert proposal.impossible
    else:
        assert not proposal.impossible
        assert problem.fits(proposal.mapping.device)
        assert value_of(graph, hardware, proposal.mapping.to_plan(problem), objective) == optimum
        assert proposal.bound_ns == optimum


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("seed", SEEDS)
def test_value_and_bound_equal_brute_force(mapper, seed, objective):
    assert_solved(mapper, *tiny_case(seed), objective, tiny_optimum(seed, objective))


def test_some_tiny_cases_have_no_plan_and_most_have_one():
    assert 2 <= sum(tiny_optimum(seed, "throughput") is None for seed in SEEDS) <= len(SEEDS) / 3


def test_sends_are_fused_where_latency_dominates(mapper):
    """Both producers end by 200, and one send takes 1000 + 20. Two would arrive at 2120."""
    ops = [Op("a", 100, device=0), Op("b", 100, device=0), Op("c", 100, device=1)]
    case = Graph(ops, [Edge("a", "c", 10), Edge("b", "c", 10)]), Hardware(link=Link(1, 1000)), 2, "latency"
    assert best_value(*case) == 1320
    assert_solved(mapper, *case, 1320)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("work", [1, 10])
def test_a_tiny_budget_gives_no_false_claim(mapper, objective, work):
    for seed in SEEDS[:8]:
        problem, optimum = problem_of(*tiny_case(seed), objective), tiny_optimum(seed, objective)
        proposal = mapper(problem, None, Budget(work=work))
        assert proposal.mapping is None or problem.fits(proposal.mapping.device)
        assert optimum is None or (proposal.bound_ns <= optimum and not proposal.impossible)
