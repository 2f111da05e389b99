"""Chooses how a problem is searched: whole, piece by piece, or under fixed order."""

from streamplan.heuristics.bounds.pieces import pieces_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.draft import Draft
from streamplan.heuristics.streams.fixed_order import FixedSearch
from streamplan.heuristics.streams.greedy import best_draft
from streamplan.heuristics.streams.search.improve import improve
from streamplan.heuristics.streams.search.piecewise import improve_pieces
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    if problem.order == "fixed":
        search = FixedSearch(problem, cap, budget)
        if start is None:
            search.add_greedy()
        else:
            search.adopt(start)
        search.improve()
        return Proposal(search.schedule())
    if start is None:
        draft = best_draft(problem, cap, budget.portion(budget.left / 10))
    elif pieces_of(problem):
        return Proposal(improve_pieces(problem, cap, start, budget))
    else:
        draft = Draft(problem, cap, budget)
        draft.adopt(start)
    if pieces_of(problem):
        return Proposal(improve_pieces(problem, cap, draft.schedule(), budget))
    improve(draft, budget)
    return Proposal(draft.schedule())
