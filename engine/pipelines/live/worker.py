"""A worker process: loads the user's stages, and calls them on the batches that it is sent.

Frames travel as pickles that only workers open. It imports little, so that a replacement starts soon.
"""

import contextlib
import functools
import importlib.util
import os
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from streamplan.models.errors import InputError, describe_error, quote, suggestion
from streamplan.pipelines.live.messages import receive, send
from streamplan.system.supervisor import Channel

StageFunction = Callable[[list[object]], object]
Task = tuple[Sequence[str], Sequence[str], list[list[bytes]], bool]
"""The stages to call in turn, the names of the first one's inputs, those of each frame, and whether to send results."""
Reply = tuple[str | None, list[bytes], int, int]
"""An error, or each frame's result; then the time in the stages, and the CPU time there, in ns."""


def main(channel: Channel) -> None:
    descriptor, path, names, card = channel.receive()
    os.set_inheritable(descriptor, False)
    os.environ["STREAMPLAN_CARD"] = str(card)
    connection = socket.socket(fileno=descriptor)
    sys.stdout = sys.stderr  # It writes each line at once, and a worker is killed without notice.
    try:
        functions = _load(Path(path), names)
    except BaseException as error:  # noqa: BLE001 (the user's file may raise anything)
        cause = str(error) if isinstance(error, InputError) else f"loading it raised {_describe(error)}"
        send(connection, (cause, [], 0, 0))
        return
    with contextlib.suppress(EOFError, OSError):
        send(connection, (None, [], 0, 0))
        while True:
            send(connection, _serve(functions, receive(connection)))


def _load(path: Path, names: Sequence[str]) -> dict[str, StageFunction]:
    """Import the file under its own name, with its folder on the path, as Python does for a script."""
    sys.path.insert(0, str(path.parent))
    sys.argv[:] = [str(path)]
    name = "stages_file" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError("this is no Python file; give one whose name ends in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return {stage: _function(module, stage, path.parent) for stage in names}


def _function(module: ModuleType, stage: str, folder: Path) -> StageFunction:
    name = "".join(char if char.isalnum() else "_" for char in stage)
    found = getattr(module, stage, None) or getattr(module, name, None)
    if isinstance(found, str | os.PathLike):
        from streamplan.pipelines.live.onnx_stage import onnx_stage

        return onnx_stage(folder / found)
    if not callable(found):
        known = [other for other, value in vars(module).items() if callable(value) and other != name]
        advice = suggestion(name, known, f"add `def {name}(frames): ...`")
        raise InputError(f"it has no function for the stage {quote(stage)}; {advice}")
    function: StageFunction = found
    return function


def _serve(functions: Mapping[str, StageFunction], task: Task) -> Reply:
    stages, names, inputs, is_wanted = task
    doing = "unpickling a frame"
    try:
        if len(names) > 1:
            frames: list[object] = [dict(zip(names, map(pickle.loads, parts), strict=True)) for parts in inputs]
        else:
            frames = [pickle.loads(parts[0]) for parts in inputs]
        began_ns, cpu_ns = time.perf_counter_ns(), time.process_time_ns()
        for stage in stages:
            doing = _label(stage)
            returned = functions[stage](frames)
            if isinstance(returned, str | bytes | Mapping) or not isinstance(returned, Iterable):
                return f"{doing} returned {type(returned).__name__}; return a list, with one item a frame", [], 0, 0
            if len(frames := list(returned)) != len(inputs):
                return f"{doing} returned {len(frames)} frames for {len(inputs)}; return as many as it gets", [], 0, 0
        spent_ns, cpu_ns = time.perf_counter_ns() - began_ns, time.process_time_ns() - cpu_ns
        doing = f"pickling the results of {doing}"
        return None, [pickle.dumps(frame, 5) if is_wanted else b"" for frame in frames], spent_ns, cpu_ns
    except BaseException as error:  # noqa: BLE001 (whatever a stage raises fails its frames)
        if os.environ.get("STREAMPLAN_DEBUG"):
            traceback.print_exc()
        return f"{doing} raised {_describe(error)}", [], 0, 0


def _describe(error: BaseException) -> str:
    """Put an error on one line, with the place in the user's code that raised it."""
    places = [at for at in traceback.extract_tb(error.__traceback__) if at.filename != __file__]
    places = [at for at in places if not at.filename.startswith("<")]
    return describe_error(error) + (f" ({Path(places[-1].filename).name}, line {places[-1].lineno})" if places else "")


@functools.cache
def _label(stage: str) -> str:
    return f"stage {quote(stage)}"
