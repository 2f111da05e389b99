import contextlib
import json
from dataclasses import replace

import pytest
from hand_plans import plan
from onnx_models import towers
from toy_model import ToyModel, toy_graph

import streamplan
from streamplan.analysis.drift import load_drift
from streamplan.analysis.playback import Playback
from streamplan.models.errors import InputError
from streamplan.models.hardware import Hardware, Link
from streamplan.models.plan import Event, Plan, Stream
from streamplan.reporting.drift import sections
from streamplan.running import probes
from streamplan.running.backend import Signature
from streamplan.running.planned import planned
from streamplan.running.threads import StepTiming
from streamplan.running.tracing import TracedRun, chrome_trace, typical_run
from streamplan.running.wiring import SegmentCall

DIAMOND = toy_graph("ab", "ac", "bd", "cd")
TOWERS = Plan([Stream(("up0", "relu0", "down0", "y")), Stream(("up1", "relu1", "down1"))], [Event("down1", "y")])
pytestmark = pytest.mark.filterwarnings("ignore:the plan has")


def test_a_traced_run_reads_back_as_the_plan_applied(tmp_path):
    model, trace = towers(tmp_path / "model.onnx"), tmp_path / "trace.json"
    assert streamplan.run(model, TOWERS, warmups=1, repeats=3, trace=trace)
    graph = streamplan.load_graph(model, hardware="cpu:2")
    drift = load_drift(Playback(graph, graph.hardware, TOWERS), trace)
    assert drift.adherence.applied
    assert all(0 <= a <= b <= drift.makespan_ns for a, b in zip(drift.start_ns, drift.finish_ns, strict=True))
    assert sum(drift.account) == drift.makespan_ns - drift.predicted_ns
    assert "share its time in proportion" in str(sections(drift))
    serial = Plan([Stream(tuple(graph.ops[at].name for at in graph.order))])
    assert load_drift(Playback(graph, graph.hardware, serial), trace).adherence.applied is False
    assert {op.timing for op in streamplan.load_graph(model, profile=trace).ops} == {"measured"}


def test_a_trace_of_two_processes_has_each_transfer_between_its_ends(tmp_path):
    spread = plan("abd | c", sends=[(0, 1, "ac"), (1, 0, "cd")])
    trace = chrome_trace(DIAMOND, spread, typical_run(ToyModel(DIAMOND), spread, 1, 3, 0))
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    drift = load_drift(Playback(DIAMOND, Hardware(link=Link(1)), spread), tmp_path / "trace.json")
    times = [ns for task in (0, 4, 2, 5, 3) for ns in (drift.start_ns[task], drift.finish_ns[task])]
    assert times == sorted(times)
    assert drift.adherence.applied


def test_the_ops_of_a_segment_share_its_time_in_proportion_and_say_so():
    graph = toy_graph("ab", "bc")
    graph = replace(graph, ops=[replace(op, duration_ns=ns) for op, ns in zip(graph.ops, (1, 3, 9), strict=True)])
    calls = [
        StepTiming(SegmentCall(tuple(ops), Signature((), ())), *ns)
        for ops, *ns in [("ab", 2000, 10_000), ("c", 11_000, 12_000)]
    ]
    events = chrome_trace(graph, plan("ab c", "bc"), TracedRun(1000, 13_000, calls))["traceEvents"]
    found = [(e["tid"], e["ts"], e["dur"], e["args"]["timing"][:9]) for e in events if e.get("cat") == "streamplan.op"]
    assert found == [(0, 1, 2, "estimated"), (0, 3, 6, "estimated"), (1, 10, 1, "measured")]


def test_a_trace_never_replaces_an_input_and_is_refused_before_the_run(tmp_path):
    model = towers(tmp_path / "model.onnx")
    with pytest.raises(InputError, match="also an input"):
        streamplan.run(model, TOWERS, trace=model)
    with pytest.raises(InputError, match="folder does not exist"):
        streamplan.run(model, TOWERS, trace=tmp_path / "none" / "trace.json")


def test_a_model_on_an_accelerator_is_pointed_to_its_own_profiler(tmp_path):
    model = ToyModel(DIAMOND)
    model.device = "cuda"
    with pytest.raises(InputError, match=r"torch\.profiler"):
        streamplan.run(model, plan("abcd"), trace=tmp_path / "trace.json")


@pytest.mark.parametrize(
    "way", [lambda model: planned(model, plan("abd c", "ac cd")), lambda model: probes.piece_by_piece(model, "abcd")]
)
def test_the_calling_thread_is_lent_once_for_all_runs(way):
    seen = []

    class Borrowing(ToyModel):
        @contextlib.contextmanager
        def calling_thread(self):
            seen.append("lent")
            yield
            seen.append("back")

    with way(Borrowing(DIAMOND, hooks={"a": lambda: seen.append("run")}))() as run:
        run()
        run()
    assert seen == ["lent", "run", "run", "back"]
