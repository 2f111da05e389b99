"""Simulated annealing over stream ids and ways alone, for runtimes that derive order and events themselves."""

import math
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables
from streamplan.heuristics.kernels.moves import draw
from streamplan.heuristics.kernels.queueing import Run, run


class FixedNotes(NamedTuple):
    rng: Ints
    served: Ints
    """[op, stream]: whether a consumer there has been seen."""
    taken: Ints
    """[stream]: the last op that was given a wait on it."""
    kept: Ints
    """[op]: the (stream, way) that stand."""
    best: Ints
    best_score: Ints
    """(events over `max_events`, makespan, events)"""


def new_fixed_notes(size: int, streams: int, seed: int) -> FixedNotes:
    arrays = (np.zeros(shape, np.int64) for shape in ((size, streams), streams, (size, 2), (size, 2), 3))
    notes = FixedNotes(np.random.default_rng(seed).integers(2**62, size=1), *arrays)
    notes.best_score[:] = NEVER
    return notes


@step
def _derive_events(t: Tables, r: Run, n: FixedNotes) -> int:
    count = 0
    for stream in range(len(n.taken)):
        n.taken[stream] = -1
    for op in range(len(r.order)):
        own = r.stream[op]
        for stream in range(len(n.taken)):
            n.served[op, stream] = stream == own
        for at in range(t.before_at[op + 1] - 1, t.before_at[op] - 1, -1):
            other = t.before[at]
            if not n.served[other, own]:
                n.served[other, own] = True
                if n.taken[r.stream[other]] != op:
                    n.taken[r.stream[other]], r.waits[count] = op, other
                    count += 1
        r.waits_at[op + 1] = count
    return count


@step
def _price(t: Tables, r: Run, n: FixedNotes, excess_price: float) -> float:
    events = _derive_events(t, r, n)
    score, finishes = (max(0, events - t.max_events), run(t, r), events), 0.0
    is_best = score < (n.best_score[0], n.best_score[1], n.best_score[2])
    for op in range(len(r.order)):
        finishes += r.finish[op]
        if is_best:
            n.best[op, 0], n.best[op, 1] = r.stream[op], r.mode[op]
    if is_best:
        n.best_score[0], n.best_score[1], n.best_score[2] = score
    return excess_price * score[0] + score[1] + 0.3 * finishes / len(r.order)


@step
def _continues(t: Tables, r: Run, op: int) -> bool:
    """Whether the op needs the one listed before it, and shares its stream."""
    if not 0 < op < len(r.order) or t.before_at[op] == t.before_at[op + 1]:
        return False
    return bool(t.before[t.before_at[op + 1] - 1] == op - 1 and r.stream[op] == r.stream[op - 1])


@step
def _mutate(t: Tables, r: Run, rng: Ints) -> None:
    size, kind = len(r.order), draw(rng, 10 if len(t.duration) > len(r.order) else 8)
    begin = draw(rng, size)
    end = begin + 1
    if kind >= 8:
        mode = draw(rng, t.mode_at[end] - t.mode_at[begin])
        for op in range(begin, min(size, end + draw(rng, 1 + draw(rng, 8)))):
            r.mode[op] = min(mode, t.mode_at[op + 1] - t.mode_at[op] - 1)
        return
    if draw(rng, 3):
        while _continues(t, r, begin):
            begin -= 1
    if draw(rng, 3):
        while _continues(t, r, end):
            end += 1
    if kind >= 5:
        end = min(size, end + draw(rng, 4 << draw(rng, 10)))
    old = r.stream[begin]
    new = (old + 1 + draw(rng, len(r.head) - 1)) % len(r.head)
    for op in range(begin, end):
        if t.label[op] < 0 and r.stream[op] in (old, new):
            r.stream[op] = old + new - r.stream[op]


@kernel
def anneal_fixed(t: Tables, r: Run, n: FixedNotes, moves: int, temperature: float, excess_price: float) -> None:
    """Price the run's streams and ways, then try that many changes. The best met is left in the notes."""
    price = math.inf
    for move in range(moves + 1):
        if move:
            _mutate(t, r, n.rng)
        trial = _price(t, r, n, excess_price)
        accept = trial <= price - temperature * math.log((1 + draw(n.rng, 1 << 30)) / (1 << 30))
        price = trial if accept else price
        for op in range(len(r.order)):
            if accept:
                n.kept[op, 0], n.kept[op, 1] = r.stream[op], r.mode[op]
            else:
                r.stream[op], r.mode[op] = n.kept[op, 0], n.kept[op, 1]
