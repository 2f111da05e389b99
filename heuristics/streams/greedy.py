"""`greedy`: critical-path list scheduling that pays for events and keeps capacity.

Ops are taken by priority, and each goes to the stream on which it starts first. A few priorities are tried, each in
time linear in the graph.
"""

from streamplan.heuristics.budget import LARGE_OPS, Budget
from streamplan.heuristics.streams.draft import Draft
from streamplan.heuristics.streams.fixed_order import FixedSearch
from streamplan.heuristics.streams.recipes import Recipe, recipes_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    if problem.order == "fixed":
        search = FixedSearch(problem, cap, budget)
        search.add_greedy()
        return Proposal(search.schedule())
    return Proposal(best_draft(problem, cap, budget).schedule())


def best_draft(problem: Problem, cap: int, budget: Budget) -> Draft:
    """The best of the recipes, under free order. The first is tried whatever the budget."""
    draft = Draft(problem, cap, budget)
    try_recipes(draft)
    return draft


def try_recipes(draft: Draft) -> list[tuple[tuple[int, ...], Recipe]]:
    """Leave the draft at the best recipe that its budget gets to. Return each that was tried, after its score.

    On a large graph a budget may hold few recipes, so they are tried in an order that soon meets `max_events`.
    """
    problem, budget = draft.problem, draft.budget
    recipes, scores = list(recipes_of(problem)), []
    for at in range(len(recipes)):
        draft.set(*recipes[at])
        scores.append(draft.score)
        lacks_plan = problem.size > LARGE_OPS and min(scores)[0] > 0 and not budget.cancelled
        if lacks_plan and not at:
            recipes[1:] = sorted(recipes[1:], key=lambda recipe: isinstance(recipe[2], int))  # paths need fewer events
        if budget.exhausted and not lacks_plan:
            break
    if (best := scores.index(min(scores))) != len(scores) - 1:
        draft.set(*recipes[best])
    return list(zip(scores, recipes, strict=False))
