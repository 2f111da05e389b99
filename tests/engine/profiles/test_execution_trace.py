import json
import random
import shutil
from pathlib import Path

import networkx as nx
import pytest
import torch
from kineto_files import kernel, launch, span, write_trace
from torch import nn
from torch.profiler import ExecutionTraceObserver, profile, schedule

import streamplan
from streamplan import InputError, StreamplanWarning

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:torch")


def record(folder, run, steps=0):
    """Write both traces with the installed PyTorch, and return their paths."""
    Path(folder).mkdir(exist_ok=True)
    execution, kineto = str(Path(folder, "et.json")), str(Path(folder, "kineto.json"))
    observer = ExecutionTraceObserver().register_callback(execution)
    marks = schedule(wait=0, warmup=1, active=steps, repeat=1) if steps else None
    with profile(schedule=marks, execution_trace_observer=observer) as profiler:
        for _ in range(steps + 1):
            run()
            profiler.step()
    observer.unregister_callback()
    profiler.export_chrome_trace(kineto)
    return execution, kineto


def orderings(graph):
    """Return every pair of positions that the graph orders."""
    edges = nx.DiGraph((graph.index[edge.source], graph.index[edge.target]) for edge in graph.edges)
    return set(nx.transitive_closure_dag(edges).edges)


def named_orderings(graph):
    names = [op.name.removeprefix("aten::") for op in graph.ops]
    return {(names[first], names[second]) for first, second in orderings(graph)}


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.towers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.Conv2d(2, 2, 1))
            for _ in "abc"
        )

    def forward(self, x):
        return torch.cat([tower(x) for tower in self.towers], 1).softmax(1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(8, 8) for _ in "qkv")

    def forward(self, x):
        q, k, v = (projection(x).transpose(0, 1) for projection in self.projections)
        return torch.add(torch.matmul(torch.matmul(q, k.transpose(2, 3)).masked_fill(x[0].gt(9), -torch.inf), v), x[0])


class Scribbles(nn.Module):
    """Random views, writes in place and temporaries, whose memory is used again."""

    def __init__(self, seed):
        super().__init__()
        self.seed = seed

    def forward(self, x):
        rng, values = random.Random(self.seed), [x.sin(), x.cos(), x.exp(), x.tanh()]
        for _ in range(25):
            first, second = rng.choice(values), rng.choice(values)
            choices = [first.sin, lambda a=first: a.transpose(2, 3), first.relu_, lambda a=first, b=second: a.mul(b)]
            values[rng.randrange(4)] = rng.choice(choices)()
        return torch.stack(values)


@pytest.mark.parametrize("model", [Towers, Attention, *(lambda s=s: Scribbles(s) for s in range(4))])
def test_the_ops_are_ordered_exactly_as_in_the_exported_model(tmp_path, model):
    model, x = model().eval(), torch.ones(1, 2, 8, 8)
    with torch.no_grad():
        execution, kineto = record(tmp_path, lambda: model(x), steps=3)
    graph, exported = streamplan.load_graph(execution, profile=kineto), streamplan.from_torch(model, (x,))
    assert [op.type.removeprefix("aten::") for op in graph.ops] == [op.type.split(".")[1] for op in exported.ops]
    assert orderings(graph) == orderings(exported)
    assert "median of 2 steps, 100% of the calls" in graph.measured_on
    assert all(op.duration_ns and op.demand == {"cpu": 1} for op in graph.ops)


def test_a_training_step_updates_a_weight_after_its_last_use(tmp_path):
    model, x = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False)), torch.ones(2, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    record(tmp_path, lambda: (model(x).sum().backward(), optimizer.step()))
    ordered = named_orderings(streamplan.load_graph(tmp_path))
    assert {("mm #1", "add_ #2"), ("mm #2", "add_ #2"), ("mm #3", "add_ #1"), ("linear #1", "mm #1")} <= ordered
    assert not {("mm #1", "mm #2"), ("mm #1", "add_ #1"), ("add_ #1", "add_ #2")} & ordered


@pytest.mark.parametrize(
    ("run", "pair"),
    [
        (lambda x: x.mul(x.sum().item()), ("sum #1", "mul #1")),
        (lambda x: x.mul(x.sum(0).tolist()[0]), ("sum #1", "mul #1")),
        (lambda x: (torch.rand(2), torch.randn(2)), ("rand #1", "randn #1")),
        (lambda x: torch.sin(x, out=torch.empty(0)).cos(), ("sin #1", "cos #1")),
        (lambda x: torch.empty(0).set_(x.sin().untyped_storage()).cos(), ("sin #1", "cos #1")),
        (
            lambda x: (nn.functional.batch_norm(x, mean := x[0] * 1, x[1] * 1, training=True), mean.cos()),
            ("batch_norm #1", "cos #1"),
        ),
        (lambda x: x.sin().to_sparse().mul(2).to_dense().cos(), ("sin #1", "cos #1")),
    ],
    ids=["item", "tolist", "random", "out", "set_", "statistics", "sparse"],
)
@pytest.mark.filterwarnings("ignore:.*does not show all the tensors")
def test_what_no_argument_shows_still_orders_the_calls(tmp_path, run, pair):
    x = torch.ones(2, 2)
    record(tmp_path, lambda: run(x))
    assert pair in named_orderings(streamplan.load_graph(tmp_path))


def test_a_name_that_pytorch_does_not_escape_is_read_in_both_traces(tmp_path):
    x = torch.ones(2)
    record(tmp_path, torch.profiler.record_function('block "a" C:\\x')(lambda: x.sin().cos()))
    assert named_orderings(streamplan.load_graph(tmp_path)) == {("sin #1", "cos #1")}


def test_every_way_to_name_the_two_traces_gives_one_graph(tmp_path, cli):
    model, x = Towers().eval(), torch.ones(1, 2, 8, 8)
    execution, kineto = record("run", lambda: model(x))
    archive = shutil.make_archive("run", "gztar", ".", "run")
    ways = [(execution, kineto), (kineto, execution), (execution, None), (kineto, None), ("run", None), (archive, None)]
    assert len({streamplan.load_graph(source, profile=other).digest for source, other in ways}) == 1
    assert cli("solve", execution, "--profile", kineto, "--work-limit", "20", "-o", "plan.json").exit_code == 0
    assert cli("export", execution, "plan.json", "--to", "launch-list", "-o", "list.json").exit_code == 0
    assert cli("solve", kineto, "--work-limit", "20", "-o", execution).exit_code == 2


def test_traces_that_do_not_belong_together_are_refused(tmp_path):
    x = torch.ones(2, 2)
    execution, kineto = record(tmp_path / "a", lambda: x.sin().cos())
    with pytest.raises(InputError, match="only 0% of the calls"):
        streamplan.load_graph(execution, profile=record(tmp_path / "b", lambda: x.exp().tanh())[1])
    Path(kineto).rename(tmp_path / "kineto.json")
    with pytest.raises(InputError, match=r"no durations.*--profile"):
        streamplan.load_graph(execution)
    Path(execution).write_text(Path(execution).read_text()[:-200])
    with pytest.raises(InputError, match="unregister_callback"):
        streamplan.load_graph(execution, profile=tmp_path / "kineto.json")


def on_gpu(folder, calls):
    """Write schema 1.0.1 and each call's kernel. A call is (schema, storages in and out), or a kernel's name."""
    nodes, events = [], []
    for at, call in enumerate(calls, 1):
        events += [
            launch(at, 10 * at + 1, tid=100),
            kernel(call if isinstance(call, str) else f"k{at}", 50 * at, at, correlation=at),
        ]
        if not isinstance(call, str):
            name, (inputs, outputs) = (
                call[0].partition("(")[0],
                ([[1, s, 0, 4, 4, "cuda:0"] for s in side] for side in call[1:]),
            )
            events.append(span("cpu_op", name, 10 * at, 5, tid=100))
            nodes.append(
                {"name": name, "id": at, "parent": 0, "op_schema": call[0], "inputs": inputs, "outputs": outputs}
            )
            nodes[-1] |= {
                "input_types": ["Tensor(float)"] * len(inputs),
                "output_types": ["Tensor(float)"] * len(outputs),
            }
    write_trace(folder / "kineto.json", events)
    (folder / "et.json").write_text(json.dumps({"schema": "1.0.1", "pid": 100, "nodes": nodes}))
    return streamplan.load_graph(folder)


def unary(name, source, result):
    return f"aten::{name}(Tensor self) -> Tensor", [source], [result]


def test_a_storage_that_is_freed_and_used_again_orders_nothing(tmp_path):
    graph = on_gpu(tmp_path, [unary("sin", 1, 2), unary("cos", 2, 3), unary("exp", 1, 2), unary("log", 2, 4)])
    assert named_orderings(graph) == {("sin #1", "cos #1"), ("exp #1", "log #1")}
    assert [(op.duration_ns, op.demand["sm"]) for op in graph.ops] == [(1000 * at, 8) for at in (1, 2, 3, 4)]
    assert graph.host_bound_ns == 154_000


def test_a_collective_writes_its_tensors_though_its_schema_does_not_say_so(tmp_path):
    reduce = "c10d::allreduce_(Tensor[] tensors, int timeout) -> Work", [2], []
    graph = on_gpu(tmp_path, [unary("sin", 1, 2), unary("cos", 2, 3), reduce, unary("exp", 1, 4), unary("log", 2, 5)])
    assert orderings(graph) == {(0, 1), (0, 2), (1, 2), (0, 4), (1, 4), (2, 4)}
    assert [op.collective for op in graph.ops] == [False, False, True, False, False]


def test_nothing_moves_past_a_kernel_that_no_operator_launched(tmp_path):
    with pytest.warns(StreamplanWarning, match="1 of the 5 ops.*extension"):
        graph = on_gpu(
            tmp_path, [unary("sin", 1, 2), unary("cos", 1, 3), "extension", unary("exp", 1, 4), unary("log", 1, 5)]
        )
    assert orderings(graph) == {(a, b) for a in range(5) for b in range(a + 1, 5)} - {(0, 1), (3, 4)}
