import json
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hand_plans import plan
from onnx_models import integers, node, save, take_profile, towers, weights
from toy_model import ToyModel, toy_graph

import streamplan
from streamplan.models.errors import InputError, InvalidPlanError, StreamplanWarning
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Event, Plan, Stream, Transfer
from streamplan.models.result import Result
from streamplan.running import report
from streamplan.running import run as running
from streamplan.running.backend import SEQUENTIAL

QUICK = {"warmups": 1, "repeats": 3}
FLAGS = "--warmups", 1, "--repeats", 3
DIAMOND, FORKED = toy_graph("ab", "ac", "bd", "cd"), plan("abd c", "ac cd")
TOWERS = Plan([Stream(("up0", "relu0", "down0", "y")), Stream(("up1", "relu1", "down1"))], [Event("down1", "y")])


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setattr(running, "usable_cores", lambda: 4)


@pytest.fixture
def known_costs(monkeypatch):
    """Each op takes 1000 ns on this machine, and each event 100."""

    def measure_costs(model, *, cores, devices, repeats):
        ops = [replace(op, duration_ns=1000, demand={"cpu": 1}) for op in model.graph().ops]
        link = streamplan.Link(1)
        hardware = Hardware("here", {"cpu": cores // devices}, event_latency_ns=100, link=link, device_count=devices)
        return Graph(ops, model.graph().edges, hardware=hardware)

    monkeypatch.setattr(running, "measure_costs", measure_costs)


def in_turns(graph, devices):
    """Ops dealt out in graph order to two streams, of one device or two."""
    names = [graph.ops[at].name for at in graph.order]
    crossing = {(e.source, e.target) for e in graph.edges if (names.index(e.source) - names.index(e.target)) % 2}
    crossing = sorted(crossing, key=lambda pair: [names.index(name) for name in pair])
    streams = [Stream(tuple(names[side::2]), side % devices) for side in (0, 1)]
    if devices == 1:
        return Plan(streams, [Event(*pair) for pair in crossing])
    return Plan(streams, transfers=[Transfer(names.index(a) % 2, names.index(b) % 2, [(a, b)]) for a, b in crossing])


def test_the_prediction_is_the_simulators_and_never_the_plans_own_claim(known_costs):
    boasting = replace(FORKED, result=Result(status="optimal", makespan_ns=1))
    found = running.run(ToyModel(DIAMOND), boasting, **QUICK)
    assert (found.predicted_ns, found.predicted_from) == (3200, "this machine")
    assert found.prediction_error == 3200 / found.measured.median_ns - 1
    assert list(found.baselines) == [SEQUENTIAL, "2 threads"]
    assert found.speedups[SEQUENTIAL] == found.baselines[SEQUENTIAL].median_ns / found.measured.median_ns


def test_more_threads_than_cores_are_warned_of_and_predicted_to_take_turns(known_costs, monkeypatch):
    monkeypatch.setattr(running, "usable_cores", lambda: 1)
    with pytest.warns(StreamplanWarning, match="2 threads, but only 1"):
        assert running.run(ToyModel(DIAMOND), FORKED, **QUICK).predicted_ns == 4100


@pytest.mark.parametrize(("broken", "words"), [(plan("abd c", "ac"), '"c"'), (plan("abd"), 'no stream runs "c"')])
def test_an_invalid_plan_is_refused_before_any_op_runs(broken, words):
    with pytest.raises(InvalidPlanError, match=words):
        running.run(ToyModel(DIAMOND, hooks={"a": pytest.fail}), broken)


class Drifting(ToyModel):
    """Its kernels are wrong on one call of the last op."""

    def __init__(self, graph, bad_call):
        super().__init__(graph)
        self.calls, self.bad_call = count(), bad_call

    def kernel(self, ops, signature):
        call = super().kernel(ops, signature)
        return (lambda given: [call(given)[0] + (next(self.calls) == self.bad_call)]) if "d" in ops else call


@pytest.mark.parametrize("bad_call", [0, 4])
def test_a_mismatch_on_the_first_or_last_repeat_exits_with_1_and_is_named(cli, known_costs, monkeypatch, bad_call):
    monkeypatch.setattr(running, "open_model", lambda *_, **__: Drifting(DIAMOND, bad_call))
    streamplan.save(FORKED, "plan.json")
    result = cli("run", "model", "plan.json", "--warmups", 0, "--repeats", 5, "--json")
    assert result.exit_code == 1
    assert result.stderr.startswith('error: output "d" differs')
    assert json.loads(result.stdout)["outputs"]["agree"] is False


def test_outputs_that_the_plain_model_does_not_repeat_are_not_claimed_to_agree(known_costs):
    class Noisy(ToyModel):
        calls = count()

        def compute(self, op, tensors):
            return super().compute(op, tensors) + np.uint64(next(self.calls) * (op == "b"))

    with pytest.warns(StreamplanWarning, match='other values of "b"'):
        found = running.run(Noisy(toy_graph(alone="ab")), plan("a b"), **QUICK)
    assert found.agreement.skipped == ("b",)
    assert '"b" not compared' in report.outputs_in_words(found.agreement)


def test_the_command_prints_measured_beside_predicted_and_the_baselines(cli, tmp_path):
    streamplan.save(TOWERS, "plan.json")
    result = cli("run", towers(tmp_path / "towers.onnx"), "plan.json", *FLAGS)
    assert result.exit_code == 0
    for words in ("predicted us", SEQUENTIAL, "intra-op", "on this machine beforehand", "Outputs: ", "Verdict: "):
        assert words in result.stdout


def test_with_a_profile_the_prediction_is_what_check_gives(cli, tmp_path):
    profile = take_profile(model := towers(tmp_path / "towers.onnx"))
    streamplan.save(replace(TOWERS, hardware=streamplan.load_hardware("cpu:2")), "plan.json")
    ran = json.loads(cli("run", model, "plan.json", "--profile", profile, *FLAGS, "--json").stdout)
    checked = json.loads(cli("check", model, "plan.json", "--profile", profile, "--json").stdout)
    assert (ran["predicted_us"], ran["predicted_from"], ran["hardware"]) == (checked["makespan_us"], "profile", "cpu:2")
    assert len(ran["measured"]["samples_us"]) == 3
    assert ran["outputs"]["agree"]


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.parametrize("solved_with_profile", [False, True])
def test_a_plan_runs_whether_or_not_it_holds_the_constant_nodes(tmp_path, solved_with_profile, devices):
    nodes = [
        node("Transpose", "w", "turned"),
        node("MatMul", "x turned", "product"),
        node("Shape", "product", "shape"),
        node("Gather", "shape swap", "swapped"),
        node("Relu", "product", "relu"),
        node("Reshape", "relu swapped", "y"),
    ]
    model = save(tmp_path / "m.onnx", nodes, {"x": [2, 8]}, [*weights(w=(4, 8)), *integers(swap=[1, 0])])
    profile = take_profile(model)
    graph = streamplan.load_graph(model, profile=profile if solved_with_profile else None)
    assert len(graph.ops) == (6 if solved_with_profile else 3)
    hardware = replace(streamplan.load_hardware("cpu:2"), link=streamplan.Link(1))
    a_plan = replace(in_turns(graph, devices), hardware=hardware)
    found = running.run(model, a_plan, profile=None if solved_with_profile else profile, **QUICK)
    assert (bool(found), found.devices) == (True, devices)
    assert found.predicted_ns > 0


def test_a_pytorch_model_split_over_two_processes_gives_the_outputs_of_the_whole(known_costs):
    import torch_models

    module, (x,) = torch_models.seeded(torch_models.Branches)
    graph = streamplan.from_torch(module, x, hardware="cpu")
    left = tuple(op.name for op in graph.ops[:2])
    streams = [Stream(left), Stream(tuple(op.name for op in graph.ops[2:]), 1)]
    crossing = [(e.source, e.target) for e in graph.edges if e.source in left and e.target not in left]
    found = running.run(module, Plan(streams, transfers=[Transfer(0, 1, crossing)]), inputs=(x.numpy(),), **QUICK)
    assert (found.agreement.identical, found.agreement.skipped, found.devices) == (True, (), 2)


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--repeats", 0], "--repeats is 0"), (["--cores", 0], "--cores is 0"), (["--inputs", "no.npz"], "no such file")],
)
def test_bad_options_exit_with_2(cli, tmp_path, flags, words):
    streamplan.save(TOWERS, "plan.json")
    result = cli("run", towers(tmp_path / "towers.onnx"), "plan.json", *flags)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_core_limits_are_refused_before_the_model_is_read():
    with pytest.raises(InputError, match="solve --for run"):
        running.run("absent.onnx", plan("a", core_limits={"a": {"aic": 1}}))
