"""Runs a solver's own program, and ends it when the budget does."""

import time
from collections.abc import Sequence
from pathlib import Path

from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.child_process import ChildProcess, signal_text
from streamplan.solvers.shared.faults import report_crash, report_overrun

GRACE_S = 0.1
"""How long past the budget a program may take to write its answer."""
NOTABLE_S = 0.25
"""A program with less time than this is often late, which is not worth a warning."""


def seconds_for(budget: Budget) -> float:
    """The limit to give a program, which leaves it time to start and to answer."""
    return max(0.01, 0.85 * budget.left / 1000)


def run_solver(name: str, command: Sequence[str], folder: Path, budget: Budget) -> int | None:
    """Run the program in `folder`, with its output in the file `log` there, and return its exit status.

    An overrun or a death by a signal is reported, and gives None.
    """
    seconds = budget.left / 1000
    deadline = time.monotonic() + seconds + GRACE_S
    with (
        (folder / "log").open("wb") as log,
        # It stays in our session, so that our supervisor finds it if we die.
        ChildProcess(command, session=False, cwd=folder, stdout=log, stderr=log) as child,
    ):
        status = child.wait(lambda: budget.cancelled or (budget.work is None and time.monotonic() >= deadline))
    if status is None and seconds >= NOTABLE_S and not budget.cancelled:
        report_overrun(name, budget)
    if status is not None and status < 0:
        report_crash(name, signal_text(status), budget)
        return None
    return status
