"""The exports for Accelerate, torch.distributed.pipelining and vLLM. The first two are given to the real thing."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import accelerate
import pytest
import staged_models
import torch
from staged_models import Irregular, llama, tokens
from torch.distributed.pipelining import SplitPoint, pipeline

import streamplan
from streamplan.exporters.vllm import serve_script
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.stages.units import units_of
from streamplan.models.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
MODELS = {"tied": lambda: llama(tie_word_embeddings=True), "irregular": Irregular}


@cache
def graph_of(name):
    return streamplan.from_torch(MODELS[name](), (tokens(),), hardware="cuda-a100")


def logits(output):
    return getattr(output, "logits", output)


def solved(graph, target, devices, **options):
    return streamplan.solve(graph, target=target, devices=devices, objective="throughput", work_limit=10, **options)


def placed(graph, device_of):
    problem = MappingProblem.of(graph, graph.hardware, streamplan.Request(), range(16))
    return Mapping(range(problem.size), [device_of(op.name) for op in problem.ops]).to_plan(problem)


def a_device_for_each_unit(graph, target):
    return placed(graph, {op: at for at, unit in enumerate(units_of(graph, target)) for op in unit.ops}.get)


def exported(graph, plan, target, path):
    streamplan.export(graph, plan, target, path)
    return json.loads(path.read_text())


@pytest.mark.filterwarnings("ignore:the planned run never reads", "ignore:The following device_map keys")
@pytest.mark.parametrize("name", MODELS)
def test_accelerate_dispatches_a_model_by_the_map(name, tmp_path):
    graph, model = graph_of(name), MODELS[name]()
    device_map = exported(graph, solved(graph, "device-map", 2), "device-map", tmp_path / "map.json")
    assert set(device_map.values()) == {0, 1}
    for tensor, _ in (*model.named_parameters(remove_duplicate=False), *model.named_buffers()):
        assert sum(f"{tensor}.".startswith(f"{key}.") for key in device_map) == 1, tensor
    with torch.no_grad():
        expected = logits(model(tokens()))
        stand_ins = {key: ("cpu", "disk")[device] for key, device in device_map.items()}
        accelerate.dispatch_model(model, stand_ins, offload_dir=tmp_path / "disk")
        assert {weight.device.type for weight in model.parameters()} == {"cpu", "meta"}
        assert torch.equal(logits(model(tokens())), expected)


def test_a_map_keeps_tied_weights_and_residual_connections_together_and_names_what_is_unread(tmp_path):
    graph = graph_of("tied")
    finest = exported(graph, a_device_for_each_unit(graph, "device-map"), "device-map", tmp_path / "map.json")
    assert finest["lm_head"] == finest["model.embed_tokens"] == 0
    assert len({finest[f"model.layers.{at}"] for at in range(4)}) == 4
    graph = graph_of("irregular")
    with pytest.warns(streamplan.StreamplanWarning, match='never reads "unused", so'):
        finest = exported(graph, a_device_for_each_unit(graph, "device-map"), "device-map", tmp_path / "map.json")
    assert finest["twice"] == finest["side"] != finest["heads"] and finest["offset"] == finest["embed"] == 0


def test_a_module_that_the_model_marks_as_no_split_stays_whole():
    model = llama(2)
    model._no_split_modules = ["LlamaModel"]
    graph = streamplan.from_torch(model, (tokens(),))
    assert [unit.names for unit in units_of(graph, "device-map")] == [("model",), ("lm_head",)]


def test_a_connection_from_the_models_input_holds_a_module_on_the_first_device(tmp_path):
    class Skip(torch.nn.Sequential):
        def forward(self, x):
            return super().forward(x) + x

    program = torch.export.export(Skip(*(torch.nn.Linear(4, 4) for _ in range(3))), (torch.ones(4),))
    torch.export.save(program, tmp_path / "model.pt2")
    streamplan.save(streamplan.load_graph(tmp_path / "model.pt2"), tmp_path / "graph.json")
    units = units_of(streamplan.load_graph(tmp_path / "graph.json"), "device-map")
    assert [unit.names for unit in units] == [("0", "2"), ("1",)]


@pytest.mark.parametrize("name", MODELS)
def test_every_split_point_begins_the_stage_that_was_planned(name, tmp_path):
    graph, model = graph_of(name), MODELS[name]()
    plan = a_device_for_each_unit(graph, "pipelining")
    stages = exported(graph, plan, "pipelining", tmp_path / "stages.json")
    with torch.no_grad():
        expected = logits(model(tokens()))
        pipe = pipeline(
            model, (tokens(),), split_spec={at: SplitPoint[how] for at, how in stages["split_spec"].items()}
        )
        assert torch.equal(pipe(tokens())[0].reshape(-1), expected.reshape(-1))
    assert pipe.num_stages == len(stages["devices"]) >= 7
    for rank, stream in enumerate(plan.streams):
        planned = {weight for op in stream.ops for weight in graph.ops[graph.index[op]].weights}
        held = {
            graph.meta["modules"]["tensors"][one.replace("@1", "")] for one in pipe.get_stage_module(rank).state_dict()
        }
        assert held - planned == set() and all("inv_freq" in one for one in planned - held)


def test_two_processes_run_the_stages_with_the_plain_models_outputs(tmp_path):
    graph = graph_of("tied")
    stages = exported(graph, solved(graph, "pipelining", 2), "pipelining", tmp_path / "stages.json")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, staged_models.__file__, str(rank), tmp_path], env=os.environ | loopback)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    (_, first), (output, second) = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    (point,) = stages["split_spec"]
    assert any(name.startswith(point) for name in second) and not any(name.startswith(point) for name in first)
    torch.testing.assert_close(output, MODELS["tied"]()(tokens()).logits)


def served(script, *words):
    """Run the script with a `vllm` that prints its partition, its devices and its arguments."""
    folder = Path(script).resolve().parent
    prints = '"$VLLM_PP_LAYER_PARTITION" "$CUDA_VISIBLE_DEVICES" "$ASCEND_RT_VISIBLE_DEVICES" "$@"'
    (folder / "vllm").write_text(f"#!/bin/sh\nprintf '%s\\0' {prints}\n")
    (folder / "vllm").chmod(0o755)
    ran = subprocess.run(["/bin/sh", script, *words], env={"PATH": str(folder)}, capture_output=True, text=True)
    return ran.stdout.split("\0")[:-1] if ran.returncode == 0 else ran.stderr


def test_a_heavy_head_gets_fewer_layers_and_the_script_serves_the_configs_folder(cli):
    folder = Path('it\'s $(touch ran) `touch ran`\n"é"')
    config = llama().config
    config.update({"hidden_size": 2048, "intermediate_size": 8192, "head_dim": 512, "vocab_size": 131072})
    config.save_pretrained(folder)
    flags = "--for vllm --devices 2 --objective throughput --hardware cuda-a100 --dim sequence=2048 -o plan.json"
    assert cli("solve", folder / "config.json", *flags.split()).exit_code == 0
    result = streamplan.load_plan("plan.json").result
    assert result.status == "optimal" and result.sweep[0].baselines_ns["even-layers"] > 1.1 * result.period_ns
    assert cli("export", folder / "config.json", "plan.json", "--to", "vllm", "-o", "serve.sh").exit_code == 0
    sizes = ["--tensor-parallel-size", "1", "--pipeline-parallel-size", "2", "--data-parallel-size", "1"]
    assert served("serve.sh", "--port", "1") == ["3,1", "", "", "serve", str(folder.resolve()), *sizes, "--port", "1"]
    assert served("serve.sh", "org/name")[3:6] == ["serve", "org/name", sizes[0]] and not Path("ran").exists()


@pytest.mark.parametrize(("chip", "visible"), [("cuda-h100", ["2,3,6,7", ""]), ("ascend-910b", ["", "2,3,6,7"])])
def test_a_script_has_every_size_of_a_layout_and_names_the_devices_as_the_chip_does(tmp_path, chip, visible):
    layout = Layout(tensor=2, pipeline=2, expert=2, layers=(3, 2))
    (script := tmp_path / "serve.sh").write_bytes(
        serve_script(layout, streamplan.load_hardware(chip), None, (2, 3, 6, 7))
    )
    flags = "--tensor-parallel-size 2 --pipeline-parallel-size 2 --data-parallel-size 1 --enable-expert-parallel"
    assert served(script, "name") == ["3,2", *visible, "serve", "name", *flags.split()]
    assert served(script).startswith("usage:")


@pytest.mark.parametrize(
    ("target", "devices", "change"),
    [
        ("vllm", {"layers.1.mlp": 1}, "on one device, and the plan parts them"),
        ("vllm", {"layers.1": 1}, "comes back to device 0"),
        ("vllm", {"lm_head": 1}, "on one device, and the plan parts them"),
        ("pipelining", {"layers.2": 1}, "comes back to device 0"),
        ("device-map", {"lm_head": 1}, "on one device, and the plan parts them"),
    ],
)
def test_a_plan_that_a_runtime_cannot_obey_is_refused(tmp_path, target, devices, change):
    graph = graph_of("tied")
    plan = placed(graph, lambda op: next((device for part, device in devices.items() if part in op), 0))
    with pytest.raises(streamplan.InputError, match=f"{change}; solve with --for {target}$"):
        streamplan.export(graph, plan, target, tmp_path / "out")


def test_several_streams_and_a_graph_of_the_wrong_kind_are_refused(tmp_path):
    graph = graph_of("tied")
    with pytest.raises(streamplan.InputError, match="one stream on a device, and the plan uses 2"):
        streamplan.export(graph, streamplan.solve(graph, method="ge-load-balance", streams=2), "vllm", tmp_path / "out")
    with pytest.raises(streamplan.InputError, match="places a PyTorch model's modules"):
        solved(replace(graph, meta=None), "device-map", 2)
    with pytest.raises(streamplan.InputError, match="numbered layers"):
        solved(streamplan.Graph([streamplan.Op("a", 1)]), "vllm", 2)
    with pytest.raises(streamplan.InputError, match="use auto, dp or even-layers"):
        solved(graph, "vllm", 2, method="greedy")
