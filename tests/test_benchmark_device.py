"""The logic of `scripts/benchmark_device.py`, on the CPU and on the stand-in for a GPU."""

import importlib
from functools import partial
from pathlib import Path

import pytest
import torch
from recording_streams import Timed

from streamplan.running.pytorch import device as torch_device
from streamplan.running.pytorch.backend import TorchModel

QUICK = ["--device", "cpu", "--streams", "2", "--work-limit", "5", "--repeats", "3"]


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    script = importlib.import_module("benchmark_device")
    for name in ("towers", "experts"):
        monkeypatch.setitem(script.MODELS, name, partial(script.MODELS[name], 16, 2))
    return script


def test_inception_has_the_published_size(script):
    with torch.device("meta"):
        model, inputs = script.MODELS["inception-v3"]()
    assert model(*inputs).shape == (1, 1000) and round(sum(one.numel() for one in model.parameters()), -5) == 23_800_000


def test_it_prints_each_way_and_fails_if_a_plan_gives_other_outputs(script, capsys, monkeypatch):
    assert script.main([*QUICK, "--models", "experts"]) == 0
    assert capsys.readouterr().out.count("agree") == 2
    other = script.opened(script.MODELS["towers"](), torch.device("cpu"))
    monkeypatch.setattr(script, "planned", lambda *_: other.baselines(1)[script.SEQUENTIAL])
    assert script.main([*QUICK, "--models", "towers"]) == 1
    assert capsys.readouterr().out.count("agree") == 1


def test_outputs_that_do_not_repeat_are_not_said_to_agree(script, capsys, monkeypatch):
    monkeypatch.setattr(TorchModel, "reference", lambda model: dict.fromkeys(model.output_names(), torch.rand(1)))
    assert script.main([*QUICK, "--models", "towers"]) == 1
    assert capsys.readouterr().out.count("not checked") == 2


def test_on_a_device_it_measures_costs_and_runs_captured_graphs(script, monkeypatch):
    cuda = Timed()
    monkeypatch.setattr(torch_device, "backend", lambda _: cuda)
    monkeypatch.setattr("streamplan.running.pytorch.device_costs.HOPS", 5)
    model = script.opened(script.MODELS["towers"](), torch.device("cpu"))
    model.device = "cuda"
    with cuda.recording():
        hardware, (single, best) = script.benchmark(model, 2, 5, 3)
        before = cuda.synchronised
        assert script.graph_launch_ns(torch.device("cpu")) > 0 and cuda.synchronised > before + script.LAUNCHES
    assert hardware.event_latency_ns == pytest.approx(3000, rel=0.15) and (single.streams, best.streams) == (1, 2)
    assert best.predicted_ns < single.predicted_ns and not (single.mismatch or best.mismatch)
