"""Watches over one solve: which methods are running, whether they overrun, and what a crash must not lose."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar

from streamplan.driver.checkpoint import Checkpoints, restore
from streamplan.driver.lifeline import LIFELINE
from streamplan.driver.methods import is_users
from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.faults import (
    SolverCrashWarning,
    SolverWarning,
    collected,
    contained,
    report_crash,
    report_overrun,
)
from streamplan.solvers.shared.watchdog import Overtime, is_overdue

GRACE_S, GRACE_SHARE = 2.0, 0.09
"""How long past the time limit planners may run: the larger of these seconds and this share of it.

A solver is given up sooner, by its own back end, so that its planner can still hand in what it had.
"""

NATIVE = frozenset({"cpsat", "cpsat-pieces", "lns", "milp"})
"""The methods that call a solver within this process, whose crash would end it."""


class Watch:
    def __init__(self, board: Scoreboard, budget: Budget) -> None:
        self._board, self._budget, self._late = board, budget, Overtime()
        self._lifeline = LIFELINE.get()
        self._checkpoints = Checkpoints(board, self._lifeline.send) if self._lifeline and self._lifeline.send else None
        self._jobs: list[str] = []
        self._faults: list[SolverWarning] = []
        self._lock = threading.Lock()

    @property
    def has_crash(self) -> bool:
        return any(isinstance(fault, SolverCrashWarning) for fault in self._faults)

    @contextmanager
    def keeping(self) -> Iterator[list[SolverWarning]]:
        """Yields the faults of all that runs inside."""
        token = _WATCH.set(self)
        try:
            with collected() as self._faults:
                yield self._faults
        finally:
            _WATCH.reset(token)
            with self._lock:
                if self._checkpoints:
                    self._checkpoints.withdraw()
                self._checkpoints = None

    def restore(self) -> bool:
        """If this solve stands in for one whose process died, put what that had found on the board."""
        if self._lifeline is None or self._lifeline.left is None:
            return False
        report_crash(" or ".join(restore(self._board, self._lifeline.left)), self._lifeline.cause)
        return True

    def look(self) -> bool:
        """Whether to give the planners up. Never without a plan, nor a user's own, which is told no limit."""
        budget, method = self._budget, self._board.request.method
        self._save()
        is_late = self._late.seconds(is_overdue(budget)) > max(GRACE_S, GRACE_SHARE * (budget.seconds or 0))
        if not is_late or is_users(method) or self._board.best() is None:
            return False
        for name in sorted(set(self._jobs)) or [method]:
            report_overrun(name)
        return True

    @contextmanager
    def job(self, method: str) -> Iterator[None]:
        self._jobs.append(method)
        try:
            self._save()
            yield
        finally:
            self._jobs.remove(method)

    def _save(self) -> None:
        """From the first solver on. A solve that starts none pays nothing."""
        with self._lock:
            jobs = set(self._jobs)
            if self._checkpoints and (jobs & NATIVE or self._checkpoints.has_begun):
                self._checkpoints.save(sorted(jobs & NATIVE or jobs) or [self._board.request.method])


_WATCH: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def running(method: str, is_job: bool = True) -> Iterator[None]:
    """A crash inside costs only the block. That of a user's own method is the user's to see, and goes on."""
    watch = _WATCH.get() if is_job else None
    with nullcontext() if is_users(method) else contained(method), watch.job(method) if watch else nullcontext():
        yield
