"""An output never replaces an input, another output, or a file that the user neither named nor got from us."""

import json
import shutil
from pathlib import Path

import ascend_files
import onnx_cuts
import pytest
from batches import EXAMPLES
from snapshots import refused, snapshot

import streamplan as sp

QUICK = ("--method", "greedy", "--work-limit", 20)
TOWERS = EXAMPLES / "towers.json"
FUSE = ("solve", EXAMPLES / "fusing.json", "--fuse", "--fuse-launch-us", 2, "--fuse-gb-s", 100, *QUICK)


@pytest.fixture
def no_solving(monkeypatch):
    monkeypatch.setattr(
        "streamplan.api.solve.solve_graph", lambda *_: pytest.fail("the refusal must come before the work")
    )


@pytest.mark.parametrize("other", ["out.json", "./out.json", "here/out.json", "link.json"])
def test_two_outputs_cannot_share_a_file(cli, no_solving, other):
    Path("here").symlink_to(".")
    Path("link.json").symlink_to("out.json")
    assert "two outputs" in refused(cli, *FUSE, "-o", "out.json", "--graph-output", other)


def test_a_strangers_file_is_not_replaced_by_the_plans_graph(cli, no_solving):
    Path("m.graph.json").write_text("mine")
    assert "m.graph.json: this file was edited, or is not from streamplan" in refused(cli, *FUSE, "-o", "m.json")


def test_the_plans_graph_is_ours_until_it_is_edited_or_renamed(cli):
    Path("a").mkdir()
    assert cli(*FUSE, "-o", "a/m.json").exit_code == 0
    assert cli("check", "a/m.graph.json", "a/m.json").exit_code == 0
    Path("a").rename("b")
    Path("b/m.json").unlink()
    first = Path("b/m.graph.json").read_bytes()
    assert cli(*FUSE, "--fuse-launch-us", 1, "-o", "b/m.json").exit_code == 0
    assert sorted(snapshot("b")) == ["m.graph.json", "m.json"] and Path("b/m.graph.json").read_bytes() != first
    shutil.copy("b/m.graph.json", "b/best.graph.json")
    assert "best.graph.json" in refused(cli, *FUSE, "-o", "b/best.json")
    Path("b/m.graph.json").write_bytes(first.replace(b'"name": "', b'"name": "my ', 1))
    assert "m.graph.json" in refused(cli, *FUSE, "-o", "b/m.json")
    assert cli(*FUSE, "-o", "b/m.json", "--graph-output", "b/m.graph.json").exit_code == 0
    assert cli(*FUSE, "--fuse-launch-us", 1, "-o", "b/m.json").exit_code == 0


def test_a_solve_that_cannot_change_the_graph_leaves_its_place_alone(cli):
    Path("m.graph.json").write_text("mine")
    assert cli("solve", TOWERS, *QUICK, "-o", "m.json").exit_code == 0
    assert Path("m.graph.json").read_text() == "mine"


def test_a_plan_that_goes_to_a_device_has_no_graph_beside_it(cli):
    Path("null").symlink_to("/dev/null")
    done = cli(*FUSE, "-o", "null")
    assert done.exit_code == 0 and "add --graph-output" in done.stderr and list(snapshot()) == ["null"]


@pytest.fixture
def profiled(cli):
    Path("prof").mkdir()
    Path("prof/info.json").write_text('{"chip": "Ascend910B3"}')
    tasks = [ascend_files.task(op.name, 7) for op in sp.load_graph(TOWERS).ops]
    ascend_files.write_profile("prof/kernel_details.csv", tasks)
    assert cli("solve", TOWERS, "--profile", "prof", *QUICK, "-o", "p.json").exit_code == 0
    return "prof/kernel_details.csv"


@pytest.mark.parametrize(
    "words",
    [
        "export p.json --to launch-list -o",
        "rebalance p.json -o",
        "compare p.json -o",
        "pipeline p.json -o",
        "solve --keep-streams p.json -o",
        "solve --profile prof --graph-output",
        "convert --profile prof -o",
    ],
)
def test_a_file_in_a_profiles_folder_is_an_input(cli, profiled, words):
    command, *rest = words.split()
    assert "also an input" in refused(cli, command, TOWERS, *rest, profiled)


def test_python_spares_a_plans_recorded_profile_too(profiled):
    before = snapshot()
    with pytest.raises(sp.InputError, match="also an input"):
        sp.export(TOWERS, "p.json", "launch-list", profiled)
    with pytest.raises(sp.InputError, match="also an input"):
        sp.save(sp.load_plan("p.json"), profiled)
    assert snapshot() == before


def test_other_files_in_a_profiles_folder_can_be_written_again(cli, profiled):
    for _ in range(2):
        assert cli("export", TOWERS, "p.json", "--to", "launch-list", "-o", "prof/launches.csv").exit_code == 0


@pytest.mark.parametrize("command", ["solve", "convert", "compare"])
def test_a_models_external_weights_are_inputs(cli, command):
    onnx_cuts.external(Path("m.onnx"))
    assert "also an input" in refused(cli, command, "m.onnx", "-o", "weights.bin")


def test_a_kept_plan_and_a_hardware_file_are_inputs_and_a_preset_is_not(cli):
    assert cli("solve", TOWERS, *QUICK, "-o", "p.json").exit_code == 0
    assert "also an input" in refused(cli, "solve", TOWERS, "--keep-streams", "p.json", "-o", "p.json")
    for _ in range(2):
        assert cli("hardware", "ascend-910b", "-o", "ascend-910b").exit_code == 0
    assert "also an input" in refused(cli, "hardware", "./ascend-910b", "--memory", "1GiB", "-o", "ascend-910b")


def test_a_recorded_force_replaces_no_file(cli, profiled):
    Path("ge_proto_00001_Build.txt").write_text(ascend_files.ge_proto(main=[ascend_files.node("a")]))
    ascend_files.write_profile(profiled, [ascend_files.task("a", 7)])
    solving = (
        "solve",
        "ge_proto_00001_Build.txt",
        "--profile",
        "prof",
        "--force",
        "--for",
        "ge-pass",
        *QUICK,
        "-o",
        "p.json",
    )
    assert cli(*solving).exit_code == 0 and json.loads(Path("p.json").read_text())["read_with"]["force"]
    Path("CMakeLists.txt").write_text("mine")
    assert "CMakeLists.txt" in refused(cli, "export", solving[1], "p.json", "--to", "ge-pass", "-o", ".")
