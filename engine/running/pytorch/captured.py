"""A plan on the streams of a GPU or an NPU, captured as a device graph."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from streamplan.exporters.pytorch.data import plan_data
from streamplan.importers.pytorch.program import require
from streamplan.models.plan import Plan, Stream
from streamplan.running.backend import RunError, Runner, RunnerFactory, Tensors
from streamplan.running.pytorch import device as torch_device
from streamplan.running.pytorch.errors import cause
from streamplan.running.pytorch.program import RunnableProgram

torch = require("torch")


def on_streams(runnable: RunnableProgram, plan: Plan, device: Any) -> RunnerFactory:
    return partial(_captured, runnable, plan_data(runnable.graph, plan), device)


def one_stream(runnable: RunnableProgram, device: Any) -> RunnerFactory:
    return on_streams(runnable, Plan((Stream(tuple(runnable.calls)),)), device)


@contextmanager
def _captured(runnable: RunnableProgram, data: dict[str, Any], device: Any) -> Iterator[Runner]:
    streams, tree = require("streamplan.exporters.pytorch.streams"), require("torch.utils._pytree")
    backend, state, exported = torch_device.backend(device), runnable.state, runnable.exported
    given = [runnable.placeholders[name] for name in runnable.user_inputs]
    arguments, keywords = tree.tree_unflatten(given, exported.call_spec.in_spec)
    with _failing("capturing the plan"), backend.device(device):
        module = streams.PlannedModule(exported, data, backend)
        captured = streams.capture(module, arguments, keywords, backend=backend)
    # The graph writes to the model's own buffers, and to its own copies of the inputs.
    copies = zip(captured.inputs, tree.tree_leaves((arguments, dict(sorted(keywords.items())))), strict=True)
    resets = [(state.originals[name], one) for name, one in state.fresh().items() if name not in runnable.user_inputs]
    resets += [(own, value) for own, value in copies if any(value is one for one in state.originals.values())]
    outputs = runnable.named(tree.tree_leaves(captured.outputs))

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
