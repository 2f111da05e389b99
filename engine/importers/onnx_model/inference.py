"""Infers one node's output shapes by onnx's own rules, and computes its values if they are small."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, defs, helper, numpy_helper, shape_inference

from streamplan.importers.onnx_model.contrib import STANDARD_TWIN, contrib_outputs
from streamplan.importers.onnx_model.external import names_a_file
from streamplan.importers.onnx_model.protos import attributes, element_number, is_random, is_standard, static_tensor
from streamplan.importers.source import Tensor

Value = np.ndarray[Any, Any]
MAX_VALUE_ELEMENTS = 4096
"""The most elements of a value that is followed. Shapes are computed from far fewer."""


def stored_value(tensor: TensorProto) -> Value | None:
    """Read a small tensor's value, if the model's own file holds it."""
    if tensor.data_location == TensorProto.EXTERNAL or np.prod(tensor.dims, dtype=float) > MAX_VALUE_ELEMENTS:
        return None
    try:
        return numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError):  # Its data was stripped.
        return None


def infer_outputs(
    node: NodeProto, tensors: Mapping[str, Tensor], values: Mapping[str, Value], opsets: Mapping[str, int]
) -> list[Tensor | None] | None:
    """Infer the node's leading outputs, with None where a shape stays open. Return None for an unknown op.

    All its inputs must be in `tensors`. Raises onnx's InferenceError if they do not suit the op.
    """
    twin = STANDARD_TWIN.get((node.domain, node.op_type))
    domain = "" if twin or is_standard(node) else node.domain
    try:
        schema = defs.get_schema(twin or node.op_type, opsets.get(domain, 1), domain)
    except defs.SchemaError:
        known = contrib_outputs(node, [tensors.get(name) for name in node.input])
        return None if known is None else list(known)
    plain = NodeProto(op_type=schema.name, domain=domain, input=node.input[: schema.max_input], output=node.output)
    plain.attribute.extend(attribute for attribute in node.attribute if attribute.name in schema.attributes)
    names = [name for name in plain.input if name]
    types = {n: helper.make_tensor_type_proto(element_number(tensors[n].element), tensors[n].shape) for n in names}
    data = {name: numpy_helper.from_array(values[name], name) for name in names if name in values}
    imports = [helper.make_opsetid(*opset) for opset in opsets.items()]
    found = shape_inference.infer_node_outputs(schema, plain, types, data, opset_imports=imports)
    outputs = [static_tensor(ValueInfoProto(type=found[name]), {}) if name in found else None for name in node.output]
    if outputs and outputs[0] is None and node.op_type in ("GroupNormalization", "MeanVarianceNormalization"):
        return [tensors[node.input[0]]]  # onnx has no rule for these but their expansion.
    return outputs


def evaluate(
    node: NodeProto, tensors: Mapping[str, Tensor], values: Mapping[str, Value], opsets: Mapping[str, int]
) -> Sequence[Value]:
    """Compute the values of a node with small outputs; none if they cannot be known before the model runs."""
    if not is_standard(node) or is_random(node) or names_a_file(node):
        return ()
    if "Conv" in node.op_type or "Pool" in node.op_type:  # They make no shapes, and may pad a small input to any size.
        return ()
    if node.op_type in ("Shape", "Size"):
        tensor, given = tensors[node.input[0]], attributes(node)
        value = tensor.shape[given.get("start") : given.get("end")] if node.op_type == "Shape" else tensor.elements
        return [np.array(value, np.int64)]
    if any(attribute.HasField("t") for attribute in node.attribute):
        stored = stored_value(next(attribute.t for attribute in node.attribute if attribute.HasField("t")))
        if stored is None or node.op_type == "Constant":
            return () if stored is None else [stored]
    if not all(name in values for name in node.input if name):
        return ()
    from onnx.reference import ReferenceEvaluator

    # Given a bare node, the evaluator would apply the newest opset.
    graph = GraphProto(node=[node], output=[ValueInfoProto(name=name) for name in node.output])
    try:
        with warnings.catch_warnings(action="ignore"):
            evaluator = ReferenceEvaluator(graph, opsets={"": opsets[""]})
            return [np.asarray(value) for value in evaluator.run(None, {n: values[n] for n in node.input if n})]
    except Exception:  # noqa: BLE001 (reference ops raise any type; a shape that needs this value is reported)
        return ()
