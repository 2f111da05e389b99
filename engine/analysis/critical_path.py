"""Finds the critical path of a simulated timeline: the chain of causes behind its last task."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamplan.analysis.causes import Causes, Kind

_PART: dict[Kind, str] = {"stream": "order", "event": "order", "cores": "cores"}


class PathStep(NamedTuple):
    task: int
    cause: Kind
    gap_ns: int
    """From the end of the task before it, or from 0, to its own start: gaps, launches, events, or a send's wait.
    It is below 0 where a transfer takes over a channel from one that is still under way."""


def critical_path(causes: Causes) -> list[PathStep]:
    """Trace the chain of tasks that ends last, and return it in order of time.

    Its durations and gaps add up to the last finish.
    """
    start, finish = causes.timeline.start_ns, causes.timeline.finish_ns
    path: list[PathStep] = []
    task = max(reversed(causes.execution.order), key=finish.__getitem__, default=None)
    while task is not None:
        cause = behind = causes.of(task)
        while behind.kind == "sender" and behind.task is not None:  # Only their launches are on the path.
            behind = causes.launch(behind.task)
        path.append(PathStep(task, cause.kind, start[task] - (0 if behind.task is None else finish[behind.task])))
        task = behind.task
    return path[::-1]


def path_parts(causes: Causes, path: Sequence[PathStep]) -> tuple[Counter[str], Counter[str]]:
    """Split the makespan along the path. Return how often each part occurs, and its time."""
    execution, timeline = causes.execution, causes.timeline
    counts: Counter[str] = Counter()
    times: Counter[str] = Counter()
    for task, kind, idle_ns in path:
        duration_ns = execution.duration_ns[task]
        if task >= execution.op_count:
            part, costs = "transfer", {"transfer": duration_ns + idle_ns}
        else:
            part, cause = _PART.get(kind, "data"), causes.of(task)
            costs = {
                part: duration_ns,
                "gaps": cause.gap_ns,
                "events": cause.events_ns,
                "sharing": cause.slowed_ns + timeline.finish_ns[task] - timeline.start_ns[task] - duration_ns,
                "host": idle_ns - cause.gap_ns - cause.events_ns - cause.slowed_ns,
            }
        for name, time_ns in costs.items():
            if name == part or time_ns:
                counts[name] += 1
                times[name] += time_ns
    counts["streams"] = max(execution.placement.streams_on.values(), default=1) - 1
    times["streams"] = counts["streams"] * execution.placement.hardware.stream_overhead_ns
    return counts, times
