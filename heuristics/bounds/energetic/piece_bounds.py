"""Adds up the lower bounds of a graph's pieces into a bound for the whole graph."""

from collections import Counter
from collections.abc import Sequence
from copy import copy

from streamplan.heuristics.bounds.energetic.bound import energetic_bound_ns
from streamplan.heuristics.bounds.energetic.fork_join import fork_join_ns
from streamplan.heuristics.bounds.pieces import Piece, pieces_of, whole_piece
from streamplan.heuristics.bounds.plain import slowed_ns
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule

FINE_WORK = 2
"""The fine bound on a fork and its join needs about this much of a budget for each piece and stream."""


class PieceBounds:
    """The bounds proved so far for each piece, by number of streams. Planners of all caps share them."""

    def __init__(self, problem: Problem) -> None:
        self.pieces: Sequence[Piece] = pieces_of(problem) or [whole_piece(problem)]
        self.fewest, self.size = max(1, problem.label_count), problem.size
        self.overhead_ns, self.grain_ns = problem.hardware.stream_overhead_ns, problem.grain_ns
        covered = Counter(
            begin + op for piece in self.pieces for begin in piece.begins for op in range(piece.problem.size)
        )
        self.rest_ns = sum(least_ns * (1 - covered[op]) for op, least_ns in enumerate(problem.least_ns))
        """Cut ops that are in no piece, less those that are in two; and the gaps that the pieces' makespans omit."""
        self.rest_ns += sum(piece.problem.last_gap_ns * len(piece.begins) for piece in self.pieces)
        self.rest_ns -= problem.last_gap_ns
        self.tightened: set[int] = set()

    def copy(self) -> "PieceBounds":
        """Return a copy in which a job can prove more while the searches read this one."""
        other = copy(self)
        other.pieces, other.tightened = [piece.copy() for piece in self.pieces], set(self.tightened)
        return other

    def on_exactly(self, streams: int) -> int:
        busy_ns = self.rest_ns + sum(piece.bound_ns(streams) * len(piece.begins) for piece in self.pieces)
        return -(-busy_ns // self.grain_ns) * self.grain_ns + self.overhead_ns * (streams - 1)

    def weakest(self, cap: int) -> tuple[int, int]:
        """Return the bound for plans within the cap, and the number of streams that gives it."""
        counts = range(self.fewest, max(self.fewest, min(cap, self.size)) + 1)
        bound_ns, negated = min((self.on_exactly(streams), -streams) for streams in counts)
        return bound_ns, -negated

    def tighten(self, streams: int, budget: Budget) -> None:
        is_rough = budget.left < FINE_WORK * streams * len(self.pieces)
        for piece in self.pieces:
            if not budget.exhausted:
                end_ns = energetic_bound_ns(piece.problem, streams, budget)
                end_ns = max(end_ns, fork_join_ns(piece.problem, streams, end_ns, is_rough))
                piece.prove(streams, slowed_ns(piece.problem, end_ns) - piece.problem.last_gap_ns)
        self.tightened.add(streams)


@per_problem
def piece_bounds_of(problem: Problem) -> PieceBounds:
    return PieceBounds(problem)


def prove(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """Raise the bound for this cap and then for lower ones, as a planner that proposes no schedule.

    It always works on the number of streams whose bound is lowest.
    """
    piece_bounds = piece_bounds_of(problem)
    for within in (cap, *range(min(cap - 1, 8), 1, -1)):
        streams = piece_bounds.weakest(within)[1] if piece_bounds.tightened else max(1, min(cap, problem.size))
        while streams > 1 and streams not in piece_bounds.tightened and not budget.exhausted:
            piece_bounds.tighten(streams, budget)
            streams = piece_bounds.weakest(within)[1]
    return Proposal(bound_ns=piece_bounds.weakest(cap)[0])
