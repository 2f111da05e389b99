"""`tune`, with real commands and a real model."""

import json
import os
import shlex
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest
from onnx_models import towers

import streamplan
from streamplan.tuning import benches
from streamplan.tuning.command import Command, read_times

EXAMPLES = Path(__file__).parents[3] / "docs" / "examples"
TOWERS = EXAMPLES / "towers.json"
QUICK = "--work-limit", 30, "--streams", "1-3"


def python(code, *words):
    return shlex.join([sys.executable, "-c", code, *words])


def test_the_measured_winner_is_kept_though_another_was_simulated_faster(cli):
    """The command counts the streams in the export itself, and is fastest with two."""
    code = "import json,sys; k=len(json.load(open(sys.argv[1]))['streams']); print('log'); print({2:.1}.get(k,.2),'ms')"
    Path("three.json").write_text(json.dumps({"ops": [{"name": name, "duration_us": 100} for name in "abc"]}))
    ran = cli("tune", "three.json", "--measure", python(code, "{export}"), *QUICK, "--rounds", 1, "-o", "a b", "--json")
    found = json.loads(ran.stdout)
    trials = {trial["name"]: trial for trial in found["trials"]}
    assert trials["3 streams"]["predicted_us"] < trials["2 streams"]["predicted_us"]
    assert (found["winner"], found["speedup"], trials["2 streams"]["measured_us"]) == ("2 streams", 2, 100)
    assert json.loads(Path("a b/tuning.json").read_text()) == found
    assert len(json.loads(Path("a b/launches.json").read_text())["streams"]) == 2
    checked = cli("check", "a b/graph.json", "a b/plan.json")
    assert checked.exit_code == 0 and "warning" not in checked.stderr


def test_the_users_own_baseline_can_win(cli):
    code = "import os; print(100 / int(os.environ['STREAMPLAN_STREAMS']))"
    ran = cli("tune", TOWERS, "--measure", python(code), "--baseline", python("print('10 us')"), *QUICK)
    assert "Verdict: keep the baseline, own. 10 us measured" in ran.stdout


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import sys; sys.exit('no device 0')", 'it exited with 1: "no device 0"'),
        ("import os; os.kill(os.getpid(), 9)", "it was killed by signal 9"),
        ("print('done')", 'its last line is "done"; end its output with the time'),
        ("pass", "it printed nothing"),
    ],
)
def test_a_failing_command_ends_the_tuning_with_its_cause(cli, code, cause):
    ran = cli("tune", TOWERS, "--measure", python(code), *QUICK, "-o", "out")
    assert ran.exit_code == 1 and cause in ran.stderr and not Path("out").exists()


def test_a_command_that_overruns_is_stopped_with_its_children(tmp_path):
    script = f"sleep 600 & echo $! > {shlex.quote(str(tmp_path / 'pid'))}; wait"
    with pytest.raises(streamplan.RunError, match="raise --measure-timeout"):
        Command(["sh", "-c", script], "--measure", 1).samples_ns({})
    pid = int((tmp_path / "pid").read_text())
    _, alive = psutil.wait_procs([p for p in psutil.process_iter() if p.pid == pid], timeout=1)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_command_ends_when_the_tuning_is_terminated(tmp_path):
    """It holds a pipe open for as long as it lives."""
    os.mkfifo(pipe := tmp_path / "pipe")
    words = ["sh", "-c", 'exec > "$0"; sleep 0.5; kill $PPID; sleep 20; echo survived', str(pipe)]
    code = f"from streamplan.tuning.command import Command; Command({words!r}, '--measure', 60).samples_ns({{}})"
    with subprocess.Popen([sys.executable, "-c", code]) as tuning:
        assert pipe.read_text() == ""
    assert tuning.returncode == -signal.SIGTERM


def test_a_place_is_one_argument_whatever_it_holds():
    path = "a b'; echo {plan} $(x)"
    command = Command(python("import sys; print(len(sys.argv), len(sys.argv[1]))", "{export}"), "--measure", 60)
    assert command.samples_ns({"export": path, "plan": "p"}) == [2000, 1000 * len(path)]


@pytest.mark.parametrize(
    ("line", "samples_ns"),
    [
        ("812.5", [812_500]),
        ("latency: 1.5 ms", [1_500_000]),
        ("t=2e-3s", [2_000_000]),
        ("1 2 3 ms", [10**6, 2 * 10**6, 3 * 10**6]),
        ("[1.5, 2]", [1500, 2000]),
        ("5 \N{MICRO SIGN}s 7ns", [5000, 7]),
    ],
)
def test_times_are_read_as_benchmarks_print_them(line, samples_ns):
    assert read_times(line) == samples_ns


@pytest.mark.parametrize("line", ["1,5 ms", "1,234.5", "-3", "0", "nan", "120 fps", "1e99", "12 min", "done 14:05:33"])
def test_what_might_be_misread_is_refused(line):
    with pytest.raises(streamplan.RunError, match="end its output with the time"):
        read_times(line)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no model with weights"),
        (["--for", "torch"], "--for cannot apply"),
        (["--measure", "no-such-program"], "is no program that can be run"),
        (["--measure", "echo 1 | cat"], "no shell runs it"),
        (["--measure", "echo '1"], "mend its quotes"),
        (["--measure", "echo 1", "--cores", 2], "--cores cannot apply"),
        (["--measure", "echo 1", "--repeats", 5], "--repeats cannot apply"),
        (["--measure-timeout", 5], "--measure-timeout cannot apply"),
        (["--measure", "echo 1", "--baseline", "echo {export}"], "{export} has no value"),
        (["--measure", "echo 1", "-o", ""], "no path"),
        (["--measure", "echo 1", "--for", "trace"], "--for"),
        (["--measure", "echo 1", "-o", "."], "would be lost"),
    ],
)
def test_bad_usage_is_refused_before_any_work(cli, words, message):
    Path("plan.json").write_text("mine")
    ran = cli("tune", TOWERS, *words)
    assert ran.exit_code == 2 and message in ran.stderr and Path("plan.json").read_text() == "mine"


@pytest.fixture
def two_towers(tmp_path):
    return towers(tmp_path / "m.onnx", widths=(256, 256), batch=2048)


def test_a_tuned_model_runs_by_the_plan_that_was_kept(cli, two_towers):
    """Who wins depends on the machine; that the winner is the fastest of those compared does not."""
    ran = cli("tune", two_towers, "--cores", 2, "--work-limit", 20, "--repeats", 3, "-o", "out", "--json")
    found = json.loads(ran.stdout)
    times = {trial["name"]: trial["measured_us"] for trial in found["trials"]}
    assert {"1 stream", "sequential", "intra-op", "parallel"} <= times.keys()
    assert times[found["winner"]] == min(times.values()) or found["kept_baseline"]
    assert times[found["best_baseline"]] == min(t["measured_us"] for t in found["trials"] if t["baseline"])
    assert streamplan.load_graph("out/graph.json").hardware.sources["event_wait_us"].kind == "measured"
    assert cli("run", "out/optimised.onnx", "out/plan.json", "--repeats", 2).exit_code == 0


def test_a_link_between_processes_is_measured(two_towers):
    tuning = streamplan.tune(two_towers, devices="1-2", cores=2, work_limit=20, repeats=2, rounds=1)
    hardware = tuning.graph.hardware
    assert hardware.link.latency_ns > 0 and hardware.sources["link.bandwidth_gb_s"].kind == "measured"


@pytest.mark.parametrize("stage", ["start", "run"])
def test_a_plan_that_fails_here_is_left_out_and_the_rest_are_measured(monkeypatch, two_towers, stage):
    def fail():
        raise streamplan.RunError("out of memory")

    def planned(model, plan, real=benches.planned):
        if len(plan.streams) == 1:
            return real(model, plan)
        return fail if stage == "start" else lambda: nullcontext(fail)

    monkeypatch.setattr(benches, "planned", planned)
    monkeypatch.setattr(
        "streamplan.tuning.tune.measure_costs", lambda model, **_: streamplan.load_graph(two_towers, hardware="cpu:2")
    )
    monkeypatch.setattr("streamplan.tuning.tune.is_onnx", lambda _: False)
    tuning = streamplan.tune(two_towers, cores=2, work_limit=20, repeats=2, warmups=0)
    assert {trial.failure for trial in tuning.trials if not trial.is_baseline} == {"out of memory"}
    assert all(trial.timing for trial in tuning.trials if trial.is_baseline) and tuning.winner.is_baseline


def test_a_plan_that_its_export_refuses_is_left_out(monkeypatch):
    def export(graph, plan, *words, real=benches.export, **options):
        if len(plan.streams) == 3:
            raise streamplan.InputError("too wide")
        return real(graph, plan, *words, **options)

    monkeypatch.setattr(benches, "export", export)
    tuning = streamplan.tune(TOWERS, measure="echo 5", streams="1-3", work_limit=30, rounds=1)
    failures = {trial.name: trial.failure for trial in tuning.trials}
    assert failures == {"1 stream": None, "2 streams": None, "3 streams": "it cannot be exported: too wide"}


@pytest.mark.parametrize(("target", "name"), [("launch-list", "launches.json"), ("ge-pass", "assignment.inc")])
def test_a_file_in_the_way_of_the_export_is_found_before_anything_is_measured(cli, target, name):
    Path(name).write_text("mine")
    ran = cli("tune", TOWERS, "--measure", "touch ran", "--for", target, *QUICK, "-o", ".")
    assert ran.exit_code == 2 and f"{name}: this file was edited" in ran.stderr and not Path("ran").exists()


def test_a_tuned_folder_does_not_lose_the_files_that_a_command_reads_from_it(cli):
    assert cli("tune", TOWERS, "--measure", "echo 5", *QUICK, "-o", "out").exit_code == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    Path("graph.json").write_bytes(before[Path("out/graph.json")])
    Path("plan.json").write_bytes(before[Path("out/plan.json")])
    for words in (
        ["tune", "out/graph.json", "--measure", "echo 7", *QUICK],
        ["export", "out/graph.json", "plan.json", "--to", "ge-pass", "--force"],
        ["export", "graph.json", "out/plan.json", "--to", "ge-pass", "--force"],
    ):
        ran = cli(*words, "-o", "out")
        assert ran.exit_code == 2 and "this is also an input" in ran.stderr
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_model_in_memory_is_no_graph_to_measure_elsewhere():
    with pytest.raises(streamplan.InputError, match="from_torch"):
        streamplan.tune(object(), measure="echo 1", target="torch")
