"""Runs CP-SAT within a budget, so that it stops on request and is reproducible under a work limit."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

from ortools.sat.python import cp_model

from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.watchdog import watched

DETERMINISTIC_TIME_PER_WORK = 0.0005
CONSTRAINTS_PER_WORK = 200


class CpSatResult(NamedTuple):
    bound: int
    """No solution has a lower objective."""
    optimal: bool
    infeasible: bool


Solution = cp_model.CpSolverSolutionCallback
OnSolution = Callable[[Solution], None]


class _Listener(cp_model.CpSolverSolutionCallback):
    def __init__(self, on_solution: OnSolution) -> None:
        super().__init__()
        self._on_solution: OnSolution | None = on_solution
        self._lock = threading.Lock()

    def on_solution_callback(self) -> None:
        with self._lock:
            if self._on_solution:
                self._on_solution(self)

    def close(self) -> None:
        """Ignore further solutions, so that an abandoned solver cannot change its caller's state."""
        with self._lock:
            self._on_solution = None


def minimise(
    model: cp_model.CpModel,
    budget: Budget,
    on_solution: OnSolution,
    max_work: float = math.inf,
    presolve: bool = True,
) -> CpSatResult:
    """Solve a model whose objective is a whole number of 0 or more, passing on each better solution.

    It uses no more than `max_work` of what is left of the budget.
    """
    if (solver := _solver_for(model, budget, max_work)) is None:
        return CpSatResult(0, optimal=False, infeasible=False)
    if not presolve:
        _skip_presolve(solver)
    if (status := _run(solver, model, budget, _Listener(on_solution))) is None:
        return CpSatResult(0, optimal=False, infeasible=False)
    proved = solver.best_objective_bound
    usable = status in (cp_model.OPTIMAL, cp_model.FEASIBLE, cp_model.UNKNOWN) and math.isfinite(proved)
    bound = max(0, math.ceil(proved - 1e-6)) if usable else 0
    return CpSatResult(bound, optimal=status == cp_model.OPTIMAL, infeasible=status == cp_model.INFEASIBLE)


def complete_hint(model: cp_model.CpModel, budget: Budget) -> bool:
    """Extend a hint of the decisions to every variable, so that the solver takes it at once. False if that fails."""
    if (solver := _solver_for(model, budget, budget.left / 3)) is None:
        return False
    settings = solver.parameters
    settings.fix_variables_to_their_hinted_value = settings.stop_after_first_solution = True
    settings.num_workers = 1
    _skip_presolve(solver)
    if _run(solver, model, budget, None) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return False
    values = list(solver.response_proto.solution)
    model.clear_hints()  # type: ignore[no-untyped-call]
    model.proto.solution_hint.vars.extend(range(len(values)))
    model.proto.solution_hint.values.extend(values)
    return True


def _skip_presolve(solver: cp_model.CpSolver) -> None:
    """Turn off presolve, inprocessing, and the precedence literals that an exact model has already."""
    settings = solver.parameters
    settings.cp_model_presolve, settings.cp_model_probing_level, settings.symmetry_level = False, 0, 0
    settings.use_sat_inprocessing = settings.auto_detect_greater_than_at_least_one_of = False
    settings.max_size_to_create_precedence_literals_in_disjunctive = 0


def _loading_work(model: cp_model.CpModel) -> float:
    """Return the work of loading the model, which the solver neither counts nor interrupts."""
    return 1 + len(model.proto.constraints) / CONSTRAINTS_PER_WORK


def _solver_for(model: cp_model.CpModel, budget: Budget, max_work: float) -> cp_model.CpSolver | None:
    if (allowance := min(max_work, budget.left) - _loading_work(model)) <= 0:
        return None
    solver = cp_model.CpSolver()
    settings = solver.parameters
    settings.catch_sigint_signal = False  # else it swallows Ctrl-C and removes Python's handler
    settings.random_seed = budget.seed % 2**31
    settings.linearization_level = 0
    if budget.work is None:
        settings.max_time_in_seconds = allowance / 1000
        settings.num_workers = budget.workers
    else:
        settings.max_deterministic_time = allowance * DETERMINISTIC_TIME_PER_WORK
        settings.num_workers = 1  # two workers are not reproducible
    if 1 < settings.num_workers < 4:
        settings.subsolvers.append("no_lp")
    return solver


def _run(
    solver: cp_model.CpSolver, model: cp_model.CpModel, budget: Budget, listener: _Listener | None
) -> cp_model.CpSolverStatus | None:
    """Solve, and charge the budget. If the solver crashes or overruns, charge all it was allowed and return None."""

    def solve() -> cp_model.CpSolverStatus:
        try:
            return solver.solve(model, listener)
        except IndexError:  # OR-Tools 9.15 lets a C++ exception out of the presolve of a few hinted models.
            _skip_presolve(solver)
            return solver.solve(model, listener)

    if (status := watched("CP-SAT", solve, budget, solver.stop_search)) is None:
        if listener:
            listener.close()
        allowed = solver.parameters.max_deterministic_time / DETERMINISTIC_TIME_PER_WORK
        budget.spend(min(budget.left, allowed) + _loading_work(model))
        return None
    budget.spend(solver.deterministic_time / DETERMINISTIC_TIME_PER_WORK + _loading_work(model))
    return status
