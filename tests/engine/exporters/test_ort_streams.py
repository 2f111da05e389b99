"""ONNX Runtime runs the partition file."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx_models
import onnxruntime as ort
import pytest

import streamplan
from streamplan import Plan, Stream
from streamplan.models.errors import InputError

MODELS = {
    "towers": onnx_models.towers,
    "unnamed": partial(onnx_models.towers, named=False),
    "convolutions": onnx_models.convolutions,
    "loop": onnx_models.loop,
    "functions": onnx_models.calls,
}


def session_for(model, level, partition=None):
    options = ort.SessionOptions()
    options.graph_optimization_level = onnx_models.LEVELS[level]
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if partition:
        options.execution_mode = ort.ExecutionMode.ORT_PARALLEL
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        options.inter_op_num_threads = 4
        options.add_session_config_entry("session.node_partition_config_file", str(partition))
        options.enable_profiling, options.profile_file_prefix = True, str(partition)
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


def output_of(session):
    return session.run(None, {"x": np.random.default_rng(0).random(session.get_inputs()[0].shape, np.float32)})[0]


def partition_of(model):
    graph = streamplan.load_graph(model, hardware="cpu")
    graph = replace(graph, hardware=streamplan.Hardware("free events", graph.hardware.resources))
    plan = streamplan.solve(graph, target="ort-streams", method="greedy", streams=2, work_limit=10)
    streamplan.export(graph, plan, "ort-streams", path := model.with_suffix(".json"), source=model)
    return plan, path


@pytest.mark.parametrize("name", MODELS)
def test_the_file_gives_the_plain_outputs_at_every_level_of_optimisation(name, tmp_path):
    plan, path = partition_of(model := MODELS[name](tmp_path / "model.onnx"))
    written = path.read_bytes()
    assert len(json.loads(written)["streams"]) == len(plan.streams) == (1 if name == "loop" else 2)
    for level in onnx_models.LEVELS:
        np.testing.assert_array_equal(output_of(session_for(model, level, path)), output_of(session_for(model, level)))
    assert path.read_bytes() == written  # It overwrites a file that it does not take.


def test_the_runtime_reads_the_file_and_keeps_the_plans_streams_and_order(tmp_path):
    model = onnx_models.towers(tmp_path / "model.onnx", widths=(2048, 2048, 2048), batch=256)
    plan, path = partition_of(model)
    session = session_for(model, "none", path)
    for _ in range(20):
        output_of(session)
    events = [one for one in json.loads(Path(session.end_profiling()).read_text()) if one["cat"] == "Node"]
    assert len({event["tid"] for event in events}) > 1  # With no file, one thread runs every kernel.
    ran = [event["name"].removesuffix("_kernel_time") for event in sorted(events, key=lambda event: event["ts"])]
    for stream in plan.streams:
        assert [name for name in ran if name in stream.ops] == list(stream.ops) * 20
    path.write_text(path.read_text().replace('"relu1"', '"other"'))
    with pytest.raises(Exception, match="relu1"):
        session_for(model, "none", path)


def test_a_plan_in_another_order_or_without_its_model_is_refused(tmp_path):
    model = onnx_models.towers(tmp_path / "model.onnx")
    ops = ["up1", "relu1", "down1", "up0", "relu0", "down0", "y"]
    with pytest.raises(InputError, match=r"against the graph order.*solve with --for ort-streams"):
        streamplan.export(model, Plan([Stream(tuple(ops))]), "ort-streams", tmp_path / "out")
    graph = streamplan.load_graph(model)
    with pytest.raises(InputError, match="needs the model itself"):
        streamplan.export(graph, Plan([Stream(tuple(op.name for op in graph.ops))]), "ort-streams", tmp_path / "out")
