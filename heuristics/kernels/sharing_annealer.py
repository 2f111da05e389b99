"""Simulated annealing over streams, order, modes and blockers, where ops may share pools.

An op that starts on the cores left free changes the times of ops that began before it, so each move is simulated whole.
"""

import math
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables, zeros
from streamplan.heuristics.kernels.moves import draw, draw_exponential, new_rng
from streamplan.heuristics.kernels.queueing import QueueState
from streamplan.heuristics.kernels.sharing import simulate_sharing

ORDER, STREAM, MODE, BLOCKER = range(4)
"""The rows of a set of genes. A blocker is one more op to wait for, earlier in the order; or -1."""


class SharingAnnealerState(NamedTuple):
    rng: Ints
    genes: Ints
    kept: Ints
    """The accepted genes."""
    best: Ints
    best_score: Ints
    """(events over `max_events`, makespan, events)"""
    position: Ints
    clock: Ints
    """[op, stream]: the position of the last op there that this one is, or follows. The last row is for no op."""
    records: Ints
    """[op, stream]: the op there that this one waits for, or -1."""


def new_sharing_annealer_state(size: int, streams: int, seed: int) -> SharingAnnealerState:
    genes = zeros(4, size), zeros(4, size), zeros(4, size)
    tables = zeros(size), zeros(size + 1, streams) - 1, zeros(size, streams)
    return SharingAnnealerState(new_rng(seed), *genes, np.full(3, NEVER, np.int64), *tables)


@step
def _need(q: QueueState, a: SharingAnnealerState, op: int, other: int) -> bool:
    """Make `other` the op's record on its stream, unless the op follows it already. Return whether it did."""
    stream = q.stream[other]
    if a.position[other] <= a.clock[op, stream]:
        return False
    a.records[op, stream] = other
    for known in range(len(q.head)):
        if a.clock[other, known] >= a.clock[op, known] and known != stream:
            a.records[op, known] = -1  # `other` follows that record.
        a.clock[op, known] = max(a.clock[op, known], a.clock[other, known])
    return True


@step
def derive_events(t: Tables, q: QueueState, a: SharingAnnealerState) -> int:
    """Copy the genes into the schedule, with the events that data and blockers need and no implied one. Count them."""
    for op in range(len(q.order)):
        q.order[op], q.stream[op], q.mode[op] = a.genes[ORDER, op], a.genes[STREAM, op], a.genes[MODE, op]
        a.position[q.order[op]] = op
    for stream in range(len(q.head)):
        q.tail[stream] = -1
    for op in q.order:
        own, blocker, waits = q.stream[op], a.genes[BLOCKER, op], False
        for stream in range(len(q.head)):
            a.clock[op, stream], a.records[op, stream] = a.clock[q.tail[own], stream], -1
        for at in range(t.before_at[op + 1] - 1, t.before_at[op] - 1, -1):
            waits |= _need(q, a, op, t.before[at])
        if blocker >= 0 and a.position[blocker] < a.position[op] and _need(q, a, op, blocker):
            waits = True
        else:
            a.genes[BLOCKER, op] = -1
        a.clock[op, own], q.tail[own], q.waits_at[op + 1] = a.position[op], op, waits
    return _list_waits(q, a)


@step
def _list_waits(q: QueueState, a: SharingAnnealerState) -> int:
    """Flatten the records. Until then `q.waits_at[op + 1]` says whether the op has any."""
    count = 0
    for op in range(len(q.order)):
        for stream in range(len(q.head) if q.waits_at[op + 1] else 0):
            q.waits[count] = a.records[op, stream]
            count += a.records[op, stream] >= 0
        q.waits_at[op + 1] = count
    return count


@step
def _copy(source: Ints, target: Ints) -> None:
    for row in range(source.shape[0]):
        for op in range(source.shape[1]):
            target[row, op] = source[row, op]


@step
def _price(t: Tables, q: QueueState, a: SharingAnnealerState, excess_price: float) -> float:
    """The annealing energy of the present genes. A new best is saved."""
    events = derive_events(t, q, a)
    score, finishes = (max(0, events - t.max_events), simulate_sharing(t, q), events), 0.0
    if score[1] == NEVER:
        return math.inf
    if score < (a.best_score[0], a.best_score[1], a.best_score[2]):
        a.best_score[0], a.best_score[1], a.best_score[2] = score
        _copy(a.genes, a.best)
    for op in range(len(q.order)):
        finishes += q.finish[op]
    return excess_price * score[0] + score[1] + 0.3 * finishes / len(q.order)


@step
def _feeds(t: Tables, first: int, second: int) -> bool:
    found = False
    for at in range(t.before_at[second], t.before_at[second + 1]):
        found |= t.before[at] == first
    return found


@step
def _shift(t: Tables, a: SharingAnnealerState, position: int) -> None:
    """Move an op past the op before or after it on its stream, as far as its edges allow."""
    op, way = a.genes[ORDER, position], 2 * draw(a.rng, 2) - 1
    while 0 <= position + way < len(a.position):
        other = a.genes[ORDER, position + way]
        if _feeds(t, min(op, other), max(op, other)):
            return
        a.genes[ORDER, position], a.genes[ORDER, position + way] = other, op
        position += way
        if a.genes[STREAM, other] == a.genes[STREAM, op]:
            return


@step
def _move_chain(t: Tables, a: SharingAnnealerState, position: int, new: int) -> None:
    """Move an op to another stream, and mostly the ops that it leads to, or comes from, on its own."""
    op, way, whole = a.genes[ORDER, position], 2 * draw(a.rng, 2) - 1, draw(a.rng, 4)
    old = a.genes[STREAM, op]
    while 0 <= position < len(a.position):
        other = a.genes[ORDER, position]
        if a.genes[STREAM, other] == old:
            if t.label[other] >= 0 or not (other == op or (whole and _feeds(t, min(op, other), max(op, other)))):
                return
            op, a.genes[STREAM, other] = other, new
        position += way


@step
def _swap_streams(t: Tables, a: SharingAnnealerState, position: int, new: int) -> None:
    """Exchange two streams' ops within a stretch of the order."""
    old = a.genes[STREAM, a.genes[ORDER, position]]
    for at in range(position, min(len(a.position), position + 1 + draw(a.rng, 4 << draw(a.rng, 10)))):
        op = a.genes[ORDER, at]
        if t.label[op] < 0 and a.genes[STREAM, op] in (old, new):
            a.genes[STREAM, op] = old + new - a.genes[STREAM, op]


@step
def mutate_genes(t: Tables, a: SharingAnnealerState, streams: int) -> None:
    position, kind = draw(a.rng, len(a.position)), draw(a.rng, 13 if len(t.duration) > len(a.position) else 10)
    op = a.genes[ORDER, position]
    new = (a.genes[STREAM, op] + 1 + draw(a.rng, streams - 1)) % streams
    if kind < 4:
        _move_chain(t, a, position, new)
    elif kind < 7:
        _swap_streams(t, a, position, new)
    elif kind < 9:
        _shift(t, a, position)
    elif kind > 9:
        a.genes[MODE, op] = draw(a.rng, t.mode_at[op + 1] - t.mode_at[op])
    elif a.genes[BLOCKER, op] >= 0:
        a.genes[BLOCKER, op] = -1
    else:
        a.genes[BLOCKER, op] = a.genes[ORDER, max(0, position - 1 - draw(a.rng, 2 * streams))]


@kernel
def anneal_sharing(
    t: Tables, q: QueueState, a: SharingAnnealerState, moves: int, temperature: float, excess_price: float
) -> None:
    """Score the given genes, then try that many moves. The accepted genes are left in `a.genes`, and timed in `q`."""
    price = math.inf
    for move in range(moves + 1 + (moves > 0)):
        if 0 < move <= moves:
            mutate_genes(t, a, len(q.head))
        trial = _price(t, q, a, excess_price)
        if trial <= price + temperature * draw_exponential(a.rng):
            price = trial
            _copy(a.genes, a.kept)
        else:
            _copy(a.kept, a.genes)
