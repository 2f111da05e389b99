"""Reads types, shapes, attributes and subgraphs from ONNX's protobuf messages."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, TensorProto, TypeProto, ValueInfoProto, helper

from streamplan.importers import collectives
from streamplan.importers.source import Tensor, check_shape

_ELEMENTS: dict[int, str] = {number: name.lower() for name, number in TensorProto.DataType.items()}
_NUMBERS = {name: number for number, name in _ELEMENTS.items()}
_BITS = {"float": 32, "double": 64, "bool": 8, "string": 64, "undefined": 32}
SAME_DATA = {"Identity", "Transpose", "Reshape", "Squeeze", "Unsqueeze", "Flatten"}
"""The ops whose result holds the values of their first input."""
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}


def element_name(number: int) -> str:
    return _ELEMENTS.get(number, "undefined")


def element_number(name: str) -> int:
    return _NUMBERS.get(name, TensorProto.FLOAT)


def size_bytes(tensor: Tensor | None) -> int:
    """Count a tensor's bytes, or 0 if it is unknown. Most types spell out their width: `int4`, `float8e4m3fn`."""
    if tensor is None:
        return 0
    width = tensor.element.lstrip("abcdefghijklmnopqrstuvwxyz").partition("e")[0]
    bits = int(width) if width.isdecimal() else _BITS.get(tensor.element, 32)
    return -(-tensor.elements * bits // 8)


def static_tensor(info: ValueInfoProto, dims: Mapping[str, int]) -> Tensor | None:
    """Return the declared tensor, if `dims` sets all its open dimensions."""
    declared = info.type.tensor_type
    if not declared.HasField("shape"):
        return None
    shape = tuple(d.dim_value if d.HasField("dim_value") else dims.get(d.dim_param, -1) for d in declared.shape.dim)
    if min(shape, default=0) < 0:
        return None
    check_shape(shape)
    return Tensor(element_name(declared.elem_type), shape)


def named_type(name: str, shape: Sequence[int | str | None] | None = None) -> TypeProto:
    """Parse a type as ONNX Runtime spells it, such as `seq(tensor(float))`. The shape applies to a plain tensor."""
    kind, _, inner = name.removesuffix(")").partition("(")
    if kind == "seq":
        return helper.make_sequence_type_proto(named_type(inner))
    if kind == "optional":
        return helper.make_optional_type_proto(named_type(inner))
    if kind == "map":
        key, _, value = inner.partition(",")
        return helper.make_map_type_proto(element_number(key), named_type(value.strip()))
    make = helper.make_sparse_tensor_type_proto if kind == "sparse_tensor" else helper.make_tensor_type_proto
    return make(element_number(inner or kind), shape)


def weights_of(graph: GraphProto) -> dict[str, Tensor]:
    dense = {w.name: Tensor(element_name(w.data_type), tuple(w.dims)) for w in graph.initializer}
    sparse = {w.values.name: Tensor(element_name(w.values.data_type), tuple(w.dims)) for w in graph.sparse_initializer}
    for tensor in (weights := dense | sparse).values():
        check_shape(tensor.shape)
    return weights


def attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def reads(node: NodeProto) -> list[str]:
    """List the node's inputs, and then the outer values that its subgraphs use, each once."""
    names = dict.fromkeys(node.input)
    for graph in subgraphs(node):
        own = {*weights_of(graph), *(i.name for i in graph.input), *(o for n in graph.node for o in n.output)}
        used = [*(name for inner in graph.node for name in reads(inner)), *(output.name for output in graph.output)]
        names.update(dict.fromkeys(name for name in used if name not in own))
    return [name for name in names if name]


def is_random(node: NodeProto) -> bool:
    """Whether two runs may differ. Dropout may when it is told whether it is training."""
    if node.op_type in _RANDOM or (node.op_type == "Dropout" and any(node.input[2:])):
        return True
    return any(is_random(inner) for graph in subgraphs(node) for inner in graph.node)


def is_collective(node: NodeProto) -> bool:
    """Whether it communicates with other ranks, itself or in a subgraph."""
    if collectives.is_collective(f"{node.domain}.{node.op_type}"):
        return True
    return any(is_collective(inner) for graph in subgraphs(node) for inner in graph.node)


def inner_weight_bytes(node: NodeProto) -> int:
    """Sum the weights that the node's subgraphs hold."""
    return sum(
        sum(map(size_bytes, weights_of(graph).values())) + sum(map(inner_weight_bytes, graph.node))
        for graph in subgraphs(node)
    )
