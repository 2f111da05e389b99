"""`nimble`: a minimum path cover of the transitive reduction, in which paths that cannot overlap share a stream.

Source: Kwon, Yu, Jeong and Chun, "Nimble", NeurIPS 2020 (snuspl/nimble). The steps are those that Opara's authors
give for it in icloud-ecnu/Opara, Opara/StreamAllocator.py.
"""

from streamplan.heuristics.baselines.folding import on_streams
from streamplan.heuristics.baselines.nimble_reuse import joined_chains
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.dag import without_implied_edges
from streamplan.heuristics.structure.path_cover import path_cover
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.models.topology import invert


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    return Proposal(on_streams(problem, _chains(problem), cap))


@per_problem
def _chains(problem: Problem) -> list[list[int]]:
    before = without_implied_edges(problem.before, problem.after)
    return joined_chains(before, path_cover(invert(before)))
