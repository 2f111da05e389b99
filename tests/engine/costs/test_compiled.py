"""A model is priced as it will be compiled: in the chip's usual precision, and with the usual fusions."""

import json

import pytest
from onnx_models import node, save, weights

import streamplan
from streamplan.costs.describe import describe_durations


@pytest.fixture
def block(tmp_path):
    """A convolution with batch normalisation and SiLU, then a residual sum with its own activation."""
    nodes = [
        node("Conv", "x w", "first", pads=[1] * 4),
        node("Conv", "first w", "conv", pads=[1] * 4),
        node("BatchNormalization", "conv s b m v", "norm"),
        node("Sigmoid", "norm", "gate"),
        node("Mul", "norm gate", "silu"),
        node("Add", "silu first", "sum"),
        node("Relu", "sum", "y"),
    ]
    sizes = {"w": (64, 64, 3, 3), **dict.fromkeys("sbmv", (64,))}
    return save(tmp_path / "block.onnx", nodes, {"x": [32, 64, 112, 112]}, weights(**sizes))


def kernels(graph):
    return [op.name for op in graph.ops if op.duration_ns]


def total_ns(graph):
    return sum(op.duration_ns for op in graph.ops)


@pytest.mark.parametrize("hardware", ["ascend-910b", "cuda-a100"])
def test_an_onnx_model_is_lowered_and_fused_on_an_accelerator_and_says_so(block, hardware):
    graph = streamplan.load_graph(block, hardware=hardware)
    assert kernels(graph) == ["first", "conv", "sum"]
    assert "in fp16 for the model's fp32, with the usual fusions" in describe_durations(graph)
    as_written = streamplan.load_graph(block, hardware=hardware, precision="model", fusions="none")
    assert len(kernels(as_written)) == 7
    assert "fp16" not in describe_durations(as_written)
    lowered = streamplan.load_graph(block, hardware=hardware, fusions="none")
    assert total_ns(graph) < total_ns(lowered) < 0.75 * total_ns(as_written)
    assert [op.work for op in graph.ops] == [op.work for op in as_written.ops]
    assert graph.edges == as_written.edges


def test_a_fused_kernel_costs_what_its_convolution_does(block):
    graph = streamplan.load_graph(block)
    first, fused = (graph.ops[graph.index[name]] for name in ("first", "conv"))
    assert fused.duration_ns == pytest.approx(first.duration_ns, rel=0.001)
    assert fused.demand == first.demand


def test_a_result_that_is_read_outside_ends_the_kernel(tmp_path):
    nodes = [
        node("MatMul", "x w", "product"),
        node("Relu", "product", "relu"),
        node("Tanh", "relu", "tanh"),
        node("MatMul", "relu tanh", "y"),
    ]
    path = save(tmp_path / "m.onnx", nodes, {"x": [64, 64]}, weights(w=(64, 64)))
    assert kernels(streamplan.load_graph(path)) == ["product", "tanh", "y"]


def test_a_cpu_takes_the_model_as_it_is_unless_asked(block):
    assert len(kernels(streamplan.load_graph(block, hardware="cpu:2"))) == 7
    assert len(kernels(streamplan.load_graph(block, hardware="cpu:2", fusions="usual"))) == 3


@pytest.mark.parametrize("choices", [{}, {"precision": "fp32"}, {"fusions": "none"}])
def test_a_converted_graph_is_priced_as_its_model_on_other_hardware_and_under_other_choices(block, tmp_path, choices):
    streamplan.save(streamplan.load_graph(block, hardware="cpu:2", **choices), file := tmp_path / "graph.json")
    for later in ({}, {"precision": "fp64"}):
        wanted = streamplan.load_graph(block, hardware="cuda-a100", **(choices | later))
        assert streamplan.load_graph(file, hardware="cuda-a100", **later).ops == wanted.ops


def test_the_zoo_is_priced_in_the_precision_asked_for():
    times = [
        total_ns(streamplan.load_graph("zoo:bert-base", hardware="cuda-h100", dims={"batch": 32}, precision=precision))
        for precision in ("fp8", None, "fp32", "fp64")
    ]
    assert times == sorted(set(times))


def test_a_plan_recalls_the_choices(block, tmp_path, cli):
    plan, flags = str(tmp_path / "plan.json"), ["--precision", "fp32", "--fusions", "none", "--method", "single"]
    solved = cli("solve", block, "-o", plan, "--json", *flags)
    checked = cli("check", block, plan, "--json")
    assert json.loads(checked.stdout)["makespan_us"] == json.loads(solved.stdout)["makespan_us"]


def test_a_choice_that_cannot_apply_is_refused(block):
    with pytest.raises(streamplan.InputError, match="has its durations already, so --precision cannot apply"):
        streamplan.load_graph(streamplan.Graph((streamplan.Op("a", 5),)), precision="fp16")
    with pytest.raises(streamplan.InputError, match='--precision is "half"; use one of'):
        streamplan.load_graph(block, precision="half")
