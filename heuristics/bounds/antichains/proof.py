"""Raises each piece's bound by the energetic bounds of its segments, under weights that are fitted to each."""

from streamplan.heuristics.bounds.antichains.weights import Antichains
from streamplan.heuristics.bounds.energetic.bound import energetic_bound_ns
from streamplan.heuristics.bounds.energetic.piece_bounds import piece_bounds_of
from streamplan.heuristics.bounds.pieces import Piece
from streamplan.heuristics.bounds.plain import slowed_ns
from streamplan.heuristics.bounds.segments import segments_of
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

OPS_PER_WORK = 40


def prove(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Raise the bound for this cap, as a planner that proposes no schedule and changes no bound that others read.

    A bound for more streams holds for fewer, so it begins at the cap. It goes on to the count whose bound is lowest.
    """
    bounds = piece_bounds_of(problem).copy()
    pieces = [_SegmentedPiece(piece) for piece in bounds.pieces]
    budget.spend(sum(piece.problem.size for piece in bounds.pieces) / OPS_PER_WORK)
    streams, done = max(1, min(cap, problem.size)), {1}
    while streams not in done and not budget.exhausted:
        done.add(streams)
        for piece in pieces:
            piece.tighten(streams, budget)
        streams = bounds.weakest(cap)[1]
    return Proposal(bound_ns=bounds.weakest(cap)[0])


class _SegmentedPiece:
    def __init__(self, piece: Piece) -> None:
        self.piece, (self.anchors_ns, self.segments) = piece, segments_of(piece.problem)
        self.antichains = [Antichains(segment.problem) for segment in self.segments]

    def tighten(self, streams: int, budget: Budget) -> None:
        problem, end_ns = self.piece.problem, self.anchors_ns
        for segment, antichains in zip(self.segments, self.antichains, strict=True):
            if budget.exhausted:
                return
            can_gain = antichains.is_crowded or antichains.width > streams
            fitted = [antichains.times_ns(streams, budget)] if can_gain else []
            bound_ns = energetic_bound_ns(segment.problem, streams, budget, fitted)
            end_ns += segment.copies * (bound_ns - segment.anchors_ns)
        self.piece.prove(streams, slowed_ns(problem, end_ns) - problem.last_gap_ns)
