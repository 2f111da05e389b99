import signal
import subprocess
import sys

import pytest
from batches import (
    ENDLESS,
    ENDLESS_FLAGS,
    EXAMPLES,
    QUICK,
    QUICK_FLAGS,
    graphs,
    is_gone,
    job_processes,
    outputs,
    rows,
    running,
    wait_for,
)

import streamplan as sp


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return graphs(tmp_path_factory.mktemp("models"), *(f"g{at}.json" for at in range(6)))


@pytest.fixture(scope="module")
def uninterrupted(models, tmp_path_factory):
    """From one job process, which has all the cores."""
    result = sp.batch(models, tmp_path_factory.mktemp("whole"), jobs=1, **QUICK)
    assert not result.failed and len(outputs(result.folder)) == 8
    return outputs(result.folder)


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_batch_resumes_to_the_same_bytes_on_two_processes(models, uninterrupted, tmp_path, blow, status):
    with running("streamplan", "batch", models, "-o", tmp_path, "--jobs", 1, *QUICK_FLAGS) as command:
        wait_for((tmp_path / "plans" / "g1.plan.json").exists)
        [worker] = job_processes(command.pid)
        command.send_signal(blow)
        assert command.wait() == status
    wait_for(lambda: is_gone(worker))
    assert rows(tmp_path)[-1]["status"] == "pending"
    assert blow == signal.SIGKILL or rows(tmp_path)[0]["status"] == "feasible"
    assert 1 <= sp.batch(models, tmp_path, jobs=2, **QUICK).kept < 6
    assert outputs(tmp_path) == uninterrupted


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSEGV])
def test_a_dead_process_costs_one_job_which_the_next_run_solves(models, uninterrupted, tmp_path, blow):
    frozen = []

    def strike(now):
        """The process is frozen between two jobs, so the blow is sure to fall within the second."""
        if now.row and now.done == 1:
            frozen.extend(job_processes())
            frozen[0].suspend()
        elif frozen:
            frozen[0].send_signal(blow)
            frozen.pop().resume()

    [row] = sp.batch(models, tmp_path, jobs=1, progress=strike, **QUICK).failed
    assert (row.name, row.status) == ("g1", "failed") and blow.name in row.reason
    assert sp.batch(models, tmp_path, **QUICK).kept == 5
    assert outputs(tmp_path) == uninterrupted and not job_processes()


def test_a_job_past_its_limit_is_stopped_and_the_next_runs(models, tmp_path):
    result = sp.batch(models / "g0.json", tmp_path, job_timeout_s=1, jobs=1, **ENDLESS | {"method": ["search", "heft"]})
    assert [row.status for row in result.rows] == ["failed", "feasible"]
    assert "ran past 1 s" in result.rows[0].reason and not job_processes()


def test_a_folder_has_one_batch_at_a_time_and_its_death_ends_its_lock_and_its_jobs(cli, models, tmp_path):
    with running("streamplan", "batch", models / "g0.json", "-o", tmp_path, *ENDLESS_FLAGS) as command:
        [worker] = wait_for(lambda: job_processes(command.pid))
        second = cli("batch", models, "-o", tmp_path)
        assert second.exit_code == 2 and "another batch" in second.stderr
    wait_for(lambda: is_gone(worker))
    assert cli("batch", models / "g0.json", "-o", tmp_path, *QUICK_FLAGS).exit_code == 0


def test_only_what_changed_or_was_deleted_is_solved_again(tmp_path, monkeypatch):
    models, out, ran = graphs(tmp_path / "in", "a.json", "b.json", "c.json", "d.json"), tmp_path / "out", []
    sp.batch(models, out, jobs=1, method="greedy")
    (models / "a.json").write_bytes((EXAMPLES / "article.json").read_bytes())
    (out / "plans" / "c.plan.json").unlink()
    result = sp.batch(models, out, jobs=1, method="greedy", progress=lambda now: now.row and ran.append(now.row.name))
    assert ran == ["a", "c"]
    assert all(sp.check(row.source, out / row.plan).valid for row in result.rows)
    assert sp.batch(models, out, jobs=1, method=["greedy", "heft"]).kept == 4  # under new names
    monkeypatch.delattr(subprocess, "Popen")
    assert sp.batch(models, out, method="greedy").kept == 4


def test_a_script_needs_no_main_guard_and_the_batch_prints_nothing(models, tmp_path):
    script = tmp_path / "mine.py"
    script.write_text(f"import streamplan\nprint(len(streamplan.batch({str(models)!r}, 'out', method='dp').failed))")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("0\n", "")
