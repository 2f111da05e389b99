"""Runs CBC as a child process. PuLP writes the model; we run the program, so that it can be stopped."""

import math
import re
import tempfile
from pathlib import Path

import pulp

from streamplan.heuristics.budget import Budget
from streamplan.solvers.milp.backend.process import run_solver, seconds_for
from streamplan.solvers.milp.backend.result import MilpResult, Values
from streamplan.solvers.shared.faults import report_crash

ROWS_PER_NODE = 200
"""On a model with this many constraints, a node is one unit of work."""

ROOT_NODES = 50
"""What start-up and the root cost, in nodes."""


def program() -> str | None:
    """Return the path of the CBC that comes with PuLP, or else of one on the search path."""
    for path in (pulp.PULP_CBC_CMD.pulp_cbc_path, "cbc"):
        if found := pulp.COIN_CMD(path=path).available():
            return str(found)
    return None


def run(lp: pulp.LpProblem, budget: Budget, start: Values, good_enough: float) -> MilpResult:
    """Solve. A bound is claimed only if CBC finishes: the one that it logs at a limit is rounded, and can be wrong."""
    node_work = 0.2 + lp.numConstraints() / ROWS_PER_NODE
    with tempfile.TemporaryDirectory(prefix="streamplan-") as name:
        folder = Path(name)
        _, columns, _, _ = lp.writeMPS(str(folder / "model.mps"), rename=1)
        # Its preprocessing can lose the start, and can call a feasible model infeasible when a limit cuts it short.
        command = [str(program()), "model.mps", "-preprocess", "off", "-ratio", "0", "-increment", "1e-7"]
        if start:
            lines = [f"{at} {column} {start[own]}" for at, (own, column) in enumerate(columns.items()) if own in start]
            (folder / "start").write_text("\n".join(["Stopped on time - objective value 0", *lines, ""]))
            command += ["-mips", "start"]
        if budget.work is None:
            command += ["-timeMode", "elapsed", "-sec", f"{seconds_for(budget):.3f}"]
        else:
            command += ["-maxNodes", str(min(2**31 - 1, int(budget.left / node_work)))]
        command += ["-cuts", "off", "-randomCbcSeed", str(1 + budget.seed % 2**30), "-solve", "-solution", "answer"]
        limit_ms = budget.left - seconds_for(budget) * 1000 if budget.work is None else -1
        status = run_solver("CBC", command, folder, budget)
        if status:
            report_crash("CBC", f"exit status {status}", budget)
        nodes = re.search(r"Enumerated nodes:\s+(\d+)", (folder / "log").read_text(errors="replace"))
        budget.spend((ROOT_NODES + (int(nodes[1]) if nodes else 0)) * node_work)
        if status != 0 or not (folder / "answer").exists():
            return MilpResult()
        verdict, *rows = (folder / "answer").read_text().splitlines()
    in_time = budget.left > limit_ms
    if verdict.startswith(("Infeasible", "Integer infeasible")):
        return MilpResult(bound=math.inf, infeasible=True) if in_time else MilpResult()
    if not verdict.startswith(("Optimal", "Stopped")) or "no integer solution" in verdict:
        return MilpResult()
    listed = {cells[1]: float(cells[2]) for row in rows if (cells := row.replace("**", "").split())}
    values = {own: listed.get(column, 0.0) for own, column in columns.items()}
    optimal = in_time and verdict.startswith("Optimal")
    return MilpResult([values], float(verdict.split()[-1]) if optimal else -math.inf, optimal)
