"""`greedy` and `search` under fixed order, where a plan is only a stream id and a mode for each op."""

from dataclasses import replace

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import tables_of
from streamplan.heuristics.kernels.fixed_annealer import anneal_fixed, new_fixed_annealer_state
from streamplan.heuristics.kernels.queueing import new_queue_state
from streamplan.heuristics.streams.priority_rules import priority_rules
from streamplan.heuristics.streams.solution import (
    STEPS_PER_WORK,
    Numbers,
    StreamSolution,
    stream_numbers,
    usable_streams,
)
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem, without_pools
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.constraints import Constraint

HOT, COLD = 0.3, 0.02
MOVES_PER_PAIR = 200


class FixedOrderSearch:
    """Searches the ops' streams and modes, and keeps the best assignment that it is given or finds."""

    def __init__(self, problem: Problem, cap: int, budget: Budget) -> None:
        self.problem, self.budget, self.tables = problem, budget, tables_of(problem)
        self.streams = usable_streams(problem, cap)
        self.queues = new_queue_state(self.tables, self.streams, len(self.tables.before))
        self.queues.order[:] = np.arange(problem.size)
        self.state = new_fixed_annealer_state(problem.size, self.streams, budget.seed)

    def consider(self, stream: Numbers, mode: Numbers) -> None:
        self.queues.stream[:], self.queues.mode[:] = stream, mode
        self._anneal(0, 0.0)

    def adopt(self, schedule: Schedule) -> None:
        self.consider(np.maximum(0, stream_numbers(self.problem, schedule, self.streams)), schedule.mode)

    def add_greedy(self) -> None:
        """Try the streams that list scheduling picks: heeding the pools, and as if cores were never short."""
        problem = self.problem
        variants = [without_pools(problem), problem]
        if in_line := [one.ops for one in problem.constraints if one.kind in ("order", "no_overlap")]:
            # The runtime adds no event for these, but one stream keeps them.
            tied = [*problem.constraints, *(Constraint("same_stream", ops) for ops in in_line)]
            variants.insert(0, replace(problem, constraints=tied))
        solutions = [StreamSolution(one, self.streams, self.budget) for one in variants]
        for rule in priority_rules(problem):
            for solution in solutions:
                solution.set(*rule)
                self.consider(solution.state.stream[:-1], solution.genome.mode)
                if self.budget.exhausted:
                    return

    def improve(self) -> None:
        """Anneal from the best so far, until the budget is spent."""
        budget, size = self.budget, self.problem.size
        self.queues.stream[:], self.queues.mode[:] = self.state.best.T
        enough, batch = MOVES_PER_PAIR * size**2, max(1, 20_000 // size)
        for moves in range(0, enough if self.streams > 1 else 0, batch):
            if budget.exhausted or tuple(self.state.best_score[:2]) <= (0, budget.target_ns):
                break
            self._anneal(batch, self.problem.typical_ns * HOT * (COLD / HOT) ** max(budget.used, moves / enough))

    def schedule(self) -> Schedule:
        stream, mode = self.state.best.T.tolist()
        return with_data_events(self.problem, range(self.problem.size), stream, mode)

    def _anneal(self, moves: int, temperature: float) -> None:
        anneal_fixed(self.tables, self.queues, self.state, moves, temperature, 4.0 * self.problem.typical_ns)
        self.budget.spend(((moves + 1) * self.problem.size * (2 + self.streams / 3) + 1000) / STEPS_PER_WORK)
