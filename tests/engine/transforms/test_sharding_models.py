"""Sharding of language models, as each reader gives them."""

import json
from collections import Counter

import onnx
import pytest
import torch
import transformers
from onnx import TensorProto, helper

import streamplan
from streamplan.models.op import resident_bytes
from streamplan.transforms.sharding.build import UnsplittableError, shard

SIZES = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2, "vocab_size": 4096}
SIZES |= {"num_attention_heads": 8, "num_key_value_heads": 4}
LATENT = {"num_key_value_heads": 8, "q_lora_rank": 128, "kv_lora_rank": 64, "first_k_dense_replace": 1}
LATENT |= {"n_routed_experts": 16, "moe_intermediate_size": 128, "n_group": 2, "topk_group": 1}


def from_config(folder, model_type="llama", **sizes):
    (path := folder / "config.json").write_text(json.dumps({"model_type": model_type, **SIZES, **sizes}))
    return streamplan.load_graph(path, hardware="cuda-h100", dims={"past": 255, "batch": 4})


def from_export(_):
    with torch.device("meta"):
        model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES, use_cache=False)).half().eval()
    return streamplan.from_torch(model, (torch.zeros(1, 64, dtype=torch.long, device="meta"),), hardware="cuda-h100")


def from_onnx(folder):
    """Two layers with attention as two products, and weights that are transposed in the graph."""
    nodes, weights = [], []

    def node(kind, name, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def stored(name, *shape):
        weights.append(onnx.numpy_helper.from_array(torch.zeros(shape).half().numpy(), name))
        return name

    def linear(name, x, n=512, k=512):
        return node("MatMul", name, x, node("Transpose", f"{name}_t", stored(f"{name}.weight", n, k)))

    x = "x"
    for at in (f"layers.{layer}/" for layer in range(2)):
        y = node("LayerNormalization", f"{at}norm", x, stored(f"{at}scale", 512))
        q, k, v = (
            node("Transpose", f"{at}{one}h", node("Reshape", f"{at}{one}r", linear(at + one, y), "heads"), perm=order)
            for one, order in (("q", [1, 0, 2]), ("k", [1, 2, 0]), ("v", [1, 0, 2]))
        )
        y = node("MatMul", f"{at}context", node("Softmax", f"{at}softmax", node("MatMul", f"{at}scores", q, k)), v)
        y = node("Reshape", f"{at}joined", node("Transpose", f"{at}back", y, perm=[1, 0, 2]), "width")
        x = node("Add", f"{at}add", x, linear(f"{at}o", y))
        y = node("Relu", f"{at}relu", linear(f"{at}up", x, n=1024))
        x = node("Add", f"{at}out", x, linear(f"{at}down", y, k=1024))
    weights += [helper.make_tensor("heads", TensorProto.INT64, [3], [1024, 8, 64])]
    weights += [helper.make_tensor("width", TensorProto.INT64, [2], [1024, 512])]
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT16, [1024, 512])] for name in ("x", x))
    onnx.save(helper.make_model(helper.make_graph(nodes, "model", *ends, weights)), folder / "model.onnx")
    return streamplan.load_graph(folder / "model.onnx", hardware="cuda-h100")


def on_devices(graph, count):
    """Return the ops of the layers on each device."""
    derived = shard(graph, graph.hardware, tuple(range(count)))
    ops = [op for op in derived.graph.ops if "layers." in op.name]
    return [[op for op in ops if derived.device_of[op.name] == device] for device in range(count)]


def collectives(ops):
    """Count them. An all-reduce in two steps counts once."""
    scattered = {op.origin for op in ops if op.type == "ReduceScatter"}
    kinds = ("AllReduce" if op.type == "AllGather" and op.origin in scattered else op.type for op in ops)
    return Counter(kind for kind in kinds if kind.startswith("All"))


def cache_bytes(ops):
    return sum(op.state_bytes for op in ops)


@pytest.mark.parametrize("read", [from_config, from_export, from_onnx])
def test_each_of_four_devices_holds_a_quarter_of_the_layers_with_two_all_reduces_each(read, tmp_path):
    graph = read(tmp_path)
    layers, devices = [op for op in graph.ops if "layers." in op.name], on_devices(graph, 4)
    assert collectives(devices[0]) == {"AllReduce": 4}
    for ops in devices:
        assert resident_bytes(ops) == pytest.approx(resident_bytes(layers) / 4, rel=0.01)
        assert 4 * cache_bytes(ops) == cache_bytes(layers)


def test_kv_heads_are_copied_where_devices_outnumber_them(tmp_path):
    graph = from_config(tmp_path, num_key_value_heads=2)
    for ops in on_devices(graph, 8):
        assert 2 * cache_bytes(ops) == cache_bytes(graph.ops) > 0
        packed = {(op.work.dims[2], resident_bytes([op])) for op in ops if "qkv_proj" in op.name}
        assert packed == {(3 * 64, 3 * 64 * 512 * 2)}
    for ops in on_devices(streamplan.load_graph(tmp_path, hardware="cuda-h100"), 8):
        columns = {name: next(op.work.dims[2] for op in ops if f"{name}_proj" in op.name) for name in "qkv"}
        assert columns == {"q": 64, "k": 64, "v": 64}
        assert {resident_bytes([op]) for op in ops if "k_proj" in op.name} == {64 * 512 * 2}


def test_a_latent_cache_is_copied_and_experts_spread_between_two_all_to_alls(tmp_path):
    graph = from_config(tmp_path, "deepseek_v3", **LATENT)
    experts = [op for op in graph.ops if op.work.family == "experts"]
    for ops in on_devices(graph, 4):
        assert cache_bytes(ops) == cache_bytes(graph.ops) > 0
        assert collectives(ops) == {"AllReduce": 4, "AllToAll": 2}
        own = [op for op in ops if op.work and op.work.family == "experts"]
        assert 4 * resident_bytes(own) == resident_bytes(experts) and {op.work.dims[0] for op in own} == {4}


def test_heads_that_divide_over_no_devices_are_named(tmp_path):
    graph = from_config(tmp_path, num_attention_heads=7, num_key_value_heads=7, hidden_size=448)
    with pytest.raises(UnsplittableError, match="7 attention heads do not divide over 4 devices"):
        on_devices(graph, 4)
