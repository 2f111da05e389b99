"""The program that `others` starts: it solves `job.json` into `answer.json`, and imports nothing of streamplan."""

import inspect
import json
import time
from pathlib import Path

import pulp


def main() -> None:
    job = json.loads(Path("job.json").read_text())
    variables, lp = pulp.LpProblem.fromDict(job["model"])
    for name, variable in variables.items():
        variable.varValue = job["start"].get(name)
    kind = type(pulp.getSolver(job["solver"], msg=False))
    seconds = job["seconds"] if job["seconds"] < 2 else int(job["seconds"])
    wanted = {"msg": False, "timeLimit": seconds, "gapRel": 0.0, "warmStart": bool(job["start"])}
    options = {key: value for key, value in wanted.items() if key in inspect.signature(kind).parameters}
    solver = kind(**options)
    solver.tmpDir = str(Path.cwd())
    began = time.monotonic()
    lp.solve(solver)
    # PuLP may say "Optimal" at a limit, or within a solver's default gap, so its word counts only without either.
    finished = time.monotonic() - began < 0.9 * seconds
    solved = lp.sol_status in (pulp.LpSolutionOptimal, pulp.LpSolutionIntegerFeasible)
    answer = {
        "values": {name: variable.varValue or 0.0 for name, variable in variables.items()} if solved else None,
        "objective": pulp.value(lp.objective) if solved else None,
        "optimal": finished and "gapRel" in options and lp.sol_status == pulp.LpSolutionOptimal,
        "infeasible": finished and lp.status == pulp.LpStatusInfeasible,
    }
    Path("answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
