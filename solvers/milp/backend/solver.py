"""Solves a PuLP problem within a budget, with the solver that the user names."""

import math
from collections.abc import Callable
from functools import cache, partial

import pulp

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import MethodUnavailableError, listing, quote
from streamplan.solvers.milp.backend import cbc, highs, others
from streamplan.solvers.milp.backend.result import MilpResult, Values

SolverCall = Callable[[pulp.LpProblem, Budget, Values, float], MilpResult]

_CBC_NAMES = ("PULP_CBC_CMD", "COIN_CMD")


def minimise(
    lp: pulp.LpProblem,
    budget: Budget,
    solver: str | None = None,
    start: Values | None = None,
    good_enough: float = -math.inf,
) -> MilpResult:
    """Minimise an objective that has no constant term.

    `start` needs only the integer variables, and is ignored if it is infeasible. HiGHS stops at a solution that is
    `good_enough`. Pass the bound through `Scale.bound_ns` or `integer_bound` before relying on it.
    """
    run = find_solver(solver)
    return MilpResult() if budget.exhausted else run(lp, budget, start or {}, good_enough)


def find_solver(name: str | None) -> SolverCall:
    """Return the function that runs the solver of that name, in upper or lower case. None is HiGHS."""
    wanted = "highs" if name is None else name.strip().casefold()
    if wanted == "highs" and pulp.HiGHS().available():
        return highs.run
    if wanted in ("cbc", *map(str.casefold, _CBC_NAMES)) and cbc.program():
        return cbc.run
    for suffix in ("", "_py", "_cmd"):
        for known in installed_solvers():
            if known.casefold() == wanted + suffix:
                return partial(others.run, known)
    raise MethodUnavailableError(
        f"the MILP solver {quote(name or 'HiGHS')} is not installed; install it, or use one of "
        f"{listing(installed_solvers(), most=40)}"
    )


@cache
def installed_solvers() -> tuple[str, ...]:
    return tuple(sorted({"CBC" if name in _CBC_NAMES else name for name in pulp.listSolvers(onlyAvailable=True)}))
