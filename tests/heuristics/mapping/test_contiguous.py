"""The contiguous DP against every contiguous split, scored by the checker."""

import random
from dataclasses import replace
from itertools import pairwise, permutations, product

import pytest

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping import contiguous
from streamplan.heuristics.mapping.contiguous.contraction import contractions, folded
from streamplan.heuristics.mapping.contiguous.costs import SplitCosts
from streamplan.heuristics.mapping.contiguous.kernels.sets import list_sets
from streamplan.heuristics.mapping.contiguous.kernels.stages import extend
from streamplan.heuristics.mapping.contiguous.program import lattice_of
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Device, Hardware, Link
from streamplan.models.op import Op
from streamplan.models.request import Request


def problem_of(graph, hardware, devices, objective="throughput"):
    return MappingProblem.of(graph, hardware, Request(objective=objective), range(devices))


def value(graph, problem, mapping):
    objective = problem.request.objective
    verdict = check_plan(graph, problem.hardware, mapping.to_plan(problem), objective=objective)
    assert verdict, verdict.reason
    return verdict.period_ns if objective == "throughput" else verdict.makespan_ns


def solved(graph, problem, work=10_000):
    mapping = contiguous.map_devices(problem, None, Budget(work=work)).mapping
    return mapping and value(graph, problem, mapping)


def best_contiguous(graph, problem):
    forward = [(a, b) for b, earlier in enumerate(problem.before) for a in earlier if not problem.ops[b].backward]
    values = []
    for chosen in product(problem.devices, repeat=len(problem.units)):
        device = [chosen[unit] for unit in problem.unit_of]
        ordered = (all(at[device[a]] <= at[device[b]] for a, b in forward) for at in permutations(problem.devices))
        if any(ordered) and problem.fits(device):
            values.append(value(graph, problem, Mapping(range(problem.size), device)))
    return min(values, default=None)


def random_model(rng, size, training=False, line=False):
    ops = [
        Op(
            f"f{at}",
            rng.choice([0, rng.randint(1, 90), rng.randint(1, 90)]),
            weight_bytes=rng.choice([0, 3, 5]),
            weights={"tied": 4} if rng.random() < 0.3 else {},
            group=f"g{at}" if training else rng.choice([None] * 4 + ["g"]),
            device=rng.randrange(3) if rng.random() < 0.08 else None,
        )
        for at in range(size)
    ]
    links = [(a, b) for b in range(size) for a in range(b) if (a + 1 == b if line else rng.random() < 0.35)]
    sizes = [rng.randint(0, 50) for _ in ops]
    edges = [Edge(f"f{a}", f"f{b}", sizes[a], rng.choice(["out", "out", None])) for a, b in links]
    if training:
        ops += [Op(f"b{at}", rng.randint(0, 90), group=f"g{at}", backward=True) for at in range(size)]
        edges += [Edge(f"b{b}", f"b{a}", sizes[b], "out") for a, b in links]
        edges += [Edge(f"f{rng.randrange(size)}", f"b{at}", 9, "saved") for at in range(size)]
    return Graph(tuple(ops), tuple(edges))


def random_devices(rng, link, per_pair=False):
    pairs = [pair for pair in permutations(range(3), 2) if per_pair and rng.random() < 0.5]
    return Hardware(
        link=link,
        links={pair: replace(link, bandwidth_gb_s=rng.choice([None, 0.3, 4])) for pair in pairs},
        memory_bytes=rng.choice([None, 10, 15]),
        devices={at: Device(rng.choice([0.5, 2]), memory_bytes=12) for at in range(3) if rng.random() < 0.3},
    )


def stack_of(durations, sizes, **fields):
    ops = tuple(Op(f"op{at}", duration, **fields) for at, duration in enumerate(durations))
    return Graph(ops, tuple(Edge(a.name, b.name, size) for (a, b), size in zip(pairwise(ops), sizes, strict=True)))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("link", "per_pair"),
    [(Link(1, 3, overlap=False), False), (Link(0.5, 3), False), (Link(0.5), True), (Link(1, exclusive=False), True)],
)
def test_the_period_is_that_of_the_best_contiguous_split(link, per_pair, training):
    for seed in range(16):
        rng = random.Random(seed)
        graph = random_model(rng, 5 if training else 6, training)
        problem = problem_of(graph, random_devices(rng, link, per_pair), 3)
        assert solved(graph, problem) == best_contiguous(graph, problem), seed


def test_a_send_that_is_priced_on_the_wrong_link_does_not_hide_the_best_split():
    for seed in (111, 211, 218, *range(20)):
        rng = random.Random(seed)
        graph = random_model(rng, 5, training=seed % 2)
        problem = problem_of(graph, random_devices(rng, Link(1, 2, overlap=False), per_pair=True), 3)
        assert solved(graph, problem) == best_contiguous(graph, problem), seed


def test_a_chain_gets_the_least_makespan_of_any_contiguous_split():
    for seed in range(40):
        rng = random.Random(seed)
        graph = random_model(rng, 6, line=True)
        problem = problem_of(graph, random_devices(rng, Link(1, 5), per_pair=True), 3, "latency")
        assert solved(graph, problem) == best_contiguous(graph, problem), seed


def test_the_makespan_that_ranks_splits_is_the_simulated_one():
    for seed in range(30):
        rng = random.Random(seed)
        graph = random_model(rng, 8)
        graph = Graph(tuple(replace(op, device=None, group=None) for op in graph.ops), graph.edges)
        problem = problem_of(graph, Hardware(link=Link(0.7, 5, exclusive=False)), 3, "latency")
        device = [rng.randrange(3) for _ in graph.ops]
        assert SplitCosts(problem).score_ns(device) == value(graph, problem, Mapping(range(8), device))


def test_a_memory_bound_chain_takes_the_fewest_and_cheapest_cuts():
    graph = stack_of([10] * 6, [1, 900, 70, 800, 2], weight_bytes=1)
    assert solved(graph, problem_of(graph, Hardware(link=Link(1, 100), memory_bytes=4), 4, "latency")) == 60 + 170


def test_parallel_branches_are_spread_under_latency():
    graph = Graph((Op("a", 100), Op("b", 100), Op("end", 1)), (Edge("a", "end", 1), Edge("b", "end", 1)))
    assert solved(graph, problem_of(graph, Hardware(link=Link(1)), 2, "latency")) == 102


def test_ungrouped_backward_ops_stay_with_the_activations_that_they_read():
    ops = [Op(f"f{at}", 10) for at in range(4)] + [Op(f"b{at}", 20, backward=True) for at in range(4)]
    edges = [Edge(f"f{at}", f"b{at}", 1000) for at in range(4)]
    edges += [edge for at in range(3) for edge in (Edge(f"f{at}", f"f{at + 1}", 1), Edge(f"b{at + 1}", f"b{at}", 1))]
    graph = Graph(tuple(ops), tuple(edges))
    assert solved(graph, problem_of(graph, Hardware(link=Link(1, overlap=False)), 2)) == 62


def test_free_leaves_are_folded_unless_memory_could_need_them_elsewhere():
    leaves = [Op(f"w{at}", 0, weight_bytes=1) for at in range(8)]
    graph = Graph((*leaves, Op("use", 5)), tuple(Edge(op.name, "use", 1) for op in leaves))
    for memory_bytes, sets in ((8, 2), (7, 2**8 + 1)):
        problem = problem_of(graph, Hardware(link=Link(1), memory_bytes=memory_bytes), 2)
        blocks = folded(next(contractions(problem)), SplitCosts(problem).room_bytes)
        assert len(lattice_of(blocks, 1000).member) == sets


def test_sets_that_just_fill_their_table_are_all_listed():
    problem = problem_of(Graph(tuple(Op(f"op{at}", 10) for at in range(4))), Hardware(link=Link(1)), 2)
    diamond = Graph(
        tuple(Op(name, 10) for name in "abcd"), (Edge("a", "b"), Edge("a", "c"), Edge("b", "d"), Edge("c", "d"))
    )
    for each, count in ((problem, 16), (problem_of(diamond, problem.hardware, 2), 6)):
        found = [lattice_of(next(contractions(each)), most) for most in range(1, 20)]
        assert {len(sets.member) for sets in found if sets} == {count}
        assert all(len(sets.arc_at) > count for sets in found if sets)


def test_a_graph_with_too_many_sets_is_split_along_orders():
    graph = Graph(tuple(Op(f"op{at}", 10) for at in range(60)))
    assert solved(graph, problem_of(graph, Hardware(link=Link(1)), 4), work=300) == 150


def test_a_long_chain_is_cut_exactly_and_fits_tight_memory_on_any_budget():
    graph = stack_of([10] * 7001, [1] * 7000, weight_bytes=1)
    assert solved(graph, problem_of(graph, Hardware(link=Link(1)), 7)) == 10_010
    assert solved(graph, problem_of(graph, Hardware(link=Link(1), memory_bytes=1001), 7), work=0) == 10_010
    assert solved(graph, problem_of(graph, Hardware(link=Link(1), memory_bytes=1000), 7)) is None


def test_many_devices_are_ordered_along_the_links_that_exist():
    graph = stack_of([10] * 8, [1] * 7)
    hardware = Hardware(links=dict.fromkeys(pairwise([3, 6, 0, 7, 2, 5, 1, 4]), Link(1)))
    assert solved(graph, problem_of(graph, hardware, 8)) == 10


def test_each_kernel_is_compiled_for_one_signature():
    """Else the warm-up would leave some compiling to be done on the clock."""
    for seed in range(6):
        graph = random_model(random.Random(seed), seed + 1, training=seed > 3)
        solved(graph, problem_of(graph, Hardware(link=Link(1)), 3, ("latency", "throughput")[seed % 2]))
    assert len(extend.signatures) == len(list_sets.signatures) == 1
