"""Runs given streams forward in time, and adds the events that data and capacity windows need.

Ops start in the order of time, so only the last op of each stream can hold cores, and a step costs one look at each
stream. Every path into an op is known when it starts, so no event is implied by others.
"""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.streams.simplify.kernels.state import (
    DUE,
    HEAD,
    HELD,
    MISSING,
    READY,
    SETTLED,
    TAIL,
    UNTIL,
    Genes,
    Ops,
    Run,
)


@step
def _is_covered(g: Genes, r: Run, op: int, tail: int, other: int) -> bool:
    """Whether the op, after `tail` and with its waits so far, follows `other`."""
    stream, rank = g.stream[other], r.rank[other]
    covered = r.clock[tail, stream] >= rank
    for i in range(r.wait_count[op]):
        covered |= r.clock[r.waits[op, i], stream] >= rank
    return bool(covered)


@step
def _add_wait(g: Genes, r: Run, op: int, record: int) -> None:
    """Add a wait, and drop those that it implies."""
    kept = 0
    for i in range(r.wait_count[op]):
        other = r.waits[op, i]
        if r.clock[record, g.stream[other]] < r.rank[other]:
            r.waits[op, kept] = other
            kept += 1
    r.waits[op, kept], r.wait_count[op] = record, kept + 1


@step
def _find_ready(t: Ops, g: Genes, r: Run, stream: int) -> None:
    """Give the stream's head the waits that its data and its gene need, and find when it is ready, if that is known."""
    op, tail = r.streams[HEAD, stream], r.streams[TAIL, stream]
    r.streams[DUE, stream], r.streams[MISSING, stream] = NEVER, -1
    if op < 0:
        return
    if r.finish[t.awaited[op]] < 0:
        r.streams[MISSING, stream] = t.awaited[op]
        return
    r.wait_count[op], end = 0, t.before_at[op + 1]
    for at in range(t.before_at[op], end + (g.hold[op] >= 0)):
        other = t.before[at] if at < end else g.hold[op]
        if r.finish[other] < 0:
            r.streams[MISSING, stream] = other
            return
        if not _is_covered(g, r, op, tail, other):
            _add_wait(g, r, op, other)
    released = max(r.finish[tail], r.finish[t.awaited[op]] + t.launch_lag[op])
    for i in range(r.wait_count[op]):
        released = max(released, r.finish[r.waits[op, i]] + t.latency)
    r.streams[READY, stream] = r.streams[DUE, stream] = released + t.wait * r.wait_count[op]


@step
def _load(t: Ops, r: Run, now: int) -> int:
    total = t.headroom
    for stream in range(r.streams.shape[1]):
        total += r.streams[HELD, stream] * (r.streams[UNTIL, stream] > now)
    return total


@step
def _earliest_fit(t: Ops, r: Run, row: int, now: int) -> int:
    while (_load(t, r, now) + t.packed[row]) & t.guard:
        release = NEVER
        for stream in range(r.streams.shape[1]):
            release = min(release, r.streams[UNTIL, stream] if r.streams[UNTIL, stream] > now else NEVER)
        now = release
    return now


@step
def _smaller_row(t: Ops, op: int, row: int, load: int, patience: int) -> int:
    """The op's quickest mode that fits beside this load and takes at most `patience` longer, or -1."""
    best, most = -1, t.duration[row] + patience
    for other in range(t.mode_at[op], t.mode_at[op + 1]):
        if t.duration[other] <= most and not (load + t.packed[other]) & t.guard:
            best, most = other, t.duration[other] - 1
    return best


@step
def _hold_back(t: Ops, g: Genes, r: Run, stream: int, fit: int, event_price: int) -> None:
    """Make the stream's head wait for the op that has it ready soonest from `fit` on, counting the waits it spares."""
    op, tail = r.streams[HEAD, stream], r.streams[TAIL, stream]
    best, best_ready, best_price = -1, NEVER, NEVER
    earliest = max(r.finish[tail], r.finish[t.awaited[op]] + t.launch_lag[op])
    for side in range(r.streams.shape[1]):
        other = r.streams[TAIL, side]
        while other >= 0 and not _is_covered(g, r, op, tail, other):
            released, count = max(earliest, r.finish[other] + t.latency), 1
            for i in range(r.wait_count[op]):
                record = r.waits[op, i]
                if r.clock[other, g.stream[record]] < r.rank[record]:
                    released, count = max(released, r.finish[record] + t.latency), count + 1
            ready = released + count * t.wait
            if ready < fit:
                break
            if ready + count * event_price < best_price:
                best, best_ready, best_price = other, ready, ready + count * event_price
            if released > r.finish[other] + t.latency:
                break
            other = r.previous[other]
    _add_wait(g, r, op, best)
    r.streams[READY, stream] = r.streams[DUE, stream] = best_ready


@step
def _start(t: Ops, g: Genes, r: Run, stream: int, row: int, rank: int) -> None:
    """Start the stream's head. A lone wait moves on to the last op that does not delay it, which may spare others."""
    op, tail, start = r.streams[HEAD, stream], r.streams[TAIL, stream], r.streams[DUE, stream]
    if r.wait_count[op] == 1:
        record = r.streams[TAIL, g.stream[r.waits[op, 0]]]
        while r.finish[record] + t.latency + t.wait > r.streams[READY, stream]:
            record = r.previous[record]
        r.waits[op, 0] = record
    for side in range(r.streams.shape[1]):
        r.clock[op, side] = r.clock[tail, side]
    for i in range(r.wait_count[op]):
        for side in range(r.streams.shape[1]):
            r.clock[op, side] = max(r.clock[op, side], r.clock[r.waits[op, i], side])
    r.clock[op, stream] = r.rank[op] = rank
    r.started[rank], r.start[op], r.finish[op], r.row[op], r.previous[op] = (
        op,
        start,
        start + t.duration[row],
        row,
        tail,
    )
    r.streams[TAIL, stream], r.streams[HEAD, stream], r.streams[MISSING, stream] = op, r.following[op], op
    r.streams[HELD, stream], r.streams[UNTIL, stream] = t.packed[row], r.finish[op] - t.gap


@step
def _reset(t: Ops, g: Genes, r: Run, first: int, horizon: int) -> int:
    """Take back the ops of the window, and link each stream's. Return the last start before them."""
    now = 0
    for stream in range(r.streams.shape[1]):
        tail = r.streams[TAIL, stream] = r.streams[SETTLED, stream]
        r.streams[HEAD, stream], r.streams[MISSING, stream], now = -1, -2, max(now, r.start[tail])
        r.streams[HELD, stream], r.streams[UNTIL, stream] = t.packed[r.row[tail]] * (tail >= 0), r.finish[tail] - t.gap
    for position in range(horizon - 1, first - 1, -1):
        op = g.order[position]
        r.following[op], r.streams[HEAD, g.stream[op]], r.finish[op] = r.streams[HEAD, g.stream[op]], op, -1
        if g.hold[op] >= 0 and g.position[g.hold[op]] > position:
            g.hold[op] = -1
    return now


@step
def run_window(t: Ops, g: Genes, r: Run, first: int, horizon: int, event_price: int) -> int:
    """Start the ops at the positions from `first` up to `horizon`. Return the steps taken, negated after a deadlock.

    An op whose cores are short takes a core limit if that costs less than an event. One that is ready before an op
    that has already started is held back, since its cores are known to be free only from then on.
    """
    now, rank, steps, woken = _reset(t, g, r, first, horizon), first, 1, -2
    while rank < horizon:
        stream, due, ready = 0, NEVER, NEVER
        for side in range(r.streams.shape[1]):
            if r.streams[MISSING, side] == woken:
                _find_ready(t, g, r, side)
            own = r.streams[DUE, side]
            is_first = (own < due) | ((own == due) & (r.streams[READY, side] < ready))
            stream = side if is_first else stream
            due, ready = min(due, own), r.streams[READY, side] if is_first else ready
        if due == NEVER:
            return -steps
        op, steps, woken = r.streams[HEAD, stream], steps + 1, -3
        row = t.mode_at[op] + g.mode[op]
        fit = _earliest_fit(t, r, row, max(due, now)) if t.packed[row] else due
        if fit > due >= now and not t.queues:
            smaller = _smaller_row(t, op, row, _load(t, r, due), fit - due + event_price)
            row, fit = (smaller, due) if smaller >= 0 else (row, fit)
        if fit == due:
            _start(t, g, r, stream, row, rank)
            now, rank, woken = max(now, due), rank + 1, op
        elif t.queues:
            r.streams[DUE, stream] = fit
        else:
            _find_ready(t, g, r, stream)
            _hold_back(t, g, r, stream, fit, event_price)
            steps += 1
    return steps
