import ast
import copy
from dataclasses import replace
from itertools import cycle

import pytest
import torch
from recording_streams import Cuda, Npu, Stream
from torch_cases import MODELS, Case, Towers, case, generated, scattered, source_of

import streamplan
from streamplan.exporters.pytorch import module as torch_module
from streamplan.exporters.pytorch import streams as torch_streams
from streamplan.exporters.pytorch import torchair_scopes
from streamplan.exporters.pytorch.data import plan_data
from streamplan.exporters.pytorch.program import PlanError
from streamplan.exporters.pytorch.streams import PlannedModule, capture
from streamplan.models import plan as plans
from streamplan.models.errors import InputError
from streamplan.models.graph import Graph
from streamplan.models.op import Mode, Op


def planned(own, plan=None, backend=Cuda):
    data = plan_data(own.graph, plan or scattered(own.graph, 0))
    return PlannedModule(own.exported, data, backend and backend())


def faults_of(own, module):
    with module.backend.recording() as device:
        own.assert_runs_like_the_model(module)
    return device.faults


@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")
@pytest.mark.parametrize("functional", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_any_valid_plan_gives_the_models_results_with_no_fault(name, functional):
    own = case(name, functional)
    for seed in range(4):
        module = generated(torch_module, own.graph, scattered(own.graph, seed)).load(own.exported, backend=Cuda())
        assert faults_of(own, module) == []
        assert len({kernel.stream for kernel in module.backend.kernels}) == len(module.backend.streams) == 3


class Pooled(Cuda):
    """Hands out its streams in turn, as `torch.cuda` and `torch.npu` do."""

    def pool(self, size):
        self.turns = cycle([Cuda.Stream(self) for _ in range(size)])
        self.Stream = lambda device=None: next(self.turns)
        return self


def test_no_two_streams_of_a_plan_are_one_stream_of_the_pool():
    own = case("towers")
    module = planned(own, backend=lambda: Pooled().pool(3))
    for _ in range(3):
        module.backend.kernels.clear()
        with module.backend.recording(), module.backend.stream(module.backend.Stream()):
            module(*own.inputs[0])
        assert len({kernel.stream for kernel in module.backend.kernels}) == 3
    with pytest.raises(PlanError, match="has 3 streams, and PyTorch gives only 2"):
        planned(own, backend=lambda: Pooled().pool(1))(*own.inputs[0])


def test_a_plan_for_torch_stays_within_the_pool_of_32_streams(tmp_path):
    graph = Graph([Op(f"op{at}", 1000) for at in range(40)])
    wide = plans.Plan(tuple(plans.Stream((op.name,)) for op in graph.ops))
    with pytest.raises(InputError, match="it has 32 streams, and the plan uses 40; solve with --for torch"):
        streamplan.export(graph, wide, "torch", tmp_path / "planned.py")
    plan = streamplan.solve(graph, method="greedy", streams="31-40", target="torch")
    assert [row.streams for row in plan.result.sweep] == [31, 32]


def test_a_saved_model_is_solved_exported_and_applied_to_the_module_itself(tmp_path):
    own = case("towers")
    torch.export.save(own.exported, tmp_path / "towers.pt2")
    graph = streamplan.load_graph(tmp_path / "towers.pt2", hardware="ascend-910b")
    plan = streamplan.solve(graph, method="greedy", streams=3)
    module = generated(torch_module, graph, plan).load(own.model, own.inputs[0], Npu())
    assert faults_of(own, module) == []
    assert len(module.backend.streams) == len(plan.streams) > 1


@pytest.mark.parametrize("name", MODELS)
def test_dropping_any_event_between_two_kernels_is_found(name):
    own, found = case(name), []
    kernels = {op.name for op in own.graph.ops if op.work.moved_bytes}
    for seed in range(3):
        plan = scattered(own.graph, seed)
        for event in (event for event in plan.events if {event.record, event.wait} <= kernels):
            faults = faults_of(own, planned(own, replace(plan, events=set(plan.events) - {event})))
            assert any(" before " in fault for fault in faults), event
            found += faults
    assert any(fault.startswith("read before write") for fault in found)
    assert any(fault.startswith("write before read") for fault in found) == (name == "mutating")


@pytest.mark.parametrize(
    ("owner", "name", "fault"), [(torch_streams, "_keep_alive", "freed in use"), (Stream, "wait_stream", "not joined")]
)
def test_the_recorder_misses_neither_an_early_free_nor_a_loose_stream(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, lambda *_: None)
    own = case("towers")
    assert any(fault in faults_of(own, planned(own, scattered(own.graph, seed))) for seed in range(3))


def test_intermediates_are_freed_as_the_run_goes():
    own = Case(torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(12))), (torch.ones(3),))
    module, alive = planned(own), []
    launch = module.backend.launch
    module.backend.launch = lambda *call: (launch(*call), alive.append(len(module.backend.blocks)))
    with module.backend.recording():
        module(*own.inputs[0])
    assert (len(alive), max(alive)) == (12, 3)


@pytest.mark.parametrize("backend", [Cuda, Npu])
@pytest.mark.parametrize("name", MODELS)
def test_a_captured_graph_replays_on_new_inputs_and_keeps_the_state(name, backend):
    own = case(name)
    module, state = planned(own, backend=backend), copy.deepcopy(own.exported.state_dict)
    args, kwargs = torch.utils._pytree.tree_map_only(torch.Tensor, torch.zeros_like, own.inputs)
    with module.backend.recording() as device:
        replayed = capture(module, args, kwargs)
    assert device.faults == []
    torch.testing.assert_close(own.exported.state_dict, state)
    own.assert_runs_like_the_model(replayed)
    with pytest.raises(PlanError, match="capture it again"):
        replayed(args[0][:1], **kwargs)


def limited(own, demand):
    first = replace(own.graph.ops[0], demand={"aic": 24}, modes=(Mode(9000, demand),))
    graph = replace(own.graph, ops=(first, *own.graph.ops[1:]))
    return graph, replace(scattered(graph, 0), core_limits={first.name: demand})


def test_a_core_limit_holds_for_its_op_alone_and_the_callers_is_put_back():
    own = case("towers")
    module = generated(torch_module, *limited(own, {"aic": 6})).load(own.exported, backend=(device := Npu()))
    device.set_stream_limit(device.default, 20, 48)
    with device.recording():
        module(*own.inputs[0])
    assert [(one.name, one.limit) for one in device.kernels if one.limit[0] < 20] == [("aten.addmm.default", (6, 48))]
    assert [stream.limit["cube_core_num"] for stream in device.streams] == [20, 24, 24]


def test_limits_that_cannot_be_set_are_refused():
    own = case("towers")
    with pytest.raises(InputError, match=r"pool .sm.*--no-core-limits"):
        plan_data(*limited(own, {"aic": 24, "sm": 4}))
    with pytest.raises(PlanError, match="--no-core-limits"):
        PlannedModule(own.exported, plan_data(*limited(own, {"aic": 6})), Cuda())(*own.inputs[0])


@pytest.mark.parametrize("stream", [0, 1])
def test_a_failing_op_is_named_and_leaves_streams_and_limits_as_they_were(stream):
    own = case("transformer")
    data = plan_data(own.graph, scattered(own.graph, 0))
    next(op for op in data["ops"] if op["node"] == "embedding").update(limit=[2, 2], stream=stream)
    with (device := Npu()).recording(), pytest.raises(IndexError, match="in op 'embed/embedding'"):
        PlannedModule(own.exported, data, device)(torch.full((2, 5), 99))
    assert device.current is device.default and "not joined" not in device.faults
    assert {one.limit["cube_core_num"] for one in device.streams} == {24}


class Rewired(Towers):
    def forward(self, x):
        first, second, third = (tower(x) for tower in self.towers)
        return first * third + second


class Longer(Towers):
    def forward(self, x):
        return super().forward(x).neg()


@pytest.mark.parametrize(("model", "reason"), [(Rewired, "reads 'linear_5'"), (Longer, "no op for its node 'neg'")])
def test_another_graph_is_refused(model, reason):
    own = case("towers")
    data = plan_data(own.graph, scattered(own.graph, 0))
    with pytest.raises(PlanError, match=reason):
        PlannedModule(model(), data, example_inputs=own.inputs[0])


def test_another_operator_is_refused_and_another_size_is_warned_of():
    own = case("towers")
    data = plan_data(own.graph, scattered(own.graph, 0))
    with pytest.warns(UserWarning, match="another size"):
        PlannedModule(own.model, data, example_inputs=torch.ones(2, 8))
    data["ops"][0]["type"] = "aten.mm.default"
    with pytest.raises(PlanError, match=r"is aten\.linear\.default, not"):
        PlannedModule(own.exported, data)


def test_inputs_that_the_plan_does_not_cover_are_refused():
    own, both = case("mutating"), torch.ones(8, 8)
    with pytest.raises(PlanError, match="writes input 'state', which shares memory"):
        planned(own)(both[:4], state=both[2:6])
    with pytest.raises(PlanError, match="no tensor is on a GPU or an NPU"):
        planned(own, backend=None)(both[:4], state=both[4:])


class Difference(torch.nn.Module):
    def forward(self, pair):
        return pair["a"] - pair["b"]


def test_a_dict_in_another_order_is_not_taken_for_the_exported_one(tmp_path):
    own = Case(Difference(), ({"a": torch.ones(2), "b": torch.zeros(2)},))
    torch.export.save(own.exported, tmp_path / "model.pt2")
    own.exported = torch.export.load(tmp_path / "model.pt2")
    assert faults_of(own, planned(own)) == []
    with pytest.raises(PlanError, match="pass them in the same way"):
        planned(own)({"b": torch.zeros(2), "a": torch.ones(2)})


def test_a_graph_from_elsewhere_and_a_plan_for_two_devices_are_refused():
    with pytest.raises(InputError, match="not a node of a PyTorch model"):
        plan_data(Graph((Op("a", 1),)), plans.Plan((plans.Stream(("a",)),)))
    plan = scattered(graph := case("towers").graph, 0)
    with pytest.raises(InputError, match="--devices 1"):
        plan_data(graph, replace(plan, streams=(*plan.streams[1:], replace(plan.streams[0], device=1))))


@pytest.mark.parametrize("exporter", [torch_module, torchair_scopes])
def test_names_stay_data_and_the_file_needs_only_torch(exporter):
    text, graph = '\'""" # \\\n\r\0\u2028\ud800 {x} raise SystemExit # coding: utf-7', case("towers").graph
    ops = tuple(replace(op, name=op.name + text) for op in graph.ops)
    edges = tuple(replace(one, source=one.source + text, target=one.target + text) for one in graph.edges)
    graph = replace(graph, ops=ops, edges=edges, name=text)
    data = generated(exporter, graph, plan := scattered(graph, 0)).PLAN
    assert data["name"] == text and {op["name"] for op in data["ops"]} == set(graph.index)
    nodes = list(ast.walk(ast.parse(source_of(exporter, graph, plan), feature_version=(3, 10))))
    defined = [node.name for node in nodes[0].body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    assert len(defined) == len(set(defined))
    assert not any("streamplan" in ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
