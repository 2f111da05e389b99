"""Each value of GE's multi-stream option gives the streams that GE's source says."""

import random
from dataclasses import replace

import networkx as nx
import pytest
from hand_plans import graph, op
from named_methods import streams_of
from random_graphs import fork_join, random_case

from streamplan import Graph, Hardware, Op, Request
from streamplan.heuristics.baselines.ge_clusters import clusters_of
from streamplan.heuristics.baselines.ge_engines import by_engine
from streamplan.heuristics.baselines.ge_options import options_of
from streamplan.heuristics.baselines.ge_units import units_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import check_plan

CHIP = Hardware("chip", {"aic": 4, "aiv": 8, "aicpu": 2, "hccl": 1, "hbm": 100})
FIXED = Request(order="fixed")
POOLS = {"c": "aic", "v": "aiv", "p": "aicpu", "h": "hccl"}


def kernels(kinds, edges):
    """Ops a, b, ... of these kinds: cube, vector, AI CPU, HCCL, or `0` for a compiled node with no task."""
    ops = [op(name, 0) if k == "0" else Op(name, 10, {POOLS[k]: 1}) for name, k in zip("abcdefgh", kinds, strict=False)]
    return replace(graph(ops, edges), ge_stage="Build")


def streams(given, cv=False):
    problem = Problem.of(given, CHIP, FIXED)
    plan = by_engine(problem, given, cv).to_plan(problem)
    assert check_plan(given, CHIP, plan, capacity="queue", order="fixed")
    return sorted("".join(stream.ops) for stream in plan.streams)


@pytest.mark.parametrize(
    ("kinds", "edges", "expected"),
    [
        pytest.param("cvcv", "ab ac bd cd", ["abcd"], id="cube and vector share a stream"),
        pytest.param("chcc", "ab ac bd cd", ["acd", "b"], id="HCCL has its own"),
        pytest.param("chc", "ab bc", ["abc"], id="a lone node moves back between its neighbours"),
        pytest.param("cppc", "ab bc cd", ["abcd"], id="the AI CPU joins a stream that has nothing else to do"),
        pytest.param("cpcc", "ab ac bd cd", ["acd", "b"], id="but not one that goes on"),
        pytest.param("pcc", "ac bc", ["a", "bc"], id="nor any, with no predecessor"),
        pytest.param("c0cc", "ab ac bd cd", ["abcd"], id="a Reshape stays with its neighbours"),
        pytest.param("c0pcc", "ab bc ad ce de", ["ade", "bc"], id="and takes the AI CPU with it if they differ"),
    ],
)
def test_the_default_assigns_streams_by_engine(kinds, edges, expected):
    assert streams(kernels(kinds, edges)) == expected


def test_each_label_has_a_stream_beside_the_engines():
    assert streams(graph(["a", op("b", stream="x"), "c", op("d", stream="y")], "ab bc cd"), cv=True) == ["ac", "b", "d"]


@pytest.mark.parametrize(
    ("kinds", "edges", "expected"),
    [
        pytest.param("cvcv", "ab bc cd", ["abcd"], id="a vector kernel in line with its cube kernels stays"),
        pytest.param("cvcc", "ab ac bd cd", ["acd", "b"], id="it moves if it does not lead to the next"),
        pytest.param("ccvc", "ab ac bd cd", ["abd", "c"], id="or does not follow the last"),
        pytest.param("vvc", "ab bc", ["ab", "c"], id="or there is no last"),
        pytest.param("cv0vc", "ab bc cd de", ["abcde"], id="the link may be a path"),
    ],
)
def test_cv_moves_vector_kernels_that_are_free_of_a_neighbouring_cube_kernel(kinds, edges, expected):
    assert streams(kernels(kinds, edges), cv=True) == expected


def test_clusters_are_connected_of_one_kind_and_in_topological_order():
    for seed in range(60):
        rng = random.Random(seed)
        kinds = [rng.choice("aab") for _ in range(rng.randint(1, 25))]
        before = [sorted(rng.sample(range(node), min(node, rng.randint(0, 3)))) for node in range(len(kinds))]
        cluster_of, parents = clusters_of(kinds, before)
        edges, place = [(a, b) for b, earlier in enumerate(before) for a in earlier], list(parents).index
        crossing = {(cluster_of[a], cluster_of[b]) for a, b in edges if cluster_of[a] != cluster_of[b]}
        assert crossing == {(parent, cluster) for cluster in parents for parent in parents[cluster]}
        assert all(place(a) < place(b) for a, b in crossing)
        inner = nx.empty_graph(len(kinds))
        inner.add_edges_from((a, b) for a, b in edges if cluster_of[a] == cluster_of[b] and kinds[a] == kinds[b])
        assert nx.number_connected_components(inner) == len(parents)
    assert len(clusters_of("aaaa", [[], [0], [0], [1, 2]])[1]) == 1


def test_plans_by_engine_are_valid_on_any_mix_of_nodes():
    for seed in range(60):
        rng = random.Random(seed)
        edges = " ".join(a + b for a in "abcdefgh" for b in "abcdefgh" if a < b and rng.random() < 0.3)
        given = kernels(rng.choices("ccvvph0", k=8), edges)
        assert sorted("".join(streams(given, cv=seed % 2))) == list("abcdefgh")


@pytest.mark.parametrize(("stage", "ops"), [("Build", [0, 1, 2]), ("PreRunBegin", [0, 2]), (None, [0, 2])])
def test_a_node_with_no_task_stays_in_its_path_only_once_compiled(stage, ops):
    given = replace(kernels("c0c", "ab bc"), ge_stage=stage)
    assert [unit.ops for unit in units_of(Problem.of(given, CHIP, FIXED))] == [ops]


def test_the_weighted_strategy_orders_equal_paths_by_cores_and_not_by_bandwidth():
    ops = [Op("a", 9000, {"aic": 1, "hbm": 90}), Op("b", 9000, {"aic": 2}), Op("c", 9000, {"aic": 3})]
    assert streams_of("ge-weighted", Graph(ops), CHIP, 2) == ["ac", "b"]


def test_each_value_gives_the_plan_of_its_method_and_no_plan_is_missed():
    for seed in range(12):
        given, hardware = random_case(seed, 24, labels=0.1 * (seed % 2))
        problem = Problem.of(given, hardware, Request(order="fixed", core_limits=False))
        labels, found = problem.label_count, []
        for option, schedule in options_of(problem, given, 20):
            if schedule:
                found.append(sorted("".join(stream.ops) for stream in schedule.to_plan(problem).streams))
            if schedule and option.streams:
                assert found[-1] == streams_of(option.method, given, hardware, option.streams + labels)
        for method in ("ge-load-balance", "ge-main-stream", "ge-weighted"):
            assert all(streams_of(method, given, hardware, cap) in found for cap in range(labels + 1, 21, 3))


def test_n_stops_at_64():
    wide = fork_join(70, 50_000)
    assert max(option.streams or 0 for option, _ in options_of(Problem.of(wide, CHIP, FIXED), wide, 100)) == 64
