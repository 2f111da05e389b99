"""Estimates the arithmetic and the memory traffic of one ONNX node."""

import math
from collections.abc import Sequence

from onnx import NodeProto

from streamplan.importers.collectives import only_communicates
from streamplan.importers.onnx_model.contrib import matmul_operands
from streamplan.importers.onnx_model.protos import attributes, size_bytes
from streamplan.importers.source import Shape, Tensor
from streamplan.models.costs import Work

NO_KERNEL = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Shape", "Size", "Constant"}
_PICKS = {"Gather", "GatherElements", "GatherND", "Slice", "EmbedLayerNormalization"}
_COPIES = {*_PICKS, "Concat", "Split", "Transpose", "Pad", "Expand", "Tile", "ReorderInput", "ReorderOutput"}
# Operations for each element, by a part of the op's type. Any other op counts one.
_FLOPS_EACH = (("BatchNorm", 2), ("Norm", 8), ("Softmax", 5), ("Gelu", 8), ("Erf", 4), ("Tanh", 4), ("Sigmoid", 4))


def work_of(node: NodeProto, inputs: Sequence[Tensor | None], outputs: Sequence[Tensor | None]) -> Work:
    """Estimate the node's work. `inputs` and `outputs` go by position, with None for those left out."""
    op = node.op_type
    written = sum(map(size_bytes, outputs))
    if op in NO_KERNEL or (op == "Cast" and inputs[0] == outputs[0]):
        return Work("none")
    read = sum(min(size_bytes(tensor), written) if op in _PICKS else size_bytes(tensor) for tensor in inputs)
    if only_communicates(f"{node.domain}.{op}"):
        return Work("communication", 0, written if op == "Recv" else read)
    shapes = [tensor.shape if tensor else () for tensor in inputs]
    result = outputs[0].shape if outputs and outputs[0] else ()
    try:
        products = _multiply_adds(node, shapes, result)
    except (AttributeError, LookupError, ValueError):  # A custom op that only shares a name with the one meant.
        products = None
    if products is not None:
        return Work("matrix", 2 * products, read + written)
    if op in _COPIES:
        return Work("vector", 0, read + written)
    if op in ("MaxPool", "AveragePool", "LpPool"):
        return Work("vector", math.prod([*result, *attributes(node).get("kernel_shape", ())]), read + written)
    each = next((flops for part, flops in _FLOPS_EACH if part in op), 1)
    return Work("vector", each * max(map(math.prod, [result, *shapes])), read + written)


def _multiply_adds(node: NodeProto, shapes: Sequence[Shape], result: Shape) -> int | None:
    """Count the multiply-adds of a matrix product, or return None for any other op."""
    size = math.prod(result)
    match node.op_type:
        case "Conv" | "FusedConv" | "ConvInteger" | "DeformConv":
            return size * math.prod(shapes[1][1:])
        case "QLinearConv":
            return size * math.prod(shapes[3][1:])
        case "ConvTranspose":
            return math.prod(shapes[0]) * math.prod(shapes[1][1:])
        case op if "MatMul" in op or op.endswith("Gemm"):
            return size * matmul_operands(node, shapes[0], shapes[1])[0][-1]
        case "LSTM" | "GRU" | "RNN":
            return math.prod(shapes[0][:2]) * (math.prod(shapes[1]) + math.prod(shapes[2]))
        case "Attention" if node.domain == "com.microsoft":
            return math.prod(shapes[0]) * shapes[1][-1] + 2 * size * shapes[0][1]
        case "Attention" | "MultiHeadAttention":
            return (math.prod(shapes[0]) + size) * shapes[1][-2]
        case "Einsum" if len(shapes) == 2:
            return _einsum(attributes(node)["equation"].decode(errors="replace"), shapes, size)
    return None


def _einsum(equation: str, shapes: Sequence[Shape], size: int) -> int:
    """Count multiply-adds: the result's size, times that of each axis that is summed away."""
    operands, arrow, kept = equation.replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    for term, shape in zip(operands.split(","), shapes, strict=False):
        head, _, tail = term.partition("...")
        sizes |= dict(zip(head, shape, strict=False)) | dict(zip(tail[::-1], shape[::-1], strict=False))
    return size * math.prod(n for axis, n in sizes.items() if (axis not in kept if arrow else operands.count(axis) > 1))
