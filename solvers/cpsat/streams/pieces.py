"""Runs CP-SAT on each small piece of a graph that is a series of pieces. Their bounds add, and their schedules join."""

from streamplan.heuristics.bounds.energetic.piece_bounds import piece_bounds_of
from streamplan.heuristics.bounds.pieces import Piece, join, pieces_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.search.piecewise import solutions_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.solvers.cpsat.streams.planner import plan

MAX_PIECE_OPS = 40


def small_share(problem: Problem, cap: int, start: Schedule) -> float:
    """Return the share of a schedule's gap that lies in pieces small enough for the solver."""
    if problem.order != "free" or not (pieces := pieces_of(problem)):
        return 0.0
    solutions = solutions_of(pieces, cap, start, Budget(work=0))
    gaps = [
        (solution.score[1] - piece.bound_ns(cap)) * len(piece.begins)
        for piece, solution in zip(pieces, solutions, strict=True)
    ]
    return sum(gap for gap, piece in zip(gaps, pieces, strict=True) if piece.problem.size <= MAX_PIECE_OPS) / max(
        1, sum(gaps)
    )


def plan_pieces(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Solve the pieces for the start's count of streams, and then for whichever count has the lowest bound.

    A piece's model leaves out the streams' overhead, so each count of streams needs a bound of its own.
    """
    assert start is not None
    pieces, piece_bounds = pieces_of(problem), piece_bounds_of(problem)
    schedules = _solve_pieces(pieces, start.stream_count, start, budget.portion(budget.left / 3), budget)
    done = {start.stream_count}
    while not budget.exhausted and (streams := piece_bounds.weakest(cap)[1]) not in done:
        streams = cap if streams > start.stream_count and cap not in done else streams
        done.add(streams)
        _solve_pieces(pieces, streams, start, budget.portion(budget.left * 2 / 3), budget)
    return Proposal(join(problem, pieces, schedules), piece_bounds.weakest(cap)[0])


def _solve_pieces(pieces: list[Piece], cap: int, start: Schedule, budget: Budget, parent: Budget) -> list[Schedule]:
    """Return a schedule for each distinct piece, solving the smallest first. Unused work goes back to `parent`."""
    solutions = solutions_of(pieces, cap, start, budget)
    schedules = [solution.schedule() for solution in solutions]
    unproved = [
        at
        for at, piece in enumerate(pieces)
        if piece.problem.size <= MAX_PIECE_OPS and piece.bound_ns(cap) < solutions[at].score[1]
    ]
    for done, at in enumerate(sorted(unproved, key=lambda at: pieces[at].problem.size)):
        share = budget.portion(budget.left / min(len(unproved) - done, max(1, budget.left / 150)))
        share.target_ns = pieces[at].bound_ns(cap)
        if not share.exhausted:
            proposal = plan(pieces[at].problem, cap, schedules[at], share, break_ties=False)
            pieces[at].prove(cap, proposal.bound_ns)
            schedules[at] = proposal.schedule or schedules[at]
        budget.refund(share)
    parent.refund(budget)
    return schedules
