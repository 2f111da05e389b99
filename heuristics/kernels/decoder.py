"""Turns a genome into streams, events and exact times, one op after another.

The result has no implied event, because every path into an op is known when the op is placed.
"""

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import AUTO, GROUP, NEVER, QUEUE, STRICT, DecoderState, Genome, Ints, Tables
from streamplan.heuristics.kernels.constraints import bar_streams, entry, lateness
from streamplan.heuristics.kernels.cores import best_blocker, collect_nearby, earliest_fit, may_queue, order_strictly
from streamplan.heuristics.kernels.overlap import stretch
from streamplan.heuristics.kernels.waits import add_wait, collect_needs, data_waits, ready_with


@step
def rewind(s: DecoderState, position: int) -> None:
    """Take back the ops from `position` on."""
    while s.cursor[0] > position:
        s.cursor[0] -= 1
        op = s.placed[s.cursor[0]]
        s.tail[s.stream[op]] = s.previous[op]


@step
def _required_stream(t: Tables, g: Genome, s: DecoderState, op: int) -> int:
    """The stream that the op's label or gene names, or -1."""
    leader = g.leader[op]
    if t.label[op] >= 0:
        return int(t.label[op])
    if leader >= 0:
        return int(s.stream[leader]) if g.position[leader] < g.position[op] else -1
    return int(-2 - leader) if -2 - leader < len(s.tail) else -1


# Kept whole: the innermost loop of every search, and its pruning shares the best score so far.
@step
def _place(t: Tables, g: Genome, s: DecoderState, op: int) -> int:  # noqa: C901
    """Append the op to the stream that its label or gene names, or else to the one where it starts first.

    Return the work done.
    """
    mode, needs = t.mode_at[op] + g.mode[op], collect_needs(t, g, s, op)
    required, is_grouped = _required_stream(t, g, s, op), False
    if t.constrained:
        s.breach[op], is_grouped = 0, entry(t.constraints, GROUP, op) >= 0
        if is_grouped:
            required = bar_streams(t, g, s, op, required)
    first, last = (required, required + 1) if required >= 0 else (0, len(s.tail))
    since = NEVER
    for stream in range(first, last):
        since = min(since, s.finish[s.tail[stream]])
    s.launched[0] = s.finish[t.awaited[op]] + t.launch_lag[op]
    since = max(since, s.launched[0])
    for i in range(needs):
        since = max(since, s.finish[s.needs[i]])
    nearby, floor, soonest = 0, 0, since
    if t.pool_bits[mode] and t.capacity != STRICT:
        nearby, floor = collect_nearby(t, g, s, mode, since)
        soonest = earliest_fit(t, s, nearby, mode, max(since, floor))

    work, best_score, best_idle, tried_empty = 4 + nearby, NEVER, NEVER, False
    for stream in range(first, last):
        tail = s.tail[stream]
        if is_grouped and s.barred[stream]:
            continue
        if tail < 0 and stream >= t.labels:
            if tried_empty:
                continue
            tried_empty = True
        if s.finish[tail] > best_score:
            continue
        count, ready = data_waits(t, g, s, needs, tail)
        start = max(ready, soonest)
        if start + count * g.wait_price[0] > best_score:
            continue
        work += 2
        if t.capacity == STRICT:
            count, ready = order_strictly(t, g, s, mode, tail, count, ready)
            start, work = ready, work + 2 * len(s.tail)
        else:
            blocker = -1
            while True:
                if nearby and start > soonest:
                    start = earliest_fit(t, s, nearby, mode, start)
                if start == ready or start > best_score:
                    break
                if t.capacity == QUEUE and ready >= floor and may_queue(t, s, nearby, mode, stream, ready, start):
                    break
                blocker, ready = best_blocker(t, g, s, tail, count, start)
                start, work = ready, work + len(s.tail)
            if blocker >= 0:
                ready = ready_with(t, g, s, tail, count, blocker)
                count = add_wait(g, s, count, blocker)
        # Of equal starts, take the one with fewer waits, then the one that leaves its stream idle least,
        # then one that no label will want.
        score, idle = start + count * g.wait_price[0], start - s.finish[tail] + (stream < t.labels)
        if score < best_score or (score == best_score and (count, idle) < (s.wait_count[op], best_idle)):
            best_score, best_idle = score, idle
            s.stream[op], s.ready[op], s.start[op], s.wait_count[op] = stream, ready, start, count
            for i in range(count):
                s.waits[op, i] = s.trial[i]
    _commit(t, s, op, mode)
    if t.constrained:
        s.breach[op] += lateness(t.constraints, t.gap, op, s.start[op], s.finish[op])
    return work


@step
def _commit(t: Tables, s: DecoderState, op: int, mode: int) -> None:
    """Record the op at the end of its chosen stream, with its finish and its vector clock."""
    stream, position = s.stream[op], s.cursor[0]
    tail = s.tail[stream]
    for other in range(len(s.tail)):
        s.clock[op, other] = s.clock[tail, other]
    for i in range(s.wait_count[op]):
        record = s.waits[op, i]
        for other in range(len(s.tail)):
            s.clock[op, other] = max(s.clock[op, other], s.clock[record, other])
    if t.capacity == STRICT:
        for pool in range(len(t.pool_size)):
            s.peak[op, pool] = max(s.peak[tail, pool], t.demand[mode, pool])
    s.clock[op, stream] = position
    s.previous[op], s.chosen[op], s.finish[op] = tail, mode, s.start[op] + t.duration[mode]
    s.tail[stream], s.placed[position], s.cursor[0] = op, op, position + 1


@kernel
def decode(t: Tables, g: Genome, s: DecoderState, begin: int, end: int) -> int:
    """Place the ops up to position `end`, keeping those before `begin` that are placed. Return the work done."""
    rewind(s, begin)
    work = 0
    for position in range(s.cursor[0], end):
        work += _place(t, g, s, g.order[position])
    return work


@kernel
def slowdown_ns(t: Tables, s: DecoderState) -> int:
    """What the overlap of the placed ops adds to the makespan."""
    for stream in range(len(s.tail)):
        s.last[stream] = s.tail[stream]
    return stretch(t, s.last, s.previous, s.start, s.finish)


@step
def makespan(t: Tables, s: DecoderState) -> int:
    """The makespan before any slow-down."""
    end, used = 0, 0
    for tail in s.tail:
        end, used = max(end, s.start[tail], s.finish[tail] - t.spared_gap), used + (tail >= 0)
    return end + t.overhead * max(0, used - 1)


@kernel
def encode(t: Tables, g: Genome, s: DecoderState, wanted: Ints) -> int:
    """Decode, changing genes so that each op lands on its `wanted` stream (any, if negative). Return the work.

    Genes that name no stream number are preferred: they still make sense after a change further up.
    """
    work = 0
    for position in range(len(g.order)):
        op = g.order[position]
        rewind(s, position)
        tail = s.tail[wanted[op]]
        if g.leader[op] < AUTO or wanted[op] < 0:
            g.leader[op] = AUTO
        work += decode(t, g, s, position, position + 1)
        if wanted[op] >= 0 and s.stream[op] != wanted[op]:
            g.leader[op] = tail if tail >= 0 else -2 - wanted[op]
            for at in range(t.before_at[op], t.before_at[op + 1]):
                if s.stream[t.before[at]] == wanted[op]:
                    g.leader[op] = t.before[at]
            work += decode(t, g, s, position, position + 1)
    return work
