import networkx as nx
import pytest
from brute_force import best_makespan_ns
from random_graphs import fork_join, random_case

from streamplan import Graph, Hardware, Mode, Op, Request
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import Problem


@pytest.mark.parametrize("capacity", ["windows", "strict", "queue"])
def test_no_plan_beats_the_bound(capacity):
    tight = 0
    for seed in range(30):
        graph, hardware = random_case(seed, 3 + seed % 3, labels=0.3 * (seed % 4 == 0))
        bounds = StreamBounds(Problem.of(graph, hardware, Request(capacity=capacity)))
        for cap in (2, 5):
            best = best_makespan_ns(graph, hardware, cap, capacity)
            assert bounds.within(cap) <= best
            tight += bounds.within(cap) == best
    assert tight >= 15


def test_cut_ops_are_those_that_every_other_op_precedes_or_follows():
    for seed in range(200):
        problem = Problem.of(*random_case(seed, 8, density=0.55), Request())
        dag = nx.DiGraph(dict(enumerate(problem.after)))
        assert cut_ops(problem) == [op for op in range(8) if len(nx.ancestors(dag, op) | nx.descendants(dag, op)) == 7]


def test_the_bounds_of_blocks_add():
    """Two of the four branches fit at once, so each of three blocks takes 10 us; the four cuts take 1 us each."""
    problem = Problem.of(fork_join(4, demand={"aic": 2}, blocks=3), Hardware("h", {"aic": 4}), Request())
    assert StreamBounds(problem).within(8) == 34000


def test_the_bound_pays_for_a_hand_over_and_a_stream():
    problem = Problem.of(fork_join(2), Hardware("h", {}, 1000, 500, 200), Request())
    assert StreamBounds(problem).within(1) == 12000
    assert 7000 + 1500 + 200 <= StreamBounds(problem).within(2) <= best_makespan_ns(fork_join(2), problem.hardware, 2)


def test_a_pools_work_is_counted_in_each_ops_thriftiest_mode():
    """Four ops on a quarter of the pool each run side by side in 1.2 us; on all of it they would take 4 us."""
    graph = Graph([Op(name, 1000, {"aic": 4}, [Mode(1200, {"aic": 1})]) for name in "abcd"])
    assert StreamBounds(Problem.of(graph, Hardware("h", {"aic": 4}), Request())).within(4) == 1200
