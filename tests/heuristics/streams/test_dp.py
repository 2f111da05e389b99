import random

import pytest
from random_graphs import fork_join, random_case

from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import dp, greedy
from streamplan.heuristics.streams.dp.allocation import Allocation
from streamplan.heuristics.streams.dp.parts import split
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan


def makespan(planner, graph, hardware, cap, **request):
    problem = Problem.of(graph, hardware, Request(**request))
    plan = planner.plan(problem, cap, None, Budget(work=10**6)).schedule.to_plan(problem)
    verdict = check_plan(graph, hardware, plan, capacity=problem.capacity, order=problem.order)
    assert verdict.valid, verdict.reason
    assert verdict.streams <= cap
    return verdict.makespan_ns


def towers(seed, blocks):
    """A chain of blocks, each a few branches of unequal length."""
    rng, ops, edges = random.Random(seed), [Op("cut0", 1000)], []
    for block in range(blocks):
        for branch in range(rng.randint(2, 7)):
            last = f"cut{block}"
            for step in range(rng.randint(1, 4)):
                ops.append(Op(f"{block}.{branch}.{step}", rng.randint(1, 12) * 500))
                edges.append(Edge(last, last := ops[-1].name))
            edges.append(Edge(last, f"cut{block + 1}"))
        ops.append(Op(f"cut{block + 1}", 1000))
    return Graph(ops, edges)


@pytest.mark.parametrize("request_", [{}, {"capacity": "strict"}, {"capacity": "queue"}, {"order": "fixed"}], ids=str)
def test_any_graph_gets_a_valid_plan_no_worse_than_greedys(request_):
    for seed in range(40):
        case = random_case(seed, 1 + seed, labels=0.2 * (seed % 4 == 0))
        slack = 2 if "order" in request_ else 1
        assert makespan(dp, *case, 4, **request_) <= slack * makespan(greedy, *case, 4, **request_)


def test_it_beats_greedy_on_block_structured_graphs():
    hardware = Hardware("h", {}, 1500, 500)
    for seed in range(3):
        assert makespan(dp, towers(seed, 30), hardware, 3) < 0.99 * makespan(greedy, towers(seed, 30), hardware, 3)


def test_the_programme_gives_a_nested_branch_the_streams_that_it_needs():
    """Beside a 10 us op runs a 1 + (3 x 8) + 1 us block. With four streams the block must get three."""
    inner = fork_join(3, 8000)
    problem = Problem.of(Graph([*inner.ops, Op("alone", 10_000)], inner.edges), Hardware(), Request())
    assert Allocation(problem, split(problem), 4).time[0][1:] == [36_000, 26_000, 18_000, 10_000]


def test_deep_nesting_needs_no_recursion():
    depth = 1500
    ops = [Op(f"{kind}{level}", 1000) for level in range(depth) for kind in ("fork", "side", "join")]
    edges = [
        Edge(f"{a}{level}", f"{b}{level}") for level in range(depth) for a, b in (("fork", "side"), ("side", "join"))
    ]
    edges += [Edge(f"fork{level}", f"fork{level + 1}") for level in range(depth - 1)]
    edges += [Edge(f"join{level + 1}", f"join{level}") for level in range(depth - 1)]
    assert makespan(dp, Graph(ops, edges), Hardware(), 2) == 2 * depth * 1000 + 1000
