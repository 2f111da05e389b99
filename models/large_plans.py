"""Checks and simulates a large plan for one device on arrays, with a compiled loop.

It names no fault. It declines a plan that breaks a rule, or that needs one which it lacks, and the checker's usual way
then takes that plan. A property test holds the two equal. Neither shares any code with the planners' kernels.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from streamplan.models.core_limits import mode_under
from streamplan.models.errors import InvalidPlanError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.large_replay import Ints, replay_streams
from streamplan.models.op import Op
from streamplan.models.overlap import slowed
from streamplan.models.plan import Plan
from streamplan.models.simulator import Timeline
from streamplan.models.table import Table
from streamplan.models.times import Times

MAX_STREAMS = 64
"""The loop's time and memory grow as ops times streams."""


class Simulated(NamedTuple):
    timeline: Timeline
    streams: int
    events: int


class _Arrays(NamedTuple):
    """What is the same for all plans of a graph."""

    duration_ns: Ints
    kind_of: Ints
    before_at: Ints
    before: Ints
    """The ops that op `v` needs are those from `before_at[v]` up to `before_at[v + 1]`."""


_ARRAYS: WeakKeyDictionary[Table[Op], _Arrays] = WeakKeyDictionary()
"""By a graph's table of ops, which only its copies share. Hashing the graph itself would take long."""


def simulate_large(graph: Graph, hardware: Hardware, plan: Plan) -> Simulated | None:
    """Simulate a plan in which ops may queue. Return None if it is not valid, or if it takes the usual way."""
    devices = {stream.device for stream in plan.streams if stream.ops}
    has_host = not hardware.captured and (hardware.launch_ns or graph.has_host)
    if len(devices) != 1 or plan.transfers or has_host or len(plan.streams) > MAX_STREAMS:
        return None
    with suppress(InvalidPlanError, KeyError):
        return _simulate(graph, hardware, plan, devices.pop())
    return None


def _simulate(graph: Graph, hardware: Hardware, plan: Plan, device: int) -> Simulated | None:
    size, position, arrays = graph.op_count, graph.index.__getitem__, _arrays_of(graph)
    lengths = [len(stream.ops) for stream in plan.streams if stream.ops]
    ops = np.fromiter(map(position, chain.from_iterable(stream.ops for stream in plan.streams)), np.int64)
    stream_of = np.full(size, -1)
    stream_of[ops] = np.repeat(np.arange(len(lengths)), lengths)
    if len(ops) != size or stream_of.min() < 0 or not _keeps_pins_and_labels(graph.op_table, device, stream_of):
        return None
    records, waits = (
        np.fromiter(map(position, map(attrgetter(end), plan.events)), np.int64) for end in ("record", "wait")
    )
    pairs = np.sort(waits * size + records)
    waits, records = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
    limits = (
        (len(lengths), hardware.max_streams),
        (len(waits), hardware.max_events),
        (graph.resident_bytes, hardware.memory_on(device)),
    )
    if any(limit is not None and used > limit for used, limit in limits) or not hardware.has_device(device):
        return None
    free = np.array(list((pools := hardware.resources_on(device)).values()), np.int64)
    duration_ns, demand = _modes(graph, plan, arrays, pools)
    if (stream_of[records] == stream_of[waits]).any() or (demand[:, :-1] > free).any() or demand[:, -1].any():
        return None
    if device in hardware.devices:
        distinct, which = np.unique(duration_ns, return_inverse=True)
        duration_ns = np.array([hardware.duration_on(device, ns) for ns in distinct.tolist()], np.int64)[which]
    found = replay_streams(
        (_starts(np.array(lengths, np.int64)), ops),
        (_starts(np.bincount(waits, minlength=size)), records),
        (arrays.before_at, arrays.before),
        stream_of,
        duration_ns,
        demand,
        free,
        (hardware.kernel_gap_ns, hardware.event_latency_ns, hardware.event_wait_ns),
    )
    timeline = found and _timeline(hardware, *found, duration_ns, len(lengths))
    return Simulated(timeline, len(lengths), len(waits)) if timeline else None


def _timeline(hardware: Hardware, ready: Ints, start: Ints, duration_ns: Ints, streams: int) -> Timeline | None:
    queues = bool((start > ready).any())
    if queues and hardware.shared_pools:
        return None
    starts = start.tolist()
    times = Times(ready.tolist() if queues else starts, starts, (start + duration_ns).tolist())
    if hardware.scaled_slowdown and streams > 1:
        times = slowed(times, hardware.scaled_slowdown)
    makespan_ns = max(times.finish) + hardware.stream_overhead_ns * (streams - 1)
    return Timeline(*times[:3], makespan_ns, sum(times.start) - sum(times.ready) if queues else 0)


def _arrays_of(graph: Graph) -> _Arrays:
    if (ops := graph.op_table) not in _ARRAYS:
        sources, targets = (np.array(ends, np.int64) for ends in graph.precedences)
        _ARRAYS[ops] = _Arrays(
            np.array(ops.column("duration_ns"), np.int64),
            np.array(ops.kind_of, np.int64),
            _starts(np.bincount(targets, minlength=len(ops))),
            sources[np.argsort(targets, kind="stable")],
        )
    return _ARRAYS[ops]


def _starts(lengths: Ints) -> Ints:
    return np.concatenate(([0], np.cumsum(lengths)))


def _keeps_pins_and_labels(ops: Table[Op], device: int, stream_of: Ints) -> bool:
    if any(op.device not in (None, device) for op in ops.kinds):
        return False
    if all(op.stream is None for op in ops.kinds):
        return True
    pairs = {pair for pair in zip(ops.column("stream"), stream_of.tolist(), strict=True) if pair[0] is not None}
    return len(pairs) == len({label for label, _ in pairs}) == len({stream for _, stream in pairs})


def _modes(graph: Graph, plan: Plan, arrays: _Arrays, pools: Mapping[str, int]) -> tuple[Ints, Ints]:
    """Each op's duration, and its demand as [op, pool]. A last column counts the pools that the device lacks."""
    ops, duration_ns, row_of = graph.op_table, arrays.duration_ns.copy(), arrays.kind_of.copy()
    demands = [op.modes_on(pools)[0][1] if op.exclusive else op.demand for op in ops.kinds]
    chosen: dict[tuple[int, Mapping[str, int]], tuple[int, int] | None] = {}
    for name, limit in plan.core_limits.items():
        if (key := (ops.kind_of[at := graph.index[name]], limit)) not in chosen:
            mode = mode_under(ops.kinds[key[0]], limit, pools)
            chosen[key] = (mode.duration_ns, len(demands)) if mode else None
            demands += [mode.demand] if mode else []
        if found := chosen[key]:
            duration_ns[at], row_of[at] = found
    return duration_ns, _matrix(demands, list(pools))[row_of] * (duration_ns > 0)[:, None]


def _matrix(demands: Sequence[Mapping[str, int]], pools: Sequence[str]) -> Ints:
    distinct = {id(demand): demand for demand in demands}  # Ops mostly share their demand objects.
    rows = [[*(demand.get(pool, 0) for pool in pools), len(demand.keys() - pools)] for demand in distinct.values()]
    number = dict(zip(distinct, range(len(rows)), strict=True))
    return np.array(rows, np.int64)[list(map(number.__getitem__, map(id, demands)))]
