"""Runs the model without a plan, as its user would."""

from collections.abc import Callable
from contextlib import nullcontext
from itertools import compress

import torch
from torch.utils import _pytree as pytree

from streamplan.importers.pytorch.library import cause
from streamplan.running.backend import RunError, Tensors
from streamplan.running.pytorch import device as torch_device
from streamplan.running.pytorch.program import RunnableProgram


class Eager:
    """A `Runner` in eager mode. `call` runs the user's module; without one, the program is run call by call."""

    def __init__(self, runnable: RunnableProgram, call: Callable[[], object] | None, device: torch.device) -> None:
        self._runnable, self._device = runnable, device
        self._call = call or self._program
        self._returned = [spec.kind.name == "USER_OUTPUT" for spec in runnable.exported.graph_signature.output_specs]

    def _program(self) -> list[object]:
        results = self._runnable.exported.graph_module(*self._runnable.placeholders.values())
        return list(compress(results, self._returned))

    def __call__(self) -> Tensors:
        """Run once, and leave buffers, inputs and the random generator as they were."""
        state = self._runnable.state
        before = state.fresh()
        seeded = torch_device.seeded(self._device, state.seed) if self._runnable.random else nullcontext()
        try:
            with torch.no_grad(), seeded:
                outputs = self._runnable.named(pytree.tree_leaves(self._call()))
            if before:
                outputs = {name: one.clone() if torch.is_tensor(one) else one for name, one in outputs.items()}
            if self._device.type != "cpu":
                torch_device.backend(self._device).synchronize(self._device)
        except Exception as error:  # It runs the user's code, which may raise anything.
            raise RunError(f"the plain model failed ({cause(error)})") from error
        finally:
            for name, tensor in before.items():
                state.originals[name].copy_(tensor)
        return outputs
