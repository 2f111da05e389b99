"""`search`: local search over op order, streams and core limits; on the whole graph, or piece by piece."""

from streamplan.heuristics.bounds.pieces import pieces_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.fixed_order import FixedOrderSearch
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.search.improve import improve
from streamplan.heuristics.streams.search.piecewise import improve_pieces
from streamplan.heuristics.streams.search.sharing import improve_sharing
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

DECODER_SHARE = 0.25
"""Of the budget, where ops may share pools."""
PIECES_SHARE = 0.4
"""Of the budget, where constraints tie the pieces together."""


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    if problem.order == "fixed":
        search = FixedOrderSearch(problem, cap, budget)
        if start is None:
            search.add_greedy()
        else:
            search.adopt(start)
        search.improve()
        return Proposal(search.schedule())
    if not (problem.shared_pools and problem.size) or problem.constraints:
        return Proposal(_decoded(problem, cap, start, budget))
    decoded = _decoded(problem, cap, start, budget.part(DECODER_SHARE))
    return Proposal(improve_sharing(problem, cap, [decoded, *filter(None, [start])], budget))


def _decoded(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Schedule:
    """Search with the decoder, which has each op wait for its whole demand."""
    if start is None:
        solution = greedy_solution(problem, cap, budget.portion(budget.left / 10))
    elif pieces_of(problem) and not problem.constraints:
        return improve_pieces(problem, cap, start, budget)
    else:
        solution = StreamSolution(problem, cap, budget)
        solution.adopt(start)
    if pieces_of(problem) and not problem.constraints:
        return improve_pieces(problem, cap, solution.schedule(), budget)
    if pieces_of(problem) and not solution.score[0]:  # The pieces know nothing of constraints, but the decoder does.
        score, genes = solution.score, solution.genes()
        solution.adopt(improve_pieces(problem, cap, solution.schedule(), budget.part(PIECES_SHARE)))
        improve(solution, budget.part(1 if solution.score < score else PIECES_SHARE))
        if score < solution.score:
            solution.set(*genes)
    improve(solution, budget)
    return solution.schedule()
