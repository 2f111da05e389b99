import json
import subprocess
import sys
from pathlib import Path

import pytest
from random_graphs import chain, spec_example

import streamplan
from streamplan import Event, Plan, Stream

QUICK = ("--work-limit", 50)


@pytest.fixture
def demo(cli):
    graph, hardware = spec_example()
    streamplan.save(graph, "demo.json")
    streamplan.save(hardware, "chip.json")


def test_solve_prints_the_sweep_and_a_verdict_and_check_accepts_the_plan(cli, demo):
    solved = cli("solve", "demo.json", "--hardware", "chip.json", "-o", "plan.json.gz", *QUICK)
    assert solved.exit_code == 0
    assert solved.stdout.splitlines()[3].split()[:5] == ["2", "2", "15.900", "1.164x", "1"]
    assert solved.stdout.splitlines()[-1].startswith("Verdict: use 2 streams and 1 event. 15.9 us simulated")
    assert "hardware demo" in solved.stderr
    checked = cli("check", "demo.json", "plan.json.gz", "--json")
    expected = {"valid": True, "makespan_us": 15.9, "queued_us": 0, "streams": 2, "devices": 1, "events": 1}
    assert json.loads(checked.stdout).items() >= expected.items()
    assert "hardware demo" in checked.stderr


def test_solve_json_is_the_plans_result_and_all_of_stdout(cli, demo):
    solved = cli("solve", "demo.json", "--json", "-o", "plan.json", *QUICK)
    assert json.loads(solved.stdout) == json.loads(Path("plan.json").read_text())["result"]


def test_graph_output_is_written_even_if_nothing_was_split(cli, demo):
    assert cli("solve", "demo.json", "-o", "plan.json", "--graph-output", "solved.json", *QUICK).exit_code == 0
    assert cli("check", "solved.json", "plan.json").exit_code == 0


def test_a_chain_keeps_one_stream(cli):
    streamplan.save(chain(4), "chain.json")
    verdict = cli("solve", "chain.json").stdout.splitlines()[-1]
    assert "keep one stream, as the graph is a chain" in verdict
    assert verdict.endswith("optimal.")


def test_an_invalid_plan_exits_1_and_names_the_culprit(cli, demo):
    streamplan.save(Plan([Stream(["qk", "add"]), Stream(["norm"])]), "plan.json")
    checked = cli("check", "demo.json", "plan.json", "--json")
    assert checked.exit_code == 1
    assert '"norm" -> "add" is left unordered' in json.loads(checked.stdout)["reason"]


def test_check_holds_a_plan_to_its_own_promise_and_warns_of_another_graph(cli, demo):
    streams, events = [Stream(["qk", "add"]), Stream(["norm"])], [Event("norm", "add")]
    streamplan.save(Plan(streams, events), "by-hand.json")
    streamplan.save(Plan(streams, events, request=streamplan.Request(), graph_digest="sha256:0"), "solved.json")
    Path("demo.json").write_text(Path("demo.json").read_text().replace('"aiv": 8', '"aic": 8'))
    assert cli("check", "demo.json", "by-hand.json").exit_code == 0
    checked = cli("check", "demo.json", "solved.json")
    assert checked.exit_code == 1
    assert 'pool "aic" of device 0 overflows' in checked.stdout
    assert checked.stderr.count("warning: the plan was solved for another graph") == 1


def test_no_plan_exits_1_with_the_result(cli):
    Path("g.json").write_text(json.dumps({"ops": [{"name": n, "duration_us": 1, "stream": n} for n in "ab"]}))
    solved = cli("solve", "g.json", "--streams", 1, "--json", "-o", "plan.json")
    assert (solved.exit_code, json.loads(solved.stdout)["status"]) == (1, "infeasible")
    assert not Path("plan.json").exists()


def test_convert_keeps_the_graph_and_records_the_hardware(cli, demo):
    assert cli("convert", "demo.json", "--hardware", "chip.json", "-o", "out.json").exit_code == 0
    assert streamplan.load_graph("out.json") == streamplan.load_graph("demo.json", hardware="chip.json")


def test_hardware_lists_presets_and_marks_each_figure(cli):
    assert all(name in cli("hardware").stdout for name in streamplan.preset_names())
    figures, families, _ = cli("hardware", "ascend-910b").stdout.split("\n\n")
    assert "core_elements" in families and "matmul" in families
    rows = figures.splitlines()[3:]
    assert all(any(kind in row for kind in ("published", "measured by others", "assumed")) for row in rows)
    assert rows[0].split()[:3] == ["resources.aic", "24", "published"]
    cli("hardware", "cpu", "-o", "mine.json")
    assert streamplan.load_hardware("mine.json") == streamplan.load_hardware("cpu")


def graph_text(*ops, **fields):
    return json.dumps({"ops": [{"name": "a", "duration_us": 1} | op for op in ops], **fields})


BAD_INPUTS = {
    "cycle": (graph_text({}, {"name": "b"}, edges=[["a", "b"], ["b", "a"]]), [], '"a" -> "b" -> "a"'),
    "unknown op": (graph_text({}, edges=[["a", "zz"]]), [], 'unknown op "zz"'),
    "duplicate": (graph_text({}, {}), [], 'two ops are named "a"'),
    "negative": (graph_text({"duration_us": -1}), [], '"a"'),
    "not finite": (graph_text({"duration_us": float("nan")}), [], '"a"'),
    "over the chip": (graph_text({"demand": {"aic": 25}}), [], "has 24"),
    "no such pool": (graph_text({"demand": {"sm": 1}}), [], 'pool "sm"'),
    "truncated": (graph_text({})[:-9], [], "g.json"),
    "newer": (graph_text({}, format="streamplan.graph/2"), [], "streamplan.graph/2"),
    "misspelt": (graph_text({"demnad": {}}), [], 'did you mean "demand"'),
    "newline in a name": (graph_text({"name": "x\ny"}, {"name": "x\ny"}), [], r'"x\ny"'),
    "caps": (graph_text({}), ["--streams", "8-1"], "1-8"),
    "two limits": (graph_text({}), ["--time-limit", 1, "--work-limit", 1], "give one"),
    "endless": (graph_text({}), ["--time-limit", "1e308"], "at most"),
    "dash": (graph_text({}), ["-o", "-"], "/dev/stdout"),
    "preset": (graph_text({}), ["--hardware", "ascend-910x"], "did you mean"),
    "dim": (graph_text({}), ["--dim", "seq"], "NAME=VALUE"),
    "flag": (graph_text({}), ["--strems", 2], "--streams"),
    "output folder": (graph_text({}), ["-o", "absent/plan.json"], "absent"),
    "output is input": (graph_text({}), ["-o", "g.json"], "also an input"),
}


@pytest.mark.parametrize(("text", "flags", "named"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_input_gets_exit_2_and_one_line_and_loses_nothing(cli, text, flags, named):
    Path("g.json").write_text(text)
    Path("plan.json").write_text("old")
    solved = cli("solve", "g.json", "-o", "plan.json", *flags)
    assert (solved.exit_code, solved.stdout) == (2, "")
    [line] = solved.stderr.splitlines()
    assert named in line
    assert (Path("g.json").read_text(), Path("plan.json").read_text()) == (text, "old")


def test_ctrl_c_writes_the_best_plan_and_exits_130(cli, demo, monkeypatch):
    def interrupted_once_done(task, budget, tick):
        task()
        return True

    monkeypatch.setattr("streamplan.driver.solve.supervise", interrupted_once_done)
    assert cli("solve", "demo.json", "-o", "plan.json", *QUICK).exit_code == 130
    assert streamplan.load_plan("plan.json").result.interrupted
    assert streamplan.check("demo.json", "plan.json").makespan_ns == 15_900


def test_ctrl_c_before_any_planner_gives_no_verdict(cli, demo, monkeypatch):
    monkeypatch.setattr("streamplan.driver.strategy.streams.caps._run_method", lambda *_: ())
    monkeypatch.setattr("streamplan.driver.solve.supervise", lambda task, *_: task() or True)
    assert cli("solve", "demo.json", *QUICK).stdout.splitlines()[-1].startswith("No verdict: interrupted")


def test_help_imports_nothing_heavy():
    code = "import sys, streamplan.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "numba", "ortools", "onnx", "networkx", "pydantic", "rich"} & set(loaded)
