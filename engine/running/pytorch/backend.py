"""A PyTorch model that can be run by a plan. It needs the `torch` extra."""

import io
import os
import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from streamplan.loading.sources import FilePath, load_graph
from streamplan.models.errors import InputError, StreamplanWarning, listing
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.running.backend import SEQUENTIAL, Kernel, Model, Runner, RunnerFactory, Signature, Tensors
from streamplan.running.pytorch import arrays as torch_arrays
from streamplan.running.pytorch import captured as torch_captured
from streamplan.running.pytorch import device_costs as torch_device_costs
from streamplan.running.pytorch import memory as torch_memory
from streamplan.running.pytorch.eager import Eager
from streamplan.running.pytorch.kernels import SegmentKernel
from streamplan.running.pytorch.loading import ModelSource, opened, saved
from streamplan.running.pytorch.program import RunnableProgram
from streamplan.running.pytorch.threads import set_thread_count, thread_count_restored, threads
from streamplan.system.outputs import write_file

WARM_UPS = 3


class TorchModel(Model):
    """A PyTorch model with its inputs. `model` is a `.pt2` file, a module or an `ExportedProgram`.

    `inputs` is a tensor, a tuple of them or a dict of keywords; a file or a program has its own. `device` defaults to
    the one that the model is on, and for a file to an accelerator if there is one. `seed` is for random ops.
    """

    def __init__(self, model: ModelSource, inputs: object = None, *, device: str | None = None, seed: int = 0) -> None:
        torch.get_num_threads()  # The first call fixes this thread's count, before a stream can change the default.
        found = opened(model, inputs, device)
        self.name, self.device, self.seed = found.name, found.device.type, seed
        self._place, self._data = found.device, found.data
        try:
            self._runnable = RunnableProgram(found.exported, found.name, found.flat_inputs, seed)
        except InputError as error:
            raise InputError(f"{found.where}: {error}") from None
        self._eager = Eager(self._runnable, found.call, found.device)

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "device": str(self._place), "seed": self.seed, "data": self._archive()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(TorchModel(io.BytesIO(state["data"]), device=state["device"], seed=state["seed"])))
        self.name = state["name"]
        self._runnable.graph = replace(self._runnable.graph, name=self.name)

    def _archive(self) -> bytes:
        runnable = self._runnable
        return self._data or saved(runnable.exported, [runnable.placeholders[name] for name in runnable.user_inputs])

    def save(self, path: FilePath) -> None:
        """Write a `.pt2` file with the weights and the inputs."""
        write_file(path, self._archive())

    def graph(self) -> Graph:
        hardware = f"cpu:{os.cpu_count() or 1}" if self.device == "cpu" else torch_device_costs.chip(self._place)
        return load_graph(self._runnable.graph, hardware=hardware)

    def profile(self, repeats: int) -> Graph:
        """Measure each op. On a CPU, that is its median time inside the compiled function that runs it."""
        graph = self.graph()
        if self.device != "cpu":
            return torch_device_costs.profile(self._runnable, graph, self._place, repeats)
        whole, inputs = self._whole(timed=True)
        if in_python := [self._runnable.op_of[piece.calls[0]] for piece in whole.pieces if not piece.scripted]:
            note = "cannot be scripted and will be called from Python, so streams may wait for the GIL"
            warnings.warn(f"{self.name}: {listing(in_python, most=4)} {note}", StreamplanWarning, stacklevel=2)
        runs = []
        with threads(1):
            for _ in range(WARM_UPS + max(1, repeats)):
                whole.run(inputs)
                runs.append(whole.durations_ns)
        ops = [
            replace(op, duration_ns=round(statistics.median(own)), demand={"cpu": 1}, modes=(), timing="measured")
            for op, own in zip(graph.ops, zip(*runs[WARM_UPS:], strict=True), strict=True)
        ]
        return replace(graph, ops=tuple(ops), measured_on=f"PyTorch {torch.__version__} on a CPU, with one thread")

    def inputs(self) -> Tensors:
        return self._runnable.inputs

    def output_names(self) -> Sequence[str]:
        return self._runnable.outputs

    def reference(self) -> Tensors:
        with threads(1):
            return self._eager()

    def baselines(self, cores: int) -> Mapping[str, RunnerFactory]:
        """List runners of the model both as one compiled call and eagerly, since either may be the faster."""
        if self.device != "cpu":
            one_stream = torch_captured.one_stream(self._runnable, self._place)
            return {SEQUENTIAL: one_stream, "eager": partial(self._eagerly, torch.get_num_threads())}
        factories = {SEQUENTIAL: partial(self._compiled, 1), "eager": partial(self._eagerly, 1)}
        if cores > 1:
            factories |= {"intra-op": partial(self._compiled, cores), "eager intra-op": partial(self._eagerly, cores)}
        return factories

    def _whole(self, timed: bool = False) -> tuple[SegmentKernel, list[object]]:
        ops = list(self._runnable.calls)
        signature = replace(self._runnable.signature(ops), outputs=tuple(self.output_names()))
        return SegmentKernel(self._runnable, ops, signature, timed), [self.inputs()[name] for name in signature.inputs]

    @contextmanager
    def _compiled(self, count: int) -> Iterator[Runner]:
        whole, inputs = self._whole()

        def run() -> Tensors:
            set_thread_count(count)  # Another runner may have had this thread since the last run.
            return dict(zip(self.output_names(), whole.run(inputs), strict=True))

        with thread_count_restored():
            yield run

    @contextmanager
    def _eagerly(self, count: int) -> Iterator[Runner]:
        def run() -> Tensors:
            set_thread_count(count)
            return self._eager()

        with thread_count_restored():
            yield run

    def signatures(self, segments: Sequence[Sequence[str]]) -> Sequence[Signature]:
        return [self._runnable.signature(ops) for ops in segments]

    def require_separable(self, ops_by_device: Mapping[int, Sequence[str]]) -> None:
        device_of = {op: device for device, ops in ops_by_device.items() for op in ops}
        runnable = self._runnable
        torch_memory.require_separable(runnable.program, list(runnable.calls), device_of, runnable.outputs)

    def calling_thread(self) -> AbstractContextManager[None]:
        """Restore the thread count at the end, so that kernels need not do so after each call."""
        return thread_count_restored()

    def kernel(self, ops: Sequence[str], signature: Signature) -> Kernel:
        return SegmentKernel(self._runnable, ops, signature)

    def on_streams(self, plan: Plan) -> RunnerFactory | None:
        return None if self.device == "cpu" else torch_captured.on_streams(self._runnable, plan, self._place)

    def device_hardware(self) -> Hardware:
        """Return the accelerator's preset, with the costs of events and streams measured on it."""
        if self.device == "cpu":
            raise InputError(f"{self.name} is on the CPU, which has no device streams; choose the device cuda or npu")
        return torch_device_costs.measured_hardware(self._place)

    to_array = staticmethod(torch_arrays.to_array)
    from_array = staticmethod(torch_arrays.from_array)
