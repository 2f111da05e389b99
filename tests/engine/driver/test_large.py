import gc
import random
import threading

import pytest
from random_graphs import chain, fork_join, random_case

from streamplan import Graph, Hardware, Op, Request
from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.search import large_graph
from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan
from streamplan.system.collector import THRESHOLD, collector_relaxed


def test_the_collector_is_put_back_after_nested_and_failed_solves():
    before = gc.get_threshold()
    with collector_relaxed(10):
        assert gc.get_threshold() == before
    with pytest.raises(KeyError), collector_relaxed(100_000):
        with collector_relaxed(100_000):
            pass
        assert gc.get_threshold()[0] == THRESHOLD
        raise KeyError
    assert gc.get_threshold() == before


def test_threads_that_want_one_cache_build_it_once():
    problem, calls, meeting = Problem.of(chain(2), Hardware(), Request()), [], threading.Barrier(4)
    cached = per_problem(lambda _: calls.append(sum(range(2_000_000))))
    threads = [threading.Thread(target=lambda: (meeting.wait(), cached(problem))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(calls) == 1


@pytest.mark.parametrize("seed", range(20))
def test_clocks_that_forget_streams_still_give_the_transitive_reduction(seed):
    import networkx as nx

    problem, rng = Problem.of(*random_case(seed, 40, density=0.12), Request()), random.Random(seed)
    stream = [rng.randrange(2 + seed) for _ in range(40)]
    pairs = [(a, b) for b in range(40) for a in range(b) if stream[a] == stream[b] or a in problem.before[b]]
    wanted = [(a, b) for a, b in nx.transitive_reduction(nx.DiGraph(pairs)).edges if stream[a] != stream[b]]
    assert sorted(reduced_events(problem.before, range(40), stream)) == sorted(wanted)


@pytest.mark.parametrize("seed", range(20))
def test_the_bound_within_a_cap_is_the_least_over_all_counts_of_streams(seed):
    bounds = StreamBounds(Problem.of(*random_case(seed, 30), Request()))
    assert all(bounds.within(cap) == min(map(bounds.on_exactly, range(1, cap + 1))) for cap in range(1, 12))


@pytest.mark.parametrize("graph", [fork_join(30), Graph([Op(f"op{at}", 5000 + at) for at in range(30)])])
def test_the_large_graph_search_overlaps_ops_even_with_no_budget(graph):
    hardware = Hardware(event_wait_ns=100)
    problem = Problem.of(graph, hardware, Request())
    verdict = check_plan(graph, hardware, large_graph.plan(problem, 4, None, Budget(work=0)).schedule.to_plan(problem))
    assert 0 < verdict.makespan_ns < sum(problem.least_ns) / 3
