"""Autocast, no_grad and similar blocks are opened, and their ops still give eager's results on any streams."""

import pytest
import torch
import torch_models
from recording_streams import Cuda
from torch import nn
from torch_cases import Case, generated, scattered

import streamplan
from streamplan.exporters.pytorch import module as torch_module
from streamplan.running.planned import planned
from streamplan.running.pytorch.backend import TorchModel


class Blocks(nn.Module):
    def __init__(self, function, width=8):
        super().__init__()
        self.function, self.a, self.b = function, nn.Linear(width, width), nn.Linear(width, width)
        self.register_buffer("count", torch.zeros(1))

    def forward(self, x):
        return self.function(self, x)


def branches(model, x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return model.a(x).relu() + model.b(x).tanh()


def nested(model, x):
    before = model.count + x
    with torch.autocast("cpu", dtype=torch.bfloat16):
        low = model.a(x)
        with torch.autocast("cpu", enabled=False):
            exact = model.a(low.float())
        with torch.autocast("cpu", dtype=torch.float16):
            half = model.b(x)
        largest, where = model.a(exact).max(dim=1)
    with torch.no_grad():
        model.count.add_(1)
        counted = model.count * 2
    with torch.enable_grad():
        graded = model.b(x).exp()
    with torch.inference_mode():
        inferred = x.sin()
    return before, low, exact, half, largest, where, counted, graded, inferred + model.count


def with_a_branch(model, x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        low = model.a(x)
        with torch.autocast("cpu", enabled=False), torch.enable_grad():
            exact = model.b(x)
        with torch.no_grad():
            again = model.a(exact)
        chosen = torch.cond(x.sum() > 0, lambda y: y @ y, lambda y: y.sin() @ y, (x,))
    return low, exact, again, chosen, model.b(x)


@torch.compiler.nested_compile_region
def region(x):
    return x.sin() * x.cos()


def repeated(model, x):
    return region(region(x)) + model.a(x)


def example(function, width=8):
    torch.manual_seed(0)
    return Blocks(function, width), (torch.randn(width, width),)


def saved(tmp_path, model, inputs, strict=False):
    torch.export.save(torch.export.export(model, inputs, strict=strict), path := tmp_path / "model.pt2")
    return path


def test_an_autocast_block_is_two_branches_at_its_precision(tmp_path):
    graph = streamplan.load_graph(saved(tmp_path, *example(branches, 256)), hardware="cuda-a100")
    pairs = [("a/linear", "relu"), ("b/linear_1", "tanh"), ("relu", "add"), ("tanh", "add")]
    assert {(edge.source, edge.target): edge.size_bytes for edge in graph.edges} == dict.fromkeys(pairs, 256 * 256 * 2)
    assert list(graph.ops[0].weights) == ["a.weight", "a.bias"]


@pytest.mark.parametrize(
    ("function", "strict"), [(branches, False), (nested, False), (branches, True), (repeated, True)]
)
def test_a_files_plan_gives_eagers_values_and_types_on_streams(tmp_path, function, strict):
    model, inputs = example(function)
    graph = streamplan.load_graph(path := saved(tmp_path, model, inputs, strict))
    assert [op.type for op in graph.ops if not op.type.startswith("aten.")] == []
    own = Case(model, inputs)
    own.exported = torch.export.load(path)
    assert streamplan.from_torch(own.exported).ops == streamplan.load_graph(path).ops
    for seed in range(3):
        module = generated(torch_module, graph, scattered(graph, seed)).load(own.exported, backend=Cuda())
        with module.backend.recording() as device:
            own.assert_runs_like_the_model(module)
        assert device.faults == []


def test_a_files_plan_fits_the_module_although_that_is_exported_with_other_blocks(tmp_path):
    model, inputs = example(nested)
    graph = streamplan.load_graph(saved(tmp_path, model, inputs))
    module = generated(torch_module, graph, scattered(graph, 0)).load(model, inputs, Cuda())
    with module.backend.recording():
        torch.testing.assert_close(module(*inputs), example(nested)[0](*inputs), rtol=0, atol=0)


def test_a_block_that_export_leaves_as_two_marks_is_opened_too():
    own = Case(*example(with_a_branch))
    assert {op.type for op in own.graph.ops if not op.type.startswith("aten.")} == {"higher_order.cond"}
    module = generated(torch_module, own.graph, scattered(own.graph, 0)).load(own.exported, backend=Cuda())
    with module.backend.recording():
        ours = module(*own.inputs[0])
    with torch.no_grad():
        torch.testing.assert_close(ours, own.exported.module()(*own.inputs[0]), rtol=0, atol=0)


@pytest.mark.parametrize("from_file", [False, True])
@pytest.mark.parametrize("function", [branches, nested])
def test_a_run_on_threads_gives_eagers_values_and_types(tmp_path, function, from_file):
    model = TorchModel(saved(tmp_path, *example(function))) if from_file else TorchModel(*example(function))
    module, inputs = example(function)
    expected = torch.utils._pytree.tree_leaves(module(*inputs))
    ways = [planned(model, torch_models.scattered(model.graph(), seed)) for seed in range(2)]
    for way in [*ways, model.baselines(1)["sequential"]]:
        with way() as run:
            torch.testing.assert_close([[run()[name] for name in model.output_names()]], [expected], rtol=0, atol=0)
    assert all(op.duration_ns for op in model.profile(1).ops if op.work.kind == "matrix")
