import json
import shutil
from pathlib import Path

import onnx_models
import pytest

import streamplan as sp
from streamplan.cli.options import Reading
from streamplan.formats.plan_json import ReadWithJson

QUICK = ("--method", "greedy", "--work-limit", 20)


def checked(cli, *words):
    done = cli("check", *words, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout), done.stderr


@pytest.fixture
def solved(cli):
    Path("plans").mkdir()
    onnx_models.towers(Path("m.onnx"))
    onnx_models.write_profile(Path("p.json"), [onnx_models.tower_kernels()] * 3)
    done = cli("solve", "m.onnx", "--profile", "p.json", "-o", "plans/plan.json", "--json", *QUICK)
    return json.loads(done.stdout)


def test_later_commands_need_no_profile_from_any_folder(cli, solved, monkeypatch):
    verdict, notes = checked(cli, "m.onnx", "plans/plan.json")
    assert (verdict["makespan_us"], verdict["durations"]) == (solved["makespan_us"], solved["durations"])
    assert "--profile p.json" in notes and "warning" not in notes
    monkeypatch.chdir("plans")
    assert checked(cli, "../m.onnx", "plan.json")[0] == verdict


def test_later_commands_need_no_dim_and_a_given_one_wins(cli):
    onnx_models.towers(Path("m.onnx"), batch="n")
    solved = json.loads(cli("solve", "m.onnx", "--dim", "n=4096", "-o", "plan.json.gz", "--json", *QUICK).stdout)
    assert checked(cli, "m.onnx", "plan.json.gz")[0]["makespan_us"] == solved["makespan_us"]
    assert checked(cli, "m.onnx", "plan.json.gz", "--dim", "n=1")[0]["makespan_us"] < solved["makespan_us"]
    compared = cli("compare", "m.onnx", "plan.json.gz", *QUICK)
    assert compared.exit_code == 0 and "--dim n=4096" in compared.stderr


@pytest.mark.parametrize("words", ["explain --no-resolve", "report -o p.svg", "export --to trace -o t.json"])
def test_each_command_that_takes_a_plan_recalls(cli, solved, words):
    command, *flags = words.split()
    done = cli(command, "m.onnx", "plans/plan.json", *flags, "--json")
    assert done.exit_code == 0 and json.loads(done.stdout)
    assert "--profile p.json" in done.stderr and "another graph" not in done.stderr


def test_another_file_is_read_as_it_is(cli, solved):
    shutil.copy("m.onnx", "other.onnx")
    verdict, notes = checked(cli, "other.onnx", "plans/plan.json")
    assert "estimated" in verdict["durations"] and "solved for another graph" in notes


def test_a_profile_that_has_gone_is_a_warning(cli, solved):
    Path("p.json").unlink()
    verdict, notes = checked(cli, "m.onnx", "plans/plan.json")
    assert "estimated" in verdict["durations"] and "the profile p.json, which is not there now" in notes


def test_an_output_never_replaces_the_recalled_profile(cli, solved):
    before = Path("p.json").read_bytes()
    done = cli("export", "m.onnx", "plans/plan.json", "--to", "trace", "-o", "p.json")
    assert (done.exit_code, Path("p.json").read_bytes()) == (2, before)


def test_a_record_of_the_wrong_shape_is_bad_input(cli, solved):
    plan = Path("plans/plan.json")
    plan.write_text(json.dumps(json.loads(plan.read_text()) | {"read_with": {"graph": "m.onnx", "dims": [1]}}))
    for command in ("check", "run"):
        done = cli(command, "m.onnx", plan)
        assert done.exit_code == 2 and "read_with" in done.stderr


def solve_json(cli, *words):
    done = cli("solve", *words, "--json", *QUICK)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def test_kept_streams_keep_their_dimensions_and_rules_and_pass_them_on(cli):
    first = solve_json(cli, "zoo:dlrm", "--dim", "batch=4096", "--capacity", "strict", "-o", "p.json")
    again = solve_json(cli, "zoo:dlrm", "--keep-streams", "p.json", "-o", "q.json")
    assert again["single_stream_us"] == first["single_stream_us"]
    assert sp.load_plan("q.json").request.capacity == "strict"
    verdict, notes = checked(cli, "zoo:dlrm", "q.json")
    assert verdict["makespan_us"] == again["makespan_us"] and "warning" not in notes


def test_kept_streams_warn_of_sizes_that_the_plan_could_not_record(cli):
    sp.save(sp.solve(sp.load_graph("zoo:dlrm", dims={"batch": 4096}), method="greedy", work_limit=20), "p.json")
    keeping = "solve", "zoo:dlrm", "--keep-streams", "p.json", *QUICK
    assert "solved for another graph" in cli(*keeping).stderr
    assert "warning" not in cli(*keeping, "--dim", "batch=4096").stderr


def test_the_column_of_durations_is_recalled(cli):
    Path("ops.csv").write_text("name,predecessors,p50_us,p99_us\na,,1,7\nb,a,2,9\n")
    solve_json(cli, "ops.csv", "--duration-from", "p99_us", "-o", "p.json")
    verdict, notes = checked(cli, "ops.csv", "p.json")
    assert verdict["makespan_us"] == sp.load_plan("p.json").result.makespan_ns / 1000 >= 16
    assert "--duration-from p99_us" in notes


def test_kept_streams_keep_their_profile(cli, solved):
    assert solve_json(cli, "m.onnx", "--keep-streams", "plans/plan.json")["durations"] == solved["durations"]


@pytest.mark.parametrize(
    ("first", "then", "wanted"),
    [
        ("--for ge-pass", "", {"target": "ge-pass", "order": "fixed", "capacity": "queue"}),
        ("--for ge-pass", "--capacity strict", {"target": None, "order": "free", "capacity": "strict"}),
        ("--capacity strict", "--order fixed", {"order": "fixed", "capacity": "queue"}),
        ("--capacity strict", "--capacity windows", {"capacity": "windows"}),
        ("--reserve-bytes 5 --no-core-limits --seed 3", "", {"reserve_bytes": 5, "core_limits": False, "seed": 0}),
        ("--ignore-activations", "", {"ignore_activations": True}),
        ("--reserve-bytes 5", "--reserve-bytes 0", {"reserve_bytes": 0}),
        ("--objective throughput", "", {"objective": "throughput"}),
        ("--objective throughput", "--objective latency", {"objective": "latency"}),
    ],
)
def test_a_flag_wins_over_the_recorded_rules_that_it_contradicts(cli, first, then, wanted):
    solve_json(cli, "zoo:dlrm", *first.split(), "-o", "p.json")
    solve_json(cli, "zoo:dlrm", "--keep-streams", "p.json", *then.split(), "-o", "q.json")
    assert {key: getattr(sp.load_plan("q.json").request, key) for key in wanted} == wanted


def test_given_hardware_wins_over_the_kept_plans(cli):
    solve_json(cli, "zoo:dlrm", "--hardware", "ascend-910b3", "--no-core-limits", "-o", "p.json")
    for flags, name in (([], "ascend-910b3"), (["--hardware", "ascend-910b2"], "ascend-910b2")):
        solve_json(cli, "zoo:dlrm", "--keep-streams", "p.json", *flags, "-o", "q.json")
        assert sp.load_plan("q.json").hardware.name == name


def test_one_given_option_leaves_the_others_recalled(cli):
    onnx_models.towers(Path("m.onnx"), batch="n")
    onnx_models.write_profile(Path("p.json"), [onnx_models.tower_kernels()] * 3)
    solve_json(cli, "m.onnx", "--dim", "n=8", "--profile", "p.json", "-o", "plan.json")
    assert "solved: --dim n=8\n" in checked(cli, "m.onnx", "plan.json", "--profile", "p.json")[1]
    assert "solved: --profile p.json\n" in checked(cli, "m.onnx", "plan.json", "--dim", "n=8")[1]
    assert "estimated" in checked(cli, "m.onnx", "plan.json", "--dim", "n=9")[0]["durations"]


@pytest.mark.filterwarnings("error::streamplan.StreamplanWarning")
def test_python_recalls_as_the_commands_do(cli, solved):
    plan = sp.load_plan("plans/plan.json")
    sp.save(plan, "moved.json")
    for given in (plan, "moved.json"):
        verdicts = [
            sp.check("m.onnx", given),
            sp.explain("m.onnx", given, resolve=False).verdict,
            sp.report("m.onnx", given, "r.svg"),
            sp.export("m.onnx", given, "trace", "t.json").verdict,
            sp.compare("m.onnx", plans={"mine": given}, methods=[], work_limit=20).methods[0],
        ]
        assert {verdict.makespan_ns for verdict in verdicts} == {plan.result.makespan_ns}
    assert sp.rebalance("m.onnx", plan, work_limit=20).before_ns == plan.result.makespan_ns
    kept = sp.solve("m.onnx", keep_streams=plan, method="greedy", work_limit=20)
    assert (kept.graph_digest, kept.read_with) == (plan.graph_digest, plan.read_with)


def test_a_batchs_plans_record_how_they_were_read(cli, solved):
    assert cli("batch", "m.onnx", "--profile", "p.json", "-o", "out", "-j", 1, *QUICK).exit_code == 0
    verdict, notes = checked(cli, "m.onnx", "out/plans/m.plan.json")
    assert verdict["durations"] == solved["durations"] and "warning" not in notes


def test_the_plan_file_has_a_field_for_every_option_of_reading():
    assert set(Reading._fields) - {"hardware"} == ReadWithJson.__annotations__.keys() - {"graph"}
