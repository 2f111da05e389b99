"""Anneals the order of the ops and the devices of the units for the makespan."""

import math

from streamplan.heuristics.compiled import kernel
from streamplan.heuristics.kernels.arrays import NEVER, Ints
from streamplan.heuristics.kernels.moves import draw, draw_exponential, shift
from streamplan.heuristics.mapping.placing.arrays import MappingTimes, OpGraph, Units
from streamplan.heuristics.mapping.placing.links import Links
from streamplan.heuristics.mapping.placing.moves import propose, reach
from streamplan.heuristics.mapping.placing.state import BEST, MOVED, VALUE, MappingState, overflow, put, take_back
from streamplan.heuristics.mapping.placing.timeline import lateness, makespan


# Kept whole: a compiled loop that inlines `makespan` once, which keeps compilation short.
@kernel
def anneal_latency(  # noqa: C901
    g: OpGraph,
    u: Units,
    links: Links,
    s: MappingState,
    times: MappingTimes,
    saved: Ints,
    best_device: Ints,
    best_order: Ints,
    moves: int,
    temperature_ns: float,
    finish_weight: float,
) -> None:
    """Try that many moves, and keep the best mapping in `best_device` and `best_order`.

    The energy is the makespan plus `finish_weight` times the mean finish, which gives the plateaus a slope. The first
    and the last turn change nothing: they score the state, so that `times` is left true.
    """
    size, energy = len(s.order), math.inf
    for turn in range(moves + 2 if moves else 1):
        s.counters[MOVED], begin, end, limit = 0, 0, 0, math.inf
        if 0 < turn <= moves:
            position, kind = draw(s.rng, size), draw(s.rng, 8)
            if kind > 1:
                propose(u, s, position, min(size, 64))
                for at in range(s.counters[MOVED]):
                    unit, device = s.log[at, 0], s.log[at, 1]
                    s.log[at, 1] = s.device[unit]
                    put(u, s, unit, device)
            if kind < 5:
                delay, span = draw(s.rng, 2) == 0, reach(s.rng, min(size, 256))
                begin = position if delay else max(0, position - span)
                end = min(size, position + span + 1) if delay else position + 1
                for position in range(begin, end):
                    saved[position, 0] = s.order[position]
                shift(g.before_at, g.before, s.order, s.position, saved, begin, end, delay)
            limit = energy + temperature_ns * draw_exponential(s.rng)
        value_ns, mean_ns = (NEVER, 0.0) if overflow(u, s) else makespan(g, u, links, s, times, limit)
        if value_ns < NEVER:
            value_ns += lateness(g, times)
        if value_ns < s.counters[BEST]:
            s.counters[BEST], limit = value_ns, math.inf
            for op in range(size):
                best_order[op], best_device[u.of[op]] = s.order[op], s.device[u.of[op]]
        if value_ns + finish_weight * mean_ns <= limit:
            s.counters[VALUE], energy = value_ns, value_ns + finish_weight * mean_ns
        else:
            take_back(u, s, 0)
            for position in range(begin, end):
                s.order[position], s.position[saved[position, 0]] = saved[position, 0], position
