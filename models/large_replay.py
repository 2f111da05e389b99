"""The simulator's compiled loop, for a large plan on one device with no host."""

from contextlib import suppress

import numba
import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Lists = tuple[Ints, Ints]
"""Lists laid end to end: where each begins, and all their entries."""

_NEVER = 2**63 - 1


def replay_streams(
    streams: Lists,
    waits: Lists,
    needs: Lists,
    stream_of: Ints,
    duration_ns: Ints,
    demand: Ints,
    pools: Ints,
    costs_ns: tuple[int, int, int],
) -> tuple[Ints, Ints] | None:
    """Return when each op is ready and starts, or None if the plan deadlocks or leaves an edge unordered.

    `streams` has each stream's ops, and `waits` and `needs` have each op's records and predecessors. The costs are the
    gap after a kernel, and an event's latency and wait.
    """
    size, count = len(stream_of), len(streams[0]) - 1
    place, slot = np.empty(size, np.int64), np.full(size, -1)
    place[streams[1]] = np.arange(size)
    recording = np.flatnonzero(np.bincount(waits[1]))
    slot[recording] = count + np.arange(len(recording))
    clocks = np.full((count + len(recording), count), -1, np.int32)
    times, heads = np.full((2, size), -1), np.full((3, count), -1)
    heads[0] = streams[0][:-1]
    arguments = *streams, *waits, *needs, stream_of, place, slot, duration_ns, demand, pools.copy(), *costs_ns
    load()
    return (times[0], times[1]) if _run(*arguments, clocks, times, heads) else None


# Kept whole: its three steps share all their arrays.
@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def _run(  # noqa: C901
    stream_at: Ints,
    ops: Ints,
    waits_at: Ints,
    records: Ints,
    needs_at: Ints,
    needs: Ints,
    stream_of: Ints,
    place: Ints,
    slot: Ints,
    duration: Ints,
    demand: Ints,
    free: Ints,
    gap: int,
    latency: int,
    wait: int,
    clocks: NDArray[np.int32],
    times: Ints,
    heads: Ints,
) -> bool:
    """Fill in `times`, and return whether every op ran after its predecessors.

    Each stream goes on until it meets a record that has not started, or an op that asks for cores. Time then moves to
    the next instant at which such an op is ready or cores come free. `clocks` has a row for each stream and each
    record: the place in `ops` of the last op of every stream that it is known to follow.
    """
    ready, start, following, asking, holding = times[0], times[1], heads[0], heads[1], heads[2]
    count, now = len(following), -1
    while True:
        has_moved = True
        while has_moved:
            has_moved = False
            for stream in range(count):
                while asking[stream] < 0 and following[stream] < stream_at[stream + 1]:
                    op, released = ops[following[stream]], 0
                    for at in range(waits_at[op], waits_at[op + 1]):
                        other = records[at]
                        if start[other] < 0:
                            released = -1
                            break
                        released = max(released, start[other] + duration[other] + gap * (duration[other] > 0) + latency)
                    if released < 0:
                        break
                    if following[stream] > stream_at[stream]:
                        other = ops[following[stream] - 1]
                        released = max(released, start[other] + duration[other] + gap * (duration[other] > 0))
                    ready[op] = released + wait * (waits_at[op + 1] - waits_at[op])
                    for at in range(waits_at[op], waits_at[op + 1]):
                        for other in range(count):
                            clocks[stream, other] = max(clocks[stream, other], clocks[slot[records[at]], other])
                    for at in range(needs_at[op], needs_at[op + 1]):
                        if clocks[stream, stream_of[needs[at]]] < place[needs[at]]:
                            return False
                    clocks[stream, stream] = place[op]
                    for other in range(count if slot[op] >= 0 else 0):
                        clocks[slot[op], other] = clocks[stream, other]
                    for pool in range(len(free)):
                        if demand[op, pool]:
                            asking[stream] = op
                    if asking[stream] < 0:
                        start[op], has_moved = ready[op], True
                    following[stream] += 1

        then, is_asked = _NEVER, False
        for stream in range(count):
            is_asked |= asking[stream] >= 0
            if asking[stream] >= 0 and ready[asking[stream]] > now:
                then = min(then, ready[asking[stream]])
            if holding[stream] >= 0:
                then = min(then, start[holding[stream]] + duration[holding[stream]])
        if not is_asked or then == _NEVER:
            break
        now = then
        for stream in range(count):
            op = holding[stream]
            if op >= 0 and start[op] + duration[op] <= now:
                holding[stream] = -1
                for pool in range(len(free)):
                    free[pool] += demand[op, pool]
        while True:  # Of the ready ops that fit, the first by (ready time, stream) starts.
            first = -1
            for stream in range(count):
                op = asking[stream]
                if op >= 0 and ready[op] <= now and (first < 0 or ready[op] < ready[first]):
                    fits = True
                    for pool in range(len(free)):
                        fits &= demand[op, pool] <= free[pool]
                    first = op if fits else first
            if first < 0:
                break
            start[first], asking[stream_of[first]], holding[stream_of[first]] = now, -1, first
            for pool in range(len(free)):
                free[pool] -= demand[first, pool]
    for op in range(len(start)):  # noqa: SIM110  numba compiles no generator.
        if start[op] < 0:
            return False
    return True


def load() -> None:
    """Load the loop's machine code, or compile it. Where that cannot be stored, each run compiles it afresh."""
    if numba.config.DISABLE_JIT or _run.signatures:
        return
    line, table, whole = numba.int64[::1], numba.int64[:, ::1], numba.int64
    with suppress(RuntimeError):
        _run.enable_caching()
    with suppress(OSError):
        _run.compile((*[line] * 10, table, line, whole, whole, whole, numba.int32[:, ::1], table, table))
