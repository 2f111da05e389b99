"""Finds the critical path of a simulated timeline, and what held up each task on it."""

from collections import defaultdict
from typing import Literal, NamedTuple

from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline

Cause = Literal["start", "data", "order", "event", "cores", "transfer", "link"]
"""Why a task follows the one before it on the path. `order` is a stream's or an event's, with no edge behind it."""


class PathStep(NamedTuple):
    task: int
    cause: Cause
    gap_ns: int
    """From the end of the task before it to its own start: the costs of events."""


def critical_path(execution: Execution, timeline: Timeline) -> list[PathStep]:
    """Trace the chain of tasks that ends last, and return it in order of time.

    Its durations and gaps add up to the last finish.
    """
    placement, ops = execution.placement, execution.op_count
    start, finish, is_event = timeline.start_ns, timeline.finish_ns, execution.is_event
    edges = {(source, target) for source, target, _, _ in placement.dependencies}
    frees: dict[tuple[int, int, str], int] = defaultdict(lambda: -1)
    for op in range(ops):
        frees.update(((placement.device_of[op], finish[op], pool), op) for pool in placement.demand[op])

    def held_up(task: int) -> tuple[int, Cause]:
        if start[task] > timeline.ready_ns[task]:
            return max(frees[placement.device_of[task], start[task], pool] for pool in placement.demand[task]), "cores"
        latency_ns = placement.hardware.event_latency_ns
        other = max(
            execution.before[task],
            key=lambda other: (finish[other] + latency_ns * is_event(other, task), (other, task) in edges),
        )
        if other >= ops or task >= ops:
            return other, "link" if other >= ops and task >= ops else "transfer"
        return other, "order" if (other, task) not in edges else "event" if is_event(other, task) else "data"

    path: list[PathStep] = []
    task = max(reversed(execution.order), key=finish.__getitem__, default=None)
    while task is not None and (execution.before[task] or start[task]):
        other, cause = held_up(task)
        path.append(PathStep(task, cause, start[task] - finish[other]))
        task = other
    return [] if task is None else [PathStep(task, "start", 0), *reversed(path)]
