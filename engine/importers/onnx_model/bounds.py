"""Bounds the output shapes of the standard ops whose sizes depend on values."""

from collections.abc import Mapping

from onnx import NodeProto

from streamplan.importers.onnx_model.inference import Value
from streamplan.importers.onnx_model.protos import attributes, is_standard
from streamplan.importers.source import Tensor


def largest_outputs(node: NodeProto, tensors: Mapping[str, Tensor], values: Mapping[str, Value]) -> list[Tensor]:
    """Return the largest outputs that the node can have, or none if its inputs' shapes set no bound."""
    if not is_standard(node) or not node.input or node.input[0] not in tensors:
        return []
    first = tensors[node.input[0]]
    match node.op_type:
        case "NonZero":
            return [Tensor("int64", (len(first.shape), first.elements))]
        case "NonMaxSuppression":
            batch, classes, boxes = tensors[node.input[1]].shape
            most = int(values[node.input[2]].item()) if values.keys() & node.input[2:3] else boxes
            return [Tensor("int64", (batch * classes * max(0, min(boxes, most)), 3))]
        case "Compress" | "Unique":
            axis = attributes(node).get("axis")
            kept = Tensor(first.element, (first.elements,)) if axis is None else first
            return [kept, *[Tensor("int64", (kept.shape[axis or 0],))] * 3]
        case "Slice" | "TopK":
            return [first, Tensor("int64", first.shape)]
    return []
