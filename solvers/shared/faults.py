"""Turns a method's crash or overrun into a warning, so that the solve goes on without it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import StreamplanError, StreamplanWarning, describe_error


class SolverWarning(StreamplanWarning):
    """A method overran or crashed, and the solve went on without it."""


class SolverCrashWarning(SolverWarning):
    """A method crashed. If it raised an exception, that is the `__cause__`."""


@contextmanager
def contained(name: str, budget: Budget) -> Iterator[None]:
    """End the block at an unexpected exception, and report that as a crash of the method `name`."""
    try:
        yield
    except (StreamplanError, SolverWarning):
        raise
    except Exception as error:  # A method may raise anything.
        report_crash(name, describe_error(error), budget, error)


def report_crash(name: str, cause: str, budget: Budget, error: BaseException | None = None) -> None:
    fault = SolverCrashWarning(f"{name} crashed ({cause}); the result is the best found without it")
    fault.__cause__ = error
    _report(fault, budget)


def report_overrun(name: str, budget: Budget) -> None:
    _report(
        SolverWarning(f"{name} did not stop in time and was given up; the result is the best found until then"), budget
    )


def _report(fault: SolverWarning, budget: Budget) -> None:
    if (faults := budget.whole.faults) is None:
        warnings.warn(fault, stacklevel=3)
    elif all(known.args != fault.args for known in faults):
        faults.append(fault)
