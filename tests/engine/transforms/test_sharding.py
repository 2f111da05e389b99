import random
from collections import Counter
from dataclasses import replace

import pytest

import streamplan
from streamplan.costs.roofline import price, sending_ns
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.checker import check_plan
from streamplan.models.costs import Work
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op, resident_bytes
from streamplan.models.request import Request
from streamplan.transforms.sharding.build import UnsplittableError, shard

LINKED = Hardware(link=Link(1, 1000))


def chain(*types, size=8000):
    ops = [Op(f"op{at}", 100_000 if kind == "MatMul" else 1000, type=kind) for at, kind in enumerate(types)]
    return Graph(ops, [Edge(f"op{at}", f"op{at + 1}", size) for at in range(len(ops) - 1)])


def verdict_of(derived, hardware, device_ids):
    problem = MappingProblem.of(derived.graph, hardware, Request(), device_ids)
    device = [device_ids.index(derived.device_of[op.name]) for op in problem.ops]
    return check_plan(derived.graph, hardware, Mapping(range(problem.size), device).to_plan(problem), with_usage=True)


def exchanges(derived, op_type):
    return {op.origin for op in derived.graph.ops if op.type == op_type}


@pytest.mark.parametrize("model", ["llama-7b", "llama-7b-decode", "gpt2"])
@pytest.mark.parametrize("count", [2, 4])
def test_transformers_are_split_as_megatron_splits_them(model, count):
    """One all-reduce after the embedding and after each block, one gather of the logits, and nothing lost."""
    graph, ids = streamplan.load_graph(f"zoo:{model}", dims={"layers": 2}), tuple(range(count))
    derived = shard(graph, graph.hardware, ids)
    reduced = exchanges(derived, "ReduceScatter") | exchanges(derived, "AllReduce")
    assert reduced == {op.name for op in graph.ops if op.name.endswith(("o_proj", "down_proj", "words"))}
    assert exchanges(derived, "AllGather") - reduced == {"head/lm_head"}
    for op in graph.ops:
        pieces = [piece for piece in derived.graph.ops if piece.origin == op.name and piece.type == op.type]
        assert [derived.device_of[piece.name] for piece in pieces] == list(ids)
        times = count if "Norm" in op.type or op.type == "Add" else 1
        assert sum(piece.work.flops for piece in pieces) == times * op.work.flops
        assert sum(resident_bytes([piece]) for piece in pieces) == times * resident_bytes([op])
    assert price(derived.graph, graph.hardware).digest == derived.graph.digest
    assert verdict_of(derived, graph.hardware, ids)


@pytest.mark.filterwarnings("ignore:.*has no roofline")
def test_shards_are_priced_with_the_borrowed_rates_that_priced_the_graph():
    graph = streamplan.load_graph("zoo:llama-7b", dims={"layers": 1})
    bare = replace(graph.hardware, roofline=None)
    derived = shard(streamplan.load_graph(graph, hardware=bare), bare, (0, 1)).graph
    assert derived.digest == shard(graph, graph.hardware, (0, 1)).graph.digest
    assert derived.digest == streamplan.load_graph(derived, hardware=bare).digest


def test_a_tied_weight_is_cut_once_for_all_its_users():
    graph = streamplan.load_graph("zoo:gpt2", dims={"layers": 1})
    tied = {name: size for op in shard(graph, graph.hardware, (0, 1)).graph.ops for name, size in op.weights.items()}
    assert list(tied.values()) == [50257 * 768] * 2


@pytest.mark.parametrize(("size", "kind", "exchange_ns"), [(400, "AllReduce", 1400), (8000, "ReduceScatter", 6000)])
def test_the_cheaper_all_reduce_is_taken(size, kind, exchange_ns):
    """On four devices, one step takes 1000 + size ns, and two take 2 x (1000 + size / 4)."""
    derived = shard(chain("MatMul", "MatMul", "LayerNorm", size=size), LINKED, (0, 1, 2, 3))
    assert exchanges(derived, kind) == {"op1"}
    assert verdict_of(derived, LINKED, (0, 1, 2, 3)).makespan_ns == 2 * 25_000 + exchange_ns + 1000


@pytest.mark.parametrize("kind", ["LayerNorm", "Softmax", "TopK", None])
def test_an_op_that_may_mix_columns_gets_the_whole_tensor(kind):
    assert exchanges(shard(chain("MatMul", kind), LINKED, (0, 1)), "AllGather") == {"op0"}


def test_a_scaled_duration_is_called_estimated_and_is_not_priced_again():
    graph = chain("MatMul", "LayerNorm")
    measured = replace(graph.ops[0], timing="measured", work=Work("matrix", 10, 10))
    first = shard(replace(graph, ops=(measured, graph.ops[1])), LINKED, (0, 1, 2)).graph.ops[0]
    assert (first.duration_ns, first.timing, first.work, first.origin) == (33_334, "estimated", None, "op0")


@pytest.mark.parametrize(
    ("graph", "hardware", "ids", "reason"),
    [
        (chain("Conv", "Relu"), LINKED, (0, 1), "no matrix product"),
        (chain("MatMul", "Relu", size=0), LINKED, (0, 1), "give the edges their bytes"),
        (chain("MatMul", "Relu"), LINKED, (0,), "only one device"),
        (chain("MatMul", "Relu"), replace(LINKED, links={(1, 0): Link()}), (0, 1), "device 1 has no link to device 0"),
        (Graph([Op("a", 9, type="Gemm", group="g")]), LINKED, (0, 1), "pinned or grouped"),
    ],
)
def test_what_cannot_be_split_is_refused_with_the_reason(graph, hardware, ids, reason):
    with pytest.raises(UnsplittableError, match=reason):
        shard(graph, hardware, ids)


@pytest.mark.parametrize("kind", ["aten.linear.default", "aten::addmm", "MatMulV2", "Gemm", "FullyConnected"])
def test_an_op_with_only_a_type_is_split_under_any_spelling(kind):
    graph = chain(kind, "aten.silu.default", kind, "LayerNorm")
    assert exchanges(shard(graph, LINKED, (0, 1)), "AllReduce") == {"op2"}


def test_only_as_many_devices_as_the_heads_divide_over_are_used():
    graph = streamplan.load_graph("zoo:gpt2", dims={"layers": 1})
    assert set(shard(graph, graph.hardware, tuple(range(8))).device_of.values()) == set(range(6))


@pytest.mark.parametrize("count", [2, 4, 8, 16])
@pytest.mark.parametrize("size", [2**13, 2**20, 2**26])
def test_an_all_reduce_takes_its_fitted_time_and_no_device_outruns_its_port(count, size):
    hardware, ids = streamplan.load_hardware("cuda-h100"), tuple(range(count))
    graph = chain("MatMul", "MatMul", "LayerNorm", "MatMul", size=size)
    derived = shard(replace(graph, ops=[replace(op, duration_ns=0) for op in graph.ops]), hardware, ids)
    verdict = verdict_of(derived, hardware, ids)
    ended_ns = max(
        ns for op, ns in zip(derived.graph.ops, verdict.timeline.finish_ns, strict=False) if op.origin == "op1"
    )
    fitted_ns = sending_ns(Work("communication", moved_bytes=size, family="all_reduce", ranks=count), hardware)
    # Each device launches a send to each other, which among 16 can take longer than the fitted time.
    assert 0.95 * fitted_ns <= ended_ns <= (1.25 if count == 16 else 1.1) * fitted_ns
    assert size <= max(use.sent_bytes for use in verdict.usage) <= 450 * verdict.makespan_ns


def test_whole_ops_go_where_there_is_room():
    ops = [Op(name, 10, type="Conv", weight_bytes=60) for name in "ab"]
    graph, hardware = chain("MatMul", "Relu"), replace(LINKED, memory_bytes=100)
    derived = shard(replace(graph, ops=(*graph.ops, *ops)), hardware, (0, 1))
    assert verdict_of(derived, hardware, (0, 1))


def test_any_graph_gives_a_valid_plan_that_keeps_pins_groups_and_dependencies():
    """The names include those that sharding would choose."""
    types = ["MatMul", "MatMul", "Attention", "Add", "Softmax", "LayerNorm", "Gather", "Shape", "Conv", None]
    ids, seen = (1, 3, 4), Counter()
    for seed in range(150):
        rng = random.Random(seed)
        names = [f"n{at}{end}" for at in range(3) for end in ("", "#shard1", "#sum1", "#gather3")]
        ops = []
        for name in names:
            extra = rng.choice([{}] * 8 + [{"device": 3}, {"group": "g"}, {"group": "g", "device": 4}])
            memory = rng.choice([{}, {"weight_bytes": 2**21 + 1}, {"weights": {"w": 2**21}}, {"state_bytes": 7}])
            ops.append(Op(name, rng.choice([0, 500, 90_000]), type=rng.choice(types), **extra, **memory))
        edges = [
            Edge(first, second, *rng.choice([(0, None), (5, None), (9000, "t"), (70, "u")]))
            for at, first in enumerate(names)
            for second in names[at + 1 :]
            if rng.random() < 0.2
        ]
        graph = Graph(rng.sample(ops, len(ops)), edges)
        try:
            derived = shard(graph, LINKED, ids)
        except UnsplittableError:
            continue
        seen.update(op.type for op in derived.graph.ops)
        assert verdict_of(derived, LINKED, ids)
        assert list(derived.graph.order) == list(range(len(derived.graph.ops)))
        assert {op for op in ops if op.group or op.device} <= set(derived.graph.ops)
        assert all(op.timing == "estimated" and op.origin in names for op in set(derived.graph.ops) - set(ops))
        parent = {op.name: op.origin or op.name for op in derived.graph.ops}
        kept = {(parent[edge.source], parent[edge.target]) for edge in derived.graph.edges}
        assert {pair for pair in kept if pair[0] != pair[1]} == {(edge.source, edge.target) for edge in edges}
    assert min(seen["AllGather"], seen["AllReduce"], seen["ReduceScatter"]) > 10
