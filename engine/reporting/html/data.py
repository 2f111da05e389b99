"""Builds the JSON that the page's scripts draw. Times are nanoseconds, and tasks are numbered as in `Playback`."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from streamplan.analysis.causes import Cause, Kind
from streamplan.analysis.drift import Drift
from streamplan.analysis.holding import Levels
from streamplan.analysis.playback import Playback
from streamplan.heuristics.mapping.layers import layer_names
from streamplan.models.difference import Difference
from streamplan.models.graph import Graph
from streamplan.models.result import Result, SweepRow
from streamplan.models.values import show_bytes, show_us
from streamplan.reporting.html.layout import layered
from streamplan.reporting.html.lead import Chart, Span
from streamplan.reporting.waits import waited_for

Json = dict[str, Any]
_ARROWS = ("events", "sends")


def ops(graph: Graph) -> Json:
    names = [op.name for op in graph.ops]
    layers = layer_names(names)
    number = {layer: at for at, layer in enumerate(dict.fromkeys(filter(None, layers)))}
    return {
        "names": names,
        "types": [op.type or "" for op in graph.ops],
        "layers": list(number),
        "layerOf": [number.get(layer or "", -1) for layer in layers] if number else [],
    }


def run(playback: Playback, title: str, *, graph: int = 0, with_levels: bool = True) -> Json:
    """Describe one simulated timeline. `graph` is the position of its ops in the page's list of graphs."""
    timeline, placement, count = playback.timeline, playback.placement, len(playback.graph.ops)
    demands: dict[tuple[tuple[str, int], ...], int] = {}
    demand_of = [demands.setdefault(tuple(demand.items()), len(demands)) for demand in placement.demand]
    taken = [finish - start for start, finish in zip(timeline.start_ns, timeline.finish_ns, strict=True)]
    return {
        "title": title,
        "graph": graph,
        "lanes": [
            {"title": lane.title, "device": lane.device, "link": lane.target is not None, "tasks": list(lane.tasks)}
            for lane in playback.lanes
        ],
        "transfers": [_transfer(playback, task) for task in range(count, len(taken))],
        "start": list(timeline.start_ns),
        "duration": taken,
        "alone": {task: ns for task, ns in enumerate(playback.execution.duration_ns) if ns != taken[task]},
        "end": timeline.makespan_ns,
        "demands": list(demands),
        "demandOf": demand_of,
        "limited": [playback.graph.index[name] for name in playback.plan.core_limits],
        "shares": playback.causes.holding.shares,
        **_causes(playback),
        "events": placement.events,
        "sends": playback.transfer_arrows,
        "critical": [step.task for step in playback.critical_path],
        "levels": _levels(playback) if with_levels else [],
    }


def measured_run(predicted: Json, drift: Drift) -> Json:
    """Describe the measured timeline, in the plan's lanes. Arrows are drawn only if the run followed the plan."""
    times = enumerate(zip(drift.start_ns, drift.finish_ns, strict=True))
    spans = {task: (start, finish) for task, (start, finish) in times if start is not None and finish is not None}
    shared = "; ops share their segment's time" if drift.apportioned else ""
    return recorded_run(predicted, spans, has_arrows=drift.adherence.applied is not False) | {
        "title": f"Measured: {show_us(drift.makespan_ns)}, in the plan's lanes{shared}",
        "end": drift.makespan_ns,
        "critical": [task for task in drift.critical_path if task in spans],
    }


def recorded_run(predicted: Json, spans: Mapping[int, Span], has_arrows: bool = True) -> Json:
    """Describe a timeline in which the tasks of a simulated one have these times."""
    tasks, end_ns = range(len(predicted["start"])), max((finish for _, finish in spans.values()), default=0)
    lanes = [
        lane | {"tasks": sorted(filter(spans.__contains__, lane["tasks"]), key=spans.__getitem__)}
        for lane in predicted["lanes"]
    ]
    return predicted | {
        "title": f"Measured: {show_us(end_ns)}",
        "measured": True,
        "lanes": [lane for lane in lanes if lane["tasks"]],
        "start": [spans[task][0] if task in spans else None for task in tasks],
        "duration": [spans[task][1] - spans[task][0] if task in spans else None for task in tasks],
        "end": end_ns,
        **{kind: [pair for pair in predicted[kind] if has_arrows and set(pair) <= spans.keys()] for kind in _ARROWS},
        "queued": {},
        **{key: {} for key in ("alone", "shares", "at")},
        **{key: [] for key in ("reasons", "reasonOf", "by", "input")},
        "critical": [],
        "levels": [],
    }


def drawing(graph: Graph) -> Json:
    layers, heights = layered(graph)
    edges = dict.fromkeys((source, target) for source, target, _, _ in graph.dependencies)
    return {"x": layers, "y": [round(height, 2) for height in heights], "edges": list(edges)}


def sweeps(result: Result) -> list[Json]:
    """Describe a chart over the caps on devices and one over those on streams, where several caps have a plan."""
    rows = [row for row in result.sweep if row.value_ns is not None]
    by_devices = [list(group) for _, group in groupby(rows, key=lambda row: row.devices)]
    chosen = next((group for group in by_devices if group[0].devices >= (result.devices or 1)), [])
    where = f", on at most {chosen[0].devices} devices" if chosen and chosen[0].devices > 1 else ""
    widest = [group[-1] for group in by_devices]
    charts = [
        _sweep("most devices", [row.devices for row in widest], widest, result),
        _sweep(f"most streams (K){where}", [row.streams for row in chosen], chosen, result),
    ]
    return [chart for chart in charts if len(chart["caps"]) > 1]


def chart(drawn: Chart) -> Json:
    return drawn._asdict() | {"series": [series._asdict() for series in drawn.series if series.x]}


def lag(difference: Difference, run: int, graph: Graph) -> Json:
    """Describe how the plan of this run falls behind, block by block."""
    return {
        "run": run,
        "names": [block.name for block in difference.blocks],
        "lost": [block.lost_ns for block in difference.blocks],
        "lag": [block.lag_ns for block in difference.blocks],
        "ops": [graph.index[block.late_op or block.last_op] for block in difference.blocks],
    }


def memory(playback: Playback) -> list[Json]:
    return [
        {
            "device": use.device,
            "resident": use.resident_bytes,
            "peak": use.peak_activation_bytes,
            "room": use.memory_bytes,
        }
        for use in playback.verdict.usage
    ]


def _sweep(axis: str, caps: list[int], rows: list[SweepRow], result: Result) -> Json:
    return {
        "axis": axis,
        "value": "makespan" if result.period_ns is None else "period",
        "caps": caps,
        "values": [row.value_ns for row in rows],
        "bounds": [row.lower_bound_ns for row in rows],
        "chosen": next((at for at, row in enumerate(rows) if row.value_ns == result.value_ns), None),
    }


def _transfer(playback: Playback, task: int) -> Json:
    number = task - len(playback.graph.ops)
    size, target = show_bytes(playback.execution.transfer_bytes[number]), playback.plan.transfers[number].target
    return {
        "name": playback.name(task),
        "label": f"{playback.cargo[number]}, {size} to {target}",
        "tensors": [(name, show_bytes(size)) for name, size in playback.tensors[number]],
    }


def _causes(playback: Playback) -> Json:
    """List what released each task, and what the ops that then queued waited for. -1 stands for no task.

    Few reasons differ in more than their task, so each is listed once. `at` has the times that are no task's end.
    """
    causes, timeline = playback.causes, playback.timeline
    ops, tasks = len(playback.graph.ops), range(len(timeline.start_ns))
    reasons: dict[tuple[Kind, str, int, int], int] = {}

    def reason(cause: Cause) -> int:
        return reasons.setdefault((cause.kind, cause.subject, cause.gap_ns, cause.events_ns), len(reasons))

    released = [causes.release(task) if task < ops else causes.of(task) for task in tasks]
    queued = {op: causes.of(op) for op in range(ops) if timeline.start_ns[op] > timeline.ready_ns[op]}
    return {
        "reasonOf": list(map(reason, released)),
        "by": [-1 if cause.task is None else cause.task for cause in released],
        "at": {task: one.at_ns for task, one in enumerate(released) if one.kind in ("host", "sender", "channel")},
        "input": [-1 if (other := causes.last_input(task)) is None else other for task in tasks],
        "queued": {op: (timeline.ready_ns[op], reason(cause), cause.task) for op, cause in queued.items()},
        "reasons": [
            {"kind": kind, "subject": subject, "words": waited_for(kind, subject), "gap": gap, "events": events}
            for kind, subject, gap, events in reasons
        ],
    }


def _levels(playback: Playback) -> list[Json]:
    def row(kind: str, device: int, title: str, top: int, levels: Levels) -> Json:
        steps = {"times": [time for time, _ in levels], "values": [value for _, value in levels]}
        prefix = f"device {device}, " if playback.verdict.devices > 1 else ""
        return {"kind": kind, "device": device, "title": prefix + title, "top": top, **steps}

    rows = []
    for (device, pool), levels in playback.pool_use.items():
        if size := playback.hardware.resources_on(device).get(pool):
            rows.append(row("pool", device, f"{pool} (of {size})", size, levels) | {"pool": pool})
    for device, levels in playback.activation_bytes.items():
        if peak := max((value for _, value in levels), default=0):
            rows.append(row("memory", device, f"live (peak {show_bytes(peak)})", peak, levels))
    return rows
