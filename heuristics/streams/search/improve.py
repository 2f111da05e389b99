"""Improves one solution: its coarse order by packing, and then its details by annealing."""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.search.annealing import Annealing
from streamplan.heuristics.streams.search.packing import Packer
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.streams.timetable.evolution import evolve, has_free_events

SMALL_OPS = 42
"""The annealer sees all of a graph this small at once, and needs little help."""
PACKING_STEP, MAX_PACKING = 0.12, 0.7
"""The shares of the budget for one step of packing, and for all of them."""


def improve(solution: StreamSolution, budget: Budget) -> None:
    """Leave the solution at the best schedule met. Packing goes on for as long as it pays, within limits."""
    if has_free_events(solution.problem):
        evolve(solution, budget)
        return
    if solution.problem.size > SMALL_OPS:
        packer, step = Packer(solution, budget.seed), budget.left * PACKING_STEP
        packer.run(budget.portion(step))
        while budget.used < MAX_PACKING:
            excess, makespan_ns = solution.score[:2]
            packer.run(budget.portion(step))
            if solution.score[:2] >= (excess, makespan_ns * 0.999):
                break
    solution.budget = budget
    Annealing(solution).run()
