"""Simulates a schedule whose ops may start on part of a shared pool.

An op's end moves whenever it gets more units, so it is known only when it comes. `queueing` knows it from the start.
"""

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Tables
from streamplan.heuristics.kernels.queueing import QueueState, link_streams, ready_time
from streamplan.models.hardware import SLOWDOWN_SCALE


@step
def _finish(t: Tables, q: QueueState, stream: int, finish: int) -> None:
    """Release the followers of the stream's head at this time."""
    op = q.head[stream]
    q.finish[op] = q.free_at[stream] = finish
    q.done_at[stream] = max(q.start[op], finish - t.spared_gap)
    q.head[stream], q.due[stream], q.held[stream] = q.following[op], NEVER, -1


@step
def _advance(t: Tables, q: QueueState) -> None:
    """Find the ready times that have become known. An op that takes no time is over when it is ready."""
    moved = True
    while moved:
        moved = False
        for stream in range(len(q.head)):
            while q.head[stream] >= 0 and q.due[stream] == NEVER:
                op = q.head[stream]
                q.ready[op] = q.start[op] = q.due[stream] = ready_time(t, q, stream)[0]
                if q.ready[op] == NEVER or t.duration[t.mode_at[op] + q.mode[op]]:
                    break
                _finish(t, q, stream, q.ready[op])
                moved = True


@step
def _can_start(t: Tables, q: QueueState, op: int) -> bool:
    mode, fits = t.mode_at[op] + q.mode[op], True
    for pool in range(len(q.free)):
        fits &= q.free[pool] >= min(t.demand[mode, pool], t.enough[pool])
    return fits


@step
def _top_up(t: Tables, q: QueueState, stream: int, now: int) -> bool:
    """Give the stream's running op the free units that it lacks, and move its end. Return whether it is still short."""
    op = q.head[stream]
    mode, has, wants = t.mode_at[op] + q.mode[op], 1, 1
    for pool in range(len(q.free)):
        more = min(t.demand[mode, pool] - q.granted[stream, pool], q.free[pool])
        q.granted[stream, pool] += more
        q.free[pool] -= more
        if q.granted[stream, pool] * wants < has * t.demand[mode, pool]:
            has, wants = q.granted[stream, pool], t.demand[mode, pool]
    old, new = q.speed[stream, 0] * wants, q.speed[stream, 1] * has
    if old != new:
        q.ends_at[stream] = now + max(1, ((q.ends_at[stream] - now) * old + new - 1) // new)
        q.speed[stream, 0], q.speed[stream, 1] = has, wants
    return has < wants


@step
def _end_ops(t: Tables, q: QueueState, now: int) -> bool:
    """Free the units of the ops that end now, and return whether there are any."""
    ended = False
    for stream in range(len(q.head)):
        if q.held[stream] >= 0 and q.ends_at[stream] == now:
            for pool in range(len(q.free)):
                q.free[pool] += q.granted[stream, pool]
            _finish(t, q, stream, now + t.gap)
            ended = True
    return ended


@step
def _next_to_start(t: Tables, q: QueueState, now: int) -> int:
    """The stream whose op has waited longest, of those that can start; or -1."""
    first = -1
    for stream in range(len(q.head)):
        is_waiting = q.held[stream] < 0 and q.due[stream] <= now
        if is_waiting and (first < 0 or q.due[stream] < q.due[first]) and _can_start(t, q, q.head[stream]):
            first = stream
    return first


@step
def _start_ops(t: Tables, q: QueueState, now: int, short: int) -> int:
    """Start the waiting ops that can. `short` counts the entries of `q.short`, and its new value is returned."""
    stream = _next_to_start(t, q, now)
    while stream >= 0:
        q.held[stream] = op = q.head[stream]
        q.start[op], q.ends_at[stream] = now, now + t.duration[t.mode_at[op] + q.mode[op]] - t.gap
        q.speed[stream, 0] = q.speed[stream, 1] = 1
        for pool in range(len(q.free)):
            q.granted[stream, pool] = 0
        q.short[short] = stream
        short += _top_up(t, q, stream, now)
        stream = _next_to_start(t, q, now)
    return short


@step
def _run(t: Tables, q: QueueState) -> int:
    """Run all ops that can, and return the time of ops with their whole demand that other such ops cover."""
    now, short, covered = 0, 0, 0
    _advance(t, q)
    while True:
        if _end_ops(t, q, now):
            _advance(t, q)
            were_short, short = short, 0
            for at in range(were_short):
                stream = q.short[short] = q.short[at]
                short += q.held[stream] >= 0 and _top_up(t, q, stream, now)
        short = _start_ops(t, q, now, short)
        later, running = NEVER, 0
        for stream in range(len(q.head)):
            if q.held[stream] >= 0:
                later, running = min(later, q.ends_at[stream]), running + 1
            elif q.due[stream] > now:
                later = min(later, q.due[stream])
        if later == NEVER:
            return covered
        covered, now = covered + (later - now) * max(0, running - short - 1), later


@kernel
def simulate_sharing(t: Tables, q: QueueState) -> int:
    """Fill in the times, and return the makespan: `NEVER` after a deadlock."""
    used = link_streams(q)
    for pool in range(len(q.free)):
        q.free[pool] = t.pool_size[pool]
    covered, end = _run(t, q), 0
    for stream in range(len(q.head)):
        if q.head[stream] >= 0:
            return NEVER
        end = max(end, q.done_at[stream])
    end += covered // SLOWDOWN_SCALE * t.slowdown + covered % SLOWDOWN_SCALE * t.slowdown // SLOWDOWN_SCALE
    return end + t.overhead * max(0, used - 1)
