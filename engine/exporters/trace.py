"""Exports the simulated run in Chrome's trace event format, which Perfetto opens.

Perfetto binds each end of an arrow to the slice on top of its thread at that moment, and needs the tail first. So
tasks are written in the order of execution, and an arrow's ends lie inside their slices, never where two meet.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamplan.analysis.playback import Playback
from streamplan.costs.describe import describe_durations
from streamplan.exporters.request import ExportRequest
from streamplan.models.values import to_us
from streamplan.reporting.drawing import shown, summary

_Record = dict[str, Any]
_Thread = dict[str, int]
_MAX_SLICE_DEPTH = 100
"""Slices of no length at one instant stack up, and Perfetto drops those that lie too deep."""


def export(request: ExportRequest) -> bytes:
    playback = Playback(request.graph, request.hardware, request.plan)
    threads, homes, names = _threads(playback)
    records = [*names, *_tasks(playback, threads, homes), *_counters(playback)]
    about = {
        "graph": shown(request.graph.name),
        "times": summary(playback),
        "durations": describe_durations(request.graph),
    }
    lines = ",\n".join(json.dumps(record, separators=(",", ":")) for record in records)
    return f'{{"displayTimeUnit":"ns","traceEvents":[\n{lines}\n],"otherData":{json.dumps(about)}}}\n'.encode()


def _threads(playback: Playback) -> tuple[dict[int, _Thread], list[_Thread], list[_Record]]:
    """Assign trace threads. Return each task's thread, each lane's first thread, and the records that name them.

    Slices of one thread must not overlap, so a link that is not exclusive may have several.
    Tasks of no duration have their own: Perfetto would leave one on top of the next slice, to catch its arrows.
    It takes id 0 for the idle task, and a thread with a process's id for its main one.
    """
    start, finish = playback.timeline.start_ns, playback.timeline.finish_ns
    devices = sorted(playback.placement.streams_on)
    names = [_name("process", {"pid": at + 1}, f"device {at} (simulated)") for at in devices]
    tid, threads, homes = max(devices, default=0) + 1, {}, []
    for lane in playback.lanes:
        title = lane.title.removeprefix(f"device {lane.device}, ")
        rows = {title: tid + 1}
        homes.append({"pid": lane.device + 1, "tid": tid + 1})
        free_from: list[int] = []
        at_once: Counter[int] = Counter()
        for task in sorted(lane.tasks, key=start.__getitem__):
            if finish[task] > start[task]:
                kind, row = "", next((at for at, time in enumerate(free_from) if time <= start[task]), len(free_from))
                free_from[row : row + 1] = [finish[task]]
            else:
                kind, row = ", no duration", at_once[start[task]] // _MAX_SLICE_DEPTH
                at_once[start[task]] += 1
            name = f"{title}{kind} ({row + 1})" if row else title + kind
            threads[task] = {"pid": lane.device + 1, "tid": rows.setdefault(name, tid + 1 + len(rows))}
        names += [_name("thread", {"pid": lane.device + 1, "tid": number}, name) for name, number in rows.items()]
        tid += len(rows)
    return threads, homes, names


def _name(what: str, ids: _Thread, name: str) -> _Record:
    return {"ph": "M", "name": f"{what}_name", **ids, "args": {"name": name}}


def _slice(name: str, category: str, thread: _Thread, start_ns: int, finish_ns: int) -> _Record:
    return {
        "ph": "X",
        "name": name,
        "cat": category,
        **thread,
        "ts": to_us(start_ns),
        "dur": to_us(finish_ns - start_ns),
    }


def _tasks(playback: Playback, threads: Mapping[int, _Thread], homes: Sequence[_Thread]) -> Iterator[_Record]:
    start, finish, ops = playback.timeline.start_ns, playback.timeline.finish_ns, len(playback.graph.ops)
    on_path = {step.task for step in playback.critical_path}
    ends: dict[int, list[_Record]] = defaultdict(list)
    for number, (tail, head) in enumerate([*playback.placement.events, *playback.transfer_arrows], 1):
        kind = "event" if max(tail, head) < ops else "transfer"
        arrow = {"name": kind, "cat": kind, "id": number}
        ends[tail].append({"ph": "s", **arrow, **threads[tail], "ts": to_us(max(start[tail], finish[tail] - 1))})
        ends[head].append({"ph": "f", **arrow, **threads[head], "ts": to_us(start[head]), "bp": "e"})
    for task in playback.execution.order:
        if task < ops:
            yield from _waits(playback, task, homes[playback.lane_of[task]])
        name = playback.name(task).encode(errors="backslashreplace").decode()
        record = _slice(name, "op" if task < ops else "transfer", threads[task], start[task], finish[task])
        record["args"] = _details(playback, task) | {"critical_path": task in on_path}
        if finish[task] == start[task] and ends[task]:
            # Perfetto sorts an instant's complete slices before all else. This kind stays beside its arrows.
            record |= {"ph": "i", "s": "t"}
            del record["dur"]
        yield from (record, *ends[task])
    if playback.verdict.makespan_ns > (last_ns := max(finish, default=0)):
        yield _slice("stream overhead", "overhead", homes[0], last_ns, playback.verdict.makespan_ns)


def _waits(playback: Playback, op: int, thread: _Thread) -> Iterator[_Record]:
    """Yield the slices in which an op waits after its stream's previous one: for events and transfers, then cores."""
    timeline, stream_of, ops = playback.timeline, playback.placement.stream_of, len(playback.graph.ops)
    before = playback.execution.before[op]
    others = [other for other in before if other >= ops or stream_of[other] != stream_of[op]]
    idle_from = max((timeline.finish_ns[other] for other in {*before} - {*others}), default=0)
    if not others and timeline.ready_ns[op] > idle_from:
        yield _slice("wait for the launch", "wait", thread, idle_from, timeline.ready_ns[op])
    elif timeline.ready_ns[op] > idle_from:
        last = max(others, key=timeline.finish_ns.__getitem__)
        name = "wait for an event" if last < ops else "wait for a transfer"
        details = {"args": {"last": shown(playback.name(last))}}
        yield _slice(name, "wait", thread, idle_from, timeline.ready_ns[op]) | details
    if timeline.start_ns[op] > timeline.ready_ns[op]:
        yield _slice("wait for cores", "wait", thread, timeline.ready_ns[op], timeline.start_ns[op])


def _details(playback: Playback, task: int) -> _Record:
    if (number := task - len(playback.graph.ops)) >= 0:
        edges = playback.plan.transfers[number].edges
        return {"bytes": playback.execution.transfer_bytes[number], "edges": [shown(" -> ".join(e)) for e in edges]}
    op = playback.graph.ops[task]
    details: _Record = {"type": shown(op.type)} if op.type else {}
    if demand := playback.placement.demand[task]:
        details["core_limit" if op.name in playback.plan.core_limits else "demand"] = dict(demand)
    return details


def _counters(playback: Playback) -> Iterator[_Record]:
    series = [
        (device, f"{shown(pool)} (of {playback.hardware.resources_on(device)[pool]})", "used", 0, steps)
        for (device, pool), steps in playback.pool_use.items()
    ]
    for use in playback.verdict.usage:
        if use.peak_bytes:
            resident = use.peak_bytes - use.peak_activation_bytes
            series.append((use.device, "memory", "bytes", resident, playback.activation_bytes.get(use.device, ())))
    for device, name, unit, base, steps in series:
        for time, level in {0: 0, **dict(steps)}.items():
            yield {"ph": "C", "name": name, "pid": device + 1, "ts": to_us(time), "args": {unit: base + level}}
