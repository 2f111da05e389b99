"""Orders and extra edges that keep activations within the memory."""

import random
from itertools import combinations

import networkx as nx
import pytest
from odd_cases import fits

from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import greedy
from streamplan.heuristics.streams.memory_edges import with_memory_edges
from streamplan.heuristics.streams.memory_orders import order_within
from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan


def random_graph(rng, size, zeros):
    ops = [Op(str(at), 0 if rng.random() < zeros else rng.randint(1, 50)) for at in range(size)]
    pairs = rng.sample(list(combinations(range(size), 2)), size + 2)
    edges = [Edge(str(a), str(b), *rng.choice([(rng.randint(0, 9), None), (a % 7, "out")])) for a, b in pairs]
    return Graph(ops, edges)


@pytest.mark.parametrize("seed", range(100))
def test_an_order_is_found_exactly_when_one_exists(seed):
    graph = random_graph(random.Random(seed), 7, zeros=0.15)
    activations = Activations(problem := Problem.of(graph, Hardware(), Request()), graph)
    orders = nx.all_topological_sorts(nx.DiGraph(dict(enumerate(problem.after))))
    least = min(map(activations.peak_bytes, orders))
    found = order_within(activations, least)
    assert found.fits and activations.peak_bytes(found.order) == least
    assert least == 0 or order_within(activations, least - 1).blocked_op is not None


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_of_the_restricted_problem_fits_whatever_the_durations(seed):
    rng = random.Random(seed)
    graph = random_graph(rng, 30, zeros=0)
    activations = Activations(Problem.of(graph, Hardware(), Request()), graph)
    order = order_within(activations, 0).order
    hardware = Hardware(memory_bytes=activations.peak_bytes(order) + rng.choice([0, 5, 15]))
    problem = with_memory_edges(activations, hardware.memory_bytes, order, 4, depth_first=seed % 2)
    plan = greedy.plan(problem, 6, None, Budget(work=1)).schedule.to_plan(problem)
    for _ in range(5):
        other = Graph([Op(op.name, rng.randint(1, 50)) for op in graph.ops], graph.edges)
        assert fits(other, hardware, plan, check_plan(other, hardware, plan))
