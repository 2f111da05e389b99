"""The search on one draft: first the coarse order, then the details."""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.draft import Draft
from streamplan.heuristics.streams.search.annealing import anneal_draft
from streamplan.heuristics.streams.search.packing import Packer
from streamplan.heuristics.streams.timetable import evolve, is_free

SMALL_OPS = 42
"""The annealer sees all of a graph this small at once, and needs little help."""
PACKING_STEP, MAX_PACKING = 0.12, 0.7
"""Shares of the budget."""


def improve(draft: Draft, budget: Budget) -> None:
    """Leave the draft at the best schedule met. Packing goes on for as long as it pays, within limits."""
    if is_free(draft.problem):
        evolve(draft, budget)
        return
    if draft.problem.size > SMALL_OPS:
        packer, step = Packer(draft, budget.seed), budget.left * PACKING_STEP
        packer.run(budget.portion(step))
        while budget.used < MAX_PACKING:
            excess, makespan_ns = draft.score[:2]
            packer.run(budget.portion(step))
            if draft.score[:2] >= (excess, makespan_ns * 0.999):
                break
    draft.budget = budget
    anneal_draft(draft)
