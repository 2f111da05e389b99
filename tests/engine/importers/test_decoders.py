"""Prefill and decode steps from a config, against calculations by hand."""

import json
from functools import cache
from pathlib import Path

import pytest

from streamplan import InputError, load_graph
from streamplan.importers.pytorch.decoder import Decoder
from streamplan.importers.pytorch.hugging_face import ConfigSource, read
from streamplan.models.op import resident_bytes

CASES = Path(__file__).parents[2] / "cases"
SMALL = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "vocab_size": 256, "head_dim": 16}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
LATENT = {"num_key_value_heads": 4, "first_k_dense_replace": 2, "n_routed_experts": 8, "num_experts_per_tok": 2}
LATENT |= {"n_group": 2, "topk_group": 1, "head_dim": 64}
VISION = {"model_type": "clip_vision_model", "hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 4}
LLAVA = {"text_config": {"model_type": "llama", **SMALL}, "vision_config": VISION}


def small(model_type="llama", **changes):
    return read(json.dumps({"model_type": model_type, **SMALL, **changes}).encode(), "config.json")


def cache_bytes(graph):
    return sum(op.state_bytes for op in graph.ops)


def weight_bytes(graph):
    return resident_bytes(graph.ops) - cache_bytes(graph)


def named(graph, part):
    return [op for op in graph.ops if part in op.name]


def llama(layers, width, kv_width, inner, vocabulary, experts=1):
    return layers * (2 * width * (width + kv_width) + experts * 3 * width * inner) + 2 * vocabulary * width


LATENT_LAYER = 7168 * 1536 + 1536 * 128 * 192 + 7168 * 576 + 512 * 128 * 256 + 128 * 128 * 7168
DEEPSEEK = 61 * LATENT_LAYER + 3 * 3 * 7168 * 18432 + 58 * 7168 * (257 * 3 * 2048 + 256) + 2 * 129280 * 7168
TOWER = 24 * 12 * 1024**2 + 1024 * 4096 + 4096**2
BY_HAND = {  # Parameters, and the cache's elements for a token.
    "llama3-8b": (llama(32, 4096, 1024, 14336, 128256), 32 * 2 * 8 * 128),
    "llama3-70b": (llama(80, 8192, 1024, 28672, 128256), 80 * 2 * 8 * 128),
    "mixtral-8x7b": (llama(32, 4096, 1024, 14336, 32000, experts=8), 32 * 2 * 8 * 128),
    "deepseek-v3": (DEEPSEEK, 61 * (512 + 64)),
    "llava": (llama(32, 4096, 4096, 11008, 32000) + TOWER, 32 * 2 * 32 * 128),
}


@cache
def published(case):
    return read((CASES / "llm" / case / "config.json").read_bytes(), "config.json")


@pytest.mark.parametrize("dims", [{"past": 0, "sequence": 1000}, {"past": 999}], ids=["prefill", "decode"])
@pytest.mark.parametrize("case", BY_HAND)
def test_parameters_and_cache_are_as_by_hand(case, dims):
    graph, (parameters, each) = published(case).build(dims | {"batch": 3}), BY_HAND[case]
    assert weight_bytes(graph) == pytest.approx(2 * parameters, rel=0.001)
    assert cache_bytes(graph) == 2 * 3 * 1000 * each
    assert {op.work.family for op in graph.ops if op.state_bytes} == {"attention"}


def test_a_decode_step_reads_its_weights_and_its_cache_once():
    graph = published("llama3-8b").build({"past": 8191, "batch": 8})
    read_once = resident_bytes(graph.ops) - 2 * 128256 * 4096
    assert sum(op.work.moved_bytes for op in graph.ops) == pytest.approx(read_once, rel=0.01)
    layer = "norm matmul rotary copy attention matmul elementwise norm matmul activation matmul elementwise"
    assert [op.work.family for op in named(graph, "layers.31")] == layer.split()


def test_latent_attention_decodes_on_the_compressed_cache():
    attention = named(published("deepseek-v3").build({"past": 65535}), "/latent_attention")[0]
    assert attention.work.moved_bytes == pytest.approx(attention.state_bytes, rel=0.01)
    assert attention.work.flops == 2 * 128 * 65536 * (576 + 512)


def test_a_plain_pass_has_no_cache_and_scores_every_token():
    plain, served = (small().build({"sequence": 10} | past) for past in ({}, {"past": 0}))
    assert cache_bytes(plain) == 0 < cache_bytes(served)
    assert [graph.ops[-1].work.dims[1] for graph in (plain, served)] == [10, 1]


def test_a_plain_pass_has_the_products_and_weights_of_the_exported_model():
    source = small("qwen3")
    ours, exported = (
        [(op.name, op.work.flops, op.weights) for op in one.build({}).ops if op.weights and op.work.kind == "matrix"]
        for one in (source, source.as_profiled())
    )
    assert ours == exported and len(ours) == 4 * 7 + 1


KINDS = {"llama": {}, "gemma2": {"sliding_window": 8}, "deepseek_v3": LATENT, "llava": LLAVA}
KINDS |= {"llama4_text": {"no_rope_layer_interval": 2, "attention_chunk_size": 8}}


@pytest.mark.parametrize("model_type", KINDS)
def test_copied_layers_equal_those_that_are_run(model_type):
    source = small(model_type, **KINDS[model_type])
    copied, run = (
        Decoder(source.example(1, 1)[0], "m", None, copies_layers=one).graph(2, 20, 0) for one in (True, False)
    )
    assert copied == run


def test_only_the_first_layer_of_a_kind_is_run():
    model, ran = small(num_hidden_layers=12).example(1, 1)[0], []
    for at, layer in enumerate(model.model.layers):
        layer.mlp.register_forward_hook(lambda *_, at=at: ran.append(at))
    assert len(named(Decoder(model, "m", None).graph(1, 1, 5), "down_proj")) == 12 and ran == [0]


HEADS = {"linear_num_key_heads": 2, "linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
CACHES = {  # Each layer's elements for 100 tokens.
    "mistral": ({"sliding_window": 10}, [640] * 4),
    "gemma2": ({"sliding_window": 10}, [640, 6400] * 2),
    "qwen2": ({"sliding_window": 10, "use_sliding_window": False}, [6400] * 4),
    "gpt_oss": ({"sliding_window": 10, "num_local_experts": 4}, [640, 6400] * 2),
    "qwen3_next": (HEADS | {"num_experts": 16}, [4 * 8 * 8 + 3 * 64] * 3 + [6400]),
}


@pytest.mark.parametrize("model_type", CACHES)
def test_each_type_of_layer_has_its_own_cache(model_type):
    changes, elements = CACHES[model_type]
    graph = small(model_type, **changes).build({"past": 99})
    assert [op.state_bytes // 2 for op in graph.ops if op.state_bytes] == elements


@pytest.mark.parametrize(("changes", "heads"), [({}, 1), ({"new_decoder_architecture": True, "num_kv_heads": 2}, 2)])
def test_kv_heads_count_once_where_the_model_copies_them_itself(changes, heads):
    sizes = {"model_type": "falcon", "hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 1}
    assert cache_bytes(ConfigSource(sizes | changes).build({"past": 99})) == 2 * 100 * 2 * heads * 16


@pytest.mark.parametrize("key", ["dtype", "torch_dtype"])
def test_weights_and_cache_have_the_configs_type(key):
    narrow, wide = (small(**changes).build({"past": 9}) for changes in ({}, {key: "float32"}))
    assert (weight_bytes(wide), cache_bytes(wide)) == (2 * weight_bytes(narrow), 2 * cache_bytes(narrow))


W8A8 = {"group_0": {"weights": {"num_bits": 8, "type": "int"}, "input_activations": {"num_bits": 8}}}
SCHEMES = [
    ({"quant_method": "fp8"}, 1, "fp8"),
    ({"quant_method": "awq", "bits": 4, "group_size": 64, "modules_to_not_convert": ["gate"]}, 0.5, "fp16"),
    ({"quant_method": "compressed-tensors", "config_groups": W8A8, "ignore": ["re:.*gate$"]}, 1, "int8"),
    ({"quant_method": "modelopt", "quant_algo": "FP8"}, 1, "fp8"),
]


@pytest.mark.parametrize(("scheme", "size", "rate"), SCHEMES)
def test_quantised_experts_are_narrow_and_their_router_is_not(scheme, size, rate):
    graph = small("mixtral", quantization_config=scheme).build({"past": 9})
    first, router = named(graph, "grouped_mm")[0], named(graph, "mlp.gate/linear")[0]
    assert (resident_bytes([first]), first.work.dtype) == (8 * 256 * (64 * size + 2), rate)
    assert (resident_bytes([router]), router.work.dtype) == (8 * 64 * 2, "fp16")


def test_the_vision_tower_runs_in_a_prefill_and_only_stays_in_a_decode_step():
    prefill, decode = (small("llava", **LLAVA).build({"past": past}) for past in (0, 50))
    for part in ("vision_tower", "multi_modal_projector"):
        assert sum(op.work.flops for op in named(prefill, part)) > 0
        assert [op.type for op in named(decode, part)] == ["resident"]
    assert weight_bytes(prefill) == pytest.approx(weight_bytes(decode), rel=0.001)


@pytest.mark.parametrize(
    ("model_type", "dims", "said"),
    [
        ("bert", {"past": 4}, 'past cannot apply, because "bert" is no decoder'),
        ("mamba", {"past": 0}, "past cannot apply, because the state of its"),
        ("llama", {"pats": 4}, '"past"'),
        ("llama", {"past": -1}, "dimension past"),
        ("llama", {"sequence": 0}, "dimension sequence"),
    ],
)
def test_a_dimension_that_cannot_apply_gets_one_line(model_type, dims, said):
    with pytest.raises(InputError, match=said):
        small(model_type).build(dims)


def test_a_models_folder_stands_for_its_config_with_the_quantisation_beside_it(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llama", **SMALL}))
    wide = load_graph(tmp_path, dims={"past": 3})
    assert wide == load_graph(tmp_path / "config.json", dims={"past": 3})
    (tmp_path / "hf_quant_config.json").write_text('{"quantization": {"quant_algo": "FP8"}}')
    assert weight_bytes(load_graph(tmp_path)) < 0.7 * weight_bytes(wide)
