"""The work of ONNX's ops, and of those that ONNX Runtime adds."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from onnx_models import node, save, weights

from streamplan import StreamplanWarning, load_graph
from streamplan.importers.onnx_model.contrib import contrib_outputs
from streamplan.importers.onnx_model.protos import element_name
from streamplan.importers.onnx_model.work import work_of
from streamplan.importers.source import Tensor

CASES = Path(__file__).parents[2] / "cases"


def test_attention_counts_its_past():
    (op,) = load_graph(CASES / "onnx-attention-past/model.onnx").ops
    assert (op.work.kind, op.work.flops) == ("matrix", 4 * 8 * 1024 * 64)


def test_non_maximum_suppression_is_bounded_by_its_limit():
    with pytest.warns(StreamplanWarning, match="depends on values, .* upper bound"):
        graph = load_graph(CASES / "onnx-nms/model.onnx")
    assert [
        edge.size_bytes for edge in graph.edges if graph.ops[graph.index[edge.source]].type == "NonMaxSuppression"
    ] == [10 * 3 * 8]


def test_dequantised_weights_are_held_and_read_at_their_stored_size():
    (op,) = load_graph(CASES / "onnx-qdq-weights/model.onnx").ops
    assert op.weight_bytes == 65540
    assert (op.work.dtype, op.work.moved_bytes - op.work.float_bytes) == ("fp32", 65536)


def test_a_product_of_two_dequantised_operands_runs_in_integers(tmp_path):
    nodes = [
        *(node("QuantizeLinear", f"{name} scale", f"{name}q") for name in "xw"),
        *(node("DequantizeLinear", f"{name}q scale", f"{name}d") for name in "xw"),
        node("Transpose", "wd", "turned"),
        node("MatMul", "xd turned", "y"),
    ]
    op = load_graph(save(tmp_path / "m.onnx", nodes, {"x": [4, 32]}, weights(w=(16, 32), scale=()))).ops[-1]
    assert (op.work.dtype, op.weight_bytes + sum(op.weights.values())) == ("int8", 16 * 32 + 4)


@pytest.mark.parametrize(("op", "inputs"), [("ScatterND", "cache at new"), ("TensorScatter", "cache new at")])
def test_a_cache_update_touches_its_rows(op, inputs):
    tensors = {"cache": Tensor("float", (1, 4096, 64)), "at": Tensor("int64", (1, 2)), "new": Tensor("float", (1, 64))}
    work = work_of(node(op, inputs, "y"), [tensors[name] for name in inputs.split()], [tensors["cache"]])
    assert work.moved_bytes == 2 * 64 * 4 + 16


def test_paged_attention_reads_a_row_of_pages_for_each_sequence():
    query, cache = Tensor("float16", (3, 8 * 64)), Tensor("float16", (5000, 16, 2, 64))
    inputs = [query, *[Tensor("float16", (3, 2 * 64))] * 2, cache, cache, None, None, Tensor("int32", (3, 10))]
    paged = node("PagedAttention", "q", "y", domain="com.microsoft", num_heads=8, kv_num_heads=2)
    work = work_of(paged, inputs, contrib_outputs(paged, inputs))
    assert work.flops == 4 * 3 * 8 * 160 * 64
    assert work.moved_bytes == pytest.approx(2 * 3 * 160 * 2 * 64 * 2, rel=0.05)


def f(*shape):
    return np.ones(shape, np.float32)


def u(*shape):
    return np.ones(shape, np.uint8)


def i(*values):
    return np.array(values, np.int32)


PAST, LENGTHS, SCALED = f(1, 2, 9, 16), (i(9), np.array(10, np.int32)), (f(), u())
GROUPS = {"num_heads": 4, "kv_num_heads": 2}
CONTRIB = [
    ("GroupQueryAttention", [f(1, 1, 64), f(1, 1, 32), f(1, 1, 32), PAST, PAST, *LENGTHS], GROUPS, 3, 2 * 4 * 10 * 16),
    ("GroupQueryAttention", [f(1, 10, 128), *[None] * 4, *LENGTHS], GROUPS, 3, 2 * 4 * 55 * 16),
    ("MultiHeadAttention", [*[f(1, 3, 32)] * 3, *[None] * 3, PAST, PAST], {"num_heads": 2}, 3, 2 * 2 * 3 * 12 * 16),
    ("MultiHeadAttention", [f(1, 3, 32), PAST, PAST], {"num_heads": 2}, 1, 2 * 2 * 3 * 9 * 16),
    ("Attention", [f(1, 3, 32), f(32, 96), f(96), None, f(2, 1, 2, 9, 16)], {"num_heads": 2}, 2, 3 * 32 * (96 + 24)),
    ("QAttention", [u(1, 3, 32), u(32, 96), f(96), f(), f()], {"num_heads": 2}, 1, 3 * 32 * (96 + 6)),
    ("MatMulNBits", [f(3, 64), u(8, 2, 16), f(16)], {"K": 64, "N": 8, "bits": 4, "block_size": 32}, 1, 3 * 64 * 8),
    ("MoE", [f(3, 16), f(3, 8), f(8, 32, 16), None, f(8, 16, 32)], {"k": 2}, 1, 3 * 2 * 2 * 16 * 32),
    ("QGemm", [u(3, 16), *SCALED, u(8, 16), *SCALED, None, *SCALED], {"transB": 1}, 1, 3 * 16 * 8),
    ("MatMulIntegerToFloat", [u(3, 16), u(16, 8), f(), f()], {}, 1, 3 * 16 * 8),
    ("QLinearAdd", [u(3, 1), *SCALED, u(5), *SCALED, *SCALED], {}, 1, None),
    ("QLinearConcat", [*SCALED, u(3, 2), *SCALED, u(3, 5), *SCALED], {"axis": 1}, 1, None),
    ("QLinearGlobalAveragePool", [u(1, 4, 5, 5), *SCALED, *SCALED], {"channels_last": 0}, 1, None),
    ("GatherBlockQuantized", [u(9, 32), i(1, 2), f(9, 2)], {"block_size": 32}, 1, None),
]


@pytest.mark.parametrize(("op", "arrays", "attributes", "results", "multiply_adds"), CONTRIB)
def test_the_runtimes_own_ops_have_its_shapes_and_their_work(op, arrays, attributes, results, multiply_adds):
    names = ["" if array is None else f"in{at}" for at, array in enumerate(arrays)]
    one = helper.make_node(op, names, [f"out{at}" for at in range(results)], domain="com.microsoft", **attributes)
    stored = [numpy_helper.from_array(array, name) for name, array in zip(names, arrays, strict=True) if name]
    graph = helper.make_graph([one], "g", [], [onnx.ValueInfoProto(name=name) for name in one.output], stored)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    session = ort.InferenceSession(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())

    def described(array):
        return (
            None if array is None else Tensor(element_name(helper.np_dtype_to_tensor_dtype(array.dtype)), array.shape)
        )

    inputs, real = list(map(described, arrays)), list(map(described, session.run(None, {})))
    assert contrib_outputs(one, inputs)[:results] == real
    work = work_of(one, inputs, real)
    assert work.family != "unknown"
    assert (work.flops // 2 if work.kind == "matrix" else None) == multiply_adds


def test_a_layer_of_quantised_experts_reads_those_in_use():
    packed, token = Tensor("uint8", (8, 64, 32)), Tensor("float16", (1, 64))
    layer = node("QMoE", "x", "y", domain="com.microsoft", k=2)
    work = work_of(layer, [token, Tensor("float16", (1, 8)), packed, None, None, packed], [token])
    assert (work.flops, work.moved_bytes - work.float_bytes) == (2 * 2 * 2 * 64 * 64, 2 * 2 * 64 * 32)
