"""Splits the difference between plans into terms that add up: by cause, and by place in the graph."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from streamplan.analysis.blocks import Stretch, blocks_of
from streamplan.analysis.critical_path import path_parts
from streamplan.analysis.playback import Playback
from streamplan.driver.comparison import MethodRow
from streamplan.models.difference import Block, Difference
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.request import Request
from streamplan.models.throughput import loads


def playbacks_of(rows: Iterable[MethodRow], graph: Graph, hardware: Hardware) -> dict[str, Playback]:
    """Simulate the rows that have a plan, the fastest first."""
    playbacks = {}
    for row in sorted(rows, key=lambda row: row.period_ns or row.makespan_ns or 0):
        if row.plan:  # A user's plan was scored under the comparison's objective, whatever its own.
            plan = replace(row.plan, request=Request(objective="latency" if row.period_ns is None else "throughput"))
            playbacks[row.method] = Playback(plan.graph or graph, hardware, plan)
    return playbacks


def differences(playbacks: Mapping[str, Playback]) -> tuple[Difference, ...]:
    """Set each plan against the first. All must have one objective."""
    if len(playbacks) < 2:
        return ()
    (against, first), *others = playbacks.items()
    base, stretches = _terms(first), [] if first.is_throughput else blocks_of(first.graph)
    return tuple(
        Difference(
            method=method,
            against=against,
            behind_ns=playback.value_ns - first.value_ns,
            terms_ns={term: ns - base[term] for term, ns in _terms(playback).items()},
            blocks=tuple(_blocks(playback, first, stretches)) if playback.graph == first.graph else (),
        )
        for method, playback in others
    )


def _terms(playback: Playback) -> dict[str, int]:
    """Split a plan's own time: a makespan along its critical path, and a period by its loads."""
    if playback.is_throughput:
        busy = [use.busy_ns for use in playback.verdict.usage] or [0]
        share_ns, device_ns = sum(busy) // len(busy), max(loads(playback.execution).device_ns.values(), default=0)
        return {
            "work_per_device": share_ns,
            "imbalance": max(busy) - share_ns,
            "device_costs": device_ns - max(busy),
            "links": playback.value_ns - device_ns,
        }
    _, times = path_parts(playback.causes, playback.critical_path)
    ops = playback.graph.ops
    own_ns = sum(ops[task].duration_ns for task in playback.on_path if task < len(ops))
    return {
        "ops_in_a_row": own_ns,
        "slower_ops": times["data"] + times["order"] + times["cores"] + times["sharing"] - own_ns,
        "events": times["events"],
        "gaps": times["gaps"],
        "host": times["host"],
        "transfers": times["transfer"],
        "stream_overhead": times["streams"],
    }


def _blocks(slower: Playback, faster: Playback, stretches: Sequence[Stretch]) -> Iterator[Block]:
    finish, lag_ns, slower_ns, faster_ns = slower.timeline.finish_ns, 0, 0, 0
    for name, ops in stretches:
        last = max(reversed(ops), key=finish.__getitem__)
        late = _held_back(slower, faster, last, slower_ns)
        slower_ns = max(slower_ns, finish[last])
        faster_ns = max(faster_ns, max(faster.timeline.finish_ns[op] for op in ops))
        lost_ns, lag_ns = slower_ns - faster_ns - lag_ns, slower_ns - faster_ns
        late_op = None if late is None else slower.name(late)
        yield Block(name=name, lost_ns=lost_ns, lag_ns=lag_ns, last_op=slower.name(last), late_op=late_op)


def _held_back(slower: Playback, faster: Playback, last: int, since_ns: int) -> int | None:
    """Follow the causes from an op back to a time, and find the op whose wait exceeds the faster plan's the most."""
    excess_ns: dict[int, int] = {}
    task: int | None = last
    while task is not None and task not in excess_ns and slower.timeline.finish_ns[task] > since_ns:
        is_op = task < slower.execution.op_count
        excess_ns[task] = _late_ns(slower, task) - _late_ns(faster, task) if is_op else 0
        task = slower.causes.of(task).task
    return max((op for op, ns in excess_ns.items() if ns > 0), key=excess_ns.__getitem__, default=None)


def _late_ns(playback: Playback, op: int) -> int:
    return playback.timeline.start_ns[op] - playback.causes.data_ns(op)
