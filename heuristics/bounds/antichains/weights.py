"""Fits a weight to each op and mode, such that no ops that can run together weigh more than 1.

The best such weights are the dual of the linear program of Mingozzi et al., in which ops may be interrupted. They see
at once that cores are short, that few branches are open, and that a limit which saves cores makes its branch longer.
"""

from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.bounds.antichains.diagram import Diagram, Groups, diagram_of, flags_of, one_group, twins_of
from streamplan.heuristics.bounds.antichains.kernels.fitting import NO_ITEM, Knapsack, Program, ascend, find_heaviest
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Floats, Ints, tables_of, zeros
from streamplan.heuristics.structure.problem import Problem

ONE = 2**22
"""The weight 1, in the knapsack's whole numbers."""
MAX_WIDTH = 64
"""The most ops in a set. With more streams and branches than this, no weights are fitted."""
MAX_UNITS = 48
"""A larger pool is scaled down to this size, or to its square if it is the only one."""
MAX_STATES, MAX_GROUPS = 8000, 1000
MAX_ROUNDS, STEPS, SWEEPS, STRIDE = 100, 10, 3, 0.05
TOLERANCE, PATIENCE = 0.001, 5
"""The fit ends once the program has been this near the best valid weights for so many rounds."""
CELLS_PER_WORK, MEMBERS_PER_WORK, STATES_PER_WORK = 3_000_000, 300_000, 150


class Antichains:
    """The sets of a problem's ops that are unordered, and fit its streams and its two busiest pools."""

    def __init__(self, problem: Problem) -> None:
        tables = tables_of(problem)
        self._mode_at, self._held = tables.mode_at[:-1], np.maximum(0, tables.duration - tables.gap)
        self._op = np.repeat(np.arange(problem.size), np.diff(tables.mode_at))
        self._demand, self._sizes = _two_pools(problem, self._held)
        self._twins = twins_of(problem.before, problem.after)
        self.width = len(self._twins.chains)
        """No more ops than this are unordered."""
        most, chain_of = zeros(self.width, 2), flags_of(self._twins.chains, len(self._twins.beside)).argmax(axis=0)
        np.maximum.at(most, chain_of[np.array(self._twins.of_op)[self._op]], self._demand)
        self.is_crowded = bool((most.sum(axis=0) > self._sizes).any())
        """Whether unordered ops may be short of cores."""

    def times_ns(self, streams: int, budget: Budget) -> Floats:
        """[op]: the least over its modes of weight times duration, without the gap."""
        streams, size = min(streams, self.width), len(self._mode_at)
        if streams > MAX_WIDTH:
            return np.zeros(size)
        for groups in (self._twins, one_group(size, streams)):
            if len(groups.beside) <= MAX_GROUPS:
                diagram = diagram_of(groups, streams, MAX_STATES)
                budget.spend(1 + (len(diagram.group) if diagram else MAX_STATES) / STATES_PER_WORK)
                if diagram:
                    return self._fit(groups, diagram, streams, budget)
        return np.zeros(size)

    def _fit(self, groups: Groups, diagram: Diagram, most_ops: int, budget: Budget) -> Floats:
        """Alternate between the program and the search for the sets that it still lets weigh too much.

        Each round's weights are divided by the heaviest set that their group may be in, so they are always valid.
        """
        keys = np.column_stack([np.array(groups.of_op)[self._op], self._demand])
        items, item = np.unique(keys, axis=0, return_inverse=True)
        item, count = item.ravel(), len(items)
        item_at = np.searchsorted(items[:, 0], np.arange(len(groups.beside) + 1))
        knapsack = Knapsack(
            *diagram,
            item_at=item_at,
            demand=items[:, 1:].copy(),
            weight=np.zeros(count, np.int32),
            most=np.zeros((len(diagram.group), *(self._sizes + 1)), np.int32),
            heaviest=zeros(count),
            members=zeros(count, most_ops),
        )
        shortest = np.minimum.reduceat(self._held, self._mode_at)
        program = self._program(item, count, shortest)
        sets = _Sets(program.mass, most_ops)
        sets.add(np.column_stack([np.arange(count), np.full((count, most_ops - 1), NO_ITEM)]))
        size = len(groups.beside)
        leader, led = np.nonzero(flags_of(groups.beside, size) | np.eye(size, dtype=bool))
        cells = np.diff(item_at)[diagram.group].sum() * (self._sizes + 1).prod()
        best, reached = np.zeros(len(shortest)), list[float]()
        while len(reached) < MAX_ROUNDS and not budget.exhausted and not _has_settled(reached, best.sum()):
            ascend(program, sets.members, sets.give, sets.dual, STEPS, SWEEPS)
            knapsack.weight[:] = np.clip(program.value[:count], 0, 1) * ONE
            find_heaviest(knapsack)
            scale = np.ones(size, np.int64)
            np.maximum.at(scale, led, np.maximum.reduceat(knapsack.heaviest, item_at[:-1])[leader])
            times = np.minimum.reduceat((knapsack.weight / scale[items[:, 0]])[item] * self._held, self._mode_at)
            best = times if times.sum() > best.sum() else best
            sets.add(knapsack.members[knapsack.heaviest > ONE])
            reached.append(float(program.value[count:] @ shortest))
            visits = STEPS * SWEEPS * (sets.members.size + len(item))
            budget.spend(0.5 + float(cells) / CELLS_PER_WORK + visits / MEMBERS_PER_WORK)
        return best

    def _program(self, item: Ints, count: int, shortest: Ints) -> Program:
        """Set up the program, given each mode's item, the number of items and each op's shortest mode."""
        timed, op_mass = shortest[self._op] > 0, np.maximum(shortest, 1) / max(1, shortest.mean())
        return Program(
            value=np.zeros(count + len(shortest)),
            centre=np.concatenate([np.zeros(count), -STRIDE * (shortest > 0)]),
            mass=np.concatenate([np.bincount(item, op_mass[self._op], count), op_mass]),
            mode_op=count + self._op[timed],
            mode_item=item[timed],
            mode_length=self._held[timed] / shortest[self._op[timed]],
            mode_dual=np.zeros(timed.sum()),
            sign_dual=np.zeros(count),
        )


def _has_settled(reached: Sequence[float], best: float) -> bool:
    return len(reached) > PATIENCE and all(abs(value - best) <= TOLERANCE * best for value in reached[-PATIENCE:])


class _Sets:
    """The sets that bind the weights, or have done so lately."""

    def __init__(self, mass: Floats, most_ops: int) -> None:
        self._lightness = np.append(1 / mass, 0)
        self._key = np.append(np.random.default_rng(0).integers(2**56, size=len(mass)), 0)
        self.members, self.give, self.dual, self._idle = zeros(0, most_ops), np.zeros(0), np.zeros(0), zeros(0)

    def add(self, members: Ints) -> None:
        give = ((members[:, :, None] == members[:, None, :]).sum(axis=2) * self._lightness[members]).sum(axis=1)
        idle = np.concatenate([(self._idle + 1) * (self.dual == 0), zeros(len(members))])
        members = np.concatenate([self.members, members])
        kept = np.flatnonzero(idle <= PATIENCE)
        kept = kept[np.unique(self._key[members[kept]].sum(axis=1), return_index=True)[1]]
        self.members, self._idle = members[kept], idle[kept]
        self.give = np.concatenate([self.give, give])[kept]
        self.dual = np.concatenate([self.dual, np.zeros(len(give))])[kept]


def _two_pools(problem: Problem, held: Ints) -> tuple[Ints, Ints]:
    """Return [mode, pool] and the sizes of the two busiest pools that ops cannot share. A missing one has size 0.

    Demands are scaled with their pool and rounded down, so ops that fit together still do.
    """
    tables = tables_of(problem)
    loads = (tables.demand / np.maximum(1, tables.pool_size)).T @ held
    pools = [pool for pool in np.argsort(-loads).tolist() if loads[pool] and pool not in problem.shared_pools][:2]
    demand, sizes = zeros(len(held), 2), zeros(2)
    for at, pool in zip((1, 0), sorted(pools, key=lambda pool: -problem.pool_sizes[pool]), strict=False):
        size = problem.pool_sizes[pool]
        sizes[at] = min(size, MAX_UNITS * (1 if len(pools) > 1 else 6))
        demand[:, at] = [min(units, size) * int(sizes[at]) // size for units in tables.demand[:, pool].tolist()]
    return demand, sizes
