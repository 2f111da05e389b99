"""Each baseline does what its source does, and all give valid plans."""

import random
from functools import cache
from itertools import combinations, pairwise

import networkx as nx
import pytest
from hand_plans import graph, op
from named_methods import planned, streams_of
from random_graphs import chain, fork_join, random_case

from streamplan import Hardware, Request
from streamplan.heuristics.baselines.ge_units import units_of
from streamplan.heuristics.baselines.ios_stages import StageProgram, stage_latency_ns
from streamplan.heuristics.baselines.nimble_reuse import joined_chains
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.path_cover import path_cover
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.errors import MethodUnavailableError

GE = ["ge-load-balance", "ge-main-stream", "ge-weighted"]
BASELINES = ["single", *GE, "apex", "nimble", "opara", "heft", "ios"]
FREE = Hardware("free", {"aic": 4})


@pytest.mark.parametrize("name", BASELINES)
def test_plans_are_valid_with_labels_instant_ops_and_either_order(name):
    for seed in range(40):
        rng = random.Random(seed)
        size = rng.randint(1, 9 if name == "ios" else 40)
        case = random_case(seed, size, seed % 5 == 0, labels=rng.choice([0, 0.3, 1]), zeros=rng.choice([0, 0.3, 1]))
        labels = len({item.stream for item in case[0].ops} - {None})
        for cap in (max(1, labels), 3, 4096):
            planned(name, *case, cap, order="fixed" if seed % 2 and name != "ios" else "free")


@pytest.mark.parametrize("name", BASELINES)
def test_a_deep_chain_stays_on_one_stream(name):
    assert planned(name, chain(1500), FREE, 4)[1].streams == 1


@pytest.mark.parametrize("name", BASELINES[1:])
def test_equal_branches_run_side_by_side(name):
    branches = graph([op(letter, 10_000) for letter in "sabcdefght"], "sa ab bc cd dt se ef fg gh ht")
    assert planned(name, branches, FREE, 3)[1].makespan_ns == 60_000


@pytest.mark.parametrize("name", GE[:2])
def test_without_a_profile_ge_finds_one_op_not_worth_two_crossing_edges(name):
    assert planned(name, fork_join(3, 50_000), FREE, 3)[1].streams == 1


def test_ge_sets_aside_labelled_and_instant_ops_and_bridges_them():
    ops = ["a", op("b", 0), "c", op("d", stream="x"), "e"]
    assert [unit.ops for unit in units_of(Problem.of(graph(ops, "ab bc cd de"), FREE, Request()))] == [[0, 2, 4]]


@pytest.mark.parametrize("name", GE)
def test_ge_puts_a_constant_with_its_user(name):
    assert streams_of(name, graph([op("k", 0), op("a", 9000), op("b", 9000)], "kb"), FREE, 2) == ["a", "kb"]


def test_only_the_weighted_strategy_of_ge_sees_durations():
    uneven = graph([op("a", 30_000), op("b", 10_000), op("c", 10_000), op("d", 10_000)])
    assert streams_of("ge-weighted", uneven, FREE, 2) == ["a", "bcd"]
    assert streams_of("ge-load-balance", uneven, FREE, 2) == ["ac", "bd"]


def test_apex_deals_out_single_ops_beside_the_path_with_most_ops():
    assert streams_of("apex", graph(["a", "b", "c", op("x", 999), "y", "z"], "ab bc xy"), FREE, 3) == ["abc", "xz", "y"]


def test_nimble_matches_where_opara_takes_the_first_input():
    crossed = graph("abcd", "ac bc ad")
    assert streams_of("opara", crossed, FREE, 9) == ["ac", "b", "d"]
    assert streams_of("nimble", crossed, FREE, 9) == ["ad", "bc"]


@pytest.mark.parametrize("seed", range(30))
def test_nimble_reuses_as_many_streams_as_a_matching_on_the_closure(seed):
    problem = Problem.of(*random_case(seed, 60, density=0.04 + seed / 200), Request())
    closure, chains = nx.transitive_closure_dag(nx.DiGraph(dict(enumerate(problem.after)))), path_cover(problem.after)
    pairs = [(a[-1], -b[0]) for a in chains for b in chains if closure.has_edge(a[-1], b[0])]
    joined = joined_chains(problem.before, chains)
    assert sorted(at for ops in joined for at in ops) == list(range(60))
    assert all(closure.has_edge(*pair) for ops in joined for pair in pairwise(ops))
    assert len(joined) == len(chains) - len(nx.bipartite.maximum_matching(nx.Graph(pairs), dict(pairs))) // 2


def test_heft_inserts_an_op_into_a_gap():
    ops = [op("a", 10), op("b", 20), op("c", 20), op("d", 5)]
    assert streams_of("heft", graph(ops, "ab ac"), FREE, 2) == ["ab", "dc"]


def test_heft_does_not_cross_streams_when_the_event_costs_more():
    assert planned("heft", fork_join(3, 1000), Hardware("h", {}, 4000, 1000), 3)[1].streams == 1


@pytest.mark.parametrize("seed", range(12))
def test_ios_finds_the_best_of_all_stagings_within_its_pruning(seed):
    problem = Problem.of(*random_case(seed, 6, density=0.3), Request())
    dag = nx.DiGraph(dict(enumerate(problem.after)))

    @cache
    def best_ns(left):
        options = []
        for ending in (set(ops) for size in range(len(left)) for ops in combinations(left, size + 1)):
            if all(later in ending for at in ending for later in dag[at] if later in left):
                groups = sorted(map(sorted, nx.weakly_connected_components(dag.subgraph(ending))))
                rooted = all({*group[1:]} <= nx.descendants(dag, group[0]) for group in groups)
                if rooted and len(groups) <= 3 and max(map(len, groups)) <= 3:
                    groups.sort(key=lambda group: -sum(problem.modes[at][0].duration_ns for at in group))
                    options.append(best_ns(left - ending) + stage_latency_ns(problem, groups))
        return min(options, default=0)

    staging = StageProgram(problem, [[at] for at in range(6)]).solve(3, 10**6, Budget(work=10**6))
    assert staging.latency_ns == best_ns(frozenset(range(6)))
    assert staging.latency_ns == sum(stage_latency_ns(problem, stage) for stage in staging.stages)


def test_ios_estimates_a_stage_between_two_ops_as_the_simulator_runs_it():
    hardware, fork = Hardware("h", {"aic": 4}, 150, 400), fork_join(3, 50_000, {"aic": 2})
    plan, verdict = planned("ios", fork, hardware, 2)
    assert len(plan.streams) == 2
    problem = Problem.of(fork, hardware, Request())
    assert verdict.makespan_ns == 2000 + stage_latency_ns(problem, [[1], [2]]) + 50_000


@pytest.mark.parametrize(
    ("width", "options", "message"),
    [(40, {}, "40 or more parallel"), (9, {"work": 1}, "raise --time-limit"), (2, {"order": "fixed"}, "--order")],
)
def test_ios_says_why_it_gives_no_plan(width, options, message):
    with pytest.raises(MethodUnavailableError, match=message):
        planned("ios", fork_join(width), FREE, 8, **options)
