"""Runs HiGHS in this process. PuLP loads the model; the start, the limits and the status go through highspy."""

import math
from typing import Any

import numpy as np
import pulp

from streamplan.heuristics.budget import Budget
from streamplan.solvers.milp.backend.result import MilpResult, Values
from streamplan.solvers.shared.watchdog import watched

ENTRIES_PER_WORK = 100
"""Loading and presolving this many coefficients is one unit of work."""

ENTRIES_PER_CHECK = 1500
"""HiGHS checks its limits at fixed points of its search. On a model of this size, each check is one unit of work."""

_OPTIONS = {
    "threads": 1,
    "mip_rel_gap": 0.0,
    # These solve smaller MILPs, during which HiGHS neither counts work nor hears a request to stop.
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    # These cost more than they save on big-M models.
    "mip_heuristic_run_feasibility_jump": False,
    "mip_allow_cut_separation_at_nodes": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
}


def run(lp: pulp.LpProblem, budget: Budget, start: Values, good_enough: float) -> MilpResult:
    import highspy

    loader = pulp.HiGHS(msg=False, random_seed=budget.seed % 2**31, **_OPTIONS)
    loader.createAndConfigureSolver(lp)
    loader.buildSolverModel(lp)
    solver, names = lp.solverModel, [variable.name for variable in lp.variables()]
    entries = solver.getNumNz()
    if given := [at for at, name in enumerate(names) if name in start]:
        solver.setSolution(len(given), np.array(given, np.int32), np.array([start[names[at]] for at in given], float))
    if budget.exhausted:  # Loading took what time there was.
        return MilpResult()
    if budget.work is None:
        solver.setOptionValue("time_limit", budget.left / 1000)
    budget.spend(3 + entries / ENTRIES_PER_WORK)
    found: list[list[float]] = []

    def check(event: Any) -> None:
        budget.spend(0.1 + entries / ENTRIES_PER_CHECK)
        event.interrupt(budget.exhausted or event.data_out.mip_primal_bound <= good_enough)

    solver.cbMipInterrupt.subscribe(check)
    solver.cbMipImprovingSolution.subscribe(lambda event: found.append(event.data_out.mip_solution.tolist()))
    if (answer := watched("HiGHS", solver.run, budget)) is None:
        budget.spend(budget.left)
        return MilpResult([dict(zip(names, values, strict=True)) for values in found.copy()])
    failed = answer == highspy.HighsStatus.kError
    status, info, codes = solver.getModelStatus(), solver.getInfo(), highspy.HighsModelStatus
    if solver.getSolution().value_valid and info.primal_solution_status == highspy.kSolutionStatusFeasible:
        last = list(solver.getSolution().col_value)
        found = [*(values for values in found if values != last), last]
    lp.solverModel = None
    solutions = [dict(zip(names, values, strict=True)) for values in found]
    if failed or status not in (codes.kOptimal, codes.kInfeasible, codes.kTimeLimit, codes.kInterrupt):
        return MilpResult(solutions)
    if status == codes.kInfeasible:
        return MilpResult(solutions) if solutions else MilpResult(bound=math.inf, infeasible=True)
    optimal = status == codes.kOptimal
    if lp.isMIP() and info.mip_node_count >= 0 and math.isfinite(info.mip_dual_bound):
        return MilpResult(solutions, info.mip_dual_bound, optimal)
    return MilpResult(solutions, info.objective_function_value if optimal else -math.inf, optimal)
