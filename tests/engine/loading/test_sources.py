import gzip
import json
import subprocess
import sys

import pytest
from onnx_models import take_profile, tower_kernels, towers, write_profile

from streamplan.catalog.presets import preset
from streamplan.costs.describe import describe_durations
from streamplan.formats.graph_json import graph_to_json
from streamplan.loading.measured import chip_preset
from streamplan.loading.plans import load_plan
from streamplan.loading.sources import load_graph, load_hardware
from streamplan.models.errors import InputError, StreamplanWarning
from streamplan.models.fit import require_fit
from streamplan.models.hardware import Hardware

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def model(tmp_path):
    return towers(tmp_path / "model.onnx")


@pytest.fixture
def plain(tmp_path):
    return write(tmp_path / "plain.json", {"ops": [{"name": "a", "duration_us": 2, "demand": {"aic": 3}}]})


def write(path, document):
    path.write_text(json.dumps(document))
    return path


def test_a_file_is_told_by_its_content(model, tmp_path):
    disguised = tmp_path / "graph.json"
    disguised.write_bytes(gzip.compress(model.read_bytes()))
    assert load_graph(disguised).ops == load_graph(model).ops


def test_a_graph_file_does_not_import_onnx(plain):
    code = "import sys, streamplan.loading.sources as m; m.load_graph(sys.argv[1]); sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, plain], check=False).returncode == 0


def test_hardware_is_the_argument_then_the_recorded_then_the_default(plain):
    assert load_graph(plain).hardware == preset("ascend-910b")
    recorded = load_graph(plain, hardware="cpu")
    assert load_graph(recorded).hardware == preset("cpu")
    assert recorded.ops == load_graph(plain).ops


@pytest.mark.parametrize("profiled", [False, True])
def test_a_converted_model_loads_as_the_same_graph(model, tmp_path, profiled):
    graph = load_graph(model, profile=take_profile(model) if profiled else None)
    assert load_graph(write(tmp_path / "graph.json", graph_to_json(graph))) == graph


def test_estimates_are_priced_again_for_other_hardware(model):
    first = load_graph(model)
    again = load_graph(first, hardware="cpu")
    assert again == load_graph(model, hardware="cpu")
    assert again.ops != first.ops


def test_measurements_keep_their_durations_on_other_hardware_with_a_warning(model):
    profile = take_profile(model)
    measured = load_graph(model, profile=profile)
    assert load_graph(measured, hardware="cpu:8").ops == measured.ops
    with pytest.warns(StreamplanWarning, match="kept for"):
        moved = load_graph(measured, hardware="ascend-910b")
    with pytest.warns(StreamplanWarning, match="kept for"):
        assert load_graph(model, profile=profile, hardware="ascend-910b") == moved
    assert [op.duration_ns for op in moved.ops] == [op.duration_ns for op in measured.ops]
    assert [list(op.demand) for op in moved.ops[:2]] == [["aic"], ["aiv"]]


@pytest.mark.parametrize("pools", [{"aic": 2, "aiv": 4}, {"cpu": 2}, {"sm": 108}, {}])
def test_hardware_without_a_roofline_borrows_rates_and_says_so(model, pools):
    hardware = Hardware("mine", pools)
    with pytest.warns(StreamplanWarning, match="no roofline"):
        graph = load_graph(model, hardware=hardware)
    require_fit(graph, hardware)
    assert graph.hardware == hardware
    assert {pool for op in graph.ops for pool in op.demand} == set(pools)
    assert describe_durations(graph) == "estimated by a roofline model for mine (with assumed rates)"


@pytest.mark.parametrize(("option", "flag"), [({"dims": {"n": 1}}, "--dim"), ({"profile": "p.json"}, "--profile")])
def test_options_for_models_are_refused_for_a_graph(plain, option, flag, monkeypatch):
    monkeypatch.chdir(plain.parent)
    run = {"cat": "Session", "name": "model_run", "ph": "X", "ts": 0, "dur": 9, "args": {}}
    node = {"cat": "Node", "name": "a_kernel_time", "ph": "X", "ts": 1, "dur": 5, "args": {"op_name": "Relu"}}
    (plain.parent / "p.json").write_text(json.dumps([run, node]))
    with pytest.raises(InputError, match=f"{flag} cannot apply"):
        load_graph(plain, **option)


def test_a_profile_in_place_of_the_graph_is_recognised(tmp_path):
    with pytest.raises(InputError, match="this is a profile"):
        load_graph(write_profile(tmp_path / "profile.json", [tower_kernels()]))


def test_hardware_is_a_preset_or_a_file_and_a_misspelling_is_corrected(tmp_path):
    assert load_hardware(write(tmp_path / "chip.json", {"resources": {"aic": 3}})).resources == {"aic": 3}
    with pytest.raises(InputError, match='did you mean "cpu"'):
        load_hardware("cpuu")


def test_a_plan_loads_from_its_file(tmp_path):
    plan = load_plan(write(tmp_path / "plan.json", {"streams": [{"device": 0, "ops": ["a"]}]}))
    assert plan.streams[0].ops == ("a",)


@pytest.mark.parametrize(
    ("chip", "name"),
    [
        ("NVIDIA A100-SXM4-80GB", "cuda-a100"),
        ("NVIDIA H100 80GB HBM3", "cuda-h100"),
        ("NVIDIA A100-PCIE-40GB", None),
        ("NVIDIA RTX A1000 Laptop GPU", None),
        (None, None),
    ],
)
def test_a_gpu_gets_a_preset_only_by_its_whole_model_name(chip, name):
    assert chip_preset(chip) == (name and preset(name))


def test_cores_that_name_no_pool_get_one_in_the_modes_too(tmp_path):
    op = {"name": "a", "duration_us": 10, "demand": {"cores": 24}}
    op["modes"] = [{"duration_us": 12, "demand": {"cores": 20}}]
    (tmp_path / "g.json").write_text(json.dumps({"ops": [op]}))
    with pytest.warns(StreamplanWarning, match='count as "aic"'):
        graph = load_graph(tmp_path / "g.json")
    assert [dict(mode.demand) for mode in graph.ops[0].modes] == [{"aic": 20}]
    require_fit(graph, graph.hardware)


def test_a_bad_byte_in_a_torch_trace_is_not_blamed_on_an_event(tmp_path):
    (tmp_path / "g.json").write_text(json.dumps({"ops": [{"name": "a", "type": "aten.add", "duration_us": 1}]}))
    events = json.dumps([{"ph": "M", "name": "\u00e9"}] * 50_000, ensure_ascii=False).encode()
    (tmp_path / "t.json").write_bytes(events[:-1] + b', {"name": "\xe9"}]')
    with pytest.raises(InputError, match="is not UTF-8"):
        load_graph(tmp_path / "g.json", profile=tmp_path / "t.json")
