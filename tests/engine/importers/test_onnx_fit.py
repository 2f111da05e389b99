"""Sizes from --dim against what a model has fixed. ONNX Runtime says which of them can run."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import helper
from onnx_models import edge_sizes, integers, node, save, value, weights

from streamplan import InputError, StreamplanWarning, load_graph

CASES = Path(__file__).parents[2] / "cases"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def declare(path, **shapes):
    model = onnx.load(path)
    model.graph.value_info.extend(value(*item) for item in shapes.items())
    onnx.save(model, path)
    return path


def test_a_fixed_reshape_is_refused_at_another_batch_size():
    model = CASES / "onnx-fixed-reshape" / "model.onnx"
    assert load_graph(model, dims={"N": 1}).ops
    with pytest.raises(InputError, match=r'"Reshape".* 512 elements .* to \[1, 64\]; check --dim, or export'):
        load_graph(model, dims={"N": 8})


FIXED = {
    "Reshape": (["N", 4], integers(to=[2, 4]), {}),
    "Add": (["N", 4], weights(w=(2, 4)), {}),
    "Concat": (["N", 4], weights(w=(2, 4)), {"axis": 1}),
    "Expand": (["N", 4], integers(to=[2, 4]), {}),
    "Split": (["N", 4], integers(parts=[2]), {}),
    "MatMul": ([3, "N"], weights(w=(2, 4)), {}),
    "Gemm": ([3, "N"], weights(w=(2, 4)), {}),
    "Gemm bias": (["N", 3], weights(w=(3, 4), b=(2, 4)), {}),
    "FusedMatMul": ([3, "N"], weights(w=(2, 4)), {"domain": "com.microsoft"}),
    "Conv": ([1, "N", 4, 4], weights(w=(3, 2, 1, 1)), {}),
    "ConvTranspose": ([1, "N", 4, 4], weights(w=(2, 3, 1, 1)), {}),
    "InstanceNormalization": ([1, "N", 4], weights(w=(2,), b=(2,)), {}),
    "LayerNormalization": ([3, "N"], weights(w=(2,)), {}),
    "PRelu": ([3, "N"], weights(w=(2,)), {}),
    "GRU": ([3, "N", 4], [*weights(w=(1, 3, 4), r=(1, 3, 1)), None, None, *weights(h=(1, 2, 1))], {"hidden_size": 1}),
}


@pytest.mark.parametrize("is_declared", [False, True])
@pytest.mark.parametrize("op", FIXED)
def test_a_size_is_refused_just_if_the_runtime_fails_at_it(path, op, is_declared):
    shape, stored, attributes = FIXED[op]
    inputs = " ".join(["x", *(one.name if one else "-" for one in stored)])
    nodes = [node(op.split()[0], inputs, "fixed", **attributes), node("Neg", "fixed", "y")]
    session = ort.InferenceSession(save(path, nodes, {"x": shape}, list(filter(None, stored))))

    def run(size):
        return session.run(None, {"x": np.ones([size if axis == "N" else axis for axis in shape], np.float32)})[0]

    if is_declared:
        declare(path, fixed=run(2).shape)
    assert load_graph(path, dims={"N": 2}).edges[0].size_bytes == run(2).nbytes
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(5)
    with pytest.raises(InputError, match=r'node "fixed" .* does not accept its inputs: .*; check --dim'):
        load_graph(path, dims={"N": 5})


def test_a_branch_that_cannot_run_is_a_fault_only_if_no_other_can(path):
    def model(other):
        arms = {
            "then_branch": helper.make_graph([node("Reshape", "x to", "fixed")], "then", [], [value("fixed")]),
            "else_branch": helper.make_graph([other], "else", [], [value("other")]),
        }
        nodes = [node("Cast", "flag", "condition", to=9), node("If", "condition", "a", **arms), node("Neg", "a", "y")]
        return save(path, nodes, {"x": ["N", 4], "flag": []}, integers(to=[1, 4]))

    assert edge_sizes(load_graph(model(node("Neg", "x", "other")), dims={"N": 8}))["a", "y"] == 8 * 4 * 4
    with pytest.raises(InputError, match=r'node "fixed" .* cannot be reshaped'):
        load_graph(model(node("Reshape", "x to", "other")), dims={"N": 8})


@pytest.mark.filterwarnings("error", "ignore:.*unknown op")
def test_declared_shapes_never_override_a_dim_in_silence(path):
    def read(op, **declared):
        nodes = [node("Relu", "x", "a"), node(op, "a", "b", domain="my" * (op == "Magic")), node("Neg", "b", "y")]
        return edge_sizes(load_graph(declare(save(path, nodes, {"x": ["N", 4]}), **declared), dims={"N": 8}))["b", "y"]

    assert read("Abs", a=[1, 4], b=[1, 4]) == read("Magic", a=[1, 4], b=["N", 4]) == 8 * 4 * 4
    with pytest.raises(InputError, match=r'node "b" .* \[1, 4\], .* --dim "N", .* recorded at other sizes'):
        read("Magic", a=[1, 4], b=[1, 4])
    with pytest.warns(StreamplanWarning, match='does not follow --dim "N"'):
        assert read("Magic", b=[1, 8]) == 8 * 4


@pytest.mark.filterwarnings("ignore:.*unknown op")
def test_a_guessed_shape_contradicts_nothing(path):
    nodes = [node("Magic", "x", "a", domain="my"), node("Reshape", "a to", "b"), node("Neg", "b", "y")]
    graph = load_graph(save(path, nodes, {"x": ["N", 4]}, integers(to=[3])), dims={"N": 8})
    assert edge_sizes(graph)["b", "y"] == 3 * 4
