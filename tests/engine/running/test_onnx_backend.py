import os
import pickle
import sys

import numpy as np
import onnx
import onnx_cuts
import pytest
from onnx import TensorProto
from onnx_cuts import assert_same, run_file
from onnx_models import convolutions, integers, node, save, towers, value, weights

from streamplan.importers.source import Kernel
from streamplan.loading.sources import load_graph
from streamplan.models.errors import InputError
from streamplan.running.backend import SEQUENTIAL, RunError
from streamplan.running.opening import open_model
from streamplan.running.ort import sessions
from streamplan.running.ort.backend import OnnxModel
from streamplan.running.ort.profile import without_overhead


def in_segments(model, graph, size=1):
    names = [graph.ops[at].name for at in graph.order]
    segments = [names[at : at + size] for at in range(0, len(names), size)]
    tensors, worker = dict(model.inputs()), pickle.loads(pickle.dumps(model))
    for ops, signature in zip(segments, model.signatures(segments), strict=True):
        results = worker.kernel(ops, signature)([tensors[name] for name in signature.inputs])
        tensors.update(zip(signature.outputs, results, strict=True))
    return tensors


def edited(path, change):
    model = onnx.load(path, load_external_data=False)
    change(model)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("optimise", [False, True])
@pytest.mark.parametrize("build", onnx_cuts.ALL)
def test_segments_give_the_outputs_of_the_whole(tmp_path, build, optimise):
    model = OnnxModel(build(tmp_path / "m.onnx"), optimise=optimise)
    for graph in (model.graph(), model.profile(1)):
        for size in (1, 2, 100):
            assert_same(in_segments(model, graph, size), model.reference())


@pytest.mark.parametrize("build", onnx_cuts.ESTIMATED)
def test_the_graph_is_the_one_that_is_loaded_from_the_file(tmp_path, build):
    path = build(tmp_path / "m.onnx")
    graph = load_graph(path, hardware="cpu")
    assert OnnxModel(path).graph().digest == graph.digest
    assert OnnxModel(path).profile(1).index.keys() >= graph.index.keys()


@pytest.mark.parametrize("build", [convolutions, onnx_cuts.external])
def test_the_saved_model_has_the_planned_ops_and_outlives_the_original(tmp_path, build):
    (tmp_path / "out").mkdir()
    model, saved = OnnxModel(build(tmp_path / "m.onnx"), optimise=True), tmp_path / "out" / "saved.onnx"
    model.save(saved)
    names, inputs, reference = list(model.graph().index), model.inputs(), model.reference()
    del model
    (tmp_path / "weights.bin").unlink(missing_ok=True)
    assert list(load_graph(saved).index) == names
    assert_same(run_file(saved, inputs), reference)


@pytest.mark.parametrize("build", [towers, onnx_cuts.repeated_names, onnx_cuts.old, onnx_cuts.external])
def test_every_baseline_gives_the_reference(tmp_path, build):
    model = OnnxModel(build(tmp_path / "m.onnx"))
    assert list(model.baselines(2)) == [SEQUENTIAL, "intra-op", "parallel"]
    assert list(model.baselines(1)) == [SEQUENTIAL]
    for way in model.baselines(2).values():
        with way() as run:
            assert_same(run(), model.reference())


def test_neither_weights_nor_shapes_cross_a_cut(tmp_path):
    model = OnnxModel(onnx_cuts.shapes(tmp_path / "m.onnx"))
    signatures = model.signatures([["line", "back"], ["a", "size"], ["y"]])
    assert [(one.inputs, one.outputs) for one in signatures] == [
        (("x",), ("back",)),
        (("x",), ("a",)),
        (("a", "back"), ("y",)),
    ]


def test_a_shape_that_changes_from_run_to_run_is_not_frozen(tmp_path):
    nodes = [node("RandomNormalLike", "x", "noise"), node("Relu", "noise", "a"), node("NonZero", "a", "found")]
    nodes += [node("Shape", "found", "size"), node("Cast", "size", "y", to=TensorProto.FLOAT)]
    model = OnnxModel(save(tmp_path / "m.onnx", nodes, {"x": [4]}))
    segments = [["noise", "a"], ["found"], ["size", "y"]]
    last = model.kernel(segments[2], model.signatures(segments)[2])
    assert last([np.zeros((1, 77), np.int64)])[0].tolist() == [1, 77]


def test_a_plan_of_another_model_is_refused(tmp_path):
    model = OnnxModel(towers(tmp_path / "m.onnx"))
    with pytest.raises(InputError, match=r'no node for the op "relu_0"; did you mean "relu0"'):
        model.signatures([["relu_0"]])
    with pytest.raises(InputError, match='its node "relu0" is not in the plan'):
        model.signatures([["up0"]])


def test_a_failing_op_is_named_in_one_line(tmp_path):
    nodes = [node("Cast", "x", "ids", to=TensorProto.INT64), node("Gather", "w ids", "y", "look\nup")]
    model = OnnxModel(save(tmp_path / "m.onnx", nodes, {"x": [1]}, weights(w=(4, 4))), inputs={"x": [0.0]})
    segments = [["ids"], ["look\nup"]]
    with pytest.raises(RunError, match=r'^op "look\\nup" \(Gather\) failed: [^\n]*idx=9[^\n]*$'):
        model.kernel(segments[1], model.signatures(segments)[1])([np.array([9])])


def test_an_op_that_the_runtime_lacks_is_named(tmp_path):
    path = save(tmp_path / "m.onnx", [node("Mine", "x", "y", domain="my")], {"x": [1]})
    with pytest.raises(InputError, match=r"m\.onnx: ONNX Runtime cannot load it: .*Mine"):
        OnnxModel(path).reference()


def test_a_missing_runtime_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for name in [name for name in sys.modules if name.startswith("streamplan.running.ort")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(InputError, match='install the "run" extra with'):
        open_model(towers(tmp_path / "m.onnx"))


def test_seeded_inputs_suit_their_use(tmp_path):
    nodes = [node("Reshape", "input_ids flat", "line"), node("Gather", "table line", "y")]
    path = save(tmp_path / "m.onnx", nodes, {}, weights(table=(50, 4)) + integers(flat=[-1]))
    names = ["input_ids", "attention_mask", "token_type_ids", "position_ids"]
    edited(path, lambda model: model.graph.input.extend(value(name, [1, "n"], TensorProto.INT64) for name in names))
    ids, mask, types, positions = OnnxModel(path, dims={"n": 400}).inputs().values()
    assert (ids.min(), ids.max(), ids.dtype) == (0, 49, np.int64)
    assert mask.all() and not types.any() and positions.tolist() == [list(range(400))]
    assert (OnnxModel(path, dims={"n": 400}).inputs()["input_ids"] == ids).all()
    assert (OnnxModel(path, dims={"n": 400}, seed=1).inputs()["input_ids"] != ids).any()
    assert OnnxModel(path, inputs={"input_ids": [[1, 2, 3]]}).inputs()["attention_mask"].shape == (1, 3)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "fix it with --dim batch=1, or give a value"),
        ({"inputs": {"X": [1]}}, 'no input "X"; did you mean "x"'),
        ({"inputs": {"x": np.ones((2, 5))}}, r"takes the shape \[2, 32\], but its value has \[2, 5\]"),
        ({"inputs": {"x": np.ones((2, 32))}, "dims": {"batch": 3}}, r"takes the shape \[3, 32\]"),
        ({"inputs": {"x": [["a"]]}}, "takes float32"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        OnnxModel(towers(tmp_path / "m.onnx", batch="batch"), **given)


@pytest.mark.parametrize("how", ["absolute", "parent", "backslash", "link", "linked folder", "missing", "short"])
def test_weights_that_are_absent_or_outside_the_folder_are_refused(tmp_path, how):
    folder = tmp_path / "model"
    folder.mkdir()
    path, outside = onnx_cuts.external(folder / "m.onnx"), tmp_path / "weights.bin"
    (folder / "weights.bin").rename(outside)
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to(tmp_path)
    (folder / "short").write_bytes(outside.read_bytes()[:-1])
    location, message = {
        "absolute": (os.fspath(outside), "no path within"),
        "parent": ("../weights.bin", "no path within"),
        "backslash": ("..\\weights.bin", "no path within"),
        "link": ("link", "a link out of"),
        "linked folder": ("up/weights.bin", "a link out of"),
        "missing": ("weights.bin", "missing or unreadable; put that file beside the model"),
        "short": ("short", "cut short"),
    }[how]

    def move(model):
        for weight in model.graph.initializer:
            weight.external_data[0].value = location

    with pytest.raises(InputError, match=message):
        OnnxModel(edited(path, move))


def test_the_profilers_overhead_is_taken_evenly_and_noise_is_not():
    def durations(unprofiled_ns):
        kernels = [Kernel("a", "Add", 8_000), Kernel("b", "Conv", 100_000)]
        return [kernel.duration_ns for kernel in without_overhead(kernels, unprofiled_ns)]

    assert durations(102_000) == [5_000, 97_000]
    assert durations(200_000) == [8_000, 100_000]
    assert durations(50_000) == [3_000, 95_000]


def test_the_baselines_workers_spin_as_the_runtimes_own_do():
    for chosen in (sessions.options(threads=2), sessions.parallel_options(2)):
        for key in ("force_spinning_stop", "intra_op.allow_spinning", "inter_op.allow_spinning"):
            with pytest.raises(RuntimeError, match="does not have configuration"):
                chosen.get_session_config_entry(f"session.{key}")
