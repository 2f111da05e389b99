"""Searches each piece of a graph on its own, so that a bad move in one hides no gain in another."""

from collections.abc import Sequence

from streamplan.heuristics.bounds.pieces import Piece, join, pieces_of, split
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.search.improve import improve
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


def improve_pieces(problem: Problem, cap: int, start: Schedule, budget: Budget) -> Schedule:
    """Search each distinct piece once, and join the results.

    The budget is shared by the gap: how much a piece could win, over all its copies.
    """
    pieces = pieces_of(problem)
    solutions = solutions_of(pieces, cap, start, budget)
    gaps = [
        max(0, solution.score[1] - piece.bound_ns(cap)) * len(piece.begins)
        for piece, solution in zip(pieces, solutions, strict=True)
    ]
    weights = [(gap * piece.problem.size) ** 0.5 for gap, piece in zip(gaps, pieces, strict=True)]
    for at in sorted(range(len(pieces)), key=lambda at: pieces[at].problem.size):
        if weights[at] and not budget.exhausted:
            share = budget.portion(budget.left * weights[at] / sum(weights))
            share.target_ns, weights[at] = pieces[at].bound_ns(cap), 0
            improve(solutions[at], share)
            budget.refund(share)
    return join(problem, pieces, [solution.schedule() for solution in solutions])


def solutions_of(pieces: Sequence[Piece], cap: int, start: Schedule, budget: Budget) -> list[StreamSolution]:
    """For each distinct piece, the best of the schedules that `start` gives its copies."""
    solutions = []
    for piece, schedules in zip(pieces, split(pieces, start), strict=True):
        solution, scored = StreamSolution(piece.problem, cap, budget), []
        for schedule in schedules:
            solution.adopt(schedule)
            scored.append((solution.score, solution.genes()))
        solution.set(*min(scored, key=lambda entry: entry[0])[1])
        solutions.append(solution)
    return solutions
