"""Builds and checks the full plans for a changed mapping."""

from collections.abc import Iterator, Sequence

from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.fusing import fused_variants
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.rebalance_costs import MigrationCosts
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.plan import Plan


def offer(board: Scoreboard, changes: MigrationCosts, place: Sequence[int], budget: Budget) -> None:
    """Have the mapping checked with one stream and with more, and with its sends fused."""
    problem = changes.problem
    single = Mapping(changes.order, [place[unit] for unit in problem.unit_of]).to_plan(problem)
    for plan in _with_streams(board, single, budget):
        budget.spend(problem.size / 30)
        if entry := board.offer(plan, "rebalance", board.next_turn()):
            for fused in fused_variants(board.graph, board.hardware, plan, entry.finish_ns):
                board.offer(fused, "rebalance", board.next_turn())


def _with_streams(board: Scoreboard, single: Plan, budget: Budget) -> Iterator[Plan]:
    yield single
    cap = board.usable_streams()
    if cap == 1:
        return
    with budget.paused():
        from streamplan.heuristics.mapping.streams import DeviceParts
        from streamplan.heuristics.streams import greedy
    parts = DeviceParts(board.graph, board.hardware, board.request, single)
    for streams in sorted({cap, min(cap, 2), min(cap, 4)}):

        def planner(problem: Problem, streams: int = streams) -> Schedule | None:
            return greedy.plan(problem, streams, None, budget).schedule

        for strict in (False, True) if board.request.capacity == "windows" else (False,):
            if plan := parts.assemble(streams, planner, budget, strict):
                yield plan
