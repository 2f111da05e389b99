"""`torch.compile(model, backend="streamplan")`, against the plain model."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from recording_streams import Cuda
from torch import nn

import streamplan
from streamplan.running.pytorch import compiling, thread_streams

# With no host in the way, even these small branches are worth their streams.
STREAMS = {"hardware": "cuda-a100", "captured": True, "streams": 3, "method": "greedy"}


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.towers = nn.ModuleList(
            nn.Sequential(
                nn.Linear(16, 16), nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Dropout(0.3), nn.Linear(16, 8)
            )
            for _ in range(3)
        )
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        joined = torch.cat([tower(x) for tower in self.towers], 1)
        x[0].mul_(2)
        return joined.reshape(x.shape[0] * 3, -1) + self.calls + x.sum()


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    streamplan.compiled_plans(clear=True)


def compiled(model, dynamic=None, **options):
    return torch.compile(model, backend="streamplan", dynamic=dynamic, options=STREAMS | options)


def streams_used():
    return [(one.kind, len(one.plan.streams)) for one in streamplan.compiled_plans()]


def assert_agree(plain, model, planned, rows):
    """One step of each gives the same outputs, inputs, buffers and gradients from the same seed."""
    found = []
    for module, call in ((plain, plain), (model, planned)):
        torch.manual_seed(rows)
        output = call(x := torch.randn(rows, 16))
        if output.requires_grad:
            output.square().mean().backward()
        found.append((output, x, module.state_dict(), [weight.grad for weight in module.parameters()]))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


class Pure(Towers):
    """It leaves its input alone, which the backward pass needs."""

    def forward(self, x):
        self.calls += 1
        return torch.cat([tower(x) for tower in self.towers], 1) + self.calls


def test_changing_shapes_writes_and_random_numbers_are_as_in_the_plain_model(monkeypatch):
    threads, call = set(), thread_streams.call_node
    monkeypatch.setattr(
        thread_streams, "call_node", lambda *given: (threads.add(threading.get_ident()), call(*given))[1]
    )
    plain, model = Towers(), Towers()
    planned = compiled(model)
    with torch.no_grad():
        for rows in (4, 6, 9, 4):
            assert_agree(plain, model, planned, rows)
    assert streams_used() == [("inference", 3)] * 2  # one for the first size, and one for all others
    assert len(threads) > 1


def test_gradients_come_from_a_planned_backward_graph():
    plain, model = Pure(), Pure()
    planned = compiled(model)
    for _ in range(2):
        assert_agree(plain, model, planned, 4)
    assert streams_used() == [("forward", 3), ("backward", 3)]


def test_cuda_streams_are_ordered_joined_and_keep_their_memory(monkeypatch):
    """The recorder sees the kernels of the planned graphs alone, since TorchDynamo compiles nothing under it."""
    device, run = Cuda(), compiling.StreamRunner.run

    def recorded(*given):
        with device.recording():
            return run(*given)

    monkeypatch.setattr(compiling, "_streams_of", lambda _: device)
    monkeypatch.setattr(compiling.StreamRunner, "run", recorded)
    plain, model = Pure(), Pure()
    assert_agree(plain, model, compiled(model), 4)
    assert device.faults == [] and len({kernel.stream for kernel in device.kernels}) == 5


def branches(x):
    return x.sin().cos().exp().sum(0) + x.tanh().abs().sqrt().sum(0)


def test_each_side_of_a_graph_break_has_its_plan():
    def broken(x):
        y = branches(x)
        return branches(x * y) if x.sum() > 0 else -y

    planned = compiled(broken, streams=2)
    with torch.inference_mode():
        for x in (torch.rand(4, 4), -torch.rand(4, 4)):
            torch.testing.assert_close(planned(x), broken(x))
    assert [streams for _, streams in streams_used()] == [2, 2, 1]


def test_an_error_on_any_stream_is_raised_and_callers_do_not_disturb_each_other():
    def lookups(table, first, second):
        return table.sin().exp().index_select(0, first).cos() + table.cos().abs().index_select(0, second).tanh()

    planned, table, good, bad = compiled(lookups), torch.rand(4), torch.tensor([1]), torch.tensor([9])
    planned(table, good, good.clone())
    assert streams_used() == [("inference", 2)]
    for indices in ((good, bad), (bad, good)):
        with pytest.raises(IndexError):
            planned(table, *indices)
    tables = torch.rand(20, 4).unbind()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda one: planned(one.clone(), good, good.clone()), tables))
    torch.testing.assert_close(results, [lookups(one, good, good) for one in tables])


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (lambda x: x.sin().cos(), STREAMS, "chain"),
        (branches, STREAMS | {"captured": False}, "launches"),
        (branches, None, "already take every core"),
    ],
)
def test_one_stream_is_kept_where_more_would_not_pay(function, options, reason, monkeypatch):
    monkeypatch.setattr(compiling, "usable_cores", torch.get_num_threads)
    x = torch.rand(4, 4)
    assert torch.equal(torch.compile(function, backend="streamplan", options=options)(x), function(x))
    (made,) = streamplan.compiled_plans()
    assert len(made.plan.streams) == made.speedup == 1 and reason in made.reason
    assert streamplan.check(made.graph, made.plan).valid


@pytest.mark.parametrize(
    ("options", "message"),
    [({"stream": 2}, 'did you mean "streams"'), ({"streams": 0}, "streams"), ({"hardware": "a1"}, "preset")],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Exception, match=f"InputError: .*{message}"):
        torch.compile(branches, backend="streamplan", options=options)(torch.rand(4, 4))
