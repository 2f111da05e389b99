"""Improves a schedule where ops may start on part of a shared pool, which the decoder cannot time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamplan.heuristics.bounds.pieces import join, pieces_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import tables_of
from streamplan.heuristics.kernels.queueing import new_queue_state
from streamplan.heuristics.kernels.sharing_annealer import BLOCKER, ORDER, anneal_sharing, new_sharing_annealer_state
from streamplan.heuristics.streams.priority_rules import priority_rules
from streamplan.heuristics.streams.search.piecewise import solutions_of
from streamplan.heuristics.streams.solution import STEPS_PER_WORK, StreamSolution, stream_numbers, usable_streams
from streamplan.heuristics.streams.timing import schedule_in
from streamplan.heuristics.structure.problem import Problem, without_pools
from streamplan.heuristics.structure.schedule import Schedule

HOT, COLD = 0.1, 0.005
MOVES_PER_PAIR = 200
SEEDS = 0.15
"""The most of a budget that goes to list scheduling."""


def improve_sharing(problem: Problem, cap: int, starts: Sequence[Schedule], budget: Budget) -> Schedule:
    """Anneal from the best of these schedules and of list scheduling; piece by piece, if the graph has pieces."""
    whole = SharingSearch(problem, cap, budget)
    for start in starts:
        whole.consider(start)
    if not (pieces := pieces_of(problem)):
        whole.improve(budget)
        return whole.schedule()
    searches = [SharingSearch(piece.problem, cap, budget) for piece in pieces]
    for start in starts:
        for search, solution in zip(searches, solutions_of(pieces, cap, start, budget), strict=True):
            search.consider(solution.schedule())
    weights = [
        (max(0, search.makespan_ns - piece.bound_ns(cap)) * len(piece.begins)) ** 0.5 * piece.problem.size
        for piece, search in zip(pieces, searches, strict=True)
    ]
    for at in sorted(range(len(pieces)), key=lambda at: pieces[at].problem.size):
        if weights[at] and not budget.exhausted:
            share = budget.portion(budget.left * weights[at] / sum(weights), target_ns=pieces[at].bound_ns(cap))
            weights[at] = 0
            searches[at].improve(share)
            budget.refund(share)
    whole.consider(join(problem, pieces, [search.schedule() for search in searches]))
    return whole.schedule()


class SharingSearch:
    """Keeps the best schedule that it is given or finds, timed as the simulator does."""

    def __init__(self, problem: Problem, cap: int, budget: Budget) -> None:
        self.problem, self.budget, self.tables = problem, budget, tables_of(problem)
        self.streams = usable_streams(problem, cap)
        self.queues = new_queue_state(self.tables, self.streams, len(self.tables.before) + problem.size + 1)
        self.state = new_sharing_annealer_state(problem.size, self.streams, budget.seed)

    @property
    def makespan_ns(self) -> int:
        return int(self.state.best_score[1])

    def consider(self, schedule: Schedule) -> None:
        """Try a schedule with the events that hold its ops back, one for each op, and without them."""
        problem, genes = self.problem, self.state.genes
        stream = np.maximum(0, stream_numbers(problem, schedule, self.streams))
        genes[:BLOCKER], genes[BLOCKER] = (problem.launchable(schedule.order), stream, schedule.mode), -1
        self._anneal(0, 0.0)
        for record, wait in schedule.events:
            if record not in problem.before[wait]:
                genes[BLOCKER, wait] = record
        self._anneal(0, 0.0)

    def improve(self, budget: Budget) -> None:
        """Try list scheduling as if cores were never short, and then anneal from the best so far."""
        self.budget, problem, genes = budget, self.problem, self.state.genes
        solution = StreamSolution(without_pools(problem), self.streams, budget)
        until = budget.used + SEEDS * (1 - budget.used)
        for rule in priority_rules(problem):
            if budget.used >= until:
                break
            solution.set(*rule)
            self.consider(replace(solution.schedule(), events=()))
        genes[:] = self.state.best
        self._anneal(0, 0.0)
        enough, batch = MOVES_PER_PAIR * problem.size**2, max(8, 20_000 // max(1, problem.size))
        for moves in range(0, enough if self.streams > 1 else 0, batch):
            if budget.exhausted or tuple(self.state.best_score[:2]) <= (0, budget.target_ns):
                break
            genes[ORDER] = genes[ORDER][np.argsort(self.queues.start[genes[ORDER]], kind="stable")]
            self._anneal(batch, problem.typical_ns * HOT * (COLD / HOT) ** max(budget.used, moves / enough))

    def schedule(self) -> Schedule:
        self.state.genes[:] = self.state.best
        self._anneal(0, 0.0)
        return schedule_in(self.queues)

    def _anneal(self, moves: int, temperature: float) -> None:
        anneal_sharing(self.tables, self.queues, self.state, moves, temperature, 4.0 * self.problem.typical_ns)
        self.budget.spend(((moves + 2) * self.problem.size * (2 + self.streams / 2) + 1000) / STEPS_PER_WORK)
