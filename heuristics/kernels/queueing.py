"""Times for streams and events that are already chosen, with ops queueing for cores.

The decoder cannot do this: it adds an event rather than let one op take the cores of another that it placed earlier.
"""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables


class Run(NamedTuple):
    """A schedule, and room for its times. Op `v` waits for `waits[waits_at[v]:waits_at[v + 1]]`."""

    order: Ints
    stream: Ints
    mode: Ints
    waits_at: Ints
    waits: Ints
    following: Ints
    """[op]: the next op on its stream, or -1."""
    ready: Ints
    finish: Ints
    """[op]: -1 until it has started."""
    head: Ints
    """[stream]: its first op that has not started, or -1."""
    due: Ints
    """[stream]: when its head is ready, if that is known."""
    free_at: Ints
    held: Ints
    """[stream]: its op that holds cores, or -1."""
    load: Ints


def new_run(tables: Tables, streams: int, most_events: int) -> Run:
    size = len(tables.label)
    lengths = size, size, size, size + 1, most_events, size, size, size, *[streams] * 4, len(tables.guard)
    return Run(*(np.zeros(length, np.int64) for length in lengths))


@step
def _start(t: Tables, r: Run, stream: int, now: int) -> None:
    op = r.head[stream]
    r.finish[op] = r.free_at[stream] = now + t.duration[t.mode_at[op] + r.mode[op]]
    r.head[stream], r.due[stream] = r.following[op], NEVER


@step
def _advance(t: Tables, r: Run) -> None:
    """Find the ready times that have become known. An op that needs no cores starts at once."""
    moved = True
    while moved:
        moved = False
        for stream in range(len(r.head)):
            while r.head[stream] >= 0 and r.due[stream] == NEVER:
                op, released = r.head[stream], r.free_at[stream]
                for at in range(r.waits_at[op], r.waits_at[op + 1]):
                    end = r.finish[r.waits[at]]
                    released = max(released, end + t.latency if end >= 0 else NEVER)
                if released == NEVER:
                    break
                r.ready[op] = r.due[stream] = released + t.wait * (r.waits_at[op + 1] - r.waits_at[op])
                if not t.pool_bits[t.mode_at[op] + r.mode[op]]:
                    _start(t, r, stream, r.ready[op])
                    moved = True


@step
def _fits(t: Tables, r: Run, op: int) -> bool:
    overflow = 0
    for word in range(len(t.guard)):
        overflow |= (r.load[word] + t.packed[t.mode_at[op] + r.mode[op], word]) & t.guard[word]
    return overflow == 0


@step
def _hold(t: Tables, r: Run, op: int, sign: int) -> None:
    for word in range(len(t.guard)):
        r.load[word] += sign * t.packed[t.mode_at[op] + r.mode[op], word]


@kernel
def run(t: Tables, r: Run) -> int:
    """Fill in the times, and return the makespan: `NEVER` after a deadlock."""
    streams = len(r.head)
    for stream in range(streams):
        r.head[stream], r.due[stream], r.free_at[stream], r.held[stream] = -1, NEVER, 0, -1
    for position in range(len(r.order) - 1, -1, -1):
        op = r.order[position]
        r.following[op], r.head[r.stream[op]], r.finish[op] = r.head[r.stream[op]], op, -1
    for word in range(len(t.guard)):
        r.load[word] = t.headroom[word]
    used = 0
    for stream in range(streams):
        used += r.head[stream] >= 0

    now = 0
    _advance(t, r)
    while now < NEVER:
        later, first = NEVER, -1
        for stream in range(streams):
            if r.held[stream] >= 0 and r.finish[r.held[stream]] <= now:
                _hold(t, r, r.held[stream], -1)
                r.held[stream] = -1
        for stream in range(streams):
            if r.held[stream] >= 0:
                later = min(later, r.finish[r.held[stream]])
            if r.due[stream] > now:
                later = min(later, r.due[stream])
            elif (first < 0 or r.due[stream] < r.due[first]) and _fits(t, r, r.head[stream]):
                first = stream
        if first < 0:
            now = later
        else:
            r.held[first] = r.head[first]
            _hold(t, r, r.head[first], 1)
            _start(t, r, first, now)
            _advance(t, r)
    end = 0
    for stream in range(streams):
        end = max(end, r.free_at[stream] if r.head[stream] < 0 else NEVER)
    return end if end == NEVER else end + t.overhead * max(0, used - 1)
