"""Parses `ge_onnx_*.pbtxt`, which holds GE's graph in ONNX's messages, with GE's own op types and attributes."""

import contextlib
import json
import re
from collections import defaultdict
from typing import Any

from onnx import AttributeProto, ModelProto, NodeProto

from streamplan.importers.ge.nodes import Descriptor, Dump, GeNode, parse_input, parse_into


def parse(text: str) -> Dump:
    model = ModelProto()
    parse_into(model, text)
    dump: Dump = {}
    graphs = [model.graph]
    for graph in graphs:
        dump.setdefault(graph.name, [_node(node) for node in graph.node if node.op_type != "subgraph"])
        graphs += [a.g for node in graph.node if node.op_type == "subgraph" for a in node.attribute if a.HasField("g")]
    return dump


def _value(attribute: AttributeProto) -> Any:
    if attribute.ints or attribute.strings or attribute.type in (AttributeProto.INTS, AttributeProto.STRINGS):
        return [*(text.decode(errors="backslashreplace") for text in attribute.strings), *attribute.ints]
    return attribute.s.decode(errors="backslashreplace") or attribute.i


def _node(node: NodeProto) -> GeNode:
    attributes = {attribute.name: _value(attribute) for attribute in node.attribute}
    stream_id, subgraphs = attributes.get("stream_id", 0), attributes.get("subgraph_name") or []
    most = len(node.input) + len(node.output) + len(attributes)
    return GeNode(
        name=node.name,
        type=node.op_type.removeprefix("ge:"),
        inputs=[parse_input(text) for text in node.input],
        input_descriptors=_descriptors(attributes, "input", most),
        output_descriptors=_descriptors(attributes, "output", most),
        attributes=attributes,
        stream_id=stream_id if isinstance(stream_id, int) else 0,
        subgraphs=[str(name) for name in (subgraphs if isinstance(subgraphs, list) else [subgraphs])],
    )


def _descriptors(attributes: dict[str, Any], side: str, most: int) -> list[Descriptor]:
    """Read a node's input or output tensors.

    Each field is an attribute of its own; or, on a node with many tensors, each tensor is one JSON string. A number of
    `most` or more is that of no tensor of this node.
    """
    fields: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, value in attributes.items():
        if match := re.fullmatch(rf"{side}_desc_(\w+):([0-9]{{1,5}})", name):
            fields[int(match[2])][match[1]] = value
        elif match := re.fullmatch(rf"{side}_desc_([0-9]{{1,5}})", name):
            with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
                named = json.loads(value).items()
                fields[int(match[1])].update((re.sub(rf"^{side}_desc_|:.*", "", key), item) for key, item in named)
    return [
        Descriptor(
            dtype=str(own.get("dtype", "")),
            shape=_shape(own.get("shape")),
            origin_shape=_shape(own.get("origin_shape")),
            origin_layout=str(own.get("origin_layout") or own.get("layout") or ""),
            layout=str(own.get("layout", "")),
        )
        for own in (fields[at] for at in range(max((at for at in fields if at < most), default=-1) + 1))
    ]


def _shape(value: Any) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"-?[0-9]{1,18}", str(value)))) if isinstance(value, list | str) else ()
