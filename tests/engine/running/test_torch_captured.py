"""The accelerator's path, on a stand-in whose clock charges 2 us for a kernel and 3 us for an event."""

from itertools import pairwise

import pytest
import recording_streams
import torch
from recording_streams import Timed
from torch_models import Branches, scattered, seeded

from streamplan.models.errors import StreamplanWarning
from streamplan.running.backend import SEQUENTIAL
from streamplan.running.planned import planned
from streamplan.running.pytorch import device as torch_device
from streamplan.running.pytorch.backend import TorchModel


class Counting(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(3))

    def forward(self, x, *, b, a):
        return self.count.add_(x.mul_(2)), a.add_(1) - b


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(torch_device, "backend", lambda _: stand_in)
    monkeypatch.setattr("streamplan.running.pytorch.device_costs.HOPS", 5)
    return (stand_in := Timed())


def on_device(module, inputs):
    model = TorchModel(module, inputs)
    model.device = "cuda"
    return model


def test_a_plan_and_the_baseline_are_captured_on_their_streams_and_synchronised(cuda):
    model = on_device(*seeded(Branches))
    expected = model.reference()
    for way, streams in (planned(model, scattered(model.graph(), 0, 2, True)), 2), (model.baselines(1)[SEQUENTIAL], 1):
        with cuda.recording():
            run = (context := way()).__enter__()
        captured = [kernel for kernel in cuda.kernels if "conv" in kernel.name or "relu" in kernel.name][-4:]
        before = cuda.synchronised, cuda.now_us
        torch.testing.assert_close(run(), expected)
        assert cuda.synchronised == before[0] + 1 and cuda.now_us > before[1]
        assert len({kernel.stream for kernel in captured}) == streams
        context.__exit__(None, None, None)
    assert cuda.faults == []


def test_each_replay_starts_from_the_same_buffers_and_inputs(cuda):
    module = Counting()
    model = on_device(module, {"x": torch.ones(3), "b": torch.ones(3), "a": torch.full((3,), 5.0)})
    with cuda.recording():
        run = (context := model.baselines(1)[SEQUENTIAL]()).__enter__()
    assert [[tensor.tolist() for tensor in run().values()] for _ in range(3)] == [[[2] * 3, [5] * 3]] * 3
    assert module.count.tolist() == [0] * 3
    context.__exit__(None, None, None)


def test_the_costs_of_events_are_read_off_the_device(cuda):
    model = on_device(*seeded(Branches))
    with cuda.recording():
        hardware = model.device_hardware()
    # Ten kernels in a chain have nine events between them.
    assert (hardware.name, hardware.event_latency_ns, hardware.stream_overhead_ns) == ("cuda-h100", 2700, 2700)


def test_events_are_timed_where_a_graph_keeps_no_streams(cuda, monkeypatch):
    def longest_us(kernels):
        """As in a CUDA graph, only a branch costs: a plain chain is the same on any streams."""
        is_chain = all(second.follows(first) for first, second in pairwise(kernels))
        return 2 * len(kernels) if is_chain else with_events(kernels)

    with_events = recording_streams.longest_us
    monkeypatch.setattr(recording_streams, "longest_us", longest_us)
    model = on_device(*seeded(Branches))
    with cuda.recording():
        assert model.device_hardware().event_latency_ns == 2700


def test_an_ops_duration_leaves_out_the_launch_of_the_graph_and_the_gap(cuda):
    model = on_device(Counting(), {"x": torch.ones(3), "b": torch.ones(3), "a": torch.ones(3)})
    cuda.name = "Some other GPU"
    with cuda.recording(), pytest.warns(StreamplanWarning, match='"Some other GPU" has no preset'):
        graph = model.profile(1)
    assert [op.duration_ns + graph.hardware.kernel_gap_ns for op in graph.ops] == [2000] * 4
