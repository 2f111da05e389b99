"""Tracks which methods of a solve are running, gives them up if they overrun, and sends checkpoints."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from streamplan.driver.execution.checkpoint import Checkpoints, restore
from streamplan.driver.execution.recovery import Recovery
from streamplan.driver.methods import is_users
from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.faults import SolverCrashWarning, contained, report_crash, report_overrun
from streamplan.solvers.shared.watchdog import Overtime, is_overdue

GRACE_S, GRACE_SHARE = 2.0, 0.09
"""How long past the time limit planners may run: the larger of these seconds and this share of it.

A solver is given up sooner, by its own back end, so that its planner can still hand in what it had.
"""

NATIVE = frozenset({"cpsat", "cpsat-pieces", "lns", "milp"})
"""The methods that call a solver within this process, whose crash would end it."""


class Monitor:
    def __init__(self, board: Scoreboard, budget: Budget, recovery: Recovery | None) -> None:
        self._board, self._budget, self._recovery, self._late = board, budget, recovery, Overtime()
        self._checkpoints = Checkpoints(board, recovery.send) if recovery and recovery.send else None
        self._jobs: list[str] = []
        self._lock = threading.Lock()

    @property
    def has_crash(self) -> bool:
        return any(isinstance(fault, SolverCrashWarning) for fault in self._budget.faults or ())

    def restore(self) -> bool:
        """Put the plans of the solve that died on the scoreboard. Returns whether there was such a solve."""
        if self._recovery is None or self._recovery.checkpoint is None:
            return False
        suspects = restore(self._board, self._recovery.checkpoint)
        report_crash(" or ".join(suspects), self._recovery.cause, self._budget)
        return True

    def should_give_up(self) -> bool:
        """Whether the planners are so late that the solve ends without them.

        It never does while it has no plan, nor during a user's own method, which is told no limit.
        """
        budget, method = self._budget, self._board.request.method
        self._save()
        is_late = self._late.seconds(is_overdue(budget)) > max(GRACE_S, GRACE_SHARE * (budget.seconds or 0))
        if not is_late or is_users(method) or self._board.best() is None:
            return False
        for name in sorted(set(self._jobs)) or [method]:
            report_overrun(name, budget)
        return True

    def containing(self, method: str) -> AbstractContextManager[None]:
        """Turn a crash in the block into a warning. That of a user's own method is raised, for the user to see."""
        return nullcontext() if is_users(method) else contained(method, self._budget)

    @contextmanager
    def running(self, method: str) -> Iterator[None]:
        """Count the block as a job of the method, and contain its crash."""
        self._jobs.append(method)
        try:
            with self.containing(method):
                self._save()
                yield
        finally:
            self._jobs.remove(method)

    def close(self) -> None:
        with self._lock:
            if self._checkpoints:
                self._checkpoints.withdraw()
            self._checkpoints = None

    def _save(self) -> None:
        """Send a checkpoint, once a native solver has started. A solve that starts none pays nothing."""
        with self._lock:
            jobs = set(self._jobs)
            if self._checkpoints and (jobs & NATIVE or self._checkpoints.has_begun):
                self._checkpoints.save(sorted(jobs & NATIVE or jobs) or [self._board.request.method])
