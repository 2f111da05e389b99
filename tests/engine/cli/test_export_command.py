"""`solve --for` and `export`."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from hand_plans import graph, op, plan

from streamplan import Request, compare, load_graph, load_plan, save, solve
from streamplan.api.export import export
from streamplan.exporters.registry import EXPORTERS
from streamplan.exporters.target_support import require_obeyed
from streamplan.models.errors import InputError
from streamplan.models.graph import Edge
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Mode, Op
from streamplan.models.targets import TARGETS

TOWERS = Path(__file__).parents[3] / "docs" / "examples" / "towers.json"
ASCEND = Hardware("npu", {"aic": 4}, link=Link(1))
HALVES = graph([op(name, aic=4, modes=[Mode(11, {"aic": 2})]) for name in "ab"])


def halves_on(pool):
    ops = [Op(name, 10, {pool: 4}, modes=[Mode(11, {pool: 2})]) for name in "ab"]
    return replace(graph(ops), hardware=Hardware(pool, {pool: 4}))


@pytest.mark.parametrize("target", [name for name, target in TARGETS.items() if not target.stages])
def test_a_plan_solved_for_a_target_is_obeyed_by_it_and_records_it(cli, target):
    assert cli("solve", TOWERS, "--for", target, "--work-limit", 20, "-o", "plan.json").exit_code == 0
    solved = load_plan("plan.json")
    assert solved.request.target == target and len(solved.streams) > 1
    require_obeyed(target, load_graph(TOWERS), solved.hardware, solved)


@pytest.mark.parametrize(
    ("target", "pool", "makespan_ns"),
    [("torch", "aic", 11), ("torch", "sm", 20), ("torchair", "aic", 11), ("onnx", "aic", 20), ("ge-pass", "aic", 20)],
)
def test_core_limits_are_used_only_where_the_target_sets_them(target, pool, makespan_ns):
    assert solve(halves_on(pool), target=target, work_limit=20).result.makespan_ns == makespan_ns
    compared = compare(halves_on(pool), methods=["auto"], target=target, work_limit=20)
    assert compared["auto"].makespan_ns == compared.lower_bound_ns == makespan_ns


@pytest.mark.parametrize(
    "flags",
    [
        "ge-pass --order free",
        "ge-pass --capacity strict",
        "ge-pass --core-limits",
        "torchair --devices 1-2",
        "torch --min-devices",
        "onnx --split-tensors",
        "run --compression 2 --codec-gb-s 1",
    ],
)
def test_a_flag_that_contradicts_the_target_is_refused_in_one_line(cli, flags):
    ran, (target, flag, *_) = cli("solve", TOWERS, "--for", *flags.split()), flags.split()
    assert ran.exit_code == 2 and ran.stderr.count("\n") == 1 and f"--for {target}" in ran.stderr and flag in ran.stderr


def test_core_limits_for_torch_are_refused_off_ascend():
    with pytest.raises(InputError, match='no core limits on "sm"'):
        solve(halves_on("sm"), target="torch", core_limits=True)


def test_a_misspelt_target_gets_a_suggestion(cli):
    assert 'did you mean "ge-pass"' in cli("solve", TOWERS, "--for", "ge_pass").stderr
    assert 'did you mean "torchair"' in cli("export", TOWERS, "plan", "--to", "torch-air", "-o", "out").stderr


def test_a_manifest_crosses_targets(cli):
    Path("m.toml").write_text(f"models = ['{TOWERS}']\nfor = ['ge-pass', 'torchair']\nwork-limit = 5\n")
    assert cli("batch", "m.toml", "-o", "out", "-j", 1).exit_code == 0
    requests = [load_plan(path).request for path in Path("out/plans").glob("*.json")]
    assert {(one.target, one.order, one.core_limits) for one in requests} == {
        ("ge-pass", "fixed", False),
        ("torchair", "free", True),
    }


@pytest.mark.parametrize(
    ("target", "planned", "change"),
    [
        ("ge-pass", plan("ba"), "against the graph order"),
        ("ge-pass", plan("a b", "ab"), "would drop the event"),
        ("ge-pass", plan("a b", core_limits={"a": {"aic": 2}}), "no core limits"),
        ("onnx", plan("a b", core_limits={"a": {"aic": 2}}), "no core limits"),
        ("torchair", plan("a | b"), "one device"),
        ("torch", plan("a | b"), "one device"),
    ],
)
def test_a_plan_that_its_target_would_change_is_refused_whatever_it_claims(tmp_path, target, planned, change):
    claiming = replace(planned, request=Request(target=target))
    with pytest.raises(InputError, match=f"{change}.*solve with --for {target}$"):
        export(HALVES, claiming, target, tmp_path / "out", hardware=ASCEND, force=True)
    assert not list(tmp_path.iterdir())


def test_a_plan_solved_freely_is_exported_if_it_happens_to_be_obeyed(tmp_path):
    planned = plan("ab", core_limits={"a": {"aic": 4}}, request=Request())
    assert export(replace(HALVES, ge_stage="Build"), planned, "ge-pass", tmp_path, hardware=ASCEND).files


def test_a_plan_for_compressed_tensors_has_a_launch_list_but_does_not_apply_to_the_model(tmp_path):
    pinned = graph([op("a", device=0), op("b", device=1)], [Edge("a", "b", 10**6)])
    solved = solve(pinned, ASCEND, devices=2, compression=4, codec_gb_s=100, work_limit=10)
    export(pinned, solved, "launch-list", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())["transfers"][0]["bytes"] == 250_000
    save(solved, tmp_path / "plan.json")
    for given in ((pinned, solved), (pinned, tmp_path / "plan.json"), (solved.graph, tmp_path / "plan.json")):
        with pytest.raises(InputError, match="split or compressed"):
            export(*given, "onnx", tmp_path / "out")


def test_an_exporter_with_no_target_takes_any_valid_plan(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "a_viewer", SimpleNamespace(export=lambda job: b"%d" % job.verdict.makespan_ns))
    monkeypatch.setitem(EXPORTERS, "viewer", "a_viewer")
    export(HALVES, plan("a | b", core_limits={"a": {"aic": 2}}), "viewer", tmp_path / "out", hardware=ASCEND)
    assert (tmp_path / "out").read_text() == "11"


def test_the_command_reports_its_files_spares_its_inputs_and_exits_1_on_an_invalid_plan(cli):
    save(graph("ab", "ab"), "graph.json")
    save(plan("a b", "ab"), "plan.json")
    save(plan("a b"), "racy.json")
    told = json.loads(cli("export", "graph.json", "plan.json", "--to", "launch-list", "-o", "out", "--json").stdout)
    assert (told["target"], told["files"], told["events"]) == ("launch-list", ["out"], 1)
    written = Path("out").read_bytes()
    assert cli("export", "graph.json", "racy.json", "--to", "launch-list", "-o", "out").exit_code == 1
    assert Path("out").read_bytes() == written
    assert cli("export", "graph.json", "plan.json", "--to", "launch-list", "-o", "plan.json").exit_code == 2
    with pytest.raises(InputError, match="also an input"):
        export("graph.json", "plan.json", "launch-list", "graph.json")
    assert load_plan("plan.json").events and load_graph("graph.json").edges
