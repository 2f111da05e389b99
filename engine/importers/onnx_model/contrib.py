"""Infers the output shapes of the ops that ONNX Runtime's optimiser adds, for which onnx has no schema."""

from collections.abc import Sequence

from onnx import NodeProto

from streamplan.importers.onnx_model.protos import attributes
from streamplan.importers.source import Shape, Tensor

# Ops whose output has the shape that this standard op would give it.
STANDARD_TWIN = {
    ("com.microsoft", "FusedConv"): "Conv",
    ("com.microsoft", "FusedGemm"): "Gemm",
    **{
        ("com.microsoft.nchwc", op): op
        for op in ("Conv", "MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
    },
}
_LIKE_INPUT = {
    *("Gelu", "FastGelu", "BiasGelu", "QuickGelu", "BiasSoftmax", "BiasAdd", "RotaryEmbedding", "GroupNorm"),
    *("LayerNormalization", "SimplifiedLayerNormalization", "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"),
    *("AllToAll", "MegatronF", "MegatronG", "ShardedMoE"),
}
_CHANNEL_BLOCK = 8


def contrib_outputs(node: NodeProto, inputs: Sequence[Tensor | None]) -> list[Tensor] | None:
    """Infer the node's leading outputs, or return None for an op that is not known here."""
    shapes = [tensor.shape if tensor else () for tensor in inputs]
    if not node.domain.startswith("com.microsoft") and node.domain:
        return None
    outputs = _shapes(node, shapes) if shapes else None
    if outputs is None:
        return None
    typed = inputs[2] if node.op_type == "EmbedLayerNormalization" else inputs[0]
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
            return [_product(*matmul_operands(node, first, shapes[1]))]
        case "MatMulNBits":
            return [(*first[:-1], given["N"])]
        case "EmbedLayerNormalization":
            return [(*first, shapes[2][-1]), first[:1], (*first, shapes[2][-1])]
        case "Attention" if node.domain:
            return [(*first[:-1], given.get("qkv_hidden_sizes", [shapes[1][-1] // 3])[-1])]
        case "MultiHeadAttention" if len(first) == 3:
            return [(*first[:-1], shapes[2][-1]) if len(shapes) > 2 and len(shapes[2]) == 3 else first]
    return _blocked_layout_shapes(node, first)


def _blocked_layout_shapes(node: NodeProto, first: Shape) -> list[Shape] | None:
    """Find the output shapes of the ops of ONNX Runtime's NCHWc layout, which keeps channels in blocks."""
    given = attributes(node)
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


def _product(left: Shape, right: Shape) -> Shape:
    rank = max(len(left), len(right), 2) - 2
    batches = [(1,) * (rank - len(shape[:-2])) + shape[:-2] for shape in (left, right)]
    return (*map(max, *batches), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))
