"""Describes why ops start when they do, in the same words for the terminal and the page."""

from collections.abc import Sequence
from typing import Any

from streamplan.analysis.causes import Kind
from streamplan.analysis.explanation.late import Task, Wait
from streamplan.models.values import to_us
from streamplan.reporting.sections import Section, Table, TaskName
from streamplan.reporting.text import in_us

LATE_OPS = "Late ops"
_KINDS: dict[Kind, str] = {
    "start": "nothing",
    "data": "its data",
    "stream": "its stream, with {} short too",
    "event": "an ordering event, for {}",
    "cores": "{} cores",
    "transfer": "a transfer",
    "host": "the host",
    "link": "its link",
    "sender": "its sender's other launches",
    "channel": "{}",
}
_WITH_ROOM = {"stream": "its stream", "event": "an ordering event, with cores free"}


def waited_for(kind: Kind, subject: str) -> str:
    """Complete the sentence "It waited for ..."."""
    return _KINDS[kind].format(subject) if subject else _WITH_ROOM.get(kind, _KINDS[kind])


def late_section(waits: Sequence[Wait]) -> Section:
    if not waits:
        return Section(LATE_OPS, ["Every op starts when its data is there, but for the cost of gaps and events."])
    note = "The ops that start longest after their data. Only those on the critical path delay the end of a pass."
    return Section(LATE_OPS, [note, _table(waits)])


def chain_section(waits: Sequence[Wait]) -> Section:
    more = ["The chain goes on: ask again about its last op."] * (waits[-1].released_by is not None)
    note = "Each row was released by the next. Times are simulated."
    held = [
        f"Before {wait.task.name}, {wait.subject} was held by {', '.join(holder.name for holder in wait.holders)}."
        for wait in waits
        if wait.holders and wait.holders != (wait.released_by,)
    ]
    return Section(f"Why {waits[0].task.name} starts when it does", [note, _table(waits), *held, *more])


def to_json(wait: Wait) -> dict[str, Any]:
    times = {f"{name}_us": to_us(getattr(wait, f"{name}_ns")) for name in ("late", "data", "start", "released", "cost")}
    return {
        "name": wait.task.name,
        "kind": wait.kind,
        "subject": wait.subject or None,
        "released_by": wait.released_by and wait.released_by.name,
        "holders": [holder.name for holder in wait.holders],
        "critical": wait.is_critical,
        **times,
    }


def _table(waits: Sequence[Wait]) -> Table:
    header = ["op", "late us", "data at us", "waited for", "released by", "at us", "starts us", "critical"]
    rows = [
        [
            _name(wait.task),
            in_us(wait.late_ns),
            in_us(wait.data_ns),
            waited_for(wait.kind, wait.subject),
            _name(wait.released_by),
            in_us(wait.released_ns),
            in_us(wait.start_ns),
            "yes" * wait.is_critical,
        ]
        for wait in waits
    ]
    return Table([header, *rows], [title for title in header if title.endswith(" us")])


def _name(task: Task | None) -> str:
    return "-" if task is None else TaskName.of(task.name, task.number)
