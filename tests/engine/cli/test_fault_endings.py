"""The real command under faults: each ends in a clear line, with old files whole and nothing left behind."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import faulty
import onnx_models
import psutil
import pytest

import streamplan
from streamplan.system import supervisor

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and /dev/full")

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
SOLVE = ("solve", "towers.json", "-o", "plan.json", "--workers", "1", "--streams", "3")
QUICK = (*SOLVE, "--method", "single")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("STREAMPLAN_DEBUG", raising=False)
    shutil.copy(EXAMPLES / "towers.json", tmp_path)
    Path("plan.json").write_text("old")
    (tmp_path / "tmp").mkdir()
    yield
    assert not [*tmp_path.glob(".streamplan*"), *tmp_path.glob("tmp/streamplan*")]


@contextlib.contextmanager
def started(fault, *words, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    environment = os.environ | {"TMPDIR": str(Path("tmp").resolve())}
    command = [sys.executable, faulty.__file__, fault, *words]
    with subprocess.Popen(command, text=True, env=environment, start_new_session=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process):
    """The pipes close only once every process that holds them is gone."""
    complaint = process.communicate(timeout=600)[1] or ""
    assert "Traceback" not in complaint
    return process.returncode, complaint.splitlines()


def run(fault, *words, **streams):
    with started(fault, *words, **streams) as process:
        return ended(process)


def checked_result(graph="towers.json"):
    result = streamplan.load_plan("plan.json").result
    assert streamplan.check(graph, "plan.json").makespan_ns == result.makespan_ns
    return result


def test_a_native_crash_hands_over_the_plan_of_the_search_before_it():
    status, lines = run("segv:cpsat", *SOLVE, "--work-limit", "500")
    assert status == 0
    assert any(line.startswith("warning: cpsat crashed (Segmentation fault)") for line in lines)
    assert checked_result().makespan_ns < 105_000
    assert checked_result().lower_bound_ns > 80_000


def test_a_native_crash_before_any_checkpoint_is_one_line():
    status, lines = run("segv:streamplan.loading.sources.load_graph", *QUICK)
    assert (status, len(lines), Path("plan.json").read_text()) == (1, 1, "old")
    assert "Segmentation fault" in lines[0]


def test_a_native_crash_in_the_report_leaves_the_plan_that_was_written():
    words = *SOLVE, "--method", "cpsat", "--work-limit", "100", "--report", "plan.html"
    status, lines = run("segv:streamplan.api.report.write_report", *words)
    assert (status, lines[-1].startswith("error: the command died")) == (1, True)
    assert not any("crashed" in line for line in lines)
    assert checked_result().makespan_ns < 110_000


def test_a_native_crash_in_a_batch_job_hands_over_its_plan(monkeypatch):
    planted = "import faulty; faulty.plant('abort:cpsat'); serve("
    monkeypatch.setattr(supervisor, "_PROGRAM", supervisor._PROGRAM.replace("serve(", planted))
    [row] = streamplan.batch("towers.json", "out", work_limit=500, streams=3).rows
    assert row.makespan_ns < 105_000
    assert row.warnings[0].startswith("cpsat crashed (Aborted)")


def test_a_job_that_the_disk_fails_spares_its_older_plan():
    streamplan.batch("towers.json", "out", method="single")
    old = (plan := Path("out/plans/towers.plan.json")).read_text()
    Path("towers.json").write_text(Path("towers.json").read_text() + " " * 10_000)
    status, lines = run("full:8000", "batch", "towers.json", "-o", "out", "--method", "single")
    assert (status, plan.read_text()) == (1, old)
    assert "temporary folder cannot be used" in lines[-1]


def test_a_profile_that_a_full_disk_cut_short_is_blamed_on_the_disk(tmp_path, cli):
    pytest.importorskip("onnxruntime")
    onnx_models.towers(tmp_path / "m.onnx")
    assert cli("solve", "m.onnx", "--hardware", "cpu", "--method", "single", "-o", "plan.json").exit_code == 0
    status, lines = run("full:200", "run", "m.onnx", "plan.json", "--repeats", "2")
    assert (status, "cannot write temporary files" in lines[-1]) == (2, True)


def test_ctrl_c_at_a_terminal_keeps_the_plan_of_a_solver_that_will_not_stop():
    with started("wait:cpsat", *SOLVE, "--method", "cpsat", "--work-limit", "500") as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        status, lines = ended(process)
    assert (status, lines[-1]) == (130, "interrupted")
    assert checked_result().interrupted


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("import:click", QUICK),
        ("import:streamplan.cli.check", ("--help",)),
        ("import:streamplan.loading.sources", QUICK),
        ("wait:streamplan.loading.sources.load_graph", QUICK),
    ],
)
def test_ctrl_c_before_the_solve_is_one_word(fault, words):
    with started(fault, *words) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert ended(process) == (130, ["interrupted"])
    assert Path("plan.json").read_text() == "old"


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_ending_leaves_a_solvers_program_or_its_files(blow, tmp_path):
    os.mkfifo(news := tmp_path / "news")
    (program := tmp_path / "cbc").write_text(f"#!/bin/sh\nexec 3>'{news}'\necho $$ >&3\nexec sleep 600\n")
    program.chmod(0o755)
    words = *SOLVE, "--method", "milp", "--solver", "cbc", "--work-limit", "5000"
    with started(f"cbc:{program}", *words) as process, news.open() as pipe:
        assert psutil.pid_exists(int(pipe.readline()))
        process.send_signal(blow)
        assert ended(process)[0] == (130 if blow == signal.SIGINT else -blow)
        assert pipe.read() == ""  # which returns once the program is gone


def test_a_reader_that_has_left_costs_neither_the_plan_nor_the_report():
    gone, pipe = os.pipe()
    os.close(gone)
    with os.fdopen(pipe, "w") as closed:
        assert run("", *QUICK, "--report", "plan.html", stdout=closed, stderr=closed) == (0, [])
    assert checked_result().makespan_ns == 166_100
    assert Path("plan.html").stat().st_size


@pytest.mark.parametrize("words", [QUICK, ("--help",)])
def test_a_full_stdout_is_an_error_after_the_files_are_written(words):
    with Path("/dev/full").open("w") as full:
        status, lines = run("", *words, stdout=full)
    assert (status, lines[-1]) == (2, "error: cannot write to stdout (no space left on device); send it elsewhere")
    assert (Path("plan.json").read_text() != "old") == (words == QUICK)


def test_a_disk_with_room_for_the_graph_alone_leaves_the_old_pair():
    Path("one.json").write_text(json.dumps({"ops": [{"name": "a", "duration_us": 1}]}))
    Path("graph.json").write_text("old")
    words = "solve", "one.json", "-o", "plan.json", "--graph-output", "graph.json", "--streams", "1-64"
    Path("chip.json").write_text("{}")
    status, lines = run("full:4000", *words, "--hardware", "chip.json")
    assert (status, lines[-1].partition(" (")[0]) == (2, "error: plan.json: cannot write it")
    assert Path("plan.json").read_text() == Path("graph.json").read_text() == "old"


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (MemoryError(), 2, "out of memory"),
        (KeyError("a\nb"), 1, "STREAMPLAN_DEBUG=1"),
        (OSError(28, "No space left on device"), 2, "no space left on device"),
    ],
)
def test_an_unexpected_exception_is_one_line_unless_the_traceback_is_asked_for(cli, monkeypatch, error, status, said):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("streamplan.cli.inputs.read_graph", fail)
    monkeypatch.setenv("STREAMPLAN_DEBUG", "1")
    with pytest.raises(type(error)):
        cli(*QUICK)
    monkeypatch.delenv("STREAMPLAN_DEBUG")
    failed = cli(*QUICK)
    [line] = failed.stderr.splitlines()
    assert (failed.exit_code, said in line) == (status, True)


def test_a_mistyped_command_is_named(cli):
    assert 'did you mean "solve"?' in cli("slove").stderr
