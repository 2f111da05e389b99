"""Profiles are written by hand here. In the diamond, a is 0-10, b 10-40, c 13-33 and d 41-51; the plan takes 53 us."""

import json
import random
from dataclasses import replace

import pytest
from ascend_files import EPOCH_US, table
from hand_plans import graph, op, plan
from random_plans import random_case

from streamplan.analysis.drift import load_drift
from streamplan.analysis.launch_order import launch_order
from streamplan.analysis.playback import Playback
from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.hardware_json import hardware_from_json
from streamplan.formats.plan_json import plan_from_json
from streamplan.models.checker import check_plan
from streamplan.models.errors import InputError
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan, Stream
from streamplan.reporting.drift import advice, sections, to_json, verdict

CHIP = Hardware("chip", {"aic": 2}, event_latency_ns=2000, event_wait_ns=1000, stream_overhead_ns=2000)
DIAMOND = graph([op("a", 10_000), op("b", 30_000), op("c", 20_000), op("d", 10_000)], "ab ac bd cd")
FORKED = Playback(DIAMOND, CHIP, plan("abd c", "ac cd"))
AS_PLANNED = "a 0 10 7, b 10 40 7, c 13 33 3, d 41 51 7"


def spans(text):
    """`a 0 10 7` is the kernel a from 0 to 10 us on stream 7."""
    return [(name, int(start), int(end), stream) for name, start, end, stream in map(str.split, text.split(","))]


@pytest.fixture
def drift_of(tmp_path):
    def load(*steps, playback=FORKED, columns=("Step Id", "Stream ID")):
        rows = [["Name", "Start Time(us)", "Duration(us)", *columns]]
        for step, text in enumerate(steps):
            for name, start, end, stream in spans(text):
                cells = {"Step Id": step, "Stream ID": stream}
                rows.append([name, f"{EPOCH_US + 1000 * step + start}.125\t", end - start, *map(cells.get, columns)])
        (tmp_path / "kernel_details.csv").write_text(table(rows))
        return load_drift(playback, tmp_path / "kernel_details.csv")

    return load


def terms(drift):
    assert sum(drift.account) == drift.makespan_ns - drift.predicted_ns
    return {term.removesuffix("_ns"): ns / 1000 for term, ns in drift.account._asdict().items() if ns}


def words(drift):
    json.dumps(to_json(drift))
    return " ".join(str(part) for section in sections(drift) for part in section.parts)


def test_a_run_as_planned_differs_only_by_the_overhead_that_no_kernel_shows(drift_of):
    drift = drift_of(AS_PLANNED)
    assert drift.start_ns == (0, 10_000, 13_000, 41_000)
    assert (drift.makespan_ns, terms(drift)) == (51_000, {"ending": -2})
    assert (drift.adherence.applied, drift.adherence.streams) == (True, {0: "7", 1: "3"})
    assert not drift.ops
    assert not drift.waits


def test_a_slow_op_on_the_critical_path_costs_all_that_it_lost(drift_of):
    drift = drift_of("a 0 10 7, b 10 55 7, c 13 33 3, d 56 66 7")
    assert terms(drift) == {"durations": 15, "ending": -2}
    assert drift.ops == ((1, 30_000, 45_000, 15_000),)
    assert "op durations, +15.000 us" in verdict(drift)
    assert "--profile" in advice(drift)[0]


@pytest.mark.parametrize(("end", "last", "effect"), [(37, 41, 0), (45, 48, 7)])
def test_a_slow_op_off_the_critical_path_costs_only_what_exceeds_its_slack(drift_of, end, last, effect):
    drift = drift_of(f"a 0 10 7, b 10 40 7, c 13 {end} 3, d {last} {last + 10} 7")
    assert terms(drift) == {"ending": -2} | ({"durations": effect} if effect else {})
    assert drift.ops == ((2, 20_000, (end - 13) * 1000, effect * 1000),)


def test_a_late_wait_is_named_and_the_slack_that_it_used_up_is_credited(drift_of):
    drift = drift_of("a 0 10 7, b 10 40 7, c 22 42 3, d 54 64 7")
    assert terms(drift) == {"events": 18, "path": -5, "ending": -2}
    assert drift.waits == ((2, 0, "event", 3000, 12_000), (3, 2, "event", 3000, 12_000))
    assert drift.critical_path == (0, 2, 3)
    assert '"event_latency_us": 11.0 and "event_wait_us": 1.0' in advice(drift)[0]


def test_a_wait_whose_record_is_long_over_gives_the_cost_of_waiting_alone(drift_of):
    assert drift_of("a 0 10 7, b 10 40 7, c 17 37 3, d 44 54 7").event_costs == (3000, 4000, 2)


def test_a_gap_within_a_stream_is_a_launch_gap_but_for_the_kernels_in_it(drift_of):
    drift = drift_of("a 0 10 7, trans_1 11 15 7, b 16 46 7, c 13 33 3, d 47 57 7, trans_2 58 61 7")
    assert terms(drift) == {"launches": 2, "unmatched": 7, "ending": -1}
    assert to_json(drift)["unmatched_us"] == {"trans_1": 4, "trans_2": 3}


def test_waiting_for_cores_that_a_late_op_holds_is_queueing(drift_of):
    ops = [op("a", 10_000, aic=2), op("b", 10_000), op("c", 10_000, aic=2)]
    playback = Playback(graph(ops, "bc"), replace(CHIP, stream_overhead_ns=0), plan("a bc"))
    assert terms(drift_of("a 6 16 1, b 0 10 2, c 17 27 2", playback=playback)) == {"queueing": 6, "launches": 1}


def test_a_transfer_that_the_profile_lacks_is_timed_by_its_two_ends(drift_of):
    chain = graph([op("a", 10_000), op("b", 10_000)], [Edge("a", "b", 4000)])
    playback = Playback(chain, Hardware(link=Link(1)), plan("a | b", sends=[(0, 1, "ab")]))
    drift = drift_of("a 0 10 1, b 19 29 2", playback=playback)
    assert (terms(drift), drift.start_ns) == ({"transfers": 5}, (0, 19_000, None))


def test_a_plan_that_was_not_applied_is_said_so_and_charged_for_its_lost_overlap(drift_of):
    drift = drift_of("a 0 10 7, b 10 40 7, c 40 60 7, d 60 70 7")
    assert (drift.adherence.applied, drift.adherence.moved) == (False, {2: "7"})
    assert terms(drift) == {"path": 19, "ending": -2}
    assert "did not follow the plan" in verdict(drift)
    assert "streamplan export" in advice(drift)[0]
    assert "1 op ran on another stream" in words(drift)


def test_one_op_out_of_order_is_named_alone(drift_of):
    playback = Playback(graph([op(name, 10_000) for name in "abcd"]), CHIP, plan("abcd"))
    drift = drift_of("b 0 10 1, c 10 20 1, d 20 30 1, a 30 40 1", playback=playback)
    assert (drift.adherence.reordered, drift.adherence.applied) == ([0], False)


def test_an_edge_that_the_times_break_is_found_even_through_an_op_with_no_kernel(drift_of):
    chain = graph([op("a", 10_000), op("r", 0), op("b", 10_000)], "ar rb")
    drift = drift_of("a 0 10 1, b 4 14 2", playback=Playback(chain, CHIP, plan("ar b", "rb")))
    assert to_json(drift)["broken_edges"] == [{"from": "a", "to": "b", "early_us": 6}]
    assert "Outputs may be wrong" in words(drift)


def test_a_profile_with_no_streams_neither_confirms_nor_denies(drift_of):
    drift = drift_of(AS_PLANNED, columns=())
    assert (drift.adherence.applied, terms(drift)) == (None, {"ending": -2})


@pytest.mark.parametrize("columns", [("Step Id", "Stream ID"), ("Stream ID",)])
def test_the_median_step_is_taken_without_the_warm_up_or_one_cut_short(drift_of, columns):
    steps = [f"cast 0 1 7, a 1 10 7, b {b} 40 7, c 13 33 3, d 41 {end} 7" for b, end in [(10, 300), (14, 70), (10, 51)]]
    drift = drift_of(*steps, "cast 0 1 7, a 1 10 7, b 10 40 7, c 13 33 3, d 41 55 7", "a 0 10 7", columns=columns)
    assert (drift.makespan_ns, drift.observed.lengths_ns) == (55_000, [51_000, 55_000, 70_000])


def test_an_ops_kernels_never_span_another_op(drift_of):
    drift = drift_of("a 0 4 7, a 5 10 7, b 10 40 7, c 13 33 3, d 41 51 7, a 51 54 7")
    assert (drift.finish_ns[0], terms(drift)) == (10_000, {"unmatched": 3, "ending": -2})


def test_a_fused_kernel_goes_to_its_last_op(drift_of):
    chain = Graph([Op(name, 10_000) for name in ("/conv", "/relu", "/pool")], [Edge("/conv", "/relu")])
    playback = Playback(chain, CHIP, Plan([Stream(("/conv", "/relu", "/pool"))]))
    drift = drift_of("/conv/relu 0 12 1", playback=playback)
    assert (drift.finish_ns, drift.missing, terms(drift)) == ((None, 12_000, None), (2,), {"durations": -18})
    assert "1 more ran inside fused kernels" in words(drift)


@pytest.mark.parametrize(
    ("text", "message"), [("x 0 10 1, y 10 20 1", '0% of its time.*"x"'), ("a 0 10 1", 'lacks most.*"b"')]
)
def test_a_profile_of_another_model_is_refused(drift_of, text, message):
    with pytest.raises(InputError, match=message):
        drift_of(text)


def test_a_table_with_no_start_times_is_refused_without_a_warning(tmp_path, recwarn):
    (tmp_path / "ops.csv").write_text("Name,Duration(us)\na,10\nb,30\nc,20\nd,10\n")
    with pytest.raises(InputError, match=r"ops\.csv: its start times are missing"):
        load_drift(FORKED, tmp_path / "ops.csv")
    assert not recwarn


def event(name, start, end, stream, category="", **fields):
    return {"ph": "X", "name": name, "cat": category, "pid": 1, "tid": stream, "ts": start, "dur": end - start} | fields


def from_trace(tmp_path, playback, events):
    (tmp_path / "trace.json").write_text(json.dumps(events))
    return load_drift(playback, tmp_path / "trace.json")


def test_an_ascend_trace_is_read_without_its_records_and_waits(tmp_path):
    events = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "Ascend Hardware"}}]
    events += [event(*one, ts=f"{EPOCH_US + one[1]}.001", args={"Task Type": "AI_CORE"}) for one in spans(AS_PLANNED)]
    events.append(event("EVENT_WAIT", EPOCH_US - 5, EPOCH_US + 12, "3", args={"Task Type": "EVENT_WAIT"}))
    drift = from_trace(tmp_path, FORKED, events)
    assert (drift.start_ns, drift.adherence.applied) == ((0, 10_000, 13_000, 41_000), True)


def test_onnx_runtimes_own_names_for_kernels_find_their_nodes(tmp_path):
    chain = Graph([Op("conv", 9000, type="Conv"), Op("mm", 9000, type="MatMul")], [Edge("conv", "mm", 4, "y")])
    events = [
        event("y_nchwc_kernel_time", 5, 15, 1, "Node", args={"op_name": "Conv"}),
        event("mm/MatMulAddFusion_kernel_time", 17, 20, 1, "Node", args={"op_name": "Gemm"}),
        event("model_run", 0, 30, 1, "Session"),
    ]
    drift = from_trace(tmp_path, Playback(chain, CHIP, Plan([Stream(("conv", "mm"))])), events)
    assert (drift.start_ns, terms(drift)) == ((0, 12_000), {"durations": -5, "launches": 2})


def test_a_torch_trace_gives_the_kernels_times_and_streams_for_calls_in_the_plans_order(tmp_path):
    ops = [Op(name, 10_000, type=f"aten.{name}.default") for name in ("mm", "relu", "add")]
    forked = Plan([Stream(("relu", "mm")), Stream(("add",))], [Event("mm", "add")])
    events = []
    for at, (name, stream) in enumerate([("relu", 7), ("mm", 7), ("add", 13)]):
        events += [
            event(f"aten::{name}", 3 * at, 3 * at + 2, 1, "cpu_op"),
            event("cudaLaunchKernel", 3 * at + 1, 3 * at + 2, 1, "cuda_runtime", args={"correlation": at}),
            event("void k()", 50 + 14 * at, 60 + 14 * at, stream, "kernel", args={"correlation": at, "grid": [1]}),
        ]
    drift = from_trace(tmp_path, Playback(Graph(ops, [Edge("mm", "add")]), CHIP, forked), events)
    assert (drift.start_ns, drift.adherence.streams) == ((14_000, 0, 28_000), {0: "7", 1: "13"})
    assert terms(drift) == {"launches": 4, "events": 1, "ending": -2}


def random_playbacks():
    for seed in range(250):
        a_graph, hardware, a_plan, _ = random_case(seed, most_ops=14, broken=False)
        case = graph_from_json(a_graph, "g"), hardware_from_json(hardware, "h"), plan_from_json(a_plan, "p")
        if case[0].ops and check_plan(*case):
            yield seed, Playback(*case)


def test_ops_are_launched_after_all_that_they_wait_for():
    for seed, playback in random_playbacks():
        place = {op: at for at, op in enumerate(launch_order(playback.graph, playback.plan))}
        assert len(place) == len(playback.graph.ops)
        assert all(place.get(other, -1) < place[op] for op in place for other in playback.execution.before[op]), seed


def own_events(playback, times):
    ops = len(playback.graph.ops)
    return [
        event(playback.name(task) if task < ops else f"transfer {task - ops}", start / 1000, 0, stream, dur=ns / 1000)
        | {"cat": "streamplan.op" if task < ops else "streamplan.transfer"}
        for task, start, ns, stream in times
    ]


def test_a_run_that_equals_its_simulation_leaves_every_term_at_zero(tmp_path):
    for seed, playback in random_playbacks():
        timeline, durations = playback.timeline, playback.execution.duration_ns
        times = [(t, timeline.start_ns[t], ns, playback.lane_of[t]) for t, ns in enumerate(durations)]
        whole = event("run", 0, timeline.makespan_ns / 1000, 99, "streamplan.run")
        drift = from_trace(tmp_path, playback, [whole, *own_events(playback, times)])
        assert (terms(drift), drift.waits, drift.adherence.applied) == ({}, (), True), seed


def test_the_terms_add_up_whatever_the_profile_says(tmp_path):
    for seed, playback in random_playbacks():
        draw = random.Random(seed).randrange
        timed = [t for t, ns in enumerate(playback.execution.duration_ns) if ns or not t or draw(2)]
        times = [(task, draw(9000), 1000 + draw(3000), draw(3)) for task in timed]
        strays = [event("?", draw(15), 0, draw(3), "streamplan.op", dur=0.3) for _ in range(3)]
        drift = from_trace(
            tmp_path, playback, [event("run", 0, 1, 9, "streamplan.run"), *own_events(playback, times), *strays]
        )
        assert sum(drift.account) == drift.makespan_ns - playback.timeline.makespan_ns, seed
        assert "Measured" in words(drift)


@pytest.mark.parametrize(
    ("fields", "run", "more"),
    [
        ({"kernel_gap_ns": 2000}, "a 0 10 7, b 12 42 7, c 15 35 3, d 45 55 7", {}),
        ({"kernel_gap_ns": 2000, "launch_ns": 20_000}, "a 0 10 7, b 20 50 7, c 41 61 3, d 66 76 7", {"launches": -20}),
        ({"overlap_slowdown": 0.5}, "a 0 10 7, b 10 50 7, c 13 43 3, d 51 61 7", {}),
    ],
)
def test_what_the_rules_predicted_is_no_drift_but_for_the_launch_before_the_step(drift_of, fields, run, more):
    drift = drift_of(run, playback=Playback(DIAMOND, replace(CHIP, **fields), plan("abd c", "ac cd")))
    assert terms(drift) == {"ending": -2, **more}
    assert not drift.waits
    assert not drift.ops
