"""Searches on from a schedule that breaks a user's constraint, until one keeps them all."""

from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.streams import search
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.deadlines import keeps_constraints, missed_deadlines
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.constraints import Constraint

ATTEMPTS = 5
BASE_WORK, WORK_PER_OP = 100, 4
"""The most that a repair takes."""


def repaired(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Schedule | None:
    """Return the first schedule found that keeps the constraints, or None.

    The search runs on the device's own clock. So a deadline that only the slow-down breaks is brought forward.
    """
    if problem.shared_pools and problem.order == "free":  # The decoder's times are true only if no op shares.
        problem = replace(problem, capacity="windows")
    own, tight = budget.portion(BASE_WORK + WORK_PER_OP * problem.size), problem
    for _ in range(ATTEMPTS):
        portion = own.portion(own.left / 2, target_ns=NEVER)
        start = search.plan(tight, cap, start, portion).schedule
        own.refund(portion)
        if start is None or (times := times_of(problem, start)) is None:
            break
        if keeps_constraints(problem, start, times.start_ns):
            budget.refund(own)
            return start
        if own.exhausted:
            break
        if problem.hardware.scaled_slowdown:
            missed = missed_deadlines(problem, start, times.start_ns)
            sooner = [Constraint("deadline", (problem.names[op],), max(0, by_ns)) for op, by_ns in missed]
            tight = replace(tight, constraints=[*tight.constraints, *sooner])
    budget.refund(own)
    return None
