"""Runs the genetic algorithm, and decodes its best timetable into streams and events."""

from dataclasses import replace

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER, Ints, flattened, tables_of
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.streams.timetable.kernels.genetic import Population, admit, breed
from streamplan.heuristics.streams.timetable.kernels.serial import ResourceProfile, generate
from streamplan.heuristics.structure.problem import OpMode, Problem

STEPS_PER_WORK = 250_000
MAX_OPS = 20_000
"""An op may have to look past every op placed before it finds a gap."""
MEMBERS = 0.25
"""The population is this many times the square root of the children that the budget allows."""
SPREAD = 1.6
"""At first, how far members' ops must lie apart on average, as a share of the median duration. It falls to 0."""
MUTATIONS = 8
CHILDREN_PER_PAIR = 40
"""A small graph is done after this many children for each pair of ops, whatever is left of the budget."""


def has_free_events(problem: Problem) -> bool:
    """Whether an op can be held back, or moved to another stream, at no cost and without limit."""
    unlimited = problem.hardware.max_events is None and problem.label_count <= 64 and problem.size <= MAX_OPS
    is_free = not (problem.hand_over_ns or problem.gap_ns or problem.launches or problem.hardware.scaled_slowdown)
    is_free = is_free and not problem.constraints  # A timetable knows nothing of them.
    return is_free and unlimited and problem.capacity != "strict" and problem.order == "free"


def _with_streams_as_pools(problem: Problem, streams: int) -> Problem:
    """Model streams as resources: each label is a pool of one unit, and all streams together are another."""
    labels = range(problem.label_count)
    modes = [
        [OpMode(mode.duration_ns, (*mode.demand, 1, *(int(own == label) for own in labels)), None) for mode in row]
        for row, label in zip(problem.modes, problem.labels, strict=True)
    ]
    sizes = [*problem.pool_sizes, streams, *(1 for _ in labels)]
    return replace(problem, modes=modes, pool_sizes=sizes, pools=[""] * len(sizes))


def evolve(solution: StreamSolution, budget: Budget) -> None:
    """Run the genetic algorithm from the solution, and leave that at the best schedule met."""
    problem, size, solution.budget = solution.problem, solution.problem.size, budget
    enough = CHILDREN_PER_PAIR * size**2
    children = min(enough, budget.left * STEPS_PER_WORK / (size * (50 + size / 10)))
    search = _Evolution(_with_streams_as_pools(problem, solution.streams), max(4, int(MEMBERS * children**0.5)), budget)
    search.seed(
        solution.genome.order[np.argsort(solution.state.start[solution.genome.order], kind="stable")],
        solution.genome.mode,
    )
    population, batch, bred = search.population, max(1, int(3 * STEPS_PER_WORK / (size * (50 + size / 10)))), 0
    least_ns = budget.target_ns - problem.hardware.stream_overhead_ns * (solution.streams - 1)
    while not budget.exhausted and bred < enough and population.makespans.min() > least_ns:
        spread = SPREAD * problem.typical_ns * size * (1 - max(budget.used, bred / enough))
        breed(search.tables, search.profile, population, batch, int(spread), MUTATIONS)
        search.charge()
        bred += batch

    best, score, genes = population.makespans.argmin(), solution.score, solution.genes()
    order = population.orders[best][::-1]
    solution.set(order[np.argsort(population.starts[best][order], kind="stable")], population.modes[best])
    if score < solution.score:
        solution.set(*genes)


class _Evolution:
    def __init__(self, problem: Problem, members: int, budget: Budget) -> None:
        self.problem, self.tables, self.budget, size = problem, tables_of(problem), budget, problem.size
        self.rng = np.random.default_rng(budget.seed)
        shapes = size + 2, size + 2, (size + 2, len(self.tables.guard)), size, size, size + 2, 1
        self.profile = ResourceProfile(*(np.zeros(shape, np.int64) for shape in shapes))
        rows = [np.zeros(shape, np.int64) for shape in (*[(members, size)] * 3, members, *[size] * 4)]
        self.population = Population._make([*flattened(problem.after), *rows, self.rng.integers(2**62, size=1)])
        self.population.makespans[:] = NEVER

    def seed(self, order: Ints, mode: Ints) -> None:
        """Fill the population with the given order, the graph's, and orders by upward rank with noise."""
        problem = self.problem
        rank = np.array(problem.tails_ns) + np.array(problem.least_ns)
        self._add(order, mode)
        if not self.budget.exhausted:
            self._add(np.arange(problem.size), mode)
        for member in range(len(self.population.makespans)):
            if self.budget.used > 0.5:
                return
            self._add(self._repaired(-rank * (1 + self.rng.random(problem.size) * (0.6 if member else 0))), mode)

    def _repaired(self, key: "np.ndarray[tuple[int], np.dtype[np.float64]]") -> Ints:
        """The ops by their keys, none before its predecessors."""
        keys = key.tolist()
        for op, earlier in enumerate(self.problem.before):
            for other in earlier:
                keys[op] = max(keys[op], keys[other])
        return np.argsort(keys, kind="stable")

    def _add(self, order: Ints, mode: Ints) -> None:
        tables, population = self.tables, self.population
        population.mode[:] = mode
        generate(tables, self.profile, tables.before_at, tables.before, order, population.mode, population.order)
        admit(tables, self.profile, population, 0)
        self.charge(50 * len(order))

    def charge(self, more_steps: int = 0) -> None:
        self.budget.spend((int(self.profile.steps[0]) + more_steps + 5000) / STEPS_PER_WORK)
        self.profile.steps[0] = 0
