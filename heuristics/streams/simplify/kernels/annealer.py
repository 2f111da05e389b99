"""Anneals one window of the order, for the least of makespan plus a price on each event.

The ops before the window are settled. Those beyond its end, the *horizon*, keep their old streams, and are priced by
the old schedule's longest paths and by the events that the edges into them will need.
"""

import math
from typing import NamedTuple

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.kernels.moves import draw, draw_exponential
from streamplan.heuristics.streams.simplify.kernels.moves import mutate
from streamplan.heuristics.streams.simplify.kernels.runner import run_window
from streamplan.heuristics.streams.simplify.kernels.state import TAIL, Genes, Ops, Run


class Settings(NamedTuple):
    """Prices, the temperature and the softness are in ns."""

    moves: int
    temperature: float
    """It falls to 0 over the moves."""
    event_price: float
    limit_price: float
    softness: float
    """A stream that ends this much before the longest path has 1/e of its weight, as more delays will come."""
    pace_weight: float
    """Of the window's mean finish, which leads the search across plateaus."""


class Window(NamedTuple):
    rng: Ints
    kept: Ints
    best: Ints
    """[position]: the accepted and the best genes, as (op, stream, mode, hold, scratch)."""
    carriers: Ints
    """The same two of `Genes.carrier`."""
    rest: Ints
    """[old stream]: the longest path from the start of its first op beyond the horizon."""
    crossing: Ints
    """The edges over the horizon, as (op, old stream of its successor, the longest path from that one's start)."""
    longest: Ints
    owed: Ints
    """Scratch space, by old stream: its longest path, and a bit for each stream that it must wait for."""


@step
def _save(g: Genes, r: Run, w: Window, first: int, horizon: int, as_best: bool) -> None:
    """Keep the genes that were just run, in the order in which the ops started."""
    for position in range(first, horizon):
        op = r.started[position]
        w.kept[position, 0], w.kept[position, 1] = op, g.stream[op]
        w.kept[position, 2], w.kept[position, 3] = g.mode[op], g.hold[op]
        for field in range(4 * as_best):
            w.best[position, field] = w.kept[position, field]
    for old in range(len(g.carrier)):
        w.carriers[0, old] = w.carriers[int(as_best), old] = g.carrier[old]


@step
def _restore(g: Genes, w: Window, first: int, horizon: int, from_best: bool) -> None:
    saved = w.best if from_best else w.kept
    for position in range(first, horizon):
        op = saved[position, 0]
        g.order[position], g.position[op] = op, position
        g.stream[op], g.mode[op], g.hold[op] = saved[position, 1], saved[position, 2], saved[position, 3]
    for old in range(len(g.carrier)):
        g.carrier[old] = w.carriers[int(from_best), old]


@step
def _energy(t: Ops, g: Genes, r: Run, w: Window, p: Settings, first: int, horizon: int) -> float:
    events, limits, finishes, longest = 0, 0, 0, 0
    for position in range(first, horizon):
        op = g.order[position]
        events, limits = events + r.wait_count[op], limits + (r.row[op] > t.mode_at[op])
        finishes += r.finish[op]
    for old in range(len(g.carrier)):
        w.longest[old], w.owed[old] = r.finish[r.streams[TAIL, g.carrier[old]]] + w.rest[old], 0
    for at in range(len(w.crossing)):
        op, old, path = w.crossing[at, 0], w.crossing[at, 1], w.crossing[at, 2]
        if r.clock[r.streams[TAIL, g.carrier[old]], g.stream[op]] < r.rank[op]:
            events += 1 - (w.owed[old] >> g.stream[op] & 1)
            w.owed[old] |= 1 << g.stream[op]
            w.longest[old] = max(w.longest[old], r.finish[op] + t.latency + t.wait + path)
    for old in range(len(g.carrier)):
        longest = max(longest, w.longest[old])
    energy = longest + p.event_price * events + p.limit_price * limits + p.pace_weight * finishes / (horizon - first)
    if horizon == len(g.order):
        return energy
    weight = 0.0
    for old in range(len(g.carrier)):
        weight += math.exp((w.longest[old] - longest) / p.softness)
    return energy + p.softness * math.log(weight)


@kernel
def anneal_window(t: Ops, g: Genes, r: Run, w: Window, p: Settings, first: int, last: int, horizon: int) -> int:
    """Try moves that begin before the position `last`, and leave the best genes run. Return the steps taken."""
    energy, least, work = math.inf, math.inf, 0
    for move in range(p.moves + 2):
        if move:
            _restore(g, w, first, horizon, move > p.moves)
        if 0 < move <= p.moves and not mutate(t, g, w.kept, first + draw(w.rng, last - first), first, horizon, w.rng):
            continue
        steps = run_window(t, g, r, first, horizon, int(p.event_price))
        work += abs(steps) + 4
        if steps > 0 and move <= p.moves:
            trial = _energy(t, g, r, w, p, first, horizon)
            if trial <= energy + p.temperature * (1 - move / (p.moves + 1)) * draw_exponential(w.rng):
                _save(g, r, w, first, horizon, trial <= least)
                energy, least = trial, min(least, trial)
    return work
