"""Simulates a schedule whose streams and events are already chosen, with ops queueing for cores.

The decoder cannot do this: it adds an event rather than let one op take the cores of another that it placed earlier.
"""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables
from streamplan.heuristics.kernels.overlap import stretch


class QueueState(NamedTuple):
    """A schedule, and room for its times. Op `v` waits for `waits[waits_at[v]:waits_at[v + 1]]`."""

    order: Ints
    stream: Ints
    mode: Ints
    waits_at: Ints
    waits: Ints
    following: Ints
    """[op]: the next op on its stream, or -1."""
    previous: Ints
    ready: Ints
    start: Ints
    finish: Ints
    """[op]: -1 until it has started."""
    tail: Ints
    """[stream]: its last op that has started, or -1."""
    head: Ints
    """[stream]: its first op that has not started, or -1."""
    due: Ints
    """[stream]: when its head is ready, if that is known."""
    free_at: Ints
    done_at: Ints
    """[stream]: when its last op ended, without the spared gap."""
    held: Ints
    """[stream]: its op that holds cores, or -1."""
    load: Ints
    free: Ints
    """[pool]. This and the rest are only for shared pools."""
    ends_at: Ints
    """[stream]: when its running op ends, if it gets no more units."""
    short: Ints
    """The streams whose running ops lack units, in the order of their starts."""
    granted: Ints
    """[stream, pool]: what its running op holds."""
    speed: Ints
    """[stream]: that op's smallest share, as (held, demanded)."""


def new_queue_state(tables: Tables, streams: int, most_events: int) -> QueueState:
    size = len(tables.label)
    lengths = size, size, size, size + 1, most_events, *[size] * 5, *[streams] * 6, len(tables.guard)
    pools = len(tables.pool_size)
    for_sharing = pools, streams, streams, (streams, pools), (streams, 2)
    return QueueState(*(np.zeros(shape, np.int64) for shape in (*lengths, *for_sharing)))


@step
def _start(t: Tables, q: QueueState, stream: int, now: int) -> None:
    op = q.head[stream]
    q.finish[op] = q.free_at[stream] = now + t.duration[t.mode_at[op] + q.mode[op]]
    q.start[op], q.previous[op], q.tail[stream] = now, q.tail[stream], op
    q.done_at[stream] = max(now, q.finish[op] - t.spared_gap)
    q.head[stream], q.due[stream] = q.following[op], NEVER


@step
def ready_time(t: Tables, q: QueueState, stream: int) -> int:
    """When the stream's head is ready, or `NEVER` if that is not known yet."""
    op = q.head[stream]
    resumed = q.finish[t.awaited[op]] if t.awaited[op] >= 0 else 0
    released = max(q.free_at[stream], resumed + t.launch_lag[op]) if resumed >= 0 else NEVER
    for at in range(q.waits_at[op], q.waits_at[op + 1]):
        end = q.finish[q.waits[at]]
        released = max(released, end + t.latency if end >= 0 else NEVER)
    return int(min(NEVER, released + t.wait * (q.waits_at[op + 1] - q.waits_at[op])))


@step
def _advance(t: Tables, q: QueueState) -> None:
    """Find the ready times that have become known. An op that needs no cores starts at once."""
    moved = True
    while moved:
        moved = False
        for stream in range(len(q.head)):
            while q.head[stream] >= 0 and q.due[stream] == NEVER:
                op = q.head[stream]
                q.ready[op] = q.due[stream] = ready_time(t, q, stream)
                if q.ready[op] == NEVER:
                    break
                if not t.pool_bits[t.mode_at[op] + q.mode[op]]:
                    _start(t, q, stream, q.ready[op])
                    moved = True


@step
def _fits(t: Tables, q: QueueState, op: int) -> bool:
    overflow = 0
    for word in range(len(t.guard)):
        overflow |= (q.load[word] + t.packed[t.mode_at[op] + q.mode[op], word]) & t.guard[word]
    return overflow == 0


@step
def _hold(t: Tables, q: QueueState, op: int, sign: int) -> None:
    for word in range(len(t.guard)):
        q.load[word] += sign * t.packed[t.mode_at[op] + q.mode[op], word]


@step
def link_streams(t: Tables, q: QueueState) -> int:
    """Empty the pools, and link the ops of each stream. Return the number of streams in use."""
    streams = len(q.head)
    for stream in range(streams):
        q.head[stream], q.due[stream], q.held[stream], q.tail[stream] = -1, NEVER, -1, -1
        q.free_at[stream] = q.done_at[stream] = 0
    for position in range(len(q.order) - 1, -1, -1):
        op = q.order[position]
        q.following[op], q.head[q.stream[op]], q.finish[op] = q.head[q.stream[op]], op, -1
    for word in range(len(t.guard)):
        q.load[word] = t.headroom[word]
    used = 0
    for stream in range(streams):
        used += q.head[stream] >= 0

    return used


@kernel
def simulate(t: Tables, q: QueueState) -> int:
    """Fill in the times, and return the makespan: `NEVER` after a deadlock."""
    streams = len(q.head)
    used, now = link_streams(t, q), 0
    _advance(t, q)
    while now < NEVER:
        later, first = NEVER, -1
        for stream in range(streams):
            if q.held[stream] >= 0 and q.finish[q.held[stream]] - t.gap <= now:
                _hold(t, q, q.held[stream], -1)
                q.held[stream] = -1
        for stream in range(streams):
            if q.held[stream] >= 0:
                later = min(later, q.finish[q.held[stream]] - t.gap)
            if q.due[stream] > now:
                later = min(later, q.due[stream])
            elif (first < 0 or q.due[stream] < q.due[first]) and _fits(t, q, q.head[stream]):
                first = stream
        if first < 0:
            now = later
        else:
            q.held[first] = q.head[first]
            _hold(t, q, q.head[first], 1)
            _start(t, q, first, now)
            _advance(t, q)
    return _makespan(t, q, used)


@step
def _makespan(t: Tables, q: QueueState, used: int) -> int:
    end = 0
    for stream in range(len(q.head)):
        end = max(end, q.done_at[stream] if q.head[stream] < 0 else NEVER)
    if end == NEVER:
        return end
    return end + stretch(t, q.tail, q.previous, q.start, q.finish) + t.overhead * max(0, used - 1)
