"""The sliding-window annealer, with each decoded move timed in many scenarios at once.

Each scenario is a *lane* of a vector, so that 32 of them cost about as much as the decoding. All lanes hand out cores
in the order of the decoded starts. The simulator lets an early op overtake a late one, so their times are estimates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.annealer import AnnealerState, Settings, add_to_totals, energy, price_beyond
from streamplan.heuristics.kernels.arrays import STRICT, DecoderState, Genome, Ints, Tables
from streamplan.heuristics.kernels.decoder import decode
from streamplan.heuristics.kernels.moves import draw, draw_exponential, mutate, restore, save
from streamplan.heuristics.kernels.waits import follows

Singles = NDArray[np.float32]

LOOK_BACK = 16
"""How many ops before it may still hold the cores that an op needs."""
START, LOAD = range(2)
"""The rows of `Lanes.scratch`."""


class Lanes(NamedTuple):
    """The scenarios, and the decoded ops' times in each. The last axis is the lane."""

    duration: Singles
    """[mode, lane]"""
    demand: Singles
    """[mode, pool, lane]"""
    weight: Singles
    scale: Singles
    """[lane]: its durations over the decoder's, on the whole."""
    queue_cost: float
    """What an op loses beyond its time in the queue: the cost of an event, where one must then be added."""
    slack: float
    """A move that is this much too bad by the decoder's own times is refused without a look at the lanes."""
    finish: Singles
    """[op, lane], with a last row of zeros for no op."""
    longest: Singles
    """[index, lane]: the longest path over the horizon, of the ops before that index of `by_start`."""
    by_start: Ints
    """The ops at the window's positions, sorted by their decoded starts."""
    stamp: Ints
    """[index]: a hash of the op that was last timed there, and of how it was placed."""
    holders: Ints
    seen: Ints
    scratch: Singles


@step
def _raise_start(x: Lanes, op: int, lag: int) -> None:
    shift = np.float32(lag)
    for lane in range(len(x.weight)):
        x.scratch[START, lane] = max(x.scratch[START, lane], x.finish[op, lane] + shift)


@step
def _collect_holders(t: Tables, g: Genome, s: DecoderState, x: Lanes, known: int, index: int, pool: int) -> int:
    """List each other stream's last user of the pool, if it may still run. Count them, or return 0 if all fit."""
    op, count = x.by_start[index], 0
    total, gap = t.demand[s.chosen[op], pool], np.float32(t.gap)
    for stream in range(len(x.seen)):
        x.seen[stream] = stream == s.stream[op]
    for at in range(index - 1, max(-1, index - 1 - LOOK_BACK), -1):
        other = x.by_start[at] if at >= known else g.order[at]
        if x.seen[s.stream[other]] or not t.demand[s.chosen[other], pool] or s.start[other] > s.start[op]:
            continue
        x.seen[s.stream[other]], runs = True, False
        if not follows(g, s, op, other):
            for lane in range(len(x.weight)):
                runs |= x.finish[other, lane] - gap > x.scratch[START, lane]
        if runs:
            x.holders[count] = other
            count, total = count + 1, total + t.demand[s.chosen[other], pool]
    return count if total > t.pool_size[pool] else 0


@step
def _wait_for_cores(t: Tables, s: DecoderState, x: Lanes, row: int, pool: int, holders: int) -> None:
    """Put the start off past each holder that, with those that end no sooner, leaves too little of the pool."""
    size, gap, cost, nothing = np.float32(t.pool_size[pool]), np.float32(t.gap), np.float32(x.queue_cost), np.float32(0)
    for i in range(holders):
        last = x.holders[i]
        for lane in range(len(x.weight)):
            x.scratch[LOAD, lane] = x.demand[row, pool, lane]
        for j in range(holders):
            other, held = x.holders[j], s.chosen[x.holders[j]]
            for lane in range(len(x.weight)):
                units = x.demand[held, pool, lane]
                x.scratch[LOAD, lane] += units if x.finish[other, lane] >= x.finish[last, lane] else nothing
        for lane in range(len(x.weight)):
            freed, start = x.finish[last, lane] - gap, x.scratch[START, lane]
            x.scratch[START, lane] = freed + cost if (x.scratch[LOAD, lane] > size) & (freed > start) else start


@step
def _time_op(t: Tables, g: Genome, s: DecoderState, a: AnnealerState, x: Lanes, known: int, index: int) -> int:
    """Fill in the finishes of the op at this index of `by_start`. Return the work done."""
    op = x.by_start[index]
    row, previous, work = s.chosen[op], s.previous[op], 4
    for lane in range(len(x.weight)):
        x.scratch[START, lane] = x.finish[previous, lane]
    if t.awaited[op] >= 0 or t.launch_lag[op]:
        _raise_start(x, t.awaited[op], t.launch_lag[op])
    for i in range(s.wait_count[op]):
        _raise_start(x, s.waits[op, i], t.latency)
    if s.wait_count[op]:
        toll = np.float32(t.wait * s.wait_count[op])
        for lane in range(len(x.weight)):
            x.scratch[START, lane] += toll
    for pool in range(len(t.pool_size) if t.capacity != STRICT else 0):
        if t.demand[row, pool]:
            holders = _collect_holders(t, g, s, x, known, index, pool)
            _wait_for_cores(t, s, x, row, pool, holders)
            work += 2 + holders * holders // 2
    beyond = np.float32(a.beyond[op])
    for lane in range(len(x.weight)):
        x.finish[op, lane] = x.scratch[START, lane] + x.duration[row, lane]
    for lane in range(len(x.weight)):
        x.longest[index + 1, lane] = max(x.longest[index, lane], x.finish[op, lane] + beyond * x.scale[lane])
    return work


@step
def _time_window(t: Tables, g: Genome, s: DecoderState, a: AnnealerState, x: Lanes, known: int, horizon: int) -> int:
    """Time the ops from `known` up to `horizon`, but for a beginning that is as it was last time. Return the work."""
    for position in range(known, horizon):
        op, at = g.order[position], position
        while at > known and s.start[x.by_start[at - 1]] > s.start[op]:
            x.by_start[at], at = x.by_start[at - 1], at - 1
        x.by_start[at] = op
    work, differs = (horizon - known) // 2, False
    for index in range(known, horizon):
        op = x.by_start[index]
        stamp = (s.chosen[op] * 1_000_003 + s.previous[op]) * 1_000_003 + s.start[op]
        for i in range(s.wait_count[op]):
            stamp = stamp * 1_000_003 + s.waits[op, i] + 1
        differs |= stamp != x.stamp[index]
        if differs:
            x.stamp[index] = stamp
            work += _time_op(t, g, s, a, x, known, index)
    return work


@step
def _surcharge(g: Genome, a: AnnealerState, x: Lanes, p: Settings, horizon: int) -> float:
    """How much the energy rises if its times are the lanes' means in place of the decoder's."""
    margin = min(p.margin, horizon)
    for lane in range(len(x.weight)):
        x.scratch[LOAD, lane] = 0
    for position in range(horizon - margin, horizon):
        op = g.order[position]
        for lane in range(len(x.weight)):
            x.scratch[LOAD, lane] += x.finish[op, lane]
    longest, pace = 0.0, 0.0
    for lane in range(len(x.weight)):
        longest += float(x.weight[lane]) * (x.longest[horizon, lane] - a.totals[horizon, 0])
        pace += float(x.weight[lane]) * (x.scratch[LOAD, lane] - (a.totals[horizon, 1] - a.totals[horizon - margin, 1]))
    if horizon == len(g.order):
        return longest + 0.1 * pace / margin
    return (1 - p.finish_weight) * longest + p.finish_weight * pace / margin


@kernel
def _judge(
    t: Tables, g: Genome, s: DecoderState, a: AnnealerState, x: Lanes, p: Settings, known: int, horizon: int
) -> tuple[float, int]:
    """The surcharge of the decoded window, and the work done. It is a kernel so that it is compiled only once."""
    work = _time_window(t, g, s, a, x, known, horizon)
    return _surcharge(g, a, x, p, horizon), work


@kernel
def anneal_lanes(t: Tables, g: Genome, s: DecoderState, a: AnnealerState, x: Lanes, p: Settings, first: int) -> int:
    """Improve the window that starts at `first`, with those before it done. Return the work."""
    last = min(len(g.order), first + p.window)
    limit = min(len(g.order), last + p.reach)
    horizon, known = min(len(g.order), limit + p.margin), max(0, first - p.margin)
    price_beyond(t, g, a, known, horizon)
    a.totals[known, 0], x.stamp[known] = 0, -1
    for lane in range(len(x.weight)):
        x.longest[known, lane] = 0
    work = decode(t, g, s, first, horizon)
    price, stale = energy(t, g, s, a, p, known, horizon), horizon
    surcharge, _ = _judge(t, g, s, a, x, p, known, horizon)
    for sweep in range(p.rounds):
        temperature = p.temperature * (1 - (sweep + 1) / p.rounds)
        for position in range(last - 1, first - 1, -1):
            stop = min(limit, position + 2 + draw(a.rng, 1 + draw(a.rng, p.reach)))
            stale = min(stale, position)
            work += 4 + decode(t, g, s, stale, position)
            save(g, a.undo, position, stop)
            if mutate(t, g, s, a.undo, position, stop, a.rng):
                work += decode(t, g, s, position, horizon)
                trial, most = energy(t, g, s, a, p, stale, horizon), price + temperature * draw_exponential(a.rng)
                if trial <= most + x.slack:
                    extra, steps = _judge(t, g, s, a, x, p, known, horizon)
                    work += steps
                    if trial + extra <= most + surcharge:
                        price, surcharge, stale = trial, extra, horizon
                        continue
                stale = position
            restore(g, a.undo, position, stop)
    work += decode(t, g, s, stale, horizon)
    for position in range(first, last):
        add_to_totals(s, a, position, g.order[position])
    return work + _judge(t, g, s, a, x, p, known, horizon)[1]
