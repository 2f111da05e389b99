"""Defines what running a plan needs from a framework such as PyTorch or ONNX Runtime."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from streamplan.models.errors import InputError, StreamplanError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan

Tensors = Mapping[str, Any]
Runner = Callable[[], Tensors]
"""Runs the whole model once on its example inputs, and returns its outputs by name when all work is over."""
RunnerFactory = Callable[[], AbstractContextManager[Runner]]
"""Opens a `Runner`, for a plan or a baseline. Its threads, processes and sessions live as long as the context."""

SEQUENTIAL = "sequential"
"""The baseline that every model has: one stream and one thread, or on a GPU one captured stream."""


class RunError(StreamplanError):
    """A run ended early. The message names the op or the worker, and the cause."""


@dataclass(frozen=True, slots=True)
class Signature:
    """The tensors that some ops take from the model's inputs or from other ops, and those that others need."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


Kernel = Callable[[Sequence[Any]], Sequence[Any]]
"""Computes a signature's outputs from its inputs, on the calling thread alone. It raises `RunError` if an op fails."""


class Model(ABC):
    """A model with its weights and example inputs. It can be pickled, for a worker process to build its own kernels."""

    name: str
    device: str
    """`cpu`, `cuda` or `npu`."""

    @abstractmethod
    def graph(self) -> Graph:
        """Return its ops and edges, named as `load_graph` names them. Durations may be estimates."""

    @abstractmethod
    def profile(self, repeats: int) -> Graph:
        """Return the graph with durations measured here, with one thread."""

    @abstractmethod
    def inputs(self) -> Tensors: ...

    @abstractmethod
    def output_names(self) -> Sequence[str]: ...

    @abstractmethod
    def reference(self) -> Tensors:
        """Run the model as the user gave it, without a plan, and return its outputs."""

    @abstractmethod
    def baselines(self, cores: int) -> Mapping[str, RunnerFactory]:
        """List the framework's own runners: `SEQUENTIAL` first, then its threading with that many cores."""

    @abstractmethod
    def signatures(self, segments: Sequence[Sequence[str]]) -> Sequence[Signature]:
        """Return each segment's signature. The segments hold each op once, and make all of `output_names`."""

    @abstractmethod
    def kernel(self, ops: Sequence[str], signature: Signature) -> Kernel:
        """Compile those ops into one call."""

    def on_streams(self, plan: Plan) -> RunnerFactory | None:
        """Run the plan on the device's own streams. Return None on a CPU, where threads run the kernels."""
        return None

    def to_array(self, tensor: Any) -> Any:
        """Convert a tensor to a NumPy array, to compare it or to send it to another process."""
        return tensor

    def from_array(self, array: Any) -> Any:
        return array

    def calling_thread(self) -> AbstractContextManager[None]:
        """Return a context that restores whatever kernels set on the caller's own thread."""
        return nullcontext()

    def require_separable(self, ops_by_device: Mapping[int, Sequence[str]]) -> None:
        """Raise `InputError` if the outputs would change because those devices share no memory."""
        return

    def device_hardware(self) -> Hardware:
        """Return the hardware of a GPU or an NPU, with the costs of events and streams measured on it."""
        raise InputError(f"{self.name} cannot measure the costs of {self.device}; give --profile and --hardware")
