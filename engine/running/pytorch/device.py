"""Finds a GPU or an NPU, seeds its random numbers, and captures graphs on it."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from types import ModuleType

import torch

from streamplan.models.errors import InputError, quote

_NEEDS = {"cuda": "a CUDA build of PyTorch and a visible GPU", "npu": "torch_npu and a visible Ascend device"}


def backend(device: torch.device) -> ModuleType:
    """Return `torch.cuda` or `torch.npu`."""
    module: ModuleType = getattr(torch, device.type)
    return module


def _count(kind: str) -> int:
    if kind == "npu":
        with contextlib.suppress(ImportError):
            importlib.import_module("torch_npu")
    module = getattr(torch, kind, None)
    return module.device_count() if module and module.is_available() else 0


def present(name: str) -> torch.device:
    """Turn `cpu`, `cuda`, `npu:1` and so on into a `torch.device`. Raises `InputError` if this machine lacks it."""
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", *_NEEDS) or (colon and not index.isdecimal()):
        raise InputError(f"there is no device {quote(name)}; choose cpu, cuda or npu, or one such as cuda:1")
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= _count(kind):
        raise InputError(f"this machine has no device {quote(name)}, which needs {_NEEDS[kind]}; choose the device cpu")
    return torch.device(kind, int(index) if index else getattr(torch, kind).current_device())


def best() -> torch.device:
    return present(next((kind for kind in _NEEDS if _count(kind)), "cpu"))


@contextlib.contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seed the generators within the block. The caller's random numbers go on afterwards as if none were drawn."""
    with torch.random.fork_rng(devices=[], device_type="cpu"), contextlib.ExitStack() as stack:
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            module = backend(device)
            stack.callback(module.set_rng_state, module.get_rng_state(device), device)
            with module.device(device):
                module.manual_seed(seed)
        yield


def graph_of(device: torch.device, work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """Capture `work` as a device graph. It first runs a few times, so that libraries start up outside the capture."""
    module = backend(device)
    stream = module.Stream(device=device)
    stream.wait_stream(module.current_stream(device))
    with module.stream(stream):
        for _ in range(3):
            work()
    module.synchronize(device)
    graph: torch.cuda.CUDAGraph = module.NPUGraph() if hasattr(module, "NPUGraph") else module.CUDAGraph()
    with module.graph(graph, stream=stream):
        work()
    return graph
