"""Runs the baselines inside `auto`, so that it loses to none whose plan is valid under the request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product

from streamplan.driver.execution.runner import Job, Round, Strategy
from streamplan.driver.methods import METHODS
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.errors import MethodUnavailableError

QUICK = ("heft", "ge-weighted", "ge-main-stream", "ge-load-balance", "apex", "opara", "nimble")
"""Each makes one pass over the graph, and counts no work."""
SLOW = ("article", "ios", *(name for name in METHODS if name.startswith("article-")))


def baseline_rounds(search: StreamSearch, budget: Budget, names: Sequence[str], caps: Sequence[int]) -> Strategy:
    """Run each at each open cap until the budget is spent. They hold the GIL, so they take turns."""
    own, whole = search.problem, budget.parent or budget
    queueing = {order: replace(own, capacity="queue", order=order) for order in (own.order, "fixed")}

    def plan(name: str, cap: int, budget: Budget, _turn: int | None) -> None:
        method = METHODS[name]
        problem = queueing["fixed" if method.fixed_order else own.order] if method.queues else own
        with suppress(MethodUnavailableError):
            schedule = method.load(name, search.board.graph)(problem, cap, None, budget).schedule
            if schedule and not method.queues:
                schedule = search.within_max_events(schedule, whole)
            if schedule and _may_win(search, schedule):
                search.offer(schedule, name, cap)
                search.board.forget_refusal(name)  # Nobody asked for it, so it explains nothing.

    for cap, name in product(caps, names):
        if not (budget.exhausted or search.is_settled(cap)) and search.checks.affords(whole, 3):
            yield Round(search, [Job(name, Cell(1, cap), partial(plan, name, cap))], budget)


def _may_win(search: StreamSearch, schedule: Schedule) -> bool:
    """Whether the plan is worth a check, which takes ten times as long as this test."""
    from streamplan.heuristics.streams.timing import times_of

    best = search.board.best(Cell(1, schedule.stream_count))
    is_timed_exactly = search.problem.is_exact or not search.problem.launches
    if best is None or search.board.request.objective != "latency" or not is_timed_exactly:
        return True
    times = times_of(search.problem, schedule)
    return times is not None and times.makespan_ns < best.value_ns
