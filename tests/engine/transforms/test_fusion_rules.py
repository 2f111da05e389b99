"""Which ops may merge, and what the fused op is."""

import random
from dataclasses import replace
from itertools import combinations

import pytest
from brute_force import best_makespan_ns

from streamplan.driver.scoreboard import Scoreboard
from streamplan.driver.strategy.fusion.claims import claim_relaxed
from streamplan.driver.strategy.fusion.trials import Trials
from streamplan.heuristics.budget import Budget
from streamplan.models.costs import Roofline, Work
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op
from streamplan.models.request import Request
from streamplan.transforms.fusion.build import fused_graph
from streamplan.transforms.fusion.chains import Chains
from streamplan.transforms.fusion.kinds import FusionKind, kind_of
from streamplan.transforms.fusion.prices import FusionCostModel

RATES = Roofline(1, 0.001, 1, vector_fixed_ns=10, communication_fixed_ns=30)
"""A byte takes a nanosecond, and so does a FLOP."""
CHIP = Hardware(resources={"aiv": 4, "hccl": 1}, roofline=RATES)
FUSE = Request(fuse=True)


def op(name, kind="Add", duration_ns=100, **fields):
    return Op(name, duration_ns, type=kind, **fields)


def graph_of(ops, edges):
    return Graph(ops, [Edge(source, target, 20, "out") for source, target in edges.split()])


def fully_fused(graph, hardware=CHIP):
    chains = Chains(graph)
    return fused_graph(FusionCostModel(graph, hardware, FUSE), chains.runs(range(len(chains.joints))))


@pytest.mark.parametrize(
    ("kind", "types"),
    [
        (
            FusionKind.ELEMENTWISE,
            "Add Sum com.microsoft::FastGelu RealDiv ge:Muls SelectV2 aten.add_.Tensor aten::silu",
        ),
        (FusionKind.ELEMENTWISE, "torch.ops.aten._to_copy.default aclnnInplaceAdd ReluGrad Swish"),
        (FusionKind.DISPATCH, "MoeDispatch MoeDistributeDispatchV2 MoeInitRoutingV3 npu.npu_moe_init_routing.default"),
        (FusionKind.COMBINE, "MoeCombine MoeDistributeCombine MoeFinalizeRoutingV2 npu::npu_moe_distribute_combine_v2"),
        (FusionKind.OTHER, "MatMul aten.addmm.default aten.sum.dim_IntList aten::select ReduceSum LogSoftmax MaxPool"),
    ],
)
def test_types_are_told_in_every_spelling(kind, types):
    assert {name: kind_of(op("relu", name)) for name in types.split()} == dict.fromkeys(types.split(), kind)


def test_a_name_says_nothing():
    assert kind_of(Op("MoeDispatch", 1)) is FusionKind.OTHER


@pytest.mark.parametrize(
    ("ops", "edges", "fused_ns"),
    [
        ([op("a"), op("b")], "ab", 200 - 10 - 20 - 20),
        ([op("a"), op("b"), op("c", "MatMul")], "ab ac", 200 - 10 - 20),
        ([op("a"), op("v", "Reshape", 0), op("b")], "av vb", 200 - 10 - 20 - 20),
        ([op("a", work=Work("vector", 85)), op("b", work=Work("vector", 80))], "ab", 10 + 85 + 80),
        ([op("a", duration_ns=12), op("b")], "ab", 100),
        ([op("a", "MoeDispatch", collective=True), op("b", "MoeCombine", collective=True)], "ab", 200 - 30),
        ([op("a"), op("b", "MoeDispatch", collective=True)], "ab", 200 - 10 - 20),
    ],
    ids=["plain", "still written", "view", "arithmetic", "longest member", "two sends", "one send"],
)
def test_the_fused_duration_is_the_hand_worked_one(ops, edges, fused_ns):
    kernel = fully_fused(graph_of(ops, edges)).ops[0]
    assert (kernel.name, kernel.duration_ns, kernel.timing) == ("a#fused", fused_ns, "estimated")
    assert kernel.meta["members"] == [one.name for one in ops if one.name != "c"]


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({"stream": 0}, {"stream": 1}, "their stream labels differ"),
        ({"device": 0}, {"device": 1}, "their devices differ"),
        ({"device": 0}, {"group": "far"}, "their devices differ"),
        ({"group": "x"}, {"group": "y"}, "their groups differ"),
        ({}, {"backward": True}, "their passes differ"),
        ({"exclusive": True}, {}, "an exclusive op runs alone"),
    ],
)
def test_ops_that_must_stay_apart_are_barred(first, second, reason):
    chains = Chains(graph_of([op("a", **first), op("b", **second), op("c", group="far", device=1)], "ab"))
    assert (chains.joints, chains.barred) == ([], [((0, 1), reason)])


def test_the_fused_op_keeps_all_that_its_members_ask_for():
    first = op("a", demand={"aiv": 4}, modes=(Mode(200, {"aiv": 2}),), stream="side", weight_bytes=3, weights={"w": 5})
    second = op("b", demand={"aiv": 1}, device=1, group="g", weight_bytes=4, state_bytes=2)
    (kernel,) = fully_fused(graph_of([first, second], "ab")).ops
    assert (kernel.stream, kernel.device, kernel.group, kernel.demand) == ("side", 1, "g", {"aiv": 4})
    assert (kernel.weight_bytes, kernel.state_bytes, kernel.weights) == (7, 2, {"w": 5})
    assert kernel.modes == (Mode(250, {"aiv": 2}, estimated=True),)


def test_dispatch_and_combine_stay_apart_around_their_experts():
    chains = Chains(graph_of([op("a", "MoeDispatch"), op("e", "MatMul"), op("b", "MoeCombine")], "ae eb ab"))
    assert (chains.joints, chains.barred) == ([], [((0, 2), "other ops must run between them")])


def random_graph(rng, size):
    ops = []
    for at in range(size):
        kind = rng.choice(["Add", "Add", "Add", "Relu", "MatMul", "MoeDispatch", "MoeCombine", "Reshape"])
        duration_ns = 0 if kind == "Reshape" else rng.randint(5, 90)
        collective = kind in ("MatMul", "MoeDispatch", "MoeCombine") and rng.random() < 0.6
        ops.append(op(str(at), kind, duration_ns, demand={"aiv": rng.randint(1, 4)}, collective=collective))
    pairs = [pair for pair in combinations(range(size), 2) if rng.random() < 2.5 / size]
    rng.shuffle(ops)
    return Graph(ops, [Edge(str(source), str(target), source * 7 % 30, "out") for source, target in pairs])


def test_any_choice_of_merges_keeps_every_dependency_and_the_order_of_collectives():
    merges = 0
    for seed in range(300):
        rng = random.Random(seed)
        graph = random_graph(rng, rng.randint(4, 24))
        chains = Chains(graph)
        chosen = [at for at in range(len(chains.joints)) if seed % 2 or rng.random() < 0.6]
        fused = fused_graph(FusionCostModel(graph, CHIP, FUSE), chains.runs(chosen))
        members = {one.name: one.meta["members"] if one.meta else [one.name] for one in fused.ops}
        line = [name for at in fused.order for name in members[fused.ops[at].name]]
        home = {name: kernel for kernel, names in members.items() for name in names}
        assert sorted(line) == sorted(graph.index)
        names = [one.name for one in graph.ops]
        assert all(line.index(names[d.source]) < line.index(names[d.target]) for d in graph.dependencies)
        crossing = [(home[e.source], home[e.target], e.size_bytes) for e in graph.edges]
        assert [(e.source, e.target, e.size_bytes) for e in fused.edges] == [e for e in crossing if e[0] != e[1]]
        merges += len(chosen)
    assert merges > 500


@pytest.mark.parametrize("seed", range(25))
def test_no_plan_for_any_choice_of_merges_beats_the_bound(seed):
    graph, hardware = random_graph(random.Random(seed), 4), replace(CHIP, event_latency_ns=3, stream_overhead_ns=2)
    trials = Trials(Scoreboard(graph, hardware, Request(fuse=True, streams=2)))
    claim_relaxed(trials, Budget(work=100))
    for size in range(len(trials.all) + 1):
        for chosen in combinations(trials.all, size):
            fused = fused_graph(trials.prices, trials.chains.runs(chosen))
            assert 0 < trials.board.bound_ns() <= best_makespan_ns(fused, hardware, 2)
