"""Simulated annealing over stream ids and modes alone, for runtimes that derive order and events themselves."""

import math
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables
from streamplan.heuristics.kernels.constraints import align_groups, fixed_order_breach
from streamplan.heuristics.kernels.moves import draw, draw_exponential, new_rng
from streamplan.heuristics.kernels.queueing import QueueState, simulate
from streamplan.heuristics.kernels.sharing import simulate_sharing


class FixedAnnealerState(NamedTuple):
    rng: Ints
    served: Ints
    """[op, stream]: whether a consumer there has been seen."""
    taken: Ints
    """[stream]: the last op that was given a wait on it."""
    kept: Ints
    """[op]: its accepted (stream, mode)."""
    best: Ints
    best_score: Ints
    """(events over `max_events` plus the breach of constraints, makespan, events)"""


def new_fixed_annealer_state(size: int, streams: int, seed: int) -> FixedAnnealerState:
    arrays = (np.zeros(shape, np.int64) for shape in ((size, streams), streams, (size, 2), (size, 2), 3))
    state = FixedAnnealerState(new_rng(seed), *arrays)
    state.best_score[:] = NEVER
    return state


@step
def derive_fixed_events(t: Tables, q: QueueState, a: FixedAnnealerState) -> int:
    """Fill in the events that a fixed-order runtime derives from the streams, and count them."""
    count = 0
    for stream in range(len(a.taken)):
        a.taken[stream] = -1
    for op in range(len(q.order)):
        own = q.stream[op]
        for stream in range(len(a.taken)):
            a.served[op, stream] = stream == own
        for at in range(t.before_at[op + 1] - 1, t.before_at[op] - 1, -1):
            other = t.before[at]
            if not a.served[other, own]:
                a.served[other, own] = True
                if a.taken[q.stream[other]] != op:
                    a.taken[q.stream[other]], q.waits[count] = op, other
                    count += 1
        q.waits_at[op + 1] = count
    return count


@step
def _price(t: Tables, q: QueueState, a: FixedAnnealerState, excess_price: float) -> float:
    """The annealing energy of the present streams and modes. A new best is saved."""
    if t.constrained:
        align_groups(t.constraints, q.stream, a.kept)
    events = derive_fixed_events(t, q, a)
    makespan = simulate_sharing(t, q) if t.shares else simulate(t, q)
    excess = max(0, events - t.max_events)
    breach = fixed_order_breach(t, q) if t.constrained else 0
    score, finishes = (excess + breach, makespan, events), 0.0
    is_best = score < (a.best_score[0], a.best_score[1], a.best_score[2])
    for op in range(len(q.order)):
        finishes += q.finish[op]
        if is_best:
            a.best[op, 0], a.best[op, 1] = q.stream[op], q.mode[op]
    if is_best:
        a.best_score[0], a.best_score[1], a.best_score[2] = score
    return excess_price * excess + 2.0 * breach + score[1] + 0.3 * finishes / len(q.order)


@step
def _continues(t: Tables, q: QueueState, op: int) -> bool:
    """Whether the op needs the one listed before it, and shares its stream."""
    if not 0 < op < len(q.order) or t.before_at[op] == t.before_at[op + 1]:
        return False
    return bool(t.before[t.before_at[op + 1] - 1] == op - 1 and q.stream[op] == q.stream[op - 1])


@step
def mutate_fixed(t: Tables, q: QueueState, rng: Ints) -> None:
    """Change the modes of a few ops, or swap two streams within a stretch of the order."""
    size, kind = len(q.order), draw(rng, 10 if len(t.duration) > len(q.order) else 8)
    begin = draw(rng, size)
    end = begin + 1
    if kind >= 8:
        mode = draw(rng, t.mode_at[end] - t.mode_at[begin])
        for op in range(begin, min(size, end + draw(rng, 1 + draw(rng, 8)))):
            q.mode[op] = min(mode, t.mode_at[op + 1] - t.mode_at[op] - 1)
        return
    if draw(rng, 3):
        while _continues(t, q, begin):
            begin -= 1
    if draw(rng, 3):
        while _continues(t, q, end):
            end += 1
    if kind >= 5:
        end = min(size, end + draw(rng, 4 << draw(rng, 10)))
    old = q.stream[begin]
    new = (old + 1 + draw(rng, len(q.head) - 1)) % len(q.head)
    for op in range(begin, end):
        if t.label[op] < 0 and q.stream[op] in (old, new):
            q.stream[op] = old + new - q.stream[op]


@kernel
def anneal_fixed(
    t: Tables, q: QueueState, a: FixedAnnealerState, moves: int, temperature: float, excess_price: float
) -> None:
    """Score the given streams and modes, then try that many moves. The best assignment is left in `a.best`."""
    price = math.inf
    for move in range(moves + 1):
        if move:
            mutate_fixed(t, q, a.rng)
        trial = _price(t, q, a, excess_price)
        accept = trial <= price + temperature * draw_exponential(a.rng)
        price = trial if accept else price
        for op in range(len(q.order)):
            if accept:
                a.kept[op, 0], a.kept[op, 1] = q.stream[op], q.mode[op]
            else:
                q.stream[op], q.mode[op] = a.kept[op, 0], a.kept[op, 1]
