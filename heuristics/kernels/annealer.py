"""Simulated annealing on a window that slides along the order, so that a move costs the same on any graph.

A move is decoded only up to a *horizon* a little past the window. What lies beyond is priced by the longest paths
of the schedule as it was when the pass began. Where the horizon is the end of the graph, the price is exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import DecoderState, Genome, Ints, Tables, flattened
from streamplan.heuristics.kernels.decoder import decode, makespan, slowdown_ns
from streamplan.heuristics.kernels.moves import draw, draw_exponential, mutate, new_rng, restore, save
from streamplan.models.hardware import SLOWDOWN_SCALE


class Settings(NamedTuple):
    """The settings of one pass over the order. Lengths are in positions."""

    window: int
    reach: int
    """The longest stretch that a move changes."""
    margin: int
    """Ops before the horizon that no move touches."""
    rounds: int
    """Moves tried at each position."""
    temperature: float
    """In ns. It falls to 0 over each window's rounds."""
    finish_weight: float
    """The weight of the margin's mean finish beside the longest path: it leads the search across plateaus."""
    event_price: float
    excess_price: float
    """For each event over `max_events`."""


class AnnealerState(NamedTuple):
    """The annealer's arrays: its undo log, its estimates beyond the horizon, and the best genome."""

    after_at: Ints
    after: Ints
    rng: Ints
    undo: Ints
    rest: Ints
    """[op]: the longest path from its start to the end, in the old schedule."""
    old_previous: Ints
    old_waits: Ints
    """[position]: the old schedule's events from there on."""
    beyond: Ints
    """[op]: the longest path from its finish to the end that goes straight over the horizon."""
    totals: Ints
    """[position]: of the ops before it, (the longest path over the horizon, the sum of finishes, the events, the
    sum of durations, the breach of constraints)."""
    best: Ints
    """The best whole genome met, in the form of `undo`."""
    best_value: Ints
    """Its makespan and its events."""


def new_annealer_state(after: Sequence[Sequence[int]], seed: int) -> AnnealerState:
    size, rows = len(after), len(after) + 1
    shapes = (size, 4), rows, size, rows, size, (rows, 5), (size, 4), 2
    return AnnealerState(*flattened(after), new_rng(seed), *(np.zeros(shape, np.int64) for shape in shapes))


@kernel
def look_ahead(t: Tables, g: Genome, s: DecoderState, a: AnnealerState) -> None:
    """Record each op's longest path to the end of a fully decoded schedule."""
    for op in range(len(g.order)):
        a.rest[op] = 0
    for position in range(len(g.order) - 1, -1, -1):
        op = g.order[position]
        a.rest[op] += s.finish[op] - s.start[op]
        a.old_previous[op], a.old_waits[position] = s.previous[op], a.old_waits[position + 1] + s.wait_count[op]
        through = a.rest[op] + t.wait * s.wait_count[op]
        a.rest[s.previous[op]] = max(a.rest[s.previous[op]], through)
        for i in range(s.wait_count[op]):
            a.rest[s.waits[op, i]] = max(a.rest[s.waits[op, i]], through + t.latency)


@step
def price_beyond(t: Tables, g: Genome, a: AnnealerState, begin: int, horizon: int) -> None:
    """Estimate, for each op before the horizon, its longest path to the end that goes straight over the horizon."""
    for position in range(begin, horizon):
        op = g.order[position]
        a.beyond[op] = 0
        for at in range(a.after_at[op], a.after_at[op + 1]):
            if g.position[a.after[at]] >= horizon:
                lag = 0 if a.old_previous[a.after[at]] == op else t.latency + t.wait
                a.beyond[op] = max(a.beyond[op], min(a.rest[a.after[at]] + lag, a.rest[op]))
    for position in range(horizon, min(len(g.order), horizon + 64)):
        op = a.old_previous[g.order[position]]
        if op >= 0 and begin <= g.position[op] < horizon:
            a.beyond[op] = max(a.beyond[op], a.rest[g.order[position]])


@step
def add_to_totals(s: DecoderState, a: AnnealerState, position: int, op: int) -> None:
    a.totals[position + 1, 1] = a.totals[position, 1] + s.finish[op]
    a.totals[position + 1, 2] = a.totals[position, 2] + s.wait_count[op]
    a.totals[position + 1, 3] = a.totals[position, 3] + s.finish[op] - s.start[op]
    a.totals[position + 1, 4] = a.totals[position, 4] + s.breach[op]


@step
def energy(t: Tables, g: Genome, s: DecoderState, a: AnnealerState, p: Settings, begin: int, horizon: int) -> float:
    """The annealing energy of the decoded genome. Only the positions from `begin` on have changed.

    With a slow-down s, a device that is never idle takes (1 - s) x its own makespan + s x all durations. So where the
    window does not see the whole graph, durations have the price s / (1 - s).
    """
    for position in range(begin, horizon):
        op = g.order[position]
        a.totals[position + 1, 0] = max(a.totals[position, 0], s.finish[op] + a.beyond[op])
        add_to_totals(s, a, position, op)
    events = a.totals[horizon, 2] + a.old_waits[horizon]
    margin = min(p.margin, horizon)
    pace = (a.totals[horizon, 1] - a.totals[horizon - margin, 1]) / margin
    price = p.event_price * events + p.excess_price * max(0, events - t.max_events) + 2.0 * a.totals[horizon, 4]
    is_whole = len(g.order) <= p.window + p.reach + p.margin
    if t.slowdown and not is_whole:
        price += t.slowdown / max(SLOWDOWN_SCALE / 10, SLOWDOWN_SCALE - t.slowdown) * a.totals[horizon, 3]
    if horizon < len(g.order):
        return float(price + (1 - p.finish_weight) * a.totals[horizon, 0] + p.finish_weight * pace)
    value = makespan(t, s) + (slowdown_ns(t, s) if t.slowdown and is_whole else 0)
    if events <= t.max_events and not a.totals[horizon, 4] and (value, events) < (a.best_value[0], a.best_value[1]):
        a.best_value[0], a.best_value[1] = value, events
        save(g, a.best, 0, horizon)
    return float(price + value + 0.1 * pace)


@kernel
def anneal(t: Tables, g: Genome, s: DecoderState, a: AnnealerState, p: Settings, begin: int, end: int) -> int:
    """Improve the windows that start from `begin` up to `end`. Return the work done."""
    size, work = len(g.order), 0
    for first in range(begin, end, p.window):
        last = min(size, first + p.window)
        limit = min(size, last + p.reach)
        horizon = min(size, limit + p.margin)
        known = max(0, first - p.margin)
        price_beyond(t, g, a, known, horizon)
        a.totals[known, 0] = 0
        work += decode(t, g, s, first, horizon)
        price, stale = energy(t, g, s, a, p, known, horizon), horizon
        for sweep in range(p.rounds):
            temperature = p.temperature * (1 - (sweep + 1) / p.rounds)
            # Going backwards, a refused move leaves wrong only what the next move decodes again anyway.
            for position in range(last - 1, first - 1, -1):
                stop = min(limit, position + 2 + draw(a.rng, 1 + draw(a.rng, p.reach)))
                stale = min(stale, position)
                work += 4 + decode(t, g, s, stale, position)
                save(g, a.undo, position, stop)
                if mutate(t, g, s, a.undo, position, stop, a.rng):
                    work += decode(t, g, s, position, horizon)
                    trial = energy(t, g, s, a, p, stale, horizon)
                    if trial <= price + temperature * draw_exponential(a.rng):
                        price, stale = trial, horizon
                        continue
                    stale = position
                restore(g, a.undo, position, stop)
        work += decode(t, g, s, stale, last)
        for position in range(first, last):
            add_to_totals(s, a, position, g.order[position])
    return work
