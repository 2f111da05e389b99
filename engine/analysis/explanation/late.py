"""Ranks the ops that start long after their data, and follows an op's chain of causes."""

import heapq
from dataclasses import dataclass
from typing import NamedTuple

from streamplan.analysis.causes import Kind
from streamplan.analysis.playback import Playback
from streamplan.models.errors import InputError, quote, suggestion

LATEST, LATEST_CRITICAL, LONGEST_CHAIN = 8, 4, 20


class Task(NamedTuple):
    """An op or a transfer."""

    number: int
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Wait:
    """Why a task starts when it does. `released_ns` and `cost_ns` add up to its start."""

    task: Task
    data_ns: int
    start_ns: int
    kind: Kind
    subject: str
    """The pool or the channel that was short."""
    released_by: Task | None
    released_ns: int
    cost_ns: int
    """The gap and the events."""
    holders: tuple[Task, ...]
    """Of the pool, until it was released."""
    is_critical: bool

    @property
    def late_ns(self) -> int:
        return self.start_ns - self.data_ns


def late_ops(playback: Playback) -> tuple[Wait, ...]:
    """List the latest ops, and the latest of those on the critical path. An op that pays only for events is on time."""
    causes, start = playback.causes, playback.timeline.start_ns
    ops = (op for op, ns in enumerate(playback.placement.duration_ns) if ns and causes.of(op).kind != "data")
    late_ns = {op: ns for op in ops if (ns := start[op] - causes.data_ns(op)) > 0}
    ranked = heapq.nlargest(LATEST, late_ns, key=late_ns.__getitem__)
    ranked += heapq.nlargest(LATEST_CRITICAL, sorted(playback.on_path & late_ns.keys()), key=late_ns.__getitem__)
    return tuple(wait_of(playback, op) for op in dict.fromkeys(ranked))


def chain_of_causes(playback: Playback, name: str) -> tuple[Wait, ...]:
    """List the op's wait, then that of what released it, and so on."""
    if (task := playback.graph.index.get(name)) is None:
        advice = suggestion(name, playback.graph.index, "give an op's whole name")
        raise InputError(f"the graph has no op {quote(name)}; {advice}")
    chain: dict[int, Wait] = {}
    while task is not None and task not in chain and len(chain) < LONGEST_CHAIN:
        chain[task] = wait_of(playback, task)
        task = playback.causes.of(task).task
    return tuple(chain.values())


def wait_of(playback: Playback, task: int) -> Wait:
    causes, start_ns = playback.causes, playback.timeline.start_ns[task]
    cause, holders = causes.of(task), []
    if cause.subject and task < playback.execution.op_count:
        holders = causes.holding.holders(playback.placement.device_of[task], cause.subject, cause.at_ns - 1)
    return Wait(
        task=Task(task, playback.name(task)),
        data_ns=causes.data_ns(task),
        start_ns=start_ns,
        kind=cause.kind,
        subject=cause.subject,
        released_by=None if cause.task is None else Task(cause.task, playback.name(cause.task)),
        released_ns=cause.at_ns,
        cost_ns=start_ns - cause.at_ns,
        holders=tuple(Task(op, playback.name(op)) for op, _ in holders),
        is_critical=task in playback.on_path,
    )
