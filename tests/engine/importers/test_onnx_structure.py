import random
import warnings

import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import by_name, calls, edge_sizes, integers, loop, node, save, towers, value, weights

from streamplan.loading.sources import load_graph
from streamplan.models.costs import Work
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.graph import Edge


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_ops_and_edges_carry_types_origins_work_and_sizes(path):
    graph = load_graph(towers(path))
    op = by_name(graph)["up1"]
    assert (op.type, op.origin, op.timing, op.weight_bytes) == ("MatMul", "node 3", "estimated", 32 * 16 * 4)
    moved, dims = 4 * (8 * 32 + 32 * 16 + 8 * 16), (1, 8, 16, 32)
    assert op.work == Work(
        "matrix", 2 * 8 * 32 * 16, moved, family="matmul", dtype="fp32", dims=dims, float_bytes=moved
    )
    assert Edge("up1", "relu1", 8 * 16 * 4, "up1") in graph.edges


def test_absent_external_weights_change_nothing(path):
    whole = load_graph(towers(path))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    (path.parent / "weights").unlink()
    assert load_graph(path) == whole


def test_constants_become_weights_and_random_ops_stay(path):
    nodes = [
        node("Constant", "", "dims", value_ints=[4, 100]),
        node("ConstantOfShape", "dims", "w"),
        node("Relu", "w", "folded"),
        node("RandomNormalLike", "b", "noise"),
        node("MatMul", "x folded", "product"),
        node("Add", "product noise", "y"),
    ]
    ops = by_name(load_graph(save(path, nodes, {"x": [1, 4], "b": [100]}, weights(b=(100,)))))
    assert list(ops) == ["noise", "product", "y"]
    assert (ops["product"].weight_bytes, ops["product"].origin) == (1600, "node 4")


def test_a_weight_that_two_ops_use_is_tied_even_through_a_transpose(path):
    nodes = [node("MatMul", "x w", "a"), node("Transpose", "w", "wt"), node("MatMul", "a wt", "y")]
    graph = load_graph(save(path, nodes, {"x": [1, 4]}, weights(w=(4, 8))))
    assert [(op.weight_bytes, dict(op.weights)) for op in graph.ops] == [(0, {"w": 128})] * 2


def test_unnamed_and_duplicate_nodes_get_names_of_their_own(path):
    names = ["same", "same", "same#2", "", "Relu_3"]
    nodes = [node("Relu", f"t{at}", f"t{at + 1}", name) for at, name in enumerate(names)]
    graph = load_graph(save(path, nodes, {"t0": [4]}))
    assert [op.name for op in graph.ops] == ["same", "same#3", "same#2", "Relu_3", "Relu_3#2"]


def test_nodes_may_come_in_any_order(path):
    graph = load_graph(save(path, [node("Relu", "a", "y"), node("Relu", "x", "a")], {"x": [4]}, outputs=["y"]))
    assert [(op.name, op.origin) for op in graph.ops] == [("a", "node 1"), ("y", "node 0")]


def test_a_loop_is_one_op_that_needs_outer_values_and_works_for_each_trip(path):
    graph = load_graph(loop(path, trips=5))
    assert edge_sizes(graph) == {("outer", "loop"): 16384, ("loop", "y"): 16384}
    assert by_name(graph)["loop"].work.flops == 5 * 2 * 64**3


def test_a_loop_without_a_trip_count_is_priced_once_with_a_warning(path):
    with pytest.warns(StreamplanWarning, match='trip count of "loop"'):
        assert by_name(load_graph(loop(path, trips=2**63 - 1)))["loop"].work.flops == 2 * 64**3


def test_an_if_needs_the_outer_values_of_both_branches_and_costs_the_dearer(path):
    cheap = helper.make_graph([node("Neg", "a", "p")], "cheap", [], [value("p")])
    dear = helper.make_graph([node("MatMul", "b b", "q")], "dear", [], [value("q")])
    nodes = [
        node("Relu", "x", "a"),
        node("Abs", "x", "b"),
        node("Cast", "c", "flag", to=TensorProto.BOOL),
        node("If", "flag", "y", then_branch=cheap, else_branch=dear),
    ]
    graph = load_graph(save(path, nodes, {"x": [8, 8], "c": []}))
    assert set(edge_sizes(graph)) == {("a", "y"), ("b", "y"), ("flag", "y")}
    assert by_name(graph)["y"].work.flops == 2 * 8**3


def test_a_scan_works_once_for_each_slice(path):
    inner = [node("Add", "sum row", "next"), node("Neg", "next", "out")]
    body = helper.make_graph(inner, "body", [value("sum"), value("row")], [value("next"), value("out")])
    nodes = [node("Scan", "s x", "last all", body=body, num_scan_inputs=1), node("Relu", "all", "y")]
    graph = load_graph(save(path, nodes, {"s": [3], "x": [7, 3]}))
    assert (graph.ops[0].work.flops, graph.edges[0].size_bytes) == (7 * 6, 7 * 3 * 4)


def test_functions_are_written_out_at_each_call(path):
    graph = load_graph(calls(path))
    assert {op.name: op.origin for op in graph.ops} == {
        "first/mm": "node 0.0",
        "first/act": "node 0.1",
        "second/mm": "node 1.0",
        "second/act": "node 1.1",
        "y": "node 2",
    }
    assert edge_sizes(graph)["second/act", "y"] == 8 * 16 * 4


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Relu", "b", "a"), node("Relu", "a", "b")], 'cycle, "a" -> "b" -> "a"'),
        ([node("Relu", "ghost", "a")], 'tensor "ghost", which nothing makes'),
        ([node("Relu", "x", "a"), node("Abs", "x", "a", "b")], 'both write tensor "a"'),
        ([node("Concat", "x k", "a", axis=5)], '"a" .* does not accept its inputs'),
    ],
)
def test_a_broken_model_is_refused_with_its_culprit(path, nodes, message):
    with pytest.raises(InputError, match=f"model.onnx: .*{message}"):
        load_graph(save(path, nodes, {"x": [4]}, integers(k=[1])))


@pytest.mark.parametrize("build", [towers, loop, calls])
def test_a_damaged_file_loads_or_gives_one_line(path, build):
    model = onnx.load(build(path))
    for weight in model.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            weight.ClearField("raw_data")
    whole, rng, messages = model.SerializeToString(), random.Random(0), []
    for _ in range(300):
        data = bytearray(whole if rng.random() < 0.9 else whole[: rng.randrange(2, len(whole))])
        data[rng.randrange(1, len(data))] = rng.choice([0, 1, 2, 127, rng.randrange(256)])
        path.write_bytes(data)
        try:
            with warnings.catch_warnings(action="ignore"):
                load_graph(path)
        except InputError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(str(path)) and "\n" not in message for message in messages)
