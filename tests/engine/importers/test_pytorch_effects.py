"""Calls whose writes cannot be read from a schema. A library is registered to save and to run, but not to plan."""

import random
from contextlib import contextmanager
from itertools import combinations

import networkx as nx
import pytest
import torch
import torch_models
from recording_streams import Cuda
from torch_cases import Case, generated, scattered

import streamplan
from streamplan.exporters.pytorch import module as torch_module
from streamplan.exporters.pytorch.program import PlanError
from streamplan.importers.pytorch.hazards import hazards
from streamplan.importers.pytorch.program import Call, TensorInfo, TorchProgram
from streamplan.running.planned import planned
from streamplan.running.pytorch.backend import TorchModel

pytestmark = pytest.mark.filterwarnings("ignore::streamplan.StreamplanWarning", "ignore:.*LeafSpec:FutureWarning")
demo = torch.ops.demo


def _fill_square(source, target):
    target.copy_(source * source)


def _bump_all(source, targets):
    for target in targets:
        target.add_(1)
    return source + 1


OPERATORS = {
    "fill_square(Tensor source, Tensor(a!) target) -> ()": (_fill_square, lambda *_: None),
    "bump_all(Tensor source, Tensor(a!)[] targets) -> Tensor": (_bump_all, lambda x, _: torch.empty_like(x)),
    "same(Tensor(a) x) -> Tensor(a)": (lambda x: x.view_as(x),) * 2,
    "several(Tensor x) -> (Tensor[], Tensor)": (lambda x: ([x + 1, x + 2], x + 3),) * 2,
    "all_reduce(Tensor(a!) x) -> ()": (lambda x: _fill_square(x, x), lambda _: None),
}


@contextmanager
def library():
    with torch.library._scoped_library("demo", "FRAGMENT") as own:
        for schema, (real, fake) in OPERATORS.items():
            name = own.define(schema)
            own.impl(name, real, "CPU")
            own.impl(name, fake, "Meta")
        yield


class Of(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("cache", torch.ones(4, 4))

    def forward(self, x):
        return self.function(self, x)


def no_result(_, x):
    target = torch.zeros_like(x)
    demo.fill_square(x @ x, target)
    return target + 1


def views_buffers_and_inputs(model, x):
    hidden = x.sin()
    before = hidden.cos() + model.cache.exp() + x.tanh()
    made = demo.bump_all(x * 2, [hidden.t()[1:], model.cache[0], x])
    return before, made, hidden * 2, model.cache * 2, x * 3


def returns_a_view(_, x):
    hidden = x.sin()
    view = demo.same(hidden)
    before = hidden.cos()
    view.mul_(2)
    return before, hidden + 1


def in_a_block(model, x):
    before = model.cache + 1
    with torch.autocast("cpu", dtype=torch.bfloat16):
        demo.fill_square(product := x @ x, model.cache)
    return before, product, model.cache + 2


def lists_of_results(_, x):
    (first, second), third = demo.several(x)
    return first.sin(), second.cos(), third.exp()


def in_a_branch(_, x):
    hidden = x * 2
    before = hidden.sin()
    return before, torch.cond(x.sum() > 0, lambda y: y.add_(1) * 2, lambda y: y * 3, (hidden,)), hidden.cos()


def with_a_token(_, x):
    torch.ops.aten._print("a token orders this call")
    return x.sin() + x.cos()


def case_of(function, functional=False):
    return Case(Of(function), (torch.arange(16.0).view(4, 4) / 16,), functional=functional)


def read_without_the_library(tmp_path, function, functional=False):
    with library():
        torch.export.save(case_of(function, functional).exported, tmp_path / "model.pt2")
    assert not hasattr(demo, "fill_square")
    return streamplan.load_graph(tmp_path / "model.pt2", hardware="cuda-a100")


def test_an_unknown_operator_without_results_is_waited_for_and_takes_time(tmp_path):
    with pytest.warns(streamplan.StreamplanWarning, match=r"demo.fill_square.* taken to write every argument"):
        graph = read_without_the_library(tmp_path, no_result)
    assert ("fill_square", "add") in {(edge.source, edge.target) for edge in graph.edges}
    assert graph.ops[graph.index["fill_square"]].duration_ns > 0


@pytest.mark.parametrize(
    ("function", "functional"),
    [
        *((one, False) for one in (no_result, views_buffers_and_inputs, returns_a_view, in_a_block, lists_of_results)),
        *((one, True) for one in (no_result, views_buffers_and_inputs, with_a_token)),
    ],
)
def test_any_plan_gives_eagers_results_whether_or_not_the_operator_was_known(tmp_path, function, functional):
    unknowing = read_without_the_library(tmp_path, function, functional)
    with library():
        own = case_of(function, functional)
        for graph in (unknowing, own.graph):
            for seed in range(4):
                module = generated(torch_module, graph, scattered(graph, seed)).load(own.exported, backend=Cuda())
                with module.backend.recording() as device:
                    own.assert_runs_like_the_model(module)
                assert device.faults == []


@pytest.mark.parametrize("function", [views_buffers_and_inputs, in_a_block, lists_of_results])
def test_a_run_on_threads_gives_eagers_results(function):
    with library():
        model = TorchModel(Of(function), torch.arange(16.0).view(4, 4) / 16)
        with planned(model, torch_models.scattered(model.graph(), 0, in_turn=True))() as run:
            torch.testing.assert_close([run(), run()], [model.reference()] * 2)


def test_an_operator_that_is_registered_later_frees_the_plan(tmp_path):
    def two_readers(_, x):
        return demo.several(x)[1], x.sin()

    assert len(read_without_the_library(tmp_path, two_readers).edges) == 1
    with library():
        assert not streamplan.load_graph(tmp_path / "model.pt2").edges


def test_a_branch_that_writes_is_ordered_against_the_other_readers(tmp_path):
    graph = read_without_the_library(tmp_path, in_a_branch)
    assert {("sin", "cond"), ("cond", "cos")} <= {(edge.source, edge.target) for edge in graph.edges}


def test_an_input_that_a_block_writes_may_not_overlap_another():
    class Writes(torch.nn.Module):
        def forward(self, x, y):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                return x.add_(1), y + 1

    own, x = Case(Writes(), (torch.ones(2), torch.ones(2))), torch.ones(2)
    with pytest.raises(Exception, match="shares memory") as refusal:
        generated(torch_module, own.graph, scattered(own.graph, 0)).load(own.exported, backend=Cuda())(x, x)
    assert refusal.typename == PlanError.__name__


def test_a_buffer_that_is_a_view_of_another_is_the_same_memory(tmp_path):
    model = Of(lambda model, x: (model.cache.add_(x) * 2, model.row * 2))
    model.register_buffer("row", model.cache[0])
    torch.export.save(exported := torch.export.export(model, (torch.ones(4, 4),)), tmp_path / "model.pt2")
    for graph in (streamplan.from_torch(exported), streamplan.load_graph(tmp_path / "model.pt2")):
        assert ("add_", "mul_1") in {(edge.source, edge.target) for edge in graph.edges}
    runnable = TorchModel(exported)
    with planned(runnable, torch_models.scattered(runnable.graph(), 0))() as run:
        assert run()["mul_1"].tolist() == [4] * 4


def test_the_calls_within_a_vmap_stay_within_it():
    own = case_of(lambda _, x: (x.cos(), torch.vmap(torch.dot)(x, x.exp()), x.sin()))
    for seed in range(4):
        own.assert_runs_like_the_model(
            generated(torch_module, own.graph, scattered(own.graph, seed, 1)).load(own.exported, backend=Cuda())
        )


@pytest.mark.parametrize("functional", [False, True])
def test_a_librarys_own_collective_is_one_also_inside_a_wrapper(tmp_path, functional):
    def reduces(_, x):
        demo.all_reduce(hidden := x.sin())
        return hidden

    graph = read_without_the_library(tmp_path, reduces, functional)
    assert [(op.work.kind, op.work.moved_bytes) for op in graph.ops if op.collective] == [("communication", 64)]


def program_of(calls):
    """Each call is a target and the values that it takes. Call N makes the value `vN`."""
    made = [Call(f"v{at}", target, "", {"self": values}, {}, [f"v{at}"]) for at, (target, values) in enumerate(calls)]
    names = {value for call in made for value in (*call.inputs, *call.outputs)}
    return TorchProgram(made, dict.fromkeys(names, TensorInfo((1,), (1,), "fp32")))


@pytest.mark.parametrize("seed", range(100))
def test_exactly_the_calls_that_conflict_are_ordered(seed):
    rng, calls, memory, accesses = random.Random(seed), [], {name: {name} for name in "xyz"}, []
    kinds = {"no.such.op": (1, 1), "aten.relu_.default": (1, 1), "aten.t.default": (0, 1), "aten.sin.default": (0, 0)}
    for at in range(12):
        target = rng.choice(list(kinds))
        calls.append((target, rng.sample(list(memory), 2 if target == "no.such.op" else 1)))
        touched, (writes, shares) = set().union(*(memory[value] for value in calls[-1][1])), kinds[target]
        accesses.append((touched, writes))
        memory[f"v{at}"] = touched if shares else {at}
    conflicts = [
        (first, second)
        for (first, (one, writes)), (second, (other, rewrites)) in combinations(enumerate(accesses), 2)
        if one & other and (writes or rewrites)
    ]
    found, due = (
        nx.transitive_closure_dag(nx.DiGraph(list(pairs))) for pairs in (hazards(program_of(calls)), conflicts)
    )
    assert set(found.edges) == set(due.edges)


def test_a_chain_of_unknown_operators_takes_linear_work():
    calls = [("no.such.op", [f"v{at - 1}", f"weight{at}"]) for at in range(1000)]
    assert len(list(hazards(program_of(calls)))) == 999
