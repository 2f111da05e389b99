"""Runs CP-SAT on each small piece of a graph that is a series of pieces. Their bounds add, and their schedules join."""

from streamplan.heuristics.bounds.energetic import ledger_of
from streamplan.heuristics.bounds.pieces import Kind, join, pieces_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.search.piecewise import drafts_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.solvers.cpsat.streams.planner import plan

MAX_PIECE_OPS = 40


def small_share(problem: Problem, cap: int, start: Schedule) -> float:
    """Return the share of a schedule's gap that lies in pieces small enough for the solver."""
    if problem.order != "free" or not (kinds := pieces_of(problem)):
        return 0.0
    drafts = drafts_of(kinds, cap, start, Budget(work=0))
    gaps = [(draft.score[1] - kind.bound_ns(cap)) * len(kind.begins) for kind, draft in zip(kinds, drafts, strict=True)]
    return sum(gap for gap, kind in zip(gaps, kinds, strict=True) if kind.problem.size <= MAX_PIECE_OPS) / max(
        1, sum(gaps)
    )


def plan_pieces(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Solve the pieces for the start's count of streams, and then for whichever count has the lowest bound.

    A piece's model leaves out the streams' overhead, so each count of streams needs a bound of its own.
    """
    assert start is not None
    kinds, ledger = pieces_of(problem), ledger_of(problem)
    schedules = _solve_pieces(kinds, start.stream_count, start, budget.portion(budget.left / 3), budget)
    done = {start.stream_count}
    while not budget.exhausted and (streams := ledger.weakest(cap)[1]) not in done:
        streams = cap if streams > start.stream_count and cap not in done else streams
        done.add(streams)
        _solve_pieces(kinds, streams, start, budget.portion(budget.left * 2 / 3), budget)
    return Proposal(join(problem, kinds, schedules), ledger.weakest(cap)[0])


def _solve_pieces(kinds: list[Kind], cap: int, start: Schedule, budget: Budget, parent: Budget) -> list[Schedule]:
    """Return a schedule for each kind of piece, solving the smallest first. Unused work goes back to `parent`."""
    drafts = drafts_of(kinds, cap, start, budget)
    schedules = [draft.schedule() for draft in drafts]
    unproved = [
        at
        for at, kind in enumerate(kinds)
        if kind.problem.size <= MAX_PIECE_OPS and kind.bound_ns(cap) < drafts[at].score[1]
    ]
    for done, at in enumerate(sorted(unproved, key=lambda at: kinds[at].problem.size)):
        share = budget.portion(budget.left / min(len(unproved) - done, max(1, budget.left / 150)))
        share.target_ns = kinds[at].bound_ns(cap)
        if not share.exhausted:
            proposal = plan(kinds[at].problem, cap, schedules[at], share, break_ties=False)
            kinds[at].prove(cap, proposal.bound_ns)
            schedules[at] = proposal.schedule or schedules[at]
        budget.refund(share)
    parent.refund(budget)
    return schedules
