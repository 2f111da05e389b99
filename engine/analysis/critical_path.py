"""Finds the critical path of a simulated timeline, and what held up each task on it."""

from collections import defaultdict
from typing import Literal, NamedTuple

from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline

Cause = Literal["start", "data", "order", "event", "cores", "transfer", "link", "host"]
"""Why a task follows the one before it on the path. `order` is a stream's or an event's, with no edge behind it."""


class PathStep(NamedTuple):
    task: int
    cause: Cause
    gap_ns: int
    """From the end of the task before it, or from 0, to its own start: gaps, launches, events, or a send's wait."""


def critical_path(execution: Execution, timeline: Timeline) -> list[PathStep]:
    """Trace the chain of tasks that ends last, and return it in order of time.

    Its durations and gaps add up to the last finish.
    """
    placement, ops, launches = execution.placement, execution.op_count, launch_of(execution)
    start, finish = timeline.start_ns, timeline.finish_ns
    edges = {(source, target) for source, target, _, _ in placement.dependencies}
    frees: dict[tuple[int, int, str], int] = defaultdict(lambda: -1)
    for op in range(ops):
        frees.update(((placement.device_of[op], finish[op], pool), op) for pool in placement.demand[op])

    def end_ns(task: int | None) -> int:
        return 0 if task is None else finish[task]

    def held_up(task: int) -> tuple[int | None, Cause]:
        if start[task] > timeline.ready_ns[task]:
            return max(frees[placement.device_of[task], start[task], pool] for pool in placement.demand[task]), "cores"
        arrivals = {other: finish[other] + execution.lag_ns(other, task) for other in execution.before[task]}
        awaited, launch_ns = launches.get(task, (None, 0))
        if end_ns(awaited) + launch_ns > max(arrivals.values(), default=0):
            return awaited, "host"
        other = max(arrivals, key=lambda other: (arrivals[other], (other, task) in edges), default=None)
        if other is None:
            return None, "start"
        if other >= ops or task >= ops:
            return other, "link" if other >= ops and task >= ops else "transfer"
        return other, "order" if (other, task) not in edges else "event" if execution.is_event(other, task) else "data"

    path: list[PathStep] = []
    task = max(reversed(execution.order), key=finish.__getitem__, default=None)
    while task is not None:
        other, cause = held_up(task)
        path.append(PathStep(task, cause, start[task] - end_ns(other)))
        task = other
    return path[::-1]


def launch_of(execution: Execution) -> dict[int, tuple[int | None, int]]:
    """For each op that a host launches: the op that the host last waited for, and the time from its end, or from 0."""
    rows: dict[int | None, list[tuple[int, int]]] = {None: execution.launches.from_start}
    rows.update(execution.launches.after_sync.items())
    return {op: (awaited, ns) for awaited, row in rows.items() for op, ns in row}
