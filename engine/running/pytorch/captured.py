"""Runs a plan on the streams of a GPU or an NPU, captured as a device graph."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from streamplan.exporters.pytorch.data import plan_data
from streamplan.exporters.pytorch.streams import PlannedModule, capture
from streamplan.importers.pytorch.library import cause
from streamplan.models.plan import Plan, Stream
from streamplan.running.backend import RunError, Runner, RunnerFactory, Tensors
from streamplan.running.pytorch import device as torch_device
from streamplan.running.pytorch.program import RunnableProgram


def on_streams(runnable: RunnableProgram, plan: Plan, device: torch.device) -> RunnerFactory:
    return partial(_captured, runnable, plan_data(runnable.graph, plan), device)


def one_stream(runnable: RunnableProgram, device: torch.device) -> RunnerFactory:
    return on_streams(runnable, Plan((Stream(tuple(runnable.calls)),)), device)


@contextmanager
def _captured(runnable: RunnableProgram, data: dict[str, Any], device: torch.device) -> Iterator[Runner]:
    backend, state, exported = torch_device.backend(device), runnable.state, runnable.exported
    given = [runnable.placeholders[name] for name in runnable.user_inputs]
    arguments, keywords = pytree.tree_unflatten(given, exported.call_spec.in_spec)
    with _failing("capturing the plan"), backend.device(device):
        module = PlannedModule(exported, data, backend)
        captured = capture(module, arguments, keywords, backend=backend)
    # The graph writes to the model's own buffers, and to its own copies of the inputs.
    copies = zip(captured.inputs, pytree.tree_leaves((arguments, dict(sorted(keywords.items())))), strict=True)
    resets = [(state.originals[name], one) for name, one in state.fresh().items() if name not in runnable.user_inputs]
    resets += [(own, value) for own, value in copies if any(value is one for one in state.originals.values())]
    outputs = runnable.named(pytree.tree_leaves(captured.outputs))

    def run() -> Tensors:
        seeded = torch_device.seeded(device, state.seed) if runnable.random else nullcontext()
        with _failing("the captured plan"), seeded:
            captured.replay()
            made = {name: tensor.clone() for name, tensor in outputs.items()} if resets else outputs
            for tensor, value in resets:
                tensor.copy_(value)
            backend.synchronize(device)
        return made

    yield run


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RunError(" ".join([f"{what} failed ({cause(error)})", *getattr(error, "__notes__", ())])) from error
