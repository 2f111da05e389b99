import json
import shutil
import tarfile
from pathlib import Path

import onnx
import pytest
from kineto_files import kernel, launch, span, step, write_trace
from onnx import TensorProto, helper

import streamplan
from streamplan import InputError, StreamplanWarning
from streamplan.profiles.device.files import read_tasks, read_traces
from streamplan.profiles.device.typical import steps_of

CASES = Path(__file__).parents[2] / "cases"
pytestmark = pytest.mark.filterwarnings("ignore:the run is host-bound")


def sizes_of_steps(path):
    return {rank: list(map(len, steps)) for rank, steps in steps_of(read_tasks(path))[0].items()}


def test_copies_are_tasks():
    found = streamplan.inspect(CASES / "trace-memcpy-idle/trace.json")
    assert (found.tasks, found.total_us, found.activity.busy_ns, found.activity.long_gaps) == (3, 1000, 1_000_000, 0)


def test_steps_marked_on_the_device_outrank_the_hosts():
    assert sizes_of_steps(CASES / "trace-steps/trace.json") == {"": [10, 10, 10, 10]}


def test_a_task_belongs_to_the_step_that_launched_it(tmp_path):
    """The first kernel was launched before the profile began, and the launch of the third was not recorded."""
    events = [step(1, 0, 10), step(2, 10, 10), launch(5, 1), launch(8, 11), launch(9, 12)]
    events += [kernel("k", 100 * at, 90, correlation=number) for at, number in enumerate((2, 5, 6, 8, 9))]
    path = write_trace(tmp_path / "t.json", events)
    ((_, trace),) = read_traces(path)
    assert [trace.step_of(task) for task in trace.tasks] == ["", "1", "1", "2", "2"]
    assert (sizes_of_steps(path), streamplan.inspect(path).tasks) == ({"": [2, 2]}, 5)


def test_a_task_knows_its_operators_and_a_wait_its_event(tmp_path):
    events = [
        span("cpu_op", "aten::linear", 0, 20),
        span("cpu_op", "aten::t", 1, 2),
        span("cpu_op", "other", 0, 30, tid=2),
    ]
    events += [
        span("cpu_op", "aten::addmm", 5, 9, **{"Input Dims": [[4]]}),
        launch(3, 6),
        kernel("k", 50, 5, correlation=3),
    ]
    events += [
        span("cuda_sync", "Stream Wait Event", 9, 1, stream=20, wait_on_stream=7, wait_on_cuda_event_record_corr_id=4)
    ]
    ((_, trace),) = read_traces(write_trace(tmp_path / "t.json", events), with_args=True)
    calls = trace.operators_of(trace.tasks[0])
    assert [(call.name, dict(call.args)) for call in calls] == [
        ("aten::linear", {}),
        ("aten::addmm", {"Input Dims": [[4]]}),
    ]
    assert [(sync.stream, sync.awaited_stream, sync.awaited_record) for sync in trace.syncs] == [("20", "7", 4)]


def test_guessed_steps_hide_no_gaps(tmp_path, cli):
    activity = streamplan.inspect(CASES / "trace-repeats-hide-gaps/trace.json").activity
    assert (activity.busy_ns, activity.span_ns) == (40_000, 3_010_000)
    write_trace("t.json", [kernel(name, 1000 * at + 10 * (name == "b"), 10) for at in range(3) for name in "ab"])
    assert "The gaps between them, 1960 us in all" in " ".join(cli("inspect", "t.json").stdout.split())


def test_the_same_kernels_on_another_stream_are_not_another_step(tmp_path):
    events = [kernel(name, 20 * at + 10 * (name == "b"), 10, stream=at) for at in range(3) for name in "ab"]
    assert sizes_of_steps(write_trace(tmp_path / "t.json", events)) == {"": [6]}


def test_the_chip_may_follow_the_events_and_each_device_is_a_rank(tmp_path):
    found = streamplan.inspect(write_trace(tmp_path / "t.json", [kernel("k", 0, 10), kernel("k", 0, 10, device=1)]))
    assert (found.hardware, found.ranks, found.activity.overlap_ns) == ("cuda-a100", 2, 0)


def test_a_ceiling_needs_the_chips_cores(tmp_path):
    assert streamplan.inspect(CASES / "trace-unknown-gpu-ceiling/trace.json").ceiling == 1
    events = [kernel("a", 0, 10, 8), kernel("b", 10, 10, 8), kernel("c", 20, 10, 800)]
    assert streamplan.inspect(write_trace(tmp_path / "t.json", events, chip=None)).ceiling is None
    assert streamplan.inspect(write_trace(tmp_path / "t.json", events, "New GPU", 16)).ceiling == 1.5


def test_another_devices_events_are_read_or_warned_of(tmp_path):
    assert streamplan.inspect(CASES / "trace-other-device/trace.json").total_us == 500
    path = write_trace(tmp_path / "t.json", [span("cpu_op", "aten::mm", 0, 5), span("abc_jobs", "mm", 5, 500, pid=0)])
    with pytest.warns(StreamplanWarning, match="abc_jobs"):
        streamplan.inspect(path)


@pytest.mark.parametrize("name", ["backslash", "quote"])
def test_an_unescaped_string_is_no_reason_to_give_up(name):
    found = streamplan.inspect(CASES / f"trace-unescaped/{name}.json")
    assert (found.tasks, found.total_us) == (2, 20)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("bad", ['block "a"', "C:\\users\\", 'f("a", "b")', '{"a": "b", "c": 1}', "two\nlines", '"'])
def test_a_bare_string_in_a_name_or_an_argument_costs_no_event(tmp_path, bad, indent):
    odd = [span("user_annotation", "@", 0, 1), span("cpu_op", "aten::mm", 0, 1, stack="@")]
    events = [*odd, kernel("@", 0, 10), kernel("k", 10, 10, file="@"), *odd]
    (path := tmp_path / "t.json").write_text(json.dumps({"traceEvents": events}, indent=indent).replace("@", bad))
    ((_, trace),) = read_traces(path)
    assert [(task.kind.name, task.kind.blocks) for task in trace.tasks] == [(bad, 8), ("k", 8)]
    assert len(trace.operators) == len(trace.annotations) == 2


def test_real_damage_is_refused_with_its_line(tmp_path):
    lines = [json.dumps(kernel("k", at, 1)) for at in range(4)]
    lines[2] = lines[2].replace('"ts": 2', '"ts": ?')
    (path := tmp_path / "t.json").write_text('{"traceEvents": [\n' + ",\n".join(lines) + "]}")
    with pytest.raises(InputError, match="damaged at line 4"):
        streamplan.inspect(path)


@pytest.mark.parametrize("name", ["worker{}.1694128201545.pt.trace.json", "rank-{}.json"])
def test_a_folder_or_an_archive_of_traces_holds_a_rank_in_each(tmp_path, name):
    for rank in range(3):
        events = [step(1, 0, 50), kernel("a", 0, 10 + rank), kernel("b", 20, 5)]
        write_trace(tmp_path / "ranks" / name.format(rank), events, distributedInfo={"rank": rank})
    archive = shutil.make_archive(tmp_path / "all", "gztar", tmp_path, "ranks")
    assert sizes_of_steps(archive) == sizes_of_steps(tmp_path / "ranks") == {"0": [2], "1": [2], "2": [2]}
    graph = streamplan.Graph([streamplan.Op("a", 1), streamplan.Op("b", 1)])
    assert [op.duration_ns for op in streamplan.load_graph(graph, profile=archive).ops] == [11_000, 5_000]
    Path(archive).write_bytes(Path(archive).read_bytes()[:-200])
    with pytest.raises(InputError, match=r"all\.tar\.gz.*truncated"):
        streamplan.inspect(archive)


def test_an_archive_writes_nothing_outside_its_own_folder(tmp_path):
    trace = write_trace(tmp_path / "t.json", [kernel("a", 0, 10)])
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(trace, f"{'../' * 12}{tmp_path}/escaped.json")
    assert streamplan.inspect(tmp_path / "a.tar").tasks == 1
    assert not (tmp_path / "escaped.json").exists()


def test_nsights_table_is_read_as_what_it_is():
    found = streamplan.inspect(CASES / "trace-nsys-label/gpu.csv")
    assert (found.source, found.total_us, found.activity.span_ns) == ("Nsight Systems", 8, 9_000)


NSIGHT = {
    "cuda_gpu_trace": """Generating SQLite file report1.sqlite from report1.nsys-rep
Start (us),Duration (us),CorrId,GrdX,GrdY,GrdZ,Bytes (MB),Device,Ctx,Strm,Name
1,2.5,1,,,,0.5,NVIDIA A100-SXM4-40GB (0),1,7,[CUDA memcpy Host-to-Device]
4,10,2,27,2,1,,NVIDIA A100-SXM4-40GB (0),1,9,"void f<int, 2>(int)"
""",
    "nvprof": """==12== Profiling result:
"Start","Duration","Grid X","Grid Y","Grid Z","Device","Stream","Name"
ms,us,,,,,,
0.001,2.5,,,,"A100-SXM4-40GB (0)","7","[CUDA memcpy HtoD]"
0.004,10,27,2,1,"A100-SXM4-40GB (0)","9","void f<int, 2>(int)"
""",
}


@pytest.mark.parametrize("table", NSIGHT.values(), ids=NSIGHT)
def test_nsights_units_grids_streams_and_chip(tmp_path, table):
    (path := tmp_path / "gpu.csv").write_text(table)
    found = streamplan.inspect(path)
    assert (found.by_unit, found.by_stream.keys()) == ({"CUDA": (1, 10_000), "COPY": (1, 2_500)}, {"7", "9"})
    assert (found.hardware, found.fullness, found.activity.span_ns) == ("cuda-a100", {"sm": 0.5}, 13_000)


@pytest.mark.parametrize("header", ["Start (ns),Duration (ns),Name,CorrID", "Time (%),Total Time (ns),Name,Instances"])
def test_nsights_other_reports_are_refused_by_name(tmp_path, header):
    (path := tmp_path / "api.csv").write_text(f"{header}\n1,2,cudaMalloc,3\n")
    with pytest.raises(InputError, match="cuda_gpu_trace"):
        streamplan.inspect(path)


def test_onnx_runtimes_gpu_kernels_time_their_node(tmp_path):
    profile = CASES / "ort-gpu-profile/profile.json"
    found = streamplan.inspect(profile)
    assert (found.source, found.by_type, found.steps) == ("ONNX Runtime on a GPU", {"MatMul": (4, 3_600_000)}, 4)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 64]) for name in "xy")
    model = helper.make_model(helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"], "mm")], "g", [x], [y]))
    onnx.save(model, tmp_path / "m.onnx")
    (op,) = streamplan.load_graph(tmp_path / "m.onnx", profile=profile, hardware="cuda-a100").ops
    assert (op.duration_ns, op.demand["sm"]) == (900_000, 64)
