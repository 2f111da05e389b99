"""Runs an in-process solver on a thread of its own, so that it can be abandoned if it does not stop."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.faults import contained, report_overrun

Answer = TypeVar("Answer")

GRACE_S, GRACE_SHARE = 0.5, 0.07
"""How long past the whole solve's time limit a solver may run: the larger of these seconds and this share of it."""
STOPPING_S = 2.0
"""How long it may take to obey a request to stop."""


class Overtime:
    """Counts the seconds for which a condition has held, however it is polled."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._since: float | None = None

    def seconds(self, holds: bool) -> float:
        now = time.monotonic()
        if holds and self._since is not None:
            self._seconds += min(now - self._since, 1)  # A longer gap is a suspended process.
        self._since = now if holds else None
        return self._seconds


def is_overdue(budget: Budget) -> bool:
    """Say whether a time limit has passed. A work limit is never overdue."""
    return budget.work is None and not budget.cancelled and budget.exhausted and not budget.is_paused


def watched(
    name: str, solve: Callable[[], Answer], budget: Budget, stop: Callable[[], object] = lambda: None
) -> Answer | None:
    """Return the result of `solve`, or report that it raised or overran and return None.

    `stop` is called repeatedly once the budget is cancelled or the whole solve is out of time.
    """
    answer: Future[Answer] = Future()
    done, whole = threading.Event(), budget.whole

    def run() -> None:
        try:
            answer.set_result(solve())
        except BaseException as error:  # It is raised again in the caller's thread.
            answer.set_exception(error)
        finally:
            done.set()

    late, stopping, grace_s = Overtime(), Overtime(), max(GRACE_S, GRACE_SHARE * (whole.seconds or 0))
    thread = threading.Thread(target=run, name=f"streamplan solver {name}", daemon=True)
    try:
        thread.start()
        while not done.wait(0.02):
            if (overdue := is_overdue(whole)) or budget.cancelled:
                stop()
            if late.seconds(overdue) > grace_s or stopping.seconds(budget.cancelled) > STOPPING_S:
                report_overrun(name, budget)
                return None
    except KeyboardInterrupt:
        budget.cancel()
        stop()
        done.wait(STOPPING_S)
        raise
    thread.join()
    with contained(name, budget):
        return answer.result()
    return None
