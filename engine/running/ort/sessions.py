"""Opens ONNX Runtime sessions on the CPU, and calls them with the least overhead."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import onnxruntime as ort

from streamplan.models.errors import InputError, quote
from streamplan.running.backend import Kernel, RunError, Tensors

if TYPE_CHECKING:  # It takes seconds to import, and the workers of live feeds need to start soon.
    from onnx import ModelProto

Level = Literal["DISABLE_ALL", "ENABLE_BASIC", "ENABLE_ALL"]
_FATAL_ONLY = 4
_FAILED_NODE = re.compile(r"while running (\w+) node\. Name:'(.*?)' Status Message: (.*)", re.DOTALL)
_NOISE = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+\.(?:cc|h):\d+ (?:[^()]*\(.*?\)(?: const)? )?")


def options(level: Level = "ENABLE_ALL", threads: int = 1) -> ort.SessionOptions:
    """Make session options. Workers spin between runs, as by default: to stop them would slow small baselines."""
    chosen = ort.SessionOptions()
    chosen.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
    chosen.intra_op_num_threads = threads
    chosen.inter_op_num_threads = 1
    chosen.log_severity_level = _FATAL_ONLY
    return chosen


def parallel_options(threads: int) -> ort.SessionOptions:
    chosen = options()
    chosen.execution_mode = ort.ExecutionMode.ORT_PARALLEL
    chosen.inter_op_num_threads = threads
    return chosen


def segment_options(level: Level) -> ort.SessionOptions:
    """Make options under which segments share one arena, and so reuse cached memory as one session would."""
    _register_arena()
    chosen = options(level)
    chosen.add_session_config_entry("session.use_env_allocators", "1")
    return chosen


def open_session(
    model: "ModelProto | Path", folder: Path, chosen: ort.SessionOptions, where: str
) -> ort.InferenceSession:
    chosen.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    providers = ["CPUExecutionProvider"]
    try:
        data = model.read_bytes() if isinstance(model, Path) else model.SerializeToString()
        return ort.InferenceSession(data, chosen, providers, enable_fallback=False)
    except Exception as error:  # noqa: BLE001 (its errors have no base class of their own)
        raise InputError(f"{where}: ONNX Runtime cannot load it: {_one_line(str(error))}") from None


def caller(session: ort.InferenceSession, inputs: Sequence[str], outputs: Sequence[str]) -> Kernel:
    """Wrap a session as a kernel that skips the Python wrapper's checks. The GIL is released while the model runs."""
    run, wanted = getattr(session, "_sess", session).run, list(outputs)

    def call(tensors: Sequence[Any]) -> Sequence[Any]:
        try:
            return run(wanted, dict(zip(inputs, tensors, strict=True)), None)
        except Exception as error:  # noqa: BLE001 (its errors have no base class of their own)
            raise _failure(str(error)) from None

    return call


def run_once(session: ort.InferenceSession, inputs: Tensors, outputs: Sequence[str]) -> Tensors:
    return dict(zip(outputs, caller(session, list(inputs), outputs)(list(inputs.values())), strict=True))


@cache
def _register_arena() -> None:
    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    try:
        ort.create_and_register_allocator(memory, None)
    except RuntimeError as error:
        if "already" not in str(error):  # The program that we are a part of has its own, which serves as well.
            raise


def _failure(message: str) -> RunError:
    if failed := _FAILED_NODE.search(message):
        return RunError(f"op {quote(failed[2])} ({failed[1]}) failed: {_one_line(failed[3])}")
    return RunError(f"ONNX Runtime failed: {_one_line(message)}")


def _one_line(message: str) -> str:
    text = _NOISE.sub("", " ".join(message[:4000].split()))[:400]
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
