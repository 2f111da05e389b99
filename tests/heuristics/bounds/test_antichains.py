"""The weights that are fitted to a graph are valid, and the bound from them and from segments beats no plan."""

import random
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from brute_force import best_makespan_ns
from random_graphs import fork_join, random_case, random_graph, random_hardware, some_rules, with_rules

import streamplan
from streamplan import Edge, Graph, Hardware, Mode, Op, Request
from streamplan.heuristics.bounds.antichains.proof import prove
from streamplan.heuristics.bounds.antichains.weights import Antichains
from streamplan.heuristics.bounds.energetic import piece_bounds
from streamplan.heuristics.bounds.energetic.fork_join import fork_join_ns
from streamplan.heuristics.bounds.segments import segments_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import search
from streamplan.heuristics.structure.problem import Problem


def fitted_ns(graph, hardware, cap, **options):
    return prove(Problem.of(graph, hardware, Request(**options)), cap, None, Budget(work=10**6)).bound_ns


@pytest.mark.parametrize("seed", range(30))
def test_unordered_ops_that_fit_never_weigh_more_than_one(seed):
    rng = random.Random(seed)
    size, streams = rng.choice([4, 7, 24, 132]), rng.randint(2, 4)
    ops = [Op(str(at), rng.randint(1, 9), {pool: rng.randint(0, size) for pool in "ab"}) for at in range(9)]
    edges = [Edge(str(a), str(b)) for a, b in combinations(range(9), 2) if rng.random() < 0.2]
    problem = Problem.of(Graph(ops, edges), Hardware("h", {"a": size, "b": size}), Request())
    weight = Antichains(problem).times_ns(streams, Budget(work=10**6)) / np.array(problem.least_ns)
    for together in nx.antichains(nx.DiGraph(dict(enumerate(problem.after)))):
        held = np.sum([problem.modes[op][0].demand for op in together], axis=0)
        assert len(together) > streams or (held > size).any() or weight[together].sum() <= 1 + 1e-9
    assert weight.sum() >= 1


@pytest.mark.parametrize("capacity", ["windows", "queue"])
def test_brute_force_finds_no_plan_below_the_bound(capacity):
    for seed in range(16):
        graph, hardware = random_case(seed, 4 + seed % 2, labels=0.4 * (seed % 4 == 0))
        for cap in (2, 3):
            assert fitted_ns(graph, hardware, cap, capacity=capacity) <= best_makespan_ns(
                graph, hardware, cap, capacity
            )


@pytest.mark.parametrize("seed", range(40))
def test_the_search_finds_no_plan_below_it_under_any_rules(seed):
    rng = random.Random(seed)
    graph, hardware = random_graph(rng, rng.randint(8, 24), density=rng.choice([0.1, 0.3, 0.6])), random_hardware(rng)
    graph, hardware = with_rules(graph, hardware, some_rules(seed), seed) if seed % 2 else (graph, hardware)
    capacity = rng.choice(["windows", "queue"])
    problem = Problem.of(graph, hardware, Request(capacity=capacity))
    plan = search.plan(problem, 4, None, Budget(work=30)).schedule.to_plan(problem)
    assert fitted_ns(graph, hardware, 4, capacity=capacity) <= streamplan.check(graph, plan, hardware).makespan_ns


@pytest.mark.parametrize("seed", range(40))
def test_the_search_finds_no_wide_block_below_the_fork_and_joins_bound(seed):
    rng = random.Random(seed)
    inner = [Op(f"o{at}", rng.choice([0, 300, 1000, 1000, 2500])) for at in range(rng.randint(3, 9))]
    edges = [edge for op in inner for edge in (Edge("fork", op.name), Edge(op.name, "join"))]
    graph = Graph([Op("fork", 500), *inner, Op("join", 500)], edges)
    hardware = Hardware("h", {}, rng.choice([0, 100, 900]), rng.choice([50, 400, 1500]))
    problem, cap = Problem.of(graph, hardware, Request()), rng.randint(2, 6)
    plan = search.plan(problem, cap, None, Budget(work=30)).schedule.to_plan(problem)
    assert (
        fork_join_ns(problem, cap, is_rough=True)
        <= fork_join_ns(problem, cap)
        <= streamplan.check(graph, plan, hardware).makespan_ns
    )


def test_it_sees_that_a_limit_saves_cores_only_while_another_branch_is_open():
    """Only c can run beside the chain. Without it an op gains nothing from a limit, which the pool's load misses."""
    thrifty = [Mode(1500, {"aic": 2})]
    ops = [Op(name, 1000, {"aic": 4}, thrifty) for name in ("a0", "a1", "a2", "a3", "c")]
    graph, hardware = Graph(ops, [Edge(f"a{at}", f"a{at + 1}") for at in range(3)]), Hardware("h", {"aic": 4})
    unfitted = piece_bounds.prove(Problem.of(graph, hardware, Request()), 2, None, Budget(work=10**6)).bound_ns
    assert unfitted < fitted_ns(graph, hardware, 2) == best_makespan_ns(graph, hardware, 2) == 4500


def test_a_side_branch_that_can_wait_does_not_hide_the_blocks():
    blocks = fork_join(2, blocks=3)
    graph = Graph([Op("early", 10), *blocks.ops], [*blocks.edges, Edge("early", "cut3")])
    anchors_ns, (segment,) = segments_of(Problem.of(graph, Hardware(), Request()))
    assert (anchors_ns, segment.copies, segment.problem.size) == (4000, 3, 4)
