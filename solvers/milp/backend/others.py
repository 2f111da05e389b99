"""Runs any other solver that PuLP knows in a child process, which can be stopped and whose output is dropped."""

import json
import math
import sys
import tempfile
from pathlib import Path

import pulp

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import MethodUnavailableError, quote
from streamplan.solvers.milp.backend.process import run_solver, seconds_for
from streamplan.solvers.milp.backend.result import MilpResult, Values


def run(solver: str, lp: pulp.LpProblem, budget: Budget, start: Values, good_enough: float) -> MilpResult:
    if budget.work is not None:
        raise MethodUnavailableError(f"the work of {quote(solver)} cannot be counted; use --time-limit, HiGHS or CBC")
    with tempfile.TemporaryDirectory(prefix="streamplan-") as name:
        folder = Path(name)
        job = {"solver": solver, "model": lp.toDict(), "start": dict(start), "seconds": seconds_for(budget)}
        (folder / "job.json").write_text(json.dumps(job))
        status = run_solver(solver, [sys.executable, "-P", str(Path(__file__).with_name("child.py"))], folder, budget)
        if status is None:
            return MilpResult()
        if status:
            cause = (folder / "log").read_text(errors="replace").strip().rpartition("\n")[2]
            raise MethodUnavailableError(f"the MILP solver {quote(solver)} failed with {quote(cause)}; try HiGHS")
        answer = json.loads((folder / "answer.json").read_text())
    if answer["infeasible"]:
        return MilpResult(bound=math.inf, infeasible=True)
    solutions = [answer["values"]] if answer["values"] else []
    return MilpResult(solutions, answer["objective"] if answer["optimal"] else -math.inf, answer["optimal"])
