"""The random changes that the search for few events tries, within a window of the order."""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.kernels.moves import draw, shift
from streamplan.heuristics.streams.simplify.kernels.state import Genes, Ops


@step
def _other_stream(t: Ops, g: Genes, op: int, horizon: int, rng: Ints) -> int:
    """The stream of one of the op's neighbours if that is another than its own, or else any other."""
    earlier, later = t.before_at[op + 1] - t.before_at[op], t.after_at[op + 1] - t.after_at[op]
    pick, stream = draw(rng, earlier + later + 1), g.stream[op]
    if pick < earlier:
        stream = g.stream[t.before[t.before_at[op] + pick]]
    elif pick < earlier + later:
        other = t.after[t.after_at[op] + pick - earlier]
        stream = g.stream[other] if g.position[other] < horizon else g.carrier[g.stream[other]]
    if stream == g.stream[op]:
        stream = (stream + 1 + draw(rng, len(g.carrier) - 1)) % len(g.carrier)
    return int(stream)


@step
def _neighbour(starts: Ints, others: Ints, g: Genes, op: int, stream: int, first: int, horizon: int) -> int:
    """One of the op's predecessors, or successors, that is on this stream and in the window; or -1."""
    for at in range(starts[op], starts[op + 1]):
        if first <= g.position[others[at]] < horizon and g.stream[others[at]] == stream:
            return int(others[at])
    return -1


@step
def _move_chain(t: Ops, g: Genes, op: int, new: int, first: int, horizon: int, rng: Ints) -> None:
    """Move the op to another stream, often with the path that leads to it on its own, and the one that goes on."""
    old = g.stream[op]
    for forward in range(2):
        other, left = op, draw(rng, 3) * (1 + draw(rng, 4))
        while other >= 0 and left >= 0 and t.label[other] < 0:
            g.stream[other], g.hold[other], left = new, -1, left - 1
            starts, others = (t.after_at, t.after) if forward else (t.before_at, t.before)
            other = _neighbour(starts, others, g, other, old, first, horizon)


@step
def _swap_streams(g: Genes, one: int, other: int, begin: int, end: int, for_good: bool) -> None:
    for position in range(begin, end):
        op = g.order[position]
        if g.stream[op] == one or g.stream[op] == other:
            g.stream[op] = one + other - g.stream[op]
    for old in range(len(g.carrier) * for_good):
        if g.carrier[old] == one or g.carrier[old] == other:
            g.carrier[old] = one + other - g.carrier[old]


@step
def _reorder(t: Ops, g: Genes, kept: Ints, position: int, horizon: int, rng: Ints) -> bool:
    """Let the op pass the next few on its stream, or the last of those pass it."""
    op, end, left = g.order[position], position + 1, 1 + draw(rng, 1 + draw(rng, 4))
    for later in range(position + 1, horizon):
        if left and g.stream[g.order[later]] == g.stream[op]:
            end, left = later + 1, left - 1
    return end > position + 1 and shift(
        t.before_at, t.before, g.order, g.position, kept, position, end, draw(rng, 2) > 0
    )


@step
def mutate(t: Ops, g: Genes, kept: Ints, position: int, first: int, horizon: int, rng: Ints) -> bool:
    """Change the genes at and after this position. `kept` has the order. Return False if there is nothing to try."""
    op, kind = g.order[position], draw(rng, 100)
    modes, new = t.mode_at[op + 1] - t.mode_at[op], _other_stream(t, g, op, horizon, rng)
    if g.hold[op] >= 0 and draw(rng, 2):
        g.hold[op] = -1
        if kind < 50:
            return True
    if kind < 25:
        if min(new, g.stream[op]) < t.labels:
            return False
        for_good = kind < 17
        end = horizon if for_good else position + 1 + draw(rng, horizon - position)
        _swap_streams(g, g.stream[op], new, position, end, for_good)
        return True
    if kind < 80:
        if kind < 55:
            _move_chain(t, g, op, new, first, horizon, rng)
        return (kind >= 45 and _reorder(t, g, kept, position, horizon, rng)) or kind < 55
    if kind < 96:
        g.mode[op] = (g.mode[op] + 1 + draw(rng, modes - 1)) % modes
        return bool(modes > 1)
    g.hold[op] = g.order[max(0, position - 1 - draw(rng, 2 * len(g.carrier)))] if position else -1
    return position > 0
