"""Finds the inputs that a runtime refuses although onnx's shape inference lets them pass."""

from collections.abc import Mapping, Sequence

from onnx import NodeProto

from streamplan.importers.onnx_model.contrib import matmul_operands
from streamplan.importers.onnx_model.inference import Value
from streamplan.importers.onnx_model.protos import attributes, is_standard
from streamplan.importers.source import Shape, Tensor


def contradiction(node: NodeProto, tensors: Mapping[str, Tensor], values: Mapping[str, Value]) -> str | None:
    """Say why the node cannot run on tensors of these shapes. None if no reason is known."""
    if not is_standard(node) and node.domain != "com.microsoft":
        return None
    shapes = [tensors[name].shape if name else None for name in node.input]
    if not shapes or (first := shapes[0]) is None:
        return None
    given, second = attributes(node), shapes[1] if len(shapes) > 1 else None
    result = tensors.get(node.output[0]) if node.output else None
    match node.op_type:
        case "Reshape" if result and result.elements != (elements := tensors[node.input[0]].elements):
            return f"the {elements} elements of {list(first)} cannot be reshaped to {list(result.shape)}"
        case "Gemm" | "FusedGemm" | "FusedMatMul" if first and second:
            left, right = matmul_operands(node, first, second)
            if left[-1] != right[-2:][0]:
                return f"{list(left)} cannot be multiplied by {list(right)}"
            return _not_broadcast(shapes[2:3], result.shape) if result else None
        case "LayerNormalization" | "RMSNormalization" | "PRelu":
            return _not_broadcast(shapes[1:3], first)
        case "LSTM" | "GRU" | "RNN" if second:
            return _recurrent(first, second, shapes[4:7], given.get("layout", 0))
        case "Gather" if (picks := values.get(node.input[1])) is not None and picks.size:
            size = first[given.get("axis", 0)]
            if picks.max() >= size or picks.min() < -size:
                return f"its indices, from {picks.min()} to {picks.max()}, lie outside {list(first)}"
    return _channel_or_kernel_mismatch(node, first, second, result)


def _channel_or_kernel_mismatch(
    node: NodeProto, first: Shape, second: Shape | None, result: Tensor | None
) -> str | None:
    match node.op_type:
        case "Conv" | "FusedConv" if second and first[1] != (channels := second[1] * attributes(node).get("group", 1)):
            return f"its weights are for {channels} channels, and {list(first)} has {first[1]}"
        case "ConvTranspose" | "BatchNormalization" | "InstanceNormalization" if second and len(first) > 1:
            if first[1] != second[0]:
                return f"its weights are for {second[0]} channels, and {list(first)} has {first[1]}"
        case "Conv" | "FusedConv" | "MaxPool" | "AveragePool" if result and 0 in result.shape and 0 not in first:
            return f"{list(first)} is smaller than its kernel"
    return None


def _not_broadcast(shapes: Sequence[Shape | None], target: Shape) -> str | None:
    for shape in filter(None, shapes):
        if any(size not in (1, wanted) for size, wanted in zip(shape[::-1], target[::-1], strict=False)):
            return f"{list(shape)} cannot be broadcast to {list(target)}"
    return None


def _recurrent(first: Shape, weights: Shape, starts: Sequence[Shape | None], layout: int) -> str | None:
    """Check an RNN's inputs. `starts` are its lengths and initial states, often fixed at one batch size."""
    if first[2] != weights[2]:
        return f"its weights are for {weights[2]} features, and {list(first)} has {first[2]}"
    batch = first[0 if layout else 1]
    for shape in filter(None, starts):
        if (fixed := shape[0 if layout or len(shape) == 1 else 1]) != batch:
            return f"its input {list(shape)} is for a batch of {fixed}, and {list(first)} has {batch}"
    return None
