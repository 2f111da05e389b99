"""The random changes that the searches try."""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.kernels.moves import draw
from streamplan.heuristics.mapping.placing.arrays import Units
from streamplan.heuristics.mapping.placing.state import MOVED, STAMP, MappingState


@step
def reach(rng: Ints, most: int) -> int:
    """Draw a length from 1 to `most`, with every order of magnitude about as likely."""
    bits = 1
    while most >> bits:
        bits += 1
    return 1 + draw(rng, min(most, 2 << draw(rng, bits)))


@step
def _add(u: Units, s: MappingState, unit: int, device: int) -> None:
    if s.mark[unit] != s.counters[STAMP] and u.allowed[unit, device]:
        s.mark[unit] = s.counters[STAMP]
        s.log[s.counters[MOVED], 0], s.log[s.counters[MOVED], 1] = unit, device
        s.counters[MOVED] += 1


@step
def _neighbour(u: Units, s: MappingState, unit: int) -> int:
    count = u.near_at[unit + 1] - u.near_at[unit]
    return int(u.near[u.near_at[unit] + draw(s.rng, count)]) if count else unit


@step
def _add_cluster(u: Units, s: MappingState, unit: int, device: int, size: int) -> None:
    """Grow a connected set within the unit's device: a ball, or a chain."""
    first, home, chain = s.counters[MOVED], s.device[unit], draw(s.rng, 3) == 0
    _add(u, s, unit, device)
    at = first
    while at < s.counters[MOVED] < first + size:
        begin, end = u.near_at[s.log[at, 0]], u.near_at[s.log[at, 0] + 1]
        offset, had = draw(s.rng, end - begin), s.counters[MOVED]
        for turn in range(min(end - begin, 64)):
            other = u.near[begin + (offset + turn) % (end - begin)]
            if s.device[other] == home:
                _add(u, s, other, device)
                if s.counters[MOVED] >= (had + 1 if chain else first + size):
                    break
        at += 1


@step
def propose(u: Units, s: MappingState, position: int, widest: int) -> None:
    """Log (unit, new device) for a change round that place in the order, of up to about `widest` units.

    It is a cluster, an exchange of two clusters, or a stretch of the order in which one device gives its units to
    another, or two trade theirs.
    """
    s.counters[STAMP] += 1
    s.counters[MOVED] = 0
    size, unit = len(s.order), u.of[s.order[position]]
    home, kind = s.device[unit], draw(s.rng, 16)
    away = s.device[_neighbour(u, s, unit)]
    if away == home or draw(s.rng, 4) == 0:
        away = (home + 1 + draw(s.rng, len(u.room_bytes) - 1)) % len(u.room_bytes)
    if kind < 3:
        direction = 2 * draw(s.rng, 2) - 1
        for turn in range(1 + reach(s.rng, min(size, 4 * widest))):
            if not 0 <= position + direction * turn < size:
                break
            other = u.of[s.order[position + direction * turn]]
            if s.device[other] == home or (kind > 0 and s.device[other] == away):
                _add(u, s, other, home + away - s.device[other])
        return
    for _ in range(1 if kind < 9 else 2):
        _add_cluster(u, s, unit, away, 1 if draw(s.rng, 2) else reach(s.rng, widest))
        span, partner = reach(s.rng, size), -1
        for _ in range(0 if kind < 9 else 16):
            at = position + draw(s.rng, 2 * span + 1) - span
            if 0 <= at < size and s.device[u.of[s.order[at]]] == away:
                partner = u.of[s.order[at]]
                break
        if partner < 0:
            return
        unit, away = partner, home if kind < 15 else draw(s.rng, len(u.room_bytes))
