"""`replay`, on traces that are made here. Times are microseconds."""

import json
import random
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hand_plans import graph, op, plan

import streamplan
from streamplan.cli.group import main

CHIP = streamplan.Hardware("chip", kernel_gap_ns=2000, event_latency_ns=3000)


class Recorder:
    def __init__(self):
        self.events, self.number = [], 0

    def span(self, category, name, start, duration, thread=1, **args):
        event = {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread, "ts": start, "dur": duration}
        self.events.append(event | {"args": args})

    def call(self, name, start, duration=5, thread=1):
        self.number += 1
        self.span("cuda_runtime", name, start, duration, thread, correlation=self.number)
        return self.number

    def kernel(self, launched, start, duration, stream=7, took=5, name="k", category="kernel", call="cudaLaunchKernel"):
        """Add a task. With no time of launch, it belongs to the last call."""
        number = self.number if launched is None else self.call(call, launched, took)
        self.span(category, name, start, duration, stream, stream=stream, device=0, correlation=number)

    def step(self, number, start, duration):
        self.span("user_annotation", f"ProfilerStep#{number}", start, duration)

    def write(self, path, **more):
        path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": self.events, **more}))
        return path


@pytest.fixture
def trace():
    return Recorder()


@pytest.fixture
def figures(trace, tmp_path):
    """Replay the trace, and list each step's measured, simulated and device-only time."""

    def figures():
        steps = streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps
        return [(step.measured_ns / 1000, step.simulated_ns / 1000, step.device_only_ns / 1000) for step in steps]

    return figures


def two_steps(trace):
    """A step that waits for the host, and one that waits for the device, with a copy to the host in its middle."""
    trace.step(1, 0, 1000)
    for at in range(4):
        trace.kernel(100 * at, 100 * at + 5, 10)
    trace.step(2, 1000, 2000)
    for at in range(3):
        trace.kernel(1000 + 10 * at, 1005 + 202 * at, 200)
    trace.kernel(1030, 1611, 4, took=585, name="Memcpy DtoH (Device -> Pageable)", **COPY)
    trace.kernel(1620, 1625, 100)


COPY = {"category": "gpu_memcpy", "call": "cudaMemcpyAsync"}


def test_the_host_and_the_gap_explain_two_steps(trace, figures, tmp_path):
    two_steps(trace)
    assert figures() == [(310, 310, 46), (720, 720, 712)]
    assert [step.host_bound for step in streamplan.replay(tmp_path / "trace.json", CHIP).steps] == [True, False]


def test_delaying_the_kernels_changes_no_simulated_time(trace, figures):
    two_steps(trace)
    before = figures()
    for at, event in enumerate(event for event in trace.events if event["cat"] in ("kernel", "gpu_memcpy")):
        event["ts"] += 37 * at**2
    for (measured, *simulated), (delayed, *same) in zip(before, figures(), strict=True):
        assert delayed > measured + 300
        assert same == simulated


@pytest.mark.parametrize("call", ["cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize"])
def test_a_wait_for_the_device_is_no_cost_of_the_next_launch(trace, figures, call):
    trace.kernel(0, 5, 1000)
    trace.call("cudaEventRecord", 6, 2)
    trace.call(call, 10, 1002)
    trace.kernel(1050, 1055, 10)
    assert figures() == [(1060, 1060, 1012)]
    trace.events[1]["dur"] = 400
    assert figures()[0][1] == 460


def test_a_full_launch_queue_is_no_cost_of_a_launch_but_a_slow_call_is(trace, tmp_path):
    trace.kernel(0, 5, 10)
    trace.kernel(10, 3010, 10, took=3000)
    for at in range(100):
        trace.kernel(3010 + 5 * at, 3022 + 102 * at, 100)
    trace.kernel(3510, 13222, 100, took=2000)
    [step] = streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps
    assert (step.graph.ops[1].launch_ns, step.graph.ops[-1].launch_ns) == (3_005_000, 5000)
    assert step.simulated_ns == step.measured_ns


def test_a_host_that_is_ahead_stays_ahead_in_the_next_step(trace, figures):
    trace.step(1, 0, 100)
    trace.kernel(0, 5, 1000)
    trace.step(2, 100, 600)
    trace.kernel(100, 1007, 10)
    trace.kernel(600, 1019, 10)
    assert figures() == [(1000, 1000, 1000), (22, 22, 22)]


def test_a_step_waits_for_what_the_step_before_left_on_a_stream(trace, figures):
    trace.step(1, 0, 100)
    trace.kernel(0, 5, 1000)
    trace.step(2, 100, 100)
    trace.kernel(100, 105, 10, stream=8)
    trace.kernel(110, 1007, 10)
    assert figures()[1] == (912, 912, 912)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_wait_between_streams_is_read_or_else_guessed(trace, tmp_path, is_named):
    trace.kernel(0, 5, 100)
    record, wait = trace.call("cudaEventRecord", 6, 1), trace.call("cudaStreamWaitEvent", 8, 1)
    trace.kernel(10, 110, 50, stream=8)
    if is_named:
        names = {"stream": 8, "wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": record}
        trace.span("cuda_sync", "Stream Wait Event", 8, 1, correlation=wait, **names)
    [step] = streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps
    assert (step.simulated_ns, step.guessed_waits) == (155_000, not is_named)
    assert [edge.guessed for edge in step.graph.edges] == [not is_named]


def test_recorded_durations_are_not_slowed_again(trace, tmp_path):
    trace.kernel(0, 5, 100)
    trace.kernel(5, 10, 100, stream=8)
    slow = replace(CHIP, overlap_slowdown=0.5, stream_overhead_ns=999, captured=True)
    assert streamplan.replay(trace.write(tmp_path / "trace.json"), slow).steps[0].simulated_ns == 105_000


def test_a_pause_within_a_captured_graph_is_named_and_not_simulated(trace, tmp_path):
    trace.call("cudaGraphLaunch", 0, 20)
    for start in (20, 32, 44, 500):
        trace.kernel(None, start, 10)
    [step] = streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps
    assert (step.simulated_ns, step.unrecorded_ns) == (46_000, 446_000)
    assert step.difference_ns == {"gap": 444_000}
    assert step.slips[0].op == "k #4"
    assert "lack some of their kernels" in run("replay", tmp_path / "trace.json").stdout


def test_a_short_blocking_copy_is_the_hosts_own_time(trace, figures):
    for at in range(3):
        trace.kernel(100 * at, 100 * at + 28, 2, took=30, name="Memcpy DtoH (Device -> Pageable)", **COPY)
    assert figures() == [(202, 202, 10)]


def test_a_host_that_waits_for_unrecorded_work_is_not_the_limit(trace, tmp_path):
    trace.kernel(0, 5, 10)
    trace.call("cudaDeviceSynchronize", 10, 9000)
    trace.kernel(9050, 9055, 10)
    [step] = streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps
    assert (step.simulated_ns, step.longer_waits_ns, step.host_bound) == (72_000, 8_988_000, False)
    assert "longer for the device" in run("replay", tmp_path / "trace.json").stdout


def test_a_host_that_was_ahead_before_the_recording_is_not_the_limit(trace, tmp_path):
    trace.kernel(0, 5000, 10)
    trace.kernel(500, 5012, 1000)
    [step] = streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps
    assert (step.simulated_ns, step.device_only_ns, step.host_bound) == (1_500_000, 1_012_000, False)
    assert "further ahead" in run("replay", tmp_path / "trace.json").stdout


@pytest.mark.parametrize("spelt", [str, float])
def test_correlations_that_another_tool_rewrote_still_name_the_launches(trace, figures, spelt):
    two_steps(trace)
    before = figures()
    for args in (event["args"] for event in trace.events if event["args"]):
        args["correlation"] = spelt(args["correlation"])
    assert figures() == before


def test_a_table_has_no_host(tmp_path):
    rows = [f"1,op{at},Add,AI_VECTOR_CORE,{start},10,1" for at, start in enumerate([100.5, 112.5, 400.5])]
    path = tmp_path / "kernel_details.csv"
    path.write_text("\n".join(["Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Block Num", *rows]))
    [step] = streamplan.replay(path, CHIP).steps
    assert (step.measured_ns, step.simulated_ns, step.launches, step.host_bound) == (310_000, 34_000, 0, True)


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)))


@pytest.mark.parametrize("row", [1, 2, 3, 4])
def test_check_gives_the_written_step_its_simulated_time(trace, tmp_path, row):
    two_steps(trace)
    trace.kernel(1630, 1730, 50, stream=9)
    (folder := tmp_path / "ranks").mkdir()
    for rank in range(2):
        chip = [{"id": 0, "name": "Some GPU"}]
        trace.write(folder / f"{rank}.json", distributedInfo={"rank": rank}, deviceProperties=chip)
    result = run("replay", folder, "--json", "--row", row, "-o", tmp_path / "step.json")
    steps = json.loads(result.stdout)["steps"]
    assert [(step["rank"], step["step"]) for step in steps] == [("0", "1"), ("0", "2"), ("1", "1"), ("1", "2")]
    assert result.stderr.count("has no preset") == 1
    checked = run("check", tmp_path / "step.graph.json", tmp_path / "step.json", "--json")
    assert json.loads(checked.stdout)["makespan_us"] == steps[row - 1]["simulated_us"]
    assert "warning" not in checked.stderr


def test_the_text_advises_a_host_bound_user_to_capture(trace, tmp_path):
    two_steps(trace)
    assert "Capture it before" in run("replay", trace.write(tmp_path / "trace.json"), "--row", 1).stdout


def test_bad_input_gets_one_line_and_loses_nothing(trace, tmp_path):
    trace.span("cpu_op", "aten::add", 0, 5)
    path = trace.write(tmp_path / "trace.json")
    assert "no kernel of a GPU" in run("replay", path).stderr
    (tmp_path / "graph.json").write_text(json.dumps({"ops": [{"name": "a", "duration_us": 1}]}, indent=1))
    assert "no traceEvents" in run("replay", tmp_path / "graph.json").stderr
    two_steps(trace)
    kept = trace.write(path).read_bytes()
    for words, clue in ((["--row", 3], "the last is 2"), (["-o", path], "trace.json")):
        result = run("replay", path, *words)
        assert (result.exit_code, clue in result.stderr, path.read_bytes()) == (2, True, kept)


def test_any_jumble_of_calls_and_tasks_gives_valid_plans(tmp_path):
    calls = ["cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize", "cudaEventRecord", "cudaFree"]
    for seed in range(150):
        rng, trace = random.Random(seed), Recorder()
        for number in range(rng.randrange(4)):
            trace.step(number, 100 * number, 100)
        for _ in range(rng.randint(1, 25)):
            now, took, stream = 10 * rng.randrange(30), rng.choice([0, 5, 80]), rng.randrange(3)
            number = trace.call(rng.choice([*calls, "cudaStreamWaitEvent", "cudaGraphLaunch"]), now, took)
            names = {"stream": stream, "wait_on_stream": 1, "wait_on_cuda_event_record_corr_id": rng.randint(1, number)}
            if seed % 2:
                trace.span("cuda_sync", "Stream Wait Event", now, 1, correlation=number, **names)
            trace.number += rng.random() < 0.2
            kind = rng.choice([{}, {}, COPY | {"name": "Memcpy DtoH (Device -> Pageable)"}])
            launched = rng.choice([None, now, now + 10])
            trace.kernel(launched, now + rng.randrange(-5, 60), rng.choice([0, 1, 30]), stream, took, **kind)
        for step in streamplan.replay(trace.write(tmp_path / "trace.json"), CHIP).steps:
            assert streamplan.check(step.graph, step.plan).makespan_ns == step.simulated_ns >= step.device_only_ns
            assert sum(step.difference_ns.values()) == step.measured_ns - step.simulated_ns


def test_the_gpu_presets_give_ios_its_measured_gain():
    """IOS (Ding et al., 2021) ran four convolutions in two pairs on a V100, and measured a gain of 1.46x."""
    times_us = {"a": 111, "b": 126, "c": 106, "d": 125, "e": 18}
    ops = graph([op(name, 1000 * time_us) for name, time_us in times_us.items()])
    one, two = (streamplan.check(ops, each, "cuda").makespan_ns for each in (plan("abcde"), plan("ade bc", "ac bd ce")))
    assert one / two == pytest.approx(1.46, rel=0.1)
