"""What is proved about each piece of a graph, and what that adds up to."""

from collections import Counter
from collections.abc import Sequence

from streamplan.heuristics.bounds.energetic.crowding import crowded_ns
from streamplan.heuristics.bounds.energetic.fork_join import fork_join_ns
from streamplan.heuristics.bounds.pieces import Kind, pieces_of, whole_piece
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


class Ledger:
    def __init__(self, problem: Problem) -> None:
        self.kinds: Sequence[Kind] = pieces_of(problem) or [whole_piece(problem)]
        self.fewest, self.size = max(1, problem.label_count), problem.size
        self.overhead_ns, self.grain_ns = problem.hardware.stream_overhead_ns, problem.grain_ns
        covered = Counter(begin + op for kind in self.kinds for begin in kind.begins for op in range(kind.problem.size))
        self.rest_ns = sum(least_ns * (1 - covered[op]) for op, least_ns in enumerate(problem.least_ns))
        """Cut ops that are in no piece, less those that are in two."""
        self.reasoned: set[int] = set()

    def on_exactly(self, streams: int) -> int:
        busy_ns = self.rest_ns + sum(kind.bound_ns(streams) * len(kind.begins) for kind in self.kinds)
        return -(-busy_ns // self.grain_ns) * self.grain_ns + self.overhead_ns * (streams - 1)

    def weakest(self, cap: int) -> tuple[int, int]:
        """(the bound for plans within the cap, the number of streams that gives it)"""
        counts = range(self.fewest, max(self.fewest, min(cap, self.size)) + 1)
        bound_ns, negated = min((self.on_exactly(streams), -streams) for streams in counts)
        return bound_ns, -negated

    def reason(self, streams: int, budget: Budget) -> None:
        for kind in self.kinds:
            if not budget.exhausted:
                kind.prove(streams, max(crowded_ns(kind.problem, streams, budget), fork_join_ns(kind.problem, streams)))
        self.reasoned.add(streams)


@per_problem
def ledger_of(problem: Problem) -> Ledger:
    return Ledger(problem)


def prove(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    """A planner that only bounds. It works on whichever number of streams has the weakest bound; then on lower caps."""
    ledger = ledger_of(problem)
    for within in (cap, *range(min(cap - 1, 8), 1, -1)):
        streams = ledger.weakest(within)[1] if ledger.reasoned else max(1, min(cap, problem.size))
        while streams > 1 and streams not in ledger.reasoned and not budget.exhausted:
            ledger.reason(streams, budget)
            streams = ledger.weakest(within)[1]
    return Proposal(bound_ns=ledger.weakest(cap)[0])
