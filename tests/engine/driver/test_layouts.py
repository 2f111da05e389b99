"""The sweep of layouts, against sums by hand and against trying every batch and every cut."""

import json
from dataclasses import replace
from functools import cache
from itertools import combinations, pairwise
from pathlib import Path

import pytest

import streamplan
from streamplan import Device, InputError, Layout
from streamplan.catalog.fitting import for_hardware
from streamplan.driver.layouts.results import Workload
from streamplan.driver.layouts.steps import Steps
from streamplan.driver.layouts.sweep import sweep_layouts
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.importers.pytorch.hugging_face import read
from streamplan.models.checker import check_plan
from streamplan.models.op import resident_bytes
from streamplan.transforms.sharding.build import shard
from streamplan.transforms.sharding.ranks import Ranks

SIZES = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 4, "vocab_size": 131072}
SIZES |= {"num_attention_heads": 32, "num_key_value_heads": 2}
CONFIGS = {"llama": SIZES, "mixtral": SIZES | {"num_hidden_layers": 2, "num_local_experts": 8, "vocab_size": 4096}}
LAYER_BYTES, TABLE_BYTES = 2 * 4096 * (2 * 4096 + 2 * 256 + 3 * 14336), 2 * 4096 * 131072
TOKEN_BYTES = 2 * 2 * 128 * 2
"""The cache of one token in one layer."""
WORK = Workload(sequence=512, output=64, past=1023, batches=(1, 32, 256))
H100 = streamplan.load_hardware("cuda-h100-2x8")


@cache
def source(kind):
    return read(json.dumps({"model_type": kind, **CONFIGS[kind]}).encode(), "config.json")


@cache
def built(kind, *dims):
    return for_hardware(source(kind).build(dict(dims)), H100)


def builder(kind="llama"):
    return lambda dims: built(kind, *dims.items())


def swept(counts, kind="llama", hardware=H100, **work):
    return sweep_layouts(builder(kind), hardware, counts, replace(WORK, **work))


def sizes(row):
    return row.layout.tensor, row.layout.pipeline, row.layout.expert, row.layout.data


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text(json.dumps({"model_type": "llama", **SIZES}))
    return tmp_path / "model"


def test_every_product_of_sizes_is_a_row_or_has_a_reason():
    found = swept([4, 5])
    assert {sizes(row) for row in found.rows} == {
        *[(1, 1, 1, 4), (1, 2, 1, 2), (1, 4, 1, 1), (2, 1, 1, 2), (2, 2, 1, 1), (4, 1, 1, 1), (1, 1, 1, 5)]
    }
    assert {sizes(one): one.reason for one in found.refused} == {
        (1, 5, 1, 1): "it has more stages than the model's 4 layers",
        (5, 1, 1, 1): "32 attention heads do not divide over 5 devices",
    }


def test_weights_and_cache_are_as_by_hand_and_too_few_kv_heads_are_copied():
    rows = {sizes(row): row for row in swept([4], batches=(1,), reserve_bytes=2**33).rows}
    for ways, copies in ((1, 4), (2, 2), (4, 1)):
        row = rows[ways, 1, 1, copies]
        assert row.weight_bytes == pytest.approx((4 * LAYER_BYTES + 2 * TABLE_BYTES) / ways, rel=0.01)
        tokens = (H100.memory_bytes - 2**33 - row.weight_bytes) / (4 * TOKEN_BYTES / min(ways, 2))
        assert 0.99 * copies * tokens < row.cache_tokens < copies * tokens


def test_one_device_takes_a_decode_step_and_its_share_of_the_prefills():
    (row,) = swept([1], batches=(32,)).rows
    prefill, decode = (
        streamplan.solve(built("llama", *dims.items()), H100, streams=1, method="single").result.makespan_ns
        for dims in ({"batch": 1, "sequence": 512, "past": 0}, {"batch": 32, "sequence": 1, "past": 1023})
    )
    assert row.first_token_ns == prefill and row.decode_ns == pytest.approx(decode, rel=0.005)
    assert row.token_ns == pytest.approx(decode + 32 / 64 * prefill, rel=0.005)
    assert row.tokens_per_s_per_device == pytest.approx(32e9 / row.token_ns)


def test_the_stages_are_the_best_of_all_cuts_and_spare_the_head():
    (row,) = (row for row in swept([2], batches=(32,), output=4096).rows if row.layout.pipeline == 2)
    steps = Steps(builder(), H100, replace(WORK, output=4096))
    cuts = (tuple(b - a for a, b in pairwise((0, *inner, 4))) for inner in combinations(range(1, 4), 1))
    times = {layers: steps.row(Layout(layers=layers, pipeline=2), 32).token_ns for layers in cuts}
    assert row.layout.layers == (3, 1) and row.token_ns == min(times.values()) < times[2, 2]


@pytest.mark.parametrize("memory_gib", [80, 3])
def test_the_best_and_the_frontier_are_those_of_trying_every_batch(memory_gib):
    hardware = replace(H100, memory_bytes=memory_gib * 2**30)
    every = [row for batch in WORK.batches for row in swept([1, 2], hardware=hardware, batches=(batch,)).rows]
    limit_ns = sorted(row.token_ns for row in every)[len(every) // 2]
    found = swept([1, 2], hardware=hardware, max_token_ns=limit_ns)
    assert found.best.token_ns <= limit_ns < max(row.token_ns for row in every)
    most = max(row.tokens_per_s_per_device for row in every if row.token_ns <= limit_ns)
    assert found.best.tokens_per_s_per_device == pytest.approx(most)
    points = {(row.token_ns, round(row.tokens_per_s_per_device, 3)) for row in every}
    front = [a for a in sorted(points) if not any(b != a and b[0] <= a[0] and b[1] >= a[1] for b in points)]
    assert [(row.token_ns, round(row.tokens_per_s_per_device, 3)) for row in found.frontier] == front


def test_a_limit_on_the_first_token_takes_tensor_parallelism_and_one_too_tight_gives_the_quickest():
    quickest_ns = min(row.first_token_ns for row in swept([2], batches=(32,)).rows)
    assert sizes(swept([2], batches=(32,), max_first_token_ns=quickest_ns).best) == (2, 1, 1, 1)
    found = swept([2], batches=(32,), max_first_token_ns=quickest_ns - 1)
    assert found.best is found.plan is None and f"{quickest_ns / 1e6:.4g} ms" in found.reason


def test_a_model_too_large_is_told_the_fewest_devices_that_hold_it():
    small = replace(H100, memory_bytes=3 * 2**29)
    found = swept([1], hardware=small, batches=(1,))
    assert not found.rows and found.devices_needed == 3 and "--devices 3" in found.reason
    assert [bool(swept([count], hardware=small, batches=(1,)).rows) for count in (2, 3)] == [False, True]


def test_copies_on_unlike_devices_are_refused():
    found = swept([2], hardware=replace(H100, devices={1: Device(speed=0.5)}), batches=(1,))
    assert [sizes(row) for row in found.rows] == [(1, 2, 1, 1)] and len(found.refused) == 2


def test_a_rank_holds_what_a_device_of_the_sharded_graph_holds_and_takes_about_as_long():
    graph = builder()({"batch": 1, "sequence": 512, "past": 0})
    rank, whole = Ranks(graph, H100).graph_of(Layout(layers=(4,), tensor=4)), shard(graph, H100, (0, 1, 2, 3))
    assert resident_bytes(rank.ops) == resident_bytes(op for op in whole.graph.ops if not whole.device_of[op.name])
    assert sum(op.type == "AllReduce" for op in rank.ops) == 2 * 4 + 1
    problem = MappingProblem.of(whole.graph, H100, streamplan.Request(), range(4))
    plan = Mapping(range(problem.size), [whole.device_of[op.name] for op in problem.ops]).to_plan(problem)
    (row,) = (row for row in swept([4], batches=(1,)).rows if row.layout.tensor == 4)
    assert row.first_token_ns == pytest.approx(check_plan(whole.graph, H100, plan).makespan_ns, rel=0.1)


def test_collectives_cost_more_across_nodes():
    ranks, layout = builder()({"batch": 1, "sequence": 512, "past": 0}), Layout(layers=(4,), tensor=16)
    within, across = (
        sum(op.duration_ns for op in Ranks(ranks, chip).graph_of(layout).ops if op.type == "AllReduce")
        for chip in (streamplan.load_hardware("cuda-h100"), H100)
    )
    assert across > 2 * within


@pytest.mark.parametrize(("devices", "most"), [(2, 4), (3, 3), (5, 2), (8, 1)])
def test_the_fullest_device_holds_whole_experts(devices, most):
    ranks = Ranks(builder("mixtral")({"batch": 32, "sequence": 1, "past": 1023}), H100)
    graph = ranks.graph_of(Layout(layers=(2,), expert=devices, data=devices))
    experts = [op for op in graph.ops if op.work and op.work.family == "experts"]
    assert resident_bytes(experts) == 2 * most * 3 * 4096 * 14336 * 2
    assert sum(op.work.flops for op in experts) == pytest.approx(2 * (32 * devices * 2 * most / 8) * 6 * 4096 * 14336)
    assert sum(op.type == "AllToAll" for op in graph.ops) == 2 * 2


def test_the_command_leads_to_a_plan_that_checks_and_to_its_script(cli, folder):
    flags = "--hardware cuda-h100 --devices 2 --dim batch=8 --dim sequence=4096 -o plan.json --report f.svg --json"
    first_us = min(
        row["first_token_us"] for row in json.loads(cli("layouts", folder, *flags.split()).stdout)["layouts"]
    )
    ran = cli("layouts", folder, *flags.split()[:-1], "--max-first-token-ms", str(first_us / 1000 + 0.001))
    assert ran.exit_code == 0 and "tensor-parallel 2" in ran.stdout and "TP2, batch 8" in Path("f.svg").read_text()
    for words in (["check"], ["export", "--to", "vllm", "-o", "serve.sh"], ["report", "-o", "plan.svg"]):
        ran = cli(words[0], folder, "plan.json", *words[1:])
        assert ran.exit_code == 0 and "warning" not in ran.output.lower(), ran.output
    script = Path("serve.sh").read_text()
    assert "--tensor-parallel-size 2" in script and "--max-num-seqs 8" in script
    ran = cli("export", folder, "plan.json", "--to", "device-map", "-o", "map.json")
    assert ran.exit_code == 2 and "only vllm" in ran.output


def test_solve_for_vllm_shares_a_stage_for_latency(folder):
    graph = builder()({"batch": 1, "sequence": 512, "past": 0})
    plan = streamplan.solve(graph, H100, target="vllm", devices=2)
    assert plan.layout == Layout(layers=(4,), tensor=2) and plan.result.status == "optimal"
    assert streamplan.check(graph, plan).makespan_ns == plan.result.makespan_ns < plan.result.single_stream_ns
    streamplan.export(graph, plan, "vllm", folder / "serve.sh")
    assert "--tensor-parallel-size 2" in (folder / "serve.sh").read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"dims": {"seqence": 1}}, "sequence"),
        ({"max_token_ms": float("nan")}, "--max-token-ms"),
        ({"output_tokens": 0}, "--output-tokens"),
        ({"devices": "0"}, "--devices"),
    ],
)
def test_a_bad_option_is_named(folder, options, said):
    with pytest.raises(InputError, match=said):
        streamplan.layouts(folder, H100, **options)
