"""A steady-state genetic algorithm over op orders, each packed backward and forward before it is judged."""

from typing import NamedTuple

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints, Tables
from streamplan.heuristics.kernels.moves import draw
from streamplan.heuristics.streams.timetable.kernels.serial import ResourceProfile, generate


class Population(NamedTuple):
    """The members, a row each, and the child being made, in the one-dimensional arrays."""

    after_at: Ints
    after: Ints
    orders: Ints
    """By falling finish, so that a child is first packed backward."""
    modes: Ints
    starts: Ints
    makespans: Ints
    order: Ints
    mode: Ints
    mirrored: Ints
    taken: Ints
    rng: Ints


@kernel
def admit(t: Tables, p: ResourceProfile, g: Population, spread: int) -> None:
    """Pack the child, and let it replace the worst member.

    If its starts differ from a member's by less than `spread` in all, it must beat that one instead, so that the
    population does not collapse onto one schedule.
    """
    generate(t, p, g.after_at, g.after, g.order, g.mode, g.mirrored)
    makespan = generate(t, p, t.before_at, t.before, g.mirrored, g.mode, g.order)
    worst, best = 0, NEVER
    for member in range(len(g.makespans)):
        worst = member if g.makespans[member] > g.makespans[worst] else worst
        best = min(best, g.makespans[member])
    if makespan > g.makespans[worst]:
        return
    near = -1
    for member in range(len(g.makespans)):
        distance = 0
        for op in range(len(g.order)):
            distance += abs(g.starts[member, op] - p.start[op])
        if distance <= spread and g.makespans[member] < NEVER:
            if makespan > g.makespans[member] or (near >= 0 and makespan >= best):
                return
            near = member
    victim = near if near >= 0 else worst
    g.makespans[victim] = makespan
    for op in range(len(g.order)):
        g.orders[victim, op], g.modes[victim, op], g.starts[victim, op] = g.order[op], g.mode[op], p.start[op]


@step
def _parent(g: Population) -> int:
    """Choose a parent by binary tournament."""
    first, second = draw(g.rng, len(g.makespans)), draw(g.rng, len(g.makespans))
    member = first if g.makespans[first] < g.makespans[second] else second
    while g.makespans[member] == NEVER:
        member = (member + 1) % len(g.makespans)
    return member


@step
def _cross(g: Population, mother: int, father: int) -> None:
    """Make the child by two-point crossover: the middle has the father's order, and the rest the mother's."""
    size, filled = len(g.order), 0
    begin = draw(g.rng, size)
    for op in range(size):
        g.taken[op] = False
    for parent, end in ((mother, begin), (father, min(size, begin + 1 + draw(g.rng, size))), (mother, size)):
        at = 0
        while filled < end:
            op = g.orders[parent, at]
            if not g.taken[op]:
                g.order[filled], g.mode[op], g.taken[op] = op, g.modes[parent, op], True
                filled += 1
            at += 1


@step
def _mutate(t: Tables, g: Population) -> None:
    """Move an op along the order, as far as its edges allow, and draw its mode again."""
    at = draw(g.rng, len(g.order))
    op = g.order[at]
    g.mode[op] = draw(g.rng, t.mode_at[op + 1] - t.mode_at[op])
    direction = 1 if draw(g.rng, 2) else -1
    bounds_at, bounds = (t.before_at, t.before) if direction > 0 else (g.after_at, g.after)
    for _ in range(1 + draw(g.rng, 40)):
        if not 0 <= at + direction < len(g.order):
            return
        for edge in range(bounds_at[op], bounds_at[op + 1]):
            if bounds[edge] == g.order[at + direction]:
                return
        g.order[at], g.order[at + direction] = g.order[at + direction], op
        at += direction


@kernel
def breed(t: Tables, p: ResourceProfile, g: Population, children: int, spread: int, mutations: int) -> None:
    for _ in range(children):
        _cross(g, _parent(g), _parent(g))
        for _ in range(draw(g.rng, mutations + 1)):
            _mutate(t, g)
        admit(t, p, g, spread)
