"""The article's steps, one by one and together."""

import random
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import pytest
from hand_plans import graph, op
from named_methods import planned, streams_of
from random_graphs import random_case

from streamplan import Graph, Hardware, Request, load_graph
from streamplan.driver.methods import METHODS
from streamplan.heuristics.baselines.article.logical import logical_streams
from streamplan.heuristics.baselines.article.physical import labels_first, load_balance, main_stream
from streamplan.heuristics.structure.problem import Problem

NAMES = [name for name in METHODS if name.startswith("article")]
FREE = Hardware("free", {"aic": 4})


def test_the_example_has_three_logical_streams_and_no_cover_has_fewer():
    example = load_graph(Path(__file__).parents[3] / "docs" / "examples" / "article.json")
    problem = Problem.of(example, Hardware("h", {"aic": 24, "aiv": 48}), Request())
    assert ["".join(problem.names[at] for at in path) for path in logical_streams(problem)] == ["ABEH", "CF", "DG"]
    edges = [(a, b) for b, row in enumerate(problem.before) for a in row]
    disjoint = [
        size
        for size in range(1, len(edges) + 1)
        for chosen in combinations(edges, size)
        if all(len(set(ends)) == size for ends in zip(*chosen, strict=True))
    ]
    assert problem.size - max(disjoint) == 3


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("options", [{}, {"capacity": "strict"}, {"capacity": "queue"}, {"order": "fixed"}])
def test_plans_keep_the_request(name, options):
    for seed in range(10):
        rng = random.Random(seed)
        case = random_case(seed, rng.randint(1, 30), labels=rng.choice([0, 0.3]), zeros=rng.choice([0, 0.3, 1]))
        planned(name, *case, rng.choice([2, 3, 4096]), **options)


@pytest.mark.parametrize("name", [name for name in NAMES if name.endswith("structure")])
@pytest.mark.parametrize("order", ["free", "fixed"])
def test_structure_alone_decides_the_first_run(name, order):
    for seed in range(6):
        profiled, hardware = random_case(seed, 40, labels=0.1)
        blank = Graph([replace(item, duration_ns=7, demand={}, modes=()) for item in profiled.ops], profiled.edges)
        plans = [planned(name, one, hardware, 4, order=order)[0] for one in (profiled, blank)]
        assert plans[0] == plans[1]
        assert len(plans[0].streams) > 1


def test_under_queue_the_profile_never_loses_and_mostly_gains():
    cases = [random_case(seed, 40) for seed in range(10)]
    gains = [
        planned("article-structure", *case, 3)[1].makespan_ns
        - planned("article", *case, 3, capacity="queue")[1].makespan_ns
        for case in cases
    ]
    assert min(gains) >= 0
    assert sum(gain > 0 for gain in gains) >= 7


def test_a_label_draws_its_logical_stream_along():
    problem = Problem.of(graph(["a", op("b", stream="x"), "c", op("d", 99)], "ab bc"), FREE, Request())
    assert labels_first(problem, 2) == [0, 0, 0, 1]


def test_main_stream_reuses_idle_windows_where_load_balance_spreads():
    problem = Problem.of(graph("abcdefg", "ab ac bd cd de df eg fg"), FREE, Request())
    assert len(set(main_stream(problem, 3))) == 2
    assert len(set(load_balance(problem, 3))) == 3


def test_a_branch_shorter_than_its_events_stays_on_the_main_stream():
    problem = Problem.of(graph("abcd", "ab ac bd cd"), Hardware("h", {}, 50, 50), Request())
    assert main_stream(problem, 2) == [0] * 4


def test_capacity_control_holds_back_an_op_that_would_queue():
    crowded = graph([op("a", 10, 3, stream="x"), op("b", 10, 3, stream="y")])
    assert planned("article-structure", crowded, FREE, 2)[1].queued_ns == 10
    verdict = planned("article", crowded, FREE, 2)[1]
    assert (verdict.queued_ns, verdict.events) == (0, 1)


@pytest.mark.parametrize("order", ["free", "fixed"])
def test_a_stream_that_gains_nothing_is_merged_back(order):
    uneven = graph([op("a", 100), "b", "c"])
    assert streams_of("article-load-balance-structure", uneven, FREE, 3, order=order) == ["a", "b", "c"]
    assert streams_of("article-load-balance", uneven, FREE, 3, order=order) == ["a", "bc"]
