"""A method that crashes or overruns costs only its own work."""

import threading
from pathlib import Path

import highspy
import pytest
from ortools.sat.python import cp_model

import streamplan
from streamplan.api.solve import solve_with_recovery
from streamplan.driver.execution import monitor
from streamplan.driver.execution.checkpoint import Checkpoints, restore
from streamplan.driver.execution.recovery import Recovery
from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.schedule import Proposal
from streamplan.solvers.milp.backend.process import run_solver
from streamplan.solvers.shared import watchdog
from streamplan.solvers.shared.faults import SolverCrashWarning, SolverWarning

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
TOWERS, SINGLE_NS = EXAMPLES / "towers.json", 166_100
WORK = {"work_limit": 300, "workers": 1, "streams": 3}


def fail(*_, **__):
    raise RuntimeError("planted")


@pytest.fixture
def release():
    yield (event := threading.Event())
    event.set()


def solved_despite(name, crashes, recovery=None, **options):
    with pytest.warns(SolverCrashWarning, match=f"^{name} crashed"):
        plan = solve_with_recovery(recovery, TOWERS, **options)
    crashes.clear()
    assert streamplan.check(plan.graph or TOWERS, plan).makespan_ns == plan.result.makespan_ns
    return plan


@pytest.mark.parametrize(
    ("target", "name", "options"),
    [
        ("streamplan.heuristics.streams.dp.plan", "dp", {}),
        ("streamplan.heuristics.bounds.energetic.piece_bounds.prove", "energetic", {}),
        ("streamplan.solvers.cpsat.streams.planner.plan", "cpsat", {"method": "cpsat"}),
        ("streamplan.heuristics.streams.search.plan", "search", {"method": "search"}),
        ("streamplan.heuristics.mapping.search.map_devices", "search", {"devices": 2}),
        ("ortools.sat.python.cp_model.CpSolver.solve", "CP-SAT", {"method": "cpsat"}),
        ("highspy.Highs.run", "HiGHS", {"method": "milp", "work_limit": 3000}),
    ],
)
def test_an_exception_costs_only_its_method(monkeypatch, crashes, target, name, options):
    streamplan.solve(TOWERS, method="greedy", **WORK, devices=options.get("devices"))  # A warm-up calls planners too.
    monkeypatch.setattr(target, fail)
    assert solved_despite(name, crashes, **WORK | options).result.makespan_ns < 0.7 * SINGLE_NS


def test_a_crash_of_the_event_placer_leaves_the_streams_their_events(monkeypatch, crashes):
    kept = streamplan.solve(TOWERS, method="greedy", **WORK)
    monkeypatch.setattr("streamplan.solvers.cpsat.events.placer.place_events", fail)
    plan = solved_despite("cpsat", crashes, keep_streams=kept, work_limit=50)
    assert plan.result.makespan_ns <= kept.result.makespan_ns


@pytest.mark.parametrize("script", ["kill -KILL $$", "exit 3"])
def test_a_dead_cbc_is_named(monkeypatch, crashes, tmp_path, script):
    (program := tmp_path / "cbc").write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setattr("streamplan.solvers.milp.backend.cbc.program", lambda: str(program))
    plan = solved_despite("CBC", crashes, method="milp", solver="cbc", **WORK | {"work_limit": 1000})
    assert plan.result.makespan_ns < 0.7 * SINGLE_NS


def test_a_program_that_hangs_is_ended_and_named(tmp_path, monkeypatch):
    monkeypatch.setattr("streamplan.solvers.milp.backend.process.NOTABLE_S", 0)
    with pytest.warns(SolverWarning, match="CBC did not stop"):
        assert run_solver("CBC", ["sleep", "600"], tmp_path, Budget(seconds=0.01)) is None


def hanging(monkeypatch, release):
    """A call that makes the time limit pass, and does not return. Until then the clock plays no part."""
    late = threading.Event()
    for module in (monitor, watchdog):
        monkeypatch.setattr(module, "is_overdue", lambda _: late.is_set())
    return lambda *_: late.set() or (release.wait() and Proposal())


@pytest.mark.parametrize(
    ("solver", "call", "method", "name"),
    [(cp_model.CpSolver, "solve", "cpsat", "CP-SAT"), (highspy.Highs, "run", "milp", "HiGHS")],
)
def test_a_solver_that_overruns_is_left_and_its_planner_hands_in_its_best(
    monkeypatch, release, solver, call, method, name
):
    monkeypatch.setattr(solver, call, hanging(monkeypatch, release))
    monkeypatch.setattr(watchdog, "GRACE_S", 0)
    monkeypatch.setattr(monitor, "GRACE_S", 600)
    with pytest.warns(SolverWarning, match=f"{name} did not stop"):
        plan = streamplan.solve(TOWERS, method=method, **WORK | {"work_limit": 3000})
    assert plan.result.makespan_ns < 0.7 * SINGLE_NS
    assert not plan.result.interrupted


def test_a_planner_that_overruns_is_left_and_the_board_stands(monkeypatch, release):
    monkeypatch.setattr("streamplan.solvers.cpsat.streams.planner.plan", hanging(monkeypatch, release))
    monkeypatch.setattr(monitor, "GRACE_S", 0)
    with pytest.warns(SolverWarning, match="cpsat did not stop"):
        assert streamplan.solve(TOWERS, **WORK).result.makespan_ns < 0.7 * SINGLE_NS


def test_only_a_time_limit_that_has_passed_is_overdue_and_not_while_compiling():
    spent = Budget(seconds=0)
    assert watchdog.is_overdue(spent)
    with spent.paused():
        assert not watchdog.is_overdue(spent)
    assert not watchdog.is_overdue(Budget(work=0))
    assert not watchdog.is_overdue(Budget(seconds=3600))


@pytest.mark.parametrize(
    "options", [{}, {"fuse": True, "fuse_launch_us": 2, "fuse_gb_s": 100, "work_limit": 1000}, {"devices": "1-2"}]
)
def test_checkpoints_change_no_result_and_another_solve_takes_over_from_them(crashes, options):
    sent, options = [], WORK | options
    plain = streamplan.solve(TOWERS, **options)
    assert solve_with_recovery(Recovery(sent.append), TOWERS, **options) == plain
    assert sent.pop() == b""
    rescued = solved_despite(r"[\w -]+", crashes, Recovery(checkpoint=sent[-1], cause="Aborted"), **options)
    assert rescued.result.lower_bound_ns <= plain.result.makespan_ns <= rescued.result.makespan_ns * 1.05


def test_a_checkpoint_is_sent_only_on_a_change_and_its_plans_are_checked_again():
    plan, sent = streamplan.solve(TOWERS, method="greedy", **WORK), []
    board = Scoreboard(streamplan.load_graph(TOWERS), plan.hardware, plan.request)
    board.offer(plan, "greedy", 0)
    checkpoints = Checkpoints(board, sent.append)
    checkpoints.save(["cpsat"])
    checkpoints.save(["cpsat"])
    other = Scoreboard(streamplan.load_graph(EXAMPLES / "fusing.json"), plan.hardware, plan.request)
    assert (len(sent), restore(other, sent[0]), other.best()) == (1, ["cpsat"], None)


def test_a_comparison_does_not_score_a_crashed_method_by_anothers_plan(monkeypatch, crashes):
    monkeypatch.setattr("streamplan.solvers.cpsat.streams.planner.plan", fail)
    rows = streamplan.compare(TOWERS, methods=["cpsat", "greedy"], **WORK)
    crashes.clear()
    assert (rows["cpsat"].status, rows["greedy"].status) == ("failed", "feasible")
