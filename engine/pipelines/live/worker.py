"""A worker process: loads the user's stages, and calls them on the batches that it is sent.

Frames travel as pickles that only workers open. It imports little, so that a replacement starts soon.
"""

import functools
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
from streamplan.pipelines.live.messages import Connection
from streamplan.pipelines.live.stages_file import StagesFile
from streamplan.system.supervisor import Channel

StageFunction = Callable[[list[object]], object]
Task = tuple[Sequence[str], Sequence[str], list[list[bytes]], bool]
"""The stages to call in turn, the names of the first one's inputs, the frames of each, and whether to send results."""
Reply = tuple[str | None, list[bytes], int, int]
"""An error, or each frame's result; then the time in the stages, and the CPU time there, in ns."""


def main(channel: Channel) -> None:
    descriptor, path, names, card = channel.receive()
    os.set_inheritable(descriptor, False)
    os.environ["STREAMPLAN_CARD"] = str(card)
    connection, file = Connection(socket.socket(fileno=descriptor)), StagesFile(Path(path))
    sys.stdout = sys.stderr  # It writes each line at once, and a worker is killed without notice.
    try:
        functions = _load(file, names)
    except BaseException as error:  # noqa: BLE001 (the user's file may raise anything)
        cause = str(error) if isinstance(error, InputError) else f"loading it raised {_describe(error, file)}"
        connection.send((cause, [], 0, 0))
        return
    connection.send((None, [], 0, 0))
    while task := connection.receive():
        connection.send(_serve(functions, task, file))


def _load(file: StagesFile, names: Sequence[str]) -> dict[str, StageFunction]:
    """Import the file with its folder first on the path, as Python does for a script."""
    sys.path.insert(0, str(file.path.parent))
    sys.argv[:] = [str(file.path)]
    sys.modules.pop(file.name, None)
    sys.modules["__main__"] = file.module  # If it is the parent's script, frames may be of its classes.
    return {stage: _function(file.module, stage, file.path.parent) for stage in names}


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


def _serve(functions: Mapping[str, StageFunction], task: Task, file: StagesFile) -> Reply:
    stages, names, inputs, is_wanted = task
    doing = "unpickling a frame"
    try:
        columns = [list(map(pickle.loads, column)) for column in inputs]
        frames, size = columns[0], len(columns[0])
        if len(names) > 1:
            frames = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        began_ns, cpu_ns = time.perf_counter_ns(), time.process_time_ns()
        for stage in stages:
            doing = _label(stage)
            returned = functions[stage](frames)
            if isinstance(returned, str | bytes | Mapping) or not isinstance(returned, Iterable):
                return f"{doing} returned {type(returned).__name__}; return a list, with one item a frame", [], 0, 0
            if len(frames := list(returned)) != size:
                return f"{doing} returned {len(frames)} frames for {size}; return as many as it gets", [], 0, 0
        spent_ns, cpu_ns = time.perf_counter_ns() - began_ns, time.process_time_ns() - cpu_ns
        doing = f"pickling the results of {doing}"
        return None, [pickle.dumps(frame, 5) if is_wanted else b"" for frame in frames], spent_ns, cpu_ns
    except BaseException as error:  # noqa: BLE001 (whatever a stage raises fails its frames)
        if os.environ.get("STREAMPLAN_DEBUG"):
            traceback.print_exc()
        return f"{doing} raised {_describe(error, file)}", [], 0, 0


def _describe(error: BaseException, file: StagesFile) -> str:
    """Put an error on one line, with the last line of the user's file that it came through."""
    lines = [at.lineno for at in traceback.extract_tb(error.__traceback__) if at.filename == str(file.path)]
    return describe_error(error) + (f" ({file.path.name}, line {lines[-1]})" if lines else "")


@functools.cache
def _label(stage: str) -> str:
    return f"stage {quote(stage)}"
