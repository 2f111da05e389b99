"""The random changes that the annealer tries. Each touches only a stretch of the order."""

import math

import numpy as np

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import AUTO, DecoderState, Genome, Ints, Tables


def new_rng(seed: int) -> Ints:
    return np.random.default_rng(seed).integers(2**62, size=1)


@step
def draw(rng: Ints, below: int) -> int:
    """A random number from 0 up to `below`: the high bits of a 64-bit linear congruential generator."""
    rng[0] = np.uint64(rng[0]) * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int((((rng[0] >> 33) & 0x7FFFFFFF) * below) >> 31)


@step
def draw_exponential(rng: Ints) -> float:
    """A random number of mean 1. Times the temperature, it is how much worse a move may be and still be accepted."""
    return -math.log((1 + draw(rng, 1 << 30)) / (1 << 30))


@step
def save(g: Genome, undo: Ints, begin: int, end: int) -> None:
    for position in range(begin, end):
        op = g.order[position]
        undo[position, 0], undo[position, 1], undo[position, 2] = op, g.leader[op], g.mode[op]


@step
def restore(g: Genome, undo: Ints, begin: int, end: int) -> None:
    for position in range(begin, end):
        op = undo[position, 0]
        g.order[position], g.position[op], g.leader[op], g.mode[op] = op, position, undo[position, 1], undo[position, 2]


@step
def shift(
    before_at: Ints, before: Ints, order: Ints, position_of: Ints, undo: Ints, begin: int, end: int, delay: bool
) -> bool:
    """Move the stretch's first op to its end with its descendants, or its last to its front with its ancestors.

    The first column of `undo` holds the stretch as it was, and the last is scratch space. Say if any op moved.
    """
    for position in range(begin, end):
        undo[position, -1] = position == begin if delay else position != end - 1  # 1: in the later part
    for i in range(begin, end):
        position = i if delay else begin + end - 1 - i
        op = order[position]
        for at in range(before_at[op], before_at[op + 1]):
            other = position_of[before[at]]
            if other >= begin and undo[other, -1] > undo[position, -1]:
                undo[position if delay else other, -1] = delay
    to, moved = begin, False
    for part in range(2):
        for position in range(begin, end):
            if undo[position, -1] == part:
                op = undo[position, 0]
                order[to], position_of[op] = op, to
                to, moved = to + 1, moved or to != position
    return moved


@step
def _is_launchable(t: Tables, g: Genome, begin: int, end: int) -> bool:
    """Whether each op of the stretch comes after the op that the host waits for before it launches it."""
    for position in range(begin, end):
        awaited = t.awaited[g.order[position]]
        if awaited >= 0 and g.position[awaited] > position:
            return False
    return True


@step
def _leader_on(s: DecoderState, stream: int) -> int:
    return int(s.tail[stream]) if s.tail[stream] >= 0 else -2 - stream


@step
def _free(t: Tables, g: Genome, op: int, rng: Ints) -> None:
    """Let the op follow one of its predecessors, or the decoder's choice."""
    pick = draw(rng, t.before_at[op + 1] - t.before_at[op] + 1)
    g.leader[op] = t.before[t.before_at[op] + pick - 1] if pick else AUTO


@step
def _link_chain(t: Tables, g: Genome, undo: Ints, begin: int, end: int) -> None:
    """Make a path that starts with the stretch's first op follow it, so that they change streams together."""
    last = g.order[begin]
    for position in range(begin + 1, end):
        op = g.order[position]
        for at in range(t.before_at[op], t.before_at[op + 1]):
            if t.before[at] == last:
                g.leader[op], last = last, op
                break


@step
def _limit_cores(t: Tables, g: Genome, begin: int, end: int, rng: Ints) -> bool:
    """Give the first op another mode, and perhaps the stretch's other users of its pools too: sharing takes two."""
    op = g.order[begin]
    modes = t.mode_at[op + 1] - t.mode_at[op]
    if modes == 1:
        return False
    g.mode[op] = mode = (g.mode[op] + 1 + draw(rng, modes - 1)) % modes
    partners = draw(rng, 4)
    for position in range(begin + 1, end):
        other = g.order[position]
        if partners and t.pool_bits[t.mode_at[other]] & t.pool_bits[t.mode_at[op]]:
            g.mode[other] = min(mode, t.mode_at[other + 1] - t.mode_at[other] - 1)
            partners -= 1
    return True


@step
def _quickest_share(t: Tables, op: int, beside: int, parts: int) -> int:
    """The op's quickest mode within one of `parts` shares of what the row `beside` leaves, or of all for -1; else 0."""
    first, best = t.mode_at[op], -1
    for row in range(first, t.mode_at[op + 1]):
        fits = best < 0 or t.duration[row] < t.duration[best]
        for pool in range(len(t.pool_size)):
            fits = fits and t.demand[row, pool] * parts <= t.pool_size[pool] - t.demand[beside, pool] * (beside >= 0)
        if fits:
            best = row
    return int(max(0, best - first))


@step
def _split_cores(t: Tables, g: Genome, begin: int, end: int, rng: Ints) -> bool:
    """Give the first op all of its cores, an even share, a few more or fewer, or any. Its partners share the rest."""
    op = g.order[begin]
    modes, old = t.mode_at[op + 1] - t.mode_at[op], g.mode[op]
    kind, partners = draw(rng, 6), max(0, draw(rng, 6) - 2) + draw(rng, 2)
    if kind == 0:
        g.mode[op] = 0
    elif kind < 3:
        g.mode[op] = _quickest_share(t, op, -1, 1 + max(1, partners))
    elif kind < 5:
        g.mode[op] = min(modes - 1, max(0, old + (1 + draw(rng, 3)) * (1 if kind == 3 else -1)))
    else:
        g.mode[op] = draw(rng, modes)
    row, left, changed = t.mode_at[op] + g.mode[op], partners, g.mode[op] != old
    for position in range(begin + 1, end):
        other = g.order[position]
        if left and t.pool_bits[t.mode_at[other]] & t.pool_bits[row]:
            mode = _quickest_share(t, other, row, partners)
            g.mode[other], left, changed = mode, left - 1, changed or mode != g.mode[other]
    return bool(changed)


@step
def mutate(t: Tables, g: Genome, s: DecoderState, undo: Ints, begin: int, end: int, rng: Ints) -> bool:
    """Change the saved stretch, with the ops before it placed. Return False if there is nothing to try."""
    op, last = g.order[begin], g.order[end - 1]
    kind = draw(rng, 100 if len(t.duration) > len(g.order) else 75)
    if kind < 40:
        delay = kind < 20
        if not shift(t.before_at, t.before, g.order, g.position, undo, begin, end, delay):
            return False
        if not _is_launchable(t, g, begin, end):
            return False
        if draw(rng, 2):
            _free(t, g, op if delay else last, rng)
        return True
    if kind >= 75:
        return _split_cores(t, g, begin, end, rng) if t.any_split else _limit_cores(t, g, begin, end, rng)
    if t.label[op] >= 0:
        return False
    if kind < 52:
        _free(t, g, op, rng)
    else:
        g.leader[op] = _leader_on(s, draw(rng, len(s.tail)))
        if kind >= 68:
            _free(t, g, last, rng)
    if draw(rng, 3) == 0:
        _link_chain(t, g, undo, begin, end)
        return True
    return bool(g.leader[op] != undo[begin, 1])
