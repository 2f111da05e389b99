"""Infers the output shapes of the ops that ONNX Runtime's optimiser adds, for which onnx has no schema."""

from collections.abc import Sequence

from onnx import NodeProto

from streamplan.costs.ops.products import matmul_shape
from streamplan.costs.ops.tensors import broadcast
from streamplan.importers.onnx_model.protos import attributes
from streamplan.importers.source import Shape, Tensor

# Ops whose output has the shape that this standard op would give it.
STANDARD_TWIN = {
    ("com.microsoft", "FusedConv"): "Conv",
    ("com.microsoft", "FusedGemm"): "Gemm",
    ("com.microsoft", "QLinearAveragePool"): "AveragePool",
    ("com.microsoft", "QuantizeLinear"): "QuantizeLinear",
    ("com.microsoft", "DequantizeLinear"): "DequantizeLinear",
    **{
        ("com.microsoft.nchwc", op): op
        for op in ("Conv", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
    },
}
_LIKE_INPUT = {
    *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasSoftmax", "BiasAdd", "RotaryEmbedding", "GroupNorm"),
    *("LayerNormalization", "SimplifiedLayerNormalization", "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
    *("AllToAll", "MegatronF", "MegatronG", "ShardedMoE", "MoE", "QMoE", "SkipGroupNorm"),
}
_TYPED_BY = {"EmbedLayerNormalization": 2, "MatMulIntegerToFloat": 2, "GatherBlockQuantized": 2, "QAttention": 3}
_TYPED_BY |= {"QGemm": 8, "QLinearConcat": 1, "QLinearWhere": 1}
"""The input whose type the result has, if not the first."""
_CHANNEL_BLOCK = 8


def contrib_outputs(node: NodeProto, inputs: Sequence[Tensor | None]) -> list[Tensor] | None:
    """Infer the node's leading outputs, or return None for an op that is not known here."""
    shapes = [tensor.shape if tensor else () for tensor in inputs]
    if not node.domain.startswith("com.microsoft") and node.domain:
        return None
    finders = _shapes, _attention_shapes, _quantised_shapes, _blocked_layout_shapes
    outputs = next(filter(None, (find(node, shapes) for find in finders)), None) if shapes else None
    if outputs is None:
        return None
    at = _TYPED_BY.get(node.op_type, 0)
    typed = inputs[at] if at < len(inputs) else None
    return [Tensor(typed.element if typed else "float", shape) for shape in outputs]


def matmul_operands(node: NodeProto, left: Shape, right: Shape) -> tuple[Shape, Shape]:
    """Apply the transposes of a MatMul or a Gemm, fused or not, to the shapes of its operands."""
    given = attributes(node)
    turned = []
    for side, shape in (("A", left), ("B", right)):
        if given.get(f"transBatch{side}") and len(shape) > 2:
            shape = (*shape[1:-1], shape[0], shape[-1])
        if given.get(f"trans{side}") and len(shape) > 1:
            shape = (*shape[:-2], shape[-1], shape[-2])
        turned.append(shape)
    return turned[0], turned[1]


def _shapes(node: NodeProto, shapes: Sequence[Shape]) -> list[Shape] | None:
    first, given = shapes[0], attributes(node)
    match node.op_type:
        case op if op in _LIKE_INPUT:
            return [first]
        case "AllReduce" | "NcclAllReduce":
            return list(shapes)
        case "AllGather" if node.domain and "group_size" in given:
            gathered = list(first)
            gathered[given.get("axis", 1)] *= given["group_size"]
            return [tuple(gathered)]
        case "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization":
            return [first, (*first[:-1], 1), (*first[:-1], 1), first]
        case "FusedMatMul" | "TransposeMatMul" | "MatMulIntegerToFloat" | "DynamicQuantizeMatMul":
            return [matmul_shape(*matmul_operands(node, first, shapes[1]))]
        case "MatMulNBits" | "MatMulBnb4":
            return [(*first[:-1], given["N"])]
        case "EmbedLayerNormalization":
            return [(*first, shapes[2][-1]), first[:1], (*first, shapes[2][-1])]
        case "BiasSplitGelu":
            return [(*first[:-1], first[-1] // 2)]
    return None


def _attention_shapes(node: NodeProto, shapes: Sequence[Shape]) -> list[Shape] | None:
    """Find an attention's result, and its cache with the new keys and values."""
    given = attributes(node)
    query, key, value, *rest = list(shapes) + [()] * 8
    match node.op_type:
        case "Attention" | "QAttention" if node.domain:
            width, heads = given.get("qkv_hidden_sizes", [key[-1] // 3])[-1], given.get("num_heads", 1)
            past = rest[5 if node.op_type == "QAttention" else 1]
            return [(*query[:-1], width), (2, query[0], heads, query[1] + sum(past[-2:-1]), width // heads)]
        case "MultiHeadAttention":
            heads, new = given.get("num_heads", 1), key[2] if len(key) == 4 else (key or query)[1]
            size = query[-1] if len(query) == 5 else query[-1] // heads
            sizes = size, value[-1] // heads if len(value) == 3 else (value or (size,))[-1]
            return [
                (*query[:2], heads * sizes[1]),
                *((query[0], heads, new + sum(rest[3][-2:-1]), one) for one in sizes),
            ]
        case "GroupQueryAttention" | "SparseAttention" | "PagedAttention":
            heads, kv_heads = given["num_heads"], given["kv_num_heads"]
            size = query[-1] // (heads if key else heads + 2 * kv_heads)
            is_extended = node.op_type == "GroupQueryAttention"
            cache = (query[0], kv_heads, query[1] + sum(rest[0][-2:-1]), size) if is_extended else rest[0]
            return [(*query[:-1], heads * size), cache, cache]
    return None


def _quantised_shapes(node: NodeProto, shapes: Sequence[Shape]) -> list[Shape] | None:
    """Find the output shapes of the quantised ops, in which a scale and a zero point follow each operand."""
    first, given = shapes[0], attributes(node)
    match node.op_type:
        case "QLinearAdd" | "QLinearMul":
            return [broadcast([first, shapes[3]])]
        case "QLinearWhere":
            return [broadcast([first, shapes[1], shapes[4]])]
        case "QGemm":
            return [matmul_shape(*matmul_operands(node, first, shapes[3]))]
        case "QLinearConcat":
            joined = list(shapes[2])
            joined[given["axis"]] = sum(part[given["axis"]] for part in shapes[2::3])
            return [tuple(joined)]
        case "QLinearGlobalAveragePool":
            ones = (1,) * (len(first) - 2)
            return [(first[0], *ones, first[-1]) if given.get("channels_last") else (*first[:2], *ones)]
        case "GatherBlockQuantized":  # Values of four bits may lie in pairs in bytes, so the scales give the width.
            table, axis = list(first), given.get("gather_axis", 0) % len(first)
            along = given.get("quantize_axis", 1)
            is_packed = shapes[2][along] > -(-first[along] // given.get("block_size", 128))
            table[along] *= 8 // given.get("bits", 4) if is_packed else 1
            return [(*table[:axis], *shapes[1], *table[axis + 1 :])]
        case "DynamicQuantizeLSTM":
            state = shapes[1][0], first[1], given["hidden_size"]
            return [(first[0], *state), state, state]
    return None


def _blocked_layout_shapes(node: NodeProto, shapes: Sequence[Shape]) -> list[Shape] | None:
    """Find the output shapes of the ops of ONNX Runtime's NCHWc layout, which keeps channels in blocks."""
    first, given = shapes[0], attributes(node)
    match node.op_type:
        case "ReorderInput":
            batch, channels, *rest = (first[0], first[-1], *first[1:-1]) if given.get("channels_last") else first
            return [(batch, -(-channels // _CHANNEL_BLOCK) * _CHANNEL_BLOCK, *rest)]
        case "ReorderOutput":
            batch, _, *rest = first
            channels = given["channels"]
            return [(batch, *rest, channels) if given.get("channels_last") else (batch, channels, *rest)]
        case "Upsample" if node.domain:
            return [tuple(size * scale for size, scale in zip(first, given["scales"], strict=True))]
    return None
