import math
import random
import sys
import tempfile
import threading

import pulp
import pytest

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import MethodUnavailableError
from streamplan.solvers.milp.backend import others
from streamplan.solvers.milp.backend.process import run_solver
from streamplan.solvers.milp.backend.scale import Scale
from streamplan.solvers.milp.backend.solver import minimise

SOLVERS = pytest.mark.parametrize("solver", ["HiGHS", "cbc"])


def market_split(rows=5, columns=40):
    """A model that no solver finishes soon, and a planted solution that none finds soon. Its optimum is 1."""
    rng, lp = random.Random(1), pulp.LpProblem("split")
    chosen = [lp.add_variable(f"x{at:02}", 0, 1, pulp.LpInteger) for at in range(columns)]
    planted = {variable.name: rng.randint(0, 1) for variable in chosen}
    misses = []
    for row in range(rows):
        weights = [rng.randrange(100) for _ in chosen]
        over, under = lp.add_variable(f"over{row}", 0), lp.add_variable(f"under{row}", 0)
        wanted = sum(weight * bit for weight, bit in zip(weights, planted.values(), strict=True))
        lp += pulp.lpDot(weights, chosen) + under - over == wanted
        misses += [over, under]
    cost = lp.add_variable("cost", 0)
    lp += cost >= 1 + pulp.lpSum(misses)
    lp.setObjective(1 * cost)
    return lp, planted


def cover(least):
    lp = pulp.LpProblem("cover")
    x, y = (lp.add_variable(name, 0, 3, pulp.LpInteger) for name in "xy")
    lp += 2 * x + 3 * y >= least
    lp.setObjective(3 * x + 4 * y)
    return lp


@SOLVERS
def test_the_start_reaches_the_solver(solver):
    lp, planted = market_split()
    assert minimise(lp, Budget(work=30), solver).solutions[-1]["cost"] > 1.5
    assert minimise(lp, Budget(work=30), solver, planted).solutions[-1]["cost"] == pytest.approx(1)


@SOLVERS
def test_a_solve_that_stops_on_work_repeats_and_is_not_called_optimal(solver):
    budgets = [Budget(work=60), Budget(work=60)]
    first, second = (minimise(market_split()[0], budget, solver) for budget in budgets)
    assert first == second
    assert first.solutions and not first.optimal and first.bound <= 1 + 1e-6
    assert all(budget.exhausted for budget in budgets)


@SOLVERS
def test_a_time_limit_is_not_called_optimal(solver):
    outcome = minimise(market_split(6, 50)[0], Budget(seconds=0.1), solver)
    assert not outcome.optimal and not outcome.infeasible and outcome.bound <= 1 + 1e-6


@pytest.mark.parametrize("solver", ["highs", "CBC", "in a child process"])
def test_optimum_and_infeasibility_are_read_with_no_output_and_no_files(solver, capfd, tmp_path, monkeypatch):
    def solve(lp):
        if solver == "in a child process":
            return others.run("HiGHS", lp, Budget(seconds=600), {"x": 3, "y": 3}, -math.inf)
        return minimise(lp, Budget(work=1000), solver, {"x": 3, "y": 3})

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    outcome = solve(cover(7))
    assert (outcome.optimal, outcome.bound, outcome.solutions[-1]) == (True, 10, pytest.approx({"x": 2, "y": 1}))
    assert solve(cover(16)).infeasible
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@SOLVERS
def test_cancelling_stops_two_solves_that_run_at_once(solver):
    parent, outcomes = Budget(seconds=600), []

    def solve():
        outcomes.append(minimise(market_split(6, 50)[0], parent.portion(600_000), solver))

    threads = [threading.Thread(target=solve, daemon=True) for _ in range(2)]
    for thread in [*threads, threading.Timer(0.2, parent.cancel)]:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert [outcome.optimal for outcome in outcomes] == [False, False]


def test_a_program_that_ignores_its_limit_is_ended(tmp_path):
    command = [sys.executable, "-c", "import time; time.sleep(600)"]
    assert run_solver("it", command, tmp_path, Budget(seconds=0.01)) is None


def test_a_missing_solver_is_refused_with_those_that_are_installed():
    with pytest.raises(MethodUnavailableError, match=r'"simplexer" is not installed.*"CBC".*"HiGHS"'):
        minimise(cover(7), Budget(work=10), "simplexer")


def test_a_bound_is_rounded_up_to_the_grain_but_not_past_noise():
    scale = Scale([1500, 2500], 100_000)
    assert [scale.bound_ns(bound) for bound in (6.999999, 7.000001, 7.3, -math.inf)] == [3500, 3500, 4000, 0]


def test_large_times_lose_a_margin_and_times_too_far_apart_prove_nothing():
    scale = Scale([1_000_001, 7_000_000], 10**9)
    assert scale.bound_ns(scale(10**9)) == 10**9 - 1000
    assert Scale([1, 10**9], 10**9).bound_ns(5000) == 0
