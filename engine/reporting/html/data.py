"""Builds the JSON that the page's scripts draw. Times are nanoseconds, and tasks are numbered as in `Playback`."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

from streamplan.analysis.drift import Drift
from streamplan.analysis.holding import Levels
from streamplan.analysis.playback import Playback
from streamplan.models.graph import Graph
from streamplan.models.result import Result, SweepRow
from streamplan.models.values import show_bytes, show_us
from streamplan.reporting.html.layout import layered

Json = dict[str, Any]
_ARROWS = ("events", "sends")


def ops(graph: Graph) -> Json:
    return {"names": [op.name for op in graph.ops], "types": [op.type or "" for op in graph.ops]}


def run(playback: Playback, title: str, *, graph: int = 0, with_levels: bool = True) -> Json:
    """Describe one simulated timeline. `graph` is the position of its ops in the page's list of graphs."""
    timeline, placement, count = playback.timeline, playback.placement, len(playback.graph.ops)
    demands: dict[str, int] = {}
    demand_of = [
        demands.setdefault(_demand(demand, op.name in playback.plan.core_limits), len(demands))
        for op, demand in zip(playback.graph.ops, placement.demand, strict=True)
    ]
    waits = enumerate(zip(timeline.ready_ns, timeline.start_ns, strict=True))
    return {
        "title": title,
        "graph": graph,
        "lanes": [
            {"title": lane.title, "device": lane.device, "link": lane.target is not None, "tasks": list(lane.tasks)}
            for lane in playback.lanes
        ],
        "transfers": [playback.name(task) for task in range(count, len(timeline.start_ns))],
        "start": list(timeline.start_ns),
        "duration": list(playback.execution.duration_ns),
        "queued": {task: start - ready for task, (ready, start) in waits if start > ready},
        "end": timeline.makespan_ns,
        "demands": list(demands),
        "demandOf": demand_of,
        "events": placement.events,
        "sends": playback.transfer_arrows,
        "critical": [step.task for step in playback.critical_path],
        "causes": "".join(step.cause[0] for step in playback.critical_path),
        "levels": _levels(playback) if with_levels else [],
    }


def measured_run(predicted: Json, drift: Drift) -> Json:
    """Describe the measured timeline, in the plan's lanes. Arrows are drawn only if the run followed the plan."""
    tasks = range(len(drift.start_ns))
    times = zip(tasks, drift.start_ns, drift.finish_ns, strict=True)
    spans = {task: (start, finish) for task, start, finish in times if start is not None and finish is not None}
    ran = drift.adherence.applied is not False
    shared = "; ops share their segment's time" if drift.apportioned else ""
    lanes = [
        lane | {"tasks": sorted(filter(spans.__contains__, lane["tasks"]), key=spans.__getitem__)}
        for lane in predicted["lanes"]
    ]
    return predicted | {
        "title": f"Measured: {show_us(drift.makespan_ns)}, in the plan's lanes{shared}",
        "measured": True,
        "lanes": [lane for lane in lanes if lane["tasks"]],
        "start": [spans[task][0] if task in spans else None for task in tasks],
        "duration": [spans[task][1] - spans[task][0] if task in spans else None for task in tasks],
        "end": drift.makespan_ns,
        **{kind: [pair for pair in predicted[kind] if ran and set(pair) <= spans.keys()] for kind in _ARROWS},
        "queued": {},
        "critical": (critical := [task for task in drift.critical_path if task in spans]),
        "causes": "m" * len(critical),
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


def _demand(demand: Mapping[str, int], limited: bool) -> str:
    return ", ".join(f"{units} {pool}" for pool, units in demand.items()) + " (a core limit)" * limited


def _levels(playback: Playback) -> list[Json]:
    def row(kind: str, device: int, title: str, top: int, levels: Levels) -> Json:
        steps = {"times": [time for time, _ in levels], "values": [value for _, value in levels]}
        prefix = f"device {device}, " if playback.verdict.devices > 1 else ""
        return {"kind": kind, "device": device, "title": prefix + title, "top": top, **steps}

    rows = []
    for (device, pool), levels in playback.pool_use.items():
        if size := playback.hardware.resources_on(device).get(pool):
            rows.append(row("pool", device, f"{pool} (of {size})", size, levels))
    for device, levels in playback.activation_bytes.items():
        if peak := max((value for _, value in levels), default=0):
            rows.append(row("memory", device, f"live (peak {show_bytes(peak)})", peak, levels))
    return rows
