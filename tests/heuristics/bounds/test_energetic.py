"""The bounds that count crowding and events never exceed the best plan, and see what the plain ones miss."""

import random
from itertools import combinations

import pytest
from brute_force import best_makespan_ns
from random_graphs import fork_join, random_case, random_graph, random_hardware

import streamplan
from streamplan import Edge, Graph, Hardware, Op, Request
from streamplan.heuristics.bounds.energetic.fork_join import fork_join_ns
from streamplan.heuristics.bounds.energetic.piece_bounds import prove
from streamplan.heuristics.bounds.energetic.weights import weights_of
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.solvers.cpsat.streams import planner as cpsat


def bounds(graph, hardware, cap):
    """(plain, energetic)"""
    problem = Problem.of(graph, hardware, Request())
    return StreamBounds(problem).within(cap), prove(problem, cap, None, Budget(work=10**6)).bound_ns


def between_cuts(inner):
    names = [op.name for op in inner.ops]
    edges = [*inner.edges, *(Edge("fork", name) for name in names), *(Edge(name, "join") for name in names)]
    return Graph([Op("fork", 500), *inner.ops, Op("join", 500)], edges)


@pytest.mark.parametrize("capacity", ["windows", "queue"])
def test_no_plan_beats_it(capacity):
    for seed in range(24):
        graph, hardware = random_case(seed, 4 + seed % 2, labels=0.4 * (seed % 4 == 0))
        for cap in (2, 4):
            assert bounds(graph, hardware, cap)[1] <= best_makespan_ns(graph, hardware, cap, capacity)


def test_no_plan_of_the_exact_model_beats_it_between_two_cuts():
    tighter = 0
    for seed in range(20):
        rng = random.Random(seed)
        graph, hardware = between_cuts(random_graph(rng, 5, density=0.1 * (seed % 3))), random_hardware(rng)
        problem, (plain, bound_ns) = Problem.of(graph, hardware, Request()), bounds(graph, hardware, 4)
        best = cpsat.plan(problem, 4, None, Budget(work=300)).schedule
        assert bound_ns <= streamplan.check(graph, best.to_plan(problem), hardware).makespan_ns
        tighter += bound_ns > plain
    assert tighter >= 8


def test_ops_that_can_run_together_never_weigh_more_than_one():
    for seed in range(60):
        rng = random.Random(seed)
        size, streams = rng.choice([4, 7, 24, 48]), rng.randint(2, 5)
        demands = [rng.randint(0, size) // rng.choice([1, 1, 4]) for _ in range(9)]
        graph = Graph([Op(str(at), 1, {"aic": units}) for at, units in enumerate(demands)])
        weight = weights_of(Problem.of(graph, Hardware("h", {"aic": size}), Request()), streams)
        for together in (ops for count in range(1, streams + 1) for ops in combinations(range(9), count)):
            if sum(demands[op] for op in together) <= size:
                assert (weight[list(together)].sum(axis=0) <= 1 + 1e-9).all()


def test_it_sees_that_nothing_fits_beside_a_large_op():
    assert bounds(fork_join(3, demand={"aic": 13}), Hardware("h", {"aic": 24}), 8) == (11_000, 17_000)


def test_it_sees_through_a_skip_edge_that_hides_the_cuts():
    """A side op spans two crowded blocks, one for each pool. Their times still add: 3 + 2 x 10 us."""
    blocks = fork_join(2, blocks=2)
    ops = [Op(op.name, op.duration_ns, {op.name[:2]: 1} if op.name[0] == "b" else {}) for op in blocks.ops]
    graph = Graph([*ops, Op("side", 1000)], blocks.edges)
    assert bounds(graph, Hardware("h", {"b0": 1, "b1": 1}), 8) == (13_000, 23_000)


def test_a_wide_join_pays_for_each_wait():
    """Six 2 us branches on six streams: a hand-over of 0.5, the op, then a latency of 0.1 and five waits of 0.4.

    That is 4.6 us. On five streams the fork's own takes two ops, and pays four waits after them: 5.6 us.
    """
    problem = Problem.of(fork_join(6, 2000), Hardware("h", {}, 100, 400), Request())
    assert fork_join_ns(problem, 6) == 1000 + 4600 + 1000
    assert StreamBounds(problem).within(6) < 6000
