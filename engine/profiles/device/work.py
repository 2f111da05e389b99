"""Gives each measured kernel of a profile the work that follows from its name, shapes and types."""

import os
import warnings
from typing import NamedTuple

from streamplan.models.costs import Work
from streamplan.models.errors import StreamplanWarning
from streamplan.profiles.device.ascend_work import ascend_work
from streamplan.profiles.device.cuda_work import trace_work
from streamplan.profiles.device.files import read_tasks, read_traces
from streamplan.profiles.device.tasks import TaskKind, Tasks


class MeasuredKernel(NamedTuple):
    """One run of a kernel, a copy or a fill. Nothing that was measured goes into its `work`."""

    name: str
    type: str
    work: Work | None
    """None if the profile does not say enough."""
    duration_ns: int
    blocks: int
    """0 if the profile does not say."""
    is_collective: bool


def measured_kernels(profile: str | os.PathLike[str], tasks: Tasks | None = None) -> list[MeasuredKernel]:
    """List a profile's kernels, without records and waits. Pass its `tasks` if they are read already."""
    tasks = read_tasks(profile) if tasks is None else tasks
    if tasks.source.startswith("torch.profiler"):
        with warnings.catch_warnings(action="ignore", category=StreamplanWarning):  # The first reading gave them.
            return [
                _kernel(task.kind, op_type, work, task.duration_ns)
                for _, trace in read_traces(profile, with_args=True)
                for task, (op_type, work) in zip(trace.tasks, trace_work(trace), strict=True)
            ]
    known = [None if kind.is_sync else _kernel(kind, kind.type, ascend_work(kind), 0) for kind in tasks.kinds]
    runs = zip((known[kind] for kind in tasks.kind), tasks.duration_ns, strict=True)
    return [kernel._replace(duration_ns=duration_ns) for kernel, duration_ns in runs if kernel]


def _kernel(kind: TaskKind, op_type: str, work: Work | None, duration_ns: int) -> MeasuredKernel:
    communicates = work.kind == "communication" if work else kind.involves_ranks
    return MeasuredKernel(kind.name, op_type or "unknown", work, duration_ns, kind.blocks, communicates)
