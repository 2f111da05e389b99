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
    span: Ints
    """The positions that are simulated, as (begin, end). Ops before them count with the `finish` that they have."""
    watcher: Ints
    """[op]: a stream whose head cannot be ready until this op has started, or -1."""
    next_watcher: Ints
    """[stream]: another that watches the same op, or -1."""
    woken: Ints
    """A stack of the streams whose heads' ready times may have become known."""
    wants: Ints
    """[stream]: the first word of its head's packed demand."""
    holds: Ints
    holds_until: Ints
    """[stream]: the first word of what its last op with a demand took, and when that is freed."""
    held: Ints
    """[stream]: that op. With shared pools: its running op, or -1."""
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
    lengths = size, size, size, size + 1, most_events, *[size] * 5, *[streams] * 5, 2, size, *[streams] * 6
    pools = len(tables.pool_size)
    for_sharing = pools, streams, streams, (streams, pools), (streams, 2)
    state = QueueState(*(np.zeros(shape, np.int64) for shape in (*lengths, *for_sharing)))
    state.span[1] = size
    return state


@step
def _start(t: Tables, q: QueueState, stream: int, now: int, woken: int) -> int:
    """Start the stream's head, and wake the stream and the op's watchers. Return the new height of `q.woken`."""
    op = q.head[stream]
    q.finish[op] = q.free_at[stream] = now + t.duration[t.mode_at[op] + q.mode[op]]
    q.start[op], q.previous[op], q.tail[stream] = now, q.tail[stream], op
    q.done_at[stream] = max(now, q.finish[op] - t.spared_gap)
    q.head[stream], q.due[stream] = q.following[op], NEVER
    q.woken[woken], watcher = stream, q.watcher[op]
    while watcher >= 0:
        woken += 1
        q.woken[woken], watcher = watcher, q.next_watcher[watcher]
    return woken + 1


@step
def ready_time(t: Tables, q: QueueState, stream: int) -> tuple[int, int]:
    """When the stream's head is ready, and -1; or, if that is not known yet, `NEVER` and an op that it depends on."""
    op = q.head[stream]
    awaited = t.awaited[op]
    resumed = q.finish[awaited] if awaited >= 0 else 0
    if resumed < 0:
        return NEVER, awaited
    released = max(q.free_at[stream], resumed + t.launch_lag[op])
    for at in range(q.waits_at[op], q.waits_at[op + 1]):
        if q.finish[q.waits[at]] < 0:
            return NEVER, q.waits[at]
        released = max(released, q.finish[q.waits[at]] + t.latency)
    return released + t.wait * (q.waits_at[op + 1] - q.waits_at[op]), -1


@step
def _advance(t: Tables, q: QueueState, woken: int) -> None:
    """Find the ready times of the woken streams' heads. An op that needs no cores starts at once."""
    while woken:
        woken -= 1
        stream = q.woken[woken]
        op = q.head[stream]
        if op < 0:
            continue
        ready, missing = ready_time(t, q, stream)
        q.ready[op], row = ready, t.mode_at[op] + q.mode[op]
        if missing >= 0:
            q.next_watcher[stream], q.watcher[missing] = q.watcher[missing], stream
        elif t.pool_bits[row]:
            q.due[stream], q.wants[stream] = ready, t.packed[row, 0]
        else:
            woken = _start(t, q, stream, ready, woken)


@step
def _fits_other_words(t: Tables, q: QueueState, op: int, now: int) -> bool:
    overflow = 0
    for word in range(1, len(t.guard)):
        load = t.headroom[word] + t.packed[t.mode_at[op] + q.mode[op], word]
        for stream in range(len(q.head)):
            if q.holds_until[stream] > now:
                load += t.packed[t.mode_at[q.held[stream]] + q.mode[q.held[stream]], word]
        overflow |= load & t.guard[word]
    return overflow == 0


@step
def _next_to_start(t: Tables, q: QueueState, now: int) -> tuple[int, int]:
    """The stream whose head takes cores next, and when; or -1.

    Until the next release, that is the head that is due first of those that fit.
    """
    guard, is_narrow = t.guard[0], len(t.guard) == 1
    while now < NEVER:
        load, release = t.headroom[0], NEVER
        for stream in range(len(q.head)):
            until, holds = q.holds_until[stream], q.holds[stream]
            load += holds if until > now else 0
            release = min(release, until if until > now else NEVER)
        first, first_due, soonest = -1, NEVER, NEVER
        for stream in range(len(q.head)):
            due = q.due[stream]
            soonest = min(soonest, due)
            due = NEVER if (load + q.wants[stream]) & guard else due
            if not is_narrow and due < NEVER and not _fits_other_words(t, q, q.head[stream], now):
                due = NEVER
            first, first_due = stream if due < first_due else first, min(due, first_due)
        if first_due < release:
            return first, max(now, first_due)
        now = max(release, soonest)
    return -1, now


@step
def link_streams(q: QueueState) -> int:
    """Empty the pools, and link the ops of each stream. Return the number of streams in use."""
    streams = len(q.head)
    for stream in range(streams):
        q.head[stream], q.due[stream], q.held[stream], q.tail[stream] = -1, NEVER, -1, -1
        q.free_at[stream] = q.done_at[stream] = q.holds_until[stream] = 0
        q.woken[stream] = stream
    for position in range(q.span[1] - 1, q.span[0] - 1, -1):
        op = q.order[position]
        q.following[op], q.head[q.stream[op]], q.finish[op], q.watcher[op] = q.head[q.stream[op]], op, -1, -1
    used = 0
    for stream in range(streams):
        used += q.head[stream] >= 0
    return used


@kernel
def simulate(t: Tables, q: QueueState) -> int:
    """Fill in the times, and return the makespan: `NEVER` after a deadlock."""
    used, now, woken = link_streams(q), 0, len(q.head)
    while True:
        _advance(t, q, woken)
        stream, now = _next_to_start(t, q, now)
        if stream < 0:
            return _makespan(t, q, used)
        q.held[stream], q.holds[stream] = q.head[stream], q.wants[stream]
        woken = _start(t, q, stream, now, 0)
        q.holds_until[stream] = q.free_at[stream] - t.gap


@step
def _makespan(t: Tables, q: QueueState, used: int) -> int:
    end = 0
    for stream in range(len(q.head)):
        end = max(end, q.done_at[stream] if q.head[stream] < 0 else NEVER)
    if end == NEVER:
        return end
    return end + stretch(t, q.tail, q.previous, q.start, q.finish) + t.overhead * max(0, used - 1)
