"""Finds an execution trace and the profiler's trace of the same process among the paths that a user gives."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from streamplan.formats.content import read_head
from streamplan.formats.tar_archive import is_tar
from streamplan.formats.text import head_text
from streamplan.models.errors import InputError
from streamplan.profiles.device.files import in_natural_order, is_kineto
from streamplan.profiles.device.kineto import Trace
from streamplan.profiles.execution.nodes import is_execution_trace, process_of


def is_recording(path: Path) -> bool:
    """Whether it is either trace, a tar archive, or a folder with a trace in it or one level below."""
    return is_tar(path) or any(_execution_head(file) or is_kineto(file) for file in _files(path, depth=2))


def execution_traces(path: Path, depth: int = 3) -> dict[Path, str | None]:
    """Find the execution traces at a path, each with the id of its process."""
    return {file: process_of(head) for file in _files(path, depth) if (head := _execution_head(file))}


def traces_beside(file: Path) -> list[Path]:
    """List the traces of the other kind in a trace's folder."""
    if execution_traces(file):
        return list(filter(is_kineto, _files(file.parent, depth=1)))
    return list(execution_traces(file.parent, depth=1)) if is_kineto(file) else []


def same_process(executions: dict[Path, str | None], traces: Sequence[Trace]) -> Iterator[tuple[Path, Trace]]:
    """Yield the pairs that one process wrote. Its main thread has the process's id."""
    for trace in traces:
        threads = {call.thread for call in (*trace.steps, *trace.operators)}
        yield from ((file, trace) for file, process in executions.items() if process in threads)


def _files(path: Path, depth: int) -> list[Path]:
    if not os.path.isdir(path):
        return [path] * os.path.isfile(path)  # A pipe can be read only once.
    found = (file for level in range(depth) for file in path.glob("*/" * level + "[!.]*.json*"))
    return in_natural_order(file for file in found if re.search(r"\.json(\.gz)?$", file.name) and os.path.isfile(file))


def _execution_head(file: Path) -> str:
    """Return the start of a file if it is an execution trace. A fault in the file is left for its reader to report."""
    with contextlib.suppress(InputError):
        return head if is_execution_trace(head := head_text(read_head(file))) else ""
    return ""
