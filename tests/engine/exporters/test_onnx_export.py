import json
import random
import sys

import numpy as np
import onnx
import onnx_cuts
import pytest
from onnx_cuts import ODD, assert_same, run_file
from onnx_models import towers

from streamplan.api.export import export
from streamplan.catalog.presets import preset
from streamplan.exporters import onnx_model
from streamplan.exporters.request import ExportRequest
from streamplan.loading.sources import load_graph
from streamplan.models.checker import Verdict
from streamplan.models.errors import InputError
from streamplan.models.plan import Event, Plan, Stream
from streamplan.running.ort.backend import OnnxModel


def written(source, graph, plan, output):
    output.parent.mkdir(exist_ok=True)
    exported = onnx_model.export(ExportRequest(graph, preset("cpu"), plan, Verdict(valid=True), output, source))
    if isinstance(exported, bytes):
        output.write_bytes(exported)
    else:
        output.mkdir()
        for name, data in exported.items():
            (output / name).write_bytes(data)
    return output


def on_devices(graph, devices):
    names = [graph.ops[at].name for at in graph.order]
    pairs = list(zip(names, devices, strict=False))
    return Plan([Stream([name for name, at in pairs if at == device], device) for device in sorted(set(devices))])


def chained(folder, inputs):
    manifest, tensors = json.loads((folder / "manifest.json").read_text()), dict(inputs)
    for stage in manifest["stages"]:
        for tensor in stage["inputs"]:
            earlier = tensor["from_stage"]
            names = (
                manifest["inputs"] if earlier is None else [t["name"] for t in manifest["stages"][earlier]["outputs"]]
            )
            assert tensor["name"] in names
        tensors |= run_file(folder / stage["file"], tensors)
    return manifest, tensors


def notes(holder):
    return {entry.key.removeprefix("streamplan."): json.loads(entry.value) for entry in holder.metadata_props}


def with_output_shapes(path, reference):
    """onnx's checker wants them."""
    model = onnx.load(path, load_external_data=False)
    for output in model.graph.output:
        kind = output.type.tensor_type.elem_type
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, reference[output.name].shape))
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("build", onnx_cuts.ALL)
def test_the_annotated_model_is_valid_and_runs_from_another_folder(tmp_path, build):
    model = OnnxModel(path := build(tmp_path / "m.onnx"))
    with_output_shapes(path, model.reference())
    graph = model.graph()
    output = written(path, graph, on_devices(graph, [0] * len(graph.ops)), tmp_path / "out" / "m.onnx")
    onnx.checker.check_model(output)
    assert_same(run_file(output, model.inputs()), model.reference())
    assert {node.name for node in onnx.load(output).graph.node if node.metadata_props} == set(graph.index)


def test_nodes_carry_their_stream_position_and_events_whatever_their_names(tmp_path):
    path = onnx_cuts.odd_names(tmp_path / "m.onnx")
    graph = load_graph(path)
    plan = Plan([Stream([ODD[0], ODD[2]]), Stream([ODD[1]])], [Event(ODD[1], ODD[2], 7)])
    stale = written(path, graph, Plan([Stream([ODD[1], ODD[2]]), Stream([ODD[0]])], [Event(ODD[0], ODD[2])]), path)
    model = onnx.load(written(stale, graph, plan, tmp_path / "out.onnx"))
    assert {node.name: notes(node) for node in model.graph.node} == {
        ODD[0]: {"device": 0, "stream": 0, "position": 0},
        ODD[1]: {"device": 0, "stream": 1, "position": 0, "records": [0]},
        ODD[2]: {"device": 0, "stream": 0, "position": 1, "waits": [0]},
    }
    assert notes(model)["events"] == [{"record": ODD[1], "wait": ODD[2], "id": 7}]


@pytest.mark.parametrize("build", onnx_cuts.ALL)
def test_chained_stages_give_the_outputs_of_the_whole(tmp_path, build):
    model = OnnxModel(path := build(tmp_path / "m.onnx"))
    with_output_shapes(path, model.reference())
    for seed, graph in enumerate([model.graph(), model.profile(1)] * 2):
        devices = [0, 1, *random.Random(seed).choices(range(3), k=len(graph.ops) - 2)]
        random.Random(seed).shuffle(devices)
        plan = on_devices(graph, devices)
        folder = written(path, graph, plan, tmp_path / f"stages{seed}")
        manifest, tensors = chained(folder, model.inputs())
        assert_same(tensors, model.reference())
        placed = sorted((op, stage["device"]) for stage in manifest["stages"] for op in stage["ops"])
        assert placed == sorted((op, stream.device) for stream in plan.streams for op in stream.ops)
        for stage in manifest["stages"]:
            if all(t["shape"] is not None or t["type"] == "sequence" for t in stage["inputs"] + stage["outputs"]):
                onnx.checker.check_model(folder / stage["file"])
            else:
                assert build in (onnx_cuts.contrib, onnx_cuts.sequences)


@pytest.mark.parametrize(
    ("devices", "stages"),
    [([1, 1, 1, 0, 0, 0, 0], [1, 0]), ([0, 0, 0, 1, 1, 1, 1], [0, 1]), ([0, 1, 0, 0, 0, 0, 0], [0, 1, 0])],
)
def test_a_device_has_several_stages_only_if_its_data_comes_back(tmp_path, devices, stages):
    graph = load_graph(path := towers(tmp_path / "m.onnx"))
    folder = written(path, graph, on_devices(graph, devices), tmp_path / "stages")
    assert [stage["device"] for stage in json.loads((folder / "manifest.json").read_text())["stages"]] == stages


def test_stages_keep_open_dimensions_and_need_no_runtime_to_be_written(tmp_path, monkeypatch):
    graph = load_graph(path := towers(tmp_path / "m.onnx", batch="batch"), dims={"batch": 1})
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    folder = written(path, graph, on_devices(graph, [0, 1] * 4), tmp_path / "stages")
    inputs = {"x": np.ones((5, 32), np.float32)}
    assert_same(chained(folder, inputs)[1], run_file(path, inputs))


def test_only_a_shape_is_sent_to_an_op_that_needs_no_more_even_if_it_is_planned_first(tmp_path):
    model = OnnxModel(path := onnx_cuts.shapes(tmp_path / "m.onnx"))
    plan = Plan([Stream(["a", "y"], 0), Stream(["line", "back"], 1)])
    manifest, _ = chained(written(path, model.graph(), plan, tmp_path / "apart"), model.inputs())
    taken = {tensor["name"] for stage in manifest["stages"] if stage["device"] for tensor in stage["inputs"]}
    assert "size" in taken and "a" not in taken
    plan = Plan([Stream(["line", "back", "a"], 0), Stream(["y"], 1)])
    assert_same(chained(written(path, model.graph(), plan, tmp_path / "late"), model.inputs())[1], model.reference())


def test_a_cut_of_unknown_type_is_named(tmp_path, monkeypatch):
    graph = OnnxModel(path := onnx_cuts.contrib(tmp_path / "m.onnx")).graph()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match='the type of tensor "a", which passes between devices, is unknown'):
        written(path, graph, on_devices(graph, [0, 1, 1]), tmp_path / "stages")


def test_weights_too_large_for_one_file_stay_beside_the_model_or_go_into_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_model, "MAX_FILE_BYTES", 4096)
    model = OnnxModel(path := onnx_cuts.external(tmp_path / "m.onnx"))
    graph = model.graph()
    plan = on_devices(graph, [0] * 7)
    beside = written(path, graph, plan, tmp_path / "planned.onnx")
    assert beside.stat().st_size < 4096
    for output in (beside, written(path, graph, plan, tmp_path / "out" / "folder") / "model.onnx"):
        assert_same(run_file(output, model.inputs()), model.reference())
    with pytest.raises(InputError, match="too large for one file; write it beside"):
        written(path, graph, plan, tmp_path / "out" / "m.onnx")


def test_nothing_is_written_over_the_model_or_its_weights(tmp_path):
    model = OnnxModel(path := onnx_cuts.external(tmp_path / "m.onnx"))
    with pytest.raises(InputError, match="would be lost"):
        export(path, Plan([Stream([op.name for op in model.graph().ops])]), "onnx", tmp_path / "weights.bin")
    for target in (path, tmp_path / "weights.bin"):
        with pytest.raises(InputError, match="would be lost"):
            model.save(target)


def test_a_graph_that_is_no_model_is_refused(tmp_path):
    graph = load_graph(towers(tmp_path / "m.onnx"))
    (tmp_path / "graph.json").write_text("{}")
    for source in (None, tmp_path / "graph.json"):
        with pytest.raises(InputError, match=r"give the \.onnx file"):
            written(source, graph, on_devices(graph, [0] * 7), tmp_path / "out.onnx")
