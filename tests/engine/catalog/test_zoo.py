import json
from pathlib import Path

import pytest

import streamplan
from streamplan import InputError, load_graph, zoo_names
from streamplan.catalog.zoo import zoo_dims, zoo_graph, zoo_model


@pytest.mark.parametrize("name", zoo_names())
def test_every_model_is_estimated_and_gets_a_valid_plan(name):
    graph = load_graph(f"zoo:{name}")
    assert all(op.timing == "estimated" and op.type and op.work and op.duration_ns for op in graph.ops)
    assert all(edge.tensor and edge.size_bytes for edge in graph.edges)
    assert streamplan.check(graph, streamplan.solve(graph, method="greedy", streams=2, work_limit=10)).valid


@pytest.mark.parametrize("name", [name for name in zoo_names() if name != "random-layered"])
def test_every_op_leads_to_the_one_output(name):
    graph = zoo_graph(name, {})
    assert {op.name for op in graph.ops} - {edge.source for edge in graph.edges} == {graph.ops[-1].name}


@pytest.mark.parametrize("name", zoo_names())
def test_every_dimension_changes_the_graph(name):
    usual = zoo_graph(name, {})
    for dim, size in zoo_dims(name).items():
        changed = zoo_graph(name, {dim: size // 2 if size > 1 else 2})
        assert (changed.ops, changed.edges) != (usual.ops, usual.edges), dim


@pytest.mark.parametrize("name", ["resnet50", "inception-v3", "nasnet-mobile", "vit-base", "clip"])
def test_odd_and_small_images_give_a_graph(name):
    assert len({len(zoo_graph(name, {"image": side}).ops) for side in (75, 97, 331)}) == 1


@pytest.mark.parametrize("hardware", streamplan.preset_names())
def test_demands_fit_any_preset(hardware):
    graph = load_graph("zoo:moe", hardware=hardware, dims={"experts": 2})
    demands = [item for op in graph.ops for item in op.demand.items()]
    assert demands
    assert all(units <= graph.hardware.resources[pool] for pool, units in demands)


def test_case_and_punctuation_do_not_count_and_aliases_lead_to_their_model():
    assert load_graph("ZOO:ResNet-50") == load_graph("zoo:res_net.50")
    assert load_graph("zoo:llama-7b-prefill").name == "llama-7b"
    for name in zoo_names():
        assert {zoo_model(spelling).name for spelling in (name, *zoo_model(name).aliases)} == {name}
    usual = load_graph("zoo:bert-base", dims={"sequence": 64, "batch": 2})
    assert load_graph("zoo:bert", dims={"seq": 64, "Batch_Size": 2}) == usual


@pytest.mark.parametrize(
    ("name", "dims", "message"),
    [
        ("resnte50", {}, 'did you mean "resnet50"'),
        ("llama", {}, 'did you mean "llama-7b" or "llama-7b-decode"'),
        ("", {}, 'its models are "resnet50"'),
        ("a\nb", {}, "its models are"),
        ("gpt2", {"sequnce": 8}, 'did you mean "sequence"'),
        ("resnet50", {"layers": 8}, 'its dimensions are "batch", "image"'),
        ("gpt2", {"seq": 8, "sequence": 9}, "two values"),
        ("gpt2", {"batch": 0}, "give 1 or more"),
        ("gpt2", {"batch": 1.5}, "give a whole number"),
        ("gpt2", {"layers": 10**9}, "give at most 1000"),
        ("random-wide", {"ops": 10**12}, "give at most 1000000"),
        ("moe", {"layers": 1000, "experts": 1000}, "give fewer"),
        ("llama-7b", {"batch": 65536, "seq": 2**20}, "give a smaller --dim"),
        ("inception-v3", {"image": 64}, "give a larger --dim image"),
    ],
)
def test_a_mistake_is_one_line_with_its_fix(name, dims, message):
    with pytest.raises(InputError, match=message) as raised:
        load_graph(f"zoo:{name}", dims=dims)
    assert "\n" not in str(raised.value)


def test_a_profile_is_refused(cli):
    ran = cli("solve", "zoo:gpt2", "--profile", "profile.json")
    assert ran.exit_code == 2
    assert "--profile cannot apply" in ran.stderr


def test_a_converted_model_reads_back_the_same_and_takes_the_same_plan(cli):
    model = ["zoo:gpt2", "--dim", "layers=1"]
    assert cli("convert", *model, "-o", "graph.json").exit_code == 0
    assert load_graph("graph.json").ops == load_graph("zoo:gpt2", dims={"layers": 1}).ops
    assert cli("solve", *model, "--method", "greedy", "--work-limit", 10, "-o", "plan.json").exit_code == 0
    assert cli("check", "graph.json", "plan.json").exit_code == cli("check", *model, "plan.json").exit_code == 0


def test_the_command_and_the_manual_list_every_model(cli):
    models = json.loads(cli("zoo", "--json").stdout)["models"]
    assert {model["name"]: model["dims"] for model in models} == {name: zoo_dims(name) for name in zoo_names()}
    assert cli("zoo", "ResNet-50").stdout.split()[-3:] == ["121", "25,557,032", "8.18"]
    manual = (Path(__file__).parents[3] / "docs/reference/inputs/zoo.md").read_text()
    assert [name for name in zoo_names() if f"`{name}`" not in manual] == []
