"""Runs a solver's own program, and ends it when the budget does."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.faults import report_crash, report_overrun

GRACE_S = 0.1
"""How long past the budget a program may take to write its answer."""
NOTABLE_S = 0.25
"""A program with less time than this is often late, which is not worth a warning."""


def seconds_for(budget: Budget) -> float:
    """The limit to give a program, which leaves it time to start and to answer."""
    return max(0.01, 0.85 * budget.left / 1000)


def run_solver(name: str, command: Sequence[str], folder: Path, budget: Budget) -> int | None:
    """As `run_program`, but a hang or a death by a signal is reported, and both give None."""
    is_notable = budget.left / 1000 >= NOTABLE_S
    status = run_program(command, folder, budget)
    if status is None and is_notable and not budget.cancelled:
        report_overrun(name, budget)
    if status is not None and status < 0:
        report_crash(name, signal.strsignal(-status) or f"signal {-status}", budget)
        return None
    return status


def run_program(command: Sequence[str], folder: Path, budget: Budget) -> int | None:
    """Its exit status, or None if it had to be stopped. Its output goes to `log` in the folder, where it runs."""
    give_up = time.monotonic() + budget.left / 1000 + GRACE_S
    with (folder / "log").open("wb") as log:
        child = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    try:
        while not budget.cancelled and (budget.work is not None or time.monotonic() < give_up):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return child.wait(0.02)
        return None
    finally:
        if child.poll() is None:
            if hasattr(os, "killpg"):
                os.killpg(child.pid, signal.SIGKILL)  # its own group, with any programs that it started
            else:
                child.kill()
            child.wait()
