"""Runs the baselines inside `auto`, so that it loses to none whose plan is valid under the request."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from streamplan.driver.methods import METHODS
from streamplan.driver.rounds import Rounds
from streamplan.driver.scoreboard import Cell
from streamplan.driver.watch import running
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.errors import MethodUnavailableError

QUICK = ("heft", "ge-weighted", "ge-main-stream", "ge-load-balance", "apex", "opara", "nimble")
"""Each makes one pass over the graph, and counts no work."""
SLOW = ("article", "ios", *(name for name in METHODS if name.startswith("article-")))


def run_baselines(rounds: Rounds, names: Sequence[str], caps: Sequence[int], budget: Budget) -> None:
    """Run each at each open cap until the budget is spent. They hold the GIL, so they take turns."""
    own = rounds.problem
    queueing = {order: replace(own, capacity="queue", order=order) for order in (own.order, "fixed")}
    for cap in caps:
        for name in names:
            if budget.exhausted or rounds.is_settled(cap) or not rounds.affords(3):
                break
            method = METHODS[name]
            problem = queueing["fixed" if method.fixed_order else own.order] if method.queues else own
            with running(name), suppress(MethodUnavailableError):
                schedule = method.load(name, rounds.board.graph)(problem, cap, None, budget).schedule
                if schedule and not method.queues:
                    schedule = rounds.within_max_events(schedule)
                if schedule and _may_win(rounds, schedule):
                    rounds.offer(schedule, name, cap)
                    rounds.board.refusals.pop(name, None)  # Nobody asked for it, so it explains nothing.


def _may_win(rounds: Rounds, schedule: Schedule) -> bool:
    """Whether the plan is worth a check, which takes ten times as long as this test."""
    from streamplan.heuristics.streams.timing import times_of

    best = rounds.board.best(Cell(1, schedule.stream_count))
    if best is None or rounds.board.request.objective != "latency":
        return True
    times = times_of(rounds.problem, schedule)
    return times is not None and times.makespan_ns < best.value_ns
