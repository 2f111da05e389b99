import json
import warnings
from pathlib import Path

import onnx
import onnx_models as models
import pytest
from onnx_models import by_name, edge_sizes, node, save, take_profile, tower_kernels, towers, write_profile

from streamplan.importers.registry import import_source
from streamplan.loading.sources import load_graph
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.profiles.matching import match
from streamplan.profiles.onnx_runtime import read_profile

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "profile.json"


def read(profile):
    return read_profile(Path(profile).read_bytes(), "profile")


def test_the_warm_up_is_dropped_and_the_median_taken(path, trace):
    write_profile(trace, [tower_kernels(duration=duration) for duration in (900, 12, 500, 10)])
    graph = load_graph(towers(path), profile=trace)
    assert {(op.duration_ns, op.timing, *op.demand.items()) for op in graph.ops} == {(12000, "measured", ("cpu", 1))}
    assert graph.measured_on == "ONNX Runtime on CPU (median of 3 runs, 100% of the profile's time matched)"
    assert graph.hardware.name == "cpu"


def test_a_single_run_is_used_with_a_warning(path, trace):
    with pytest.warns(StreamplanWarning, match="include warm-up"):
        assert "one run" in load_graph(towers(path), profile=write_profile(trace, [tower_kernels()])).measured_on


def test_a_profile_closes_open_dimensions_and_contradicts_a_wrong_dim(path):
    profile = take_profile(towers(path, batch="batch"), (5, 32))
    assert edge_sizes(load_graph(path, profile=profile))["up0", "relu0"] == 5 * 64 * 4
    with pytest.raises(InputError, match='"batch" to 6, but the profile was taken at 5'):
        load_graph(path, profile=profile, dims={"batch": 6})


def test_runs_of_different_shapes_are_not_mixed(path):
    profile = take_profile(towers(path, batch="batch"), (5, 32), (5, 32), (5, 32), (9, 32))
    with pytest.warns(StreamplanWarning, match="3 of 4"):
        assert edge_sizes(load_graph(path, profile=profile))["up0", "relu0"] == 5 * 64 * 4


def test_kernels_on_several_threads_are_warned_of(path):
    with pytest.warns(StreamplanWarning, match="intra_op_num_threads"):
        read(take_profile(models.convolutions(path), threads=2))


def test_constants_that_really_ran_keep_their_time(path):
    nodes = [node("Constant", "", "c", value_floats=[1.0]), node("Neg", "c", "n", ""), node("Add", "x n", "y", "")]
    save(path, nodes, {"x": [4]})
    assert [op.name for op in load_graph(path, profile=take_profile(path)).ops] == ["Neg_0", "Add_1"]
    assert [op.name for op in load_graph(path, profile=take_profile(path, level="extended")).ops] == ["Add_1"]


def test_a_loop_body_is_not_counted_twice(path):
    profile = take_profile(models.loop(path))
    events = json.loads(Path(profile).read_text())
    outer = [event["dur"] for event in events if event["name"] == "outer_kernel_time"][::6]
    assert [kernel.name for kernel in read(profile).kernels] == ["outer", "loop", "y"]
    assert by_name(load_graph(path, profile=profile))["outer"].duration_ns == 1000 * sorted(outer[1:])[1]


@pytest.mark.parametrize("kind", ["unnamed", "unnamed and saved", "function", "function of unnamed nodes"])
def test_nodes_without_a_usable_name_get_their_own_kernels(path, kind):
    """The two branches differ in width, so a swap would show in the sizes."""
    saved = path.with_name("saved.onnx")
    model = towers(path, named=False) if kind.startswith("unnamed") else models.calls(path, named=kind == "function")
    kernels = read(take_profile(model, saved=saved)).kernels
    source = import_source((saved if "saved" in kind else model).read_bytes(), "model")
    matching, graph = match(source, kernels), source.graph({}, None)
    assert not matching.strays
    for edge in graph.edges:
        assert 4 * matching.kernels[graph.index[edge.source]].outputs[0].elements == edge.size_bytes


@pytest.mark.parametrize("extra", ["Constant", "Identity"])
def test_unnamed_nodes_of_a_model_that_the_runtime_changed_get_their_own_kernels(path, extra):
    model, saved = onnx.load(towers(path, named=False)), path.with_name("saved.onnx")
    first = (
        node("Constant", "", "more", "", value_floats=[1.0]) if extra == "Constant" else node(extra, "x", "more", "")
    )
    model.graph.node.insert(0, first)
    model.graph.node[-1].input.append("more")
    onnx.save(model, path)
    kernels = read(take_profile(path, level="extended", saved=saved)).kernels
    source = import_source(saved.read_bytes(), "model")
    matched, graph = match(source, kernels).kernels, source.graph({}, None)
    assert len(matched) == len(kernels)
    assert all(4 * matched[graph.index[e.source]].outputs[0].elements == e.size_bytes for e in graph.edges)


@pytest.mark.parametrize("level", ["extended", "all"])
def test_an_optimised_run_matches_its_saved_model_in_full_and_its_source_without_double_counts(path, level):
    saved = path.with_name("saved.onnx")
    profile = take_profile(models.convolutions(path), level=level, saved=saved)
    kernels = read(profile).kernels
    graph = load_graph(saved, profile=profile)
    assert sorted(op.duration_ns for op in graph.ops) == sorted(kernel.duration_ns for kernel in kernels)
    assert sum(op.work.flops for op in load_graph(saved).ops if op.work.kind == "matrix") == 2 * 48**2 * 32 * 1888
    with warnings.catch_warnings(action="ignore"):
        ops = by_name(load_graph(path, profile=profile))
    by_width = {kernel.outputs[0].shape[1]: kernel.duration_ns for kernel in kernels if "Conv" in kernel.type}
    assert [ops[name].duration_ns for name in ("conv_a", "conv_b", "relu_a")] == [by_width[32], by_width[64], 0]


def test_a_partial_match_says_its_share(path, trace):
    kernels = [("up0/ScaleFusion/", "FusedMatMul", 10), ("Gelu_token_1", "Gelu", 15), *tower_kernels()[2:]]
    with pytest.warns(StreamplanWarning, match='80% .* "Gelu_token_1"'):
        graph = load_graph(towers(path), profile=write_profile(trace, [kernels] * 2))
    assert "80%" in graph.measured_on
    assert [op.duration_ns for op in graph.ops[:2]] == [10000, 0]


@pytest.mark.parametrize(
    ("kernels", "reason"),
    [
        ([(f"other{name}", op, us) for name, op, us in tower_kernels()], "only 0%"),
        ([(name, "Conv" if op == "Relu" else op, us) for name, op, us in tower_kernels()], '"relu0" is a "Relu"'),
        (tower_kernels(3), 'cannot account for, such as "up2"'),
        (tower_kernels(1), "2 of the model's 4 matrix products never ran"),
    ],
)
def test_a_profile_of_another_model_is_refused(path, trace, kernels, reason):
    with pytest.raises(InputError, match=f"another model.*{reason}.*optimized_model_filepath"):
        load_graph(towers(path), profile=write_profile(trace, [kernels] * 2))


@pytest.mark.parametrize("other", [{"widths": (64, 48)}, {"batch": 2}])
def test_a_model_with_the_same_names_and_other_sizes_is_refused(path, other):
    profile = take_profile(towers(path.with_name("other.onnx"), **other))
    with pytest.raises(InputError, match="of another model"):
        load_graph(towers(path), profile=profile)


def test_a_gpu_profile_needs_hardware(path, trace):
    write_profile(trace, [tower_kernels()] * 2, "CUDAExecutionProvider")
    with pytest.raises(InputError, match=r"CUDA.*--hardware"):
        load_graph(towers(path), profile=trace)
    with pytest.warns(StreamplanWarning, match="host"):
        assert "on CUDA" in load_graph(path, profile=trace, hardware="ascend-910b").measured_on


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,time", "not a profile"),
        ('{"ops": []}', "no profile"),
        ('[{"cat": "Session", "name": "session_initialization"}]', "no whole run"),
        ('[{"cat": "Node", "name": "a_kernel_time", "ts": 1, "dur": -1, "args": {"op_name": "A"}}]', "event 0"),
        ('[{"cat": "Node", "name": "a_kernel_time", "ts": 1, "dur": 1, "args": 3}]', "event 0"),
    ],
)
def test_an_unusable_profile_is_refused(path, trace, text, message):
    trace.write_text(text)
    with pytest.raises(InputError, match=f"profile.json: .*{message}"):
        load_graph(towers(path), profile=trace)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_profile_reads_alike_in_any_encoding(trace, encoding):
    plain = read(write_profile(trace, [tower_kernels()] * 2))
    trace.write_text(trace.read_text(), encoding)
    assert read(trace) == plain
