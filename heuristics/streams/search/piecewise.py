"""The search on a graph that falls into pieces: each is improved alone, so one's noise hides no other's gain."""

from collections.abc import Sequence

from streamplan.heuristics.bounds.pieces import Kind, join, pieces_of, split
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.draft import Draft
from streamplan.heuristics.streams.search.improve import improve
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


def improve_pieces(problem: Problem, cap: int, start: Schedule, budget: Budget) -> Schedule:
    """Each kind of piece is searched once. The budget goes by the gap: how much it could win, over all its copies."""
    kinds = pieces_of(problem)
    drafts = drafts_of(kinds, cap, start, budget)
    gaps = [
        max(0, draft.score[1] - kind.bound_ns(cap)) * len(kind.begins)
        for kind, draft in zip(kinds, drafts, strict=True)
    ]
    weights = [(gap * kind.problem.size) ** 0.5 for gap, kind in zip(gaps, kinds, strict=True)]
    for at in sorted(range(len(kinds)), key=lambda at: kinds[at].problem.size):
        if weights[at] and not budget.exhausted:
            share = budget.portion(budget.left * weights[at] / sum(weights))
            share.target_ns, weights[at] = kinds[at].bound_ns(cap), 0
            improve(drafts[at], share)
            budget.refund(share)
    return join(problem, kinds, [draft.schedule() for draft in drafts])


def drafts_of(kinds: Sequence[Kind], cap: int, start: Schedule, budget: Budget) -> list[Draft]:
    """For each kind, the best of what the schedule does in its copies."""
    drafts = []
    for kind, schedules in zip(kinds, split(kinds, start), strict=True):
        draft, scored = Draft(kind.problem, cap, budget), []
        for schedule in schedules:
            draft.adopt(schedule)
            scored.append((draft.score, draft.genes()))
        draft.set(*min(scored, key=lambda entry: entry[0])[1])
        drafts.append(draft)
    return drafts
