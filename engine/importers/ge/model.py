"""Parses GE's own model, as protobuf text (`ge_proto_*.txt`) or ATC's JSON. Only what planning needs is declared."""

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from streamplan.importers.ge.nodes import Descriptor, Dump, GeNode, parse_input, parse_into
from streamplan.models.errors import InputError

# Field names with their types; a star is a repeated field. The text form needs no field numbers.
_MESSAGES = {
    "Values": {"s": "*bytes", "i": "*int64"},
    "Value": {"s": "bytes", "i": "int64", "b": "bool", "list": "Values"},
    "Attribute": {"key": "bytes", "value": "Value"},
    "Shape": {"dim": "*int64"},
    "Tensor": {"dtype": "DataType", "shape": "Shape", "layout": "bytes", "attr": "*Attribute"},
    "Op": {
        "name": "bytes",
        "type": "bytes",
        "input": "*bytes",
        "attr": "*Attribute",
        "stream_id": "int64",
        "input_desc": "*Tensor",
        "output_desc": "*Tensor",
        "subgraph_name": "*bytes",
    },
    "Graph": {"name": "bytes", "op": "*Op"},
    "Model": {"graph": "*Graph", "attr": "*Attribute"},
}


def parse(text: str) -> Dump:
    dtypes = ["DT_UNDEFINED", *sorted(set(re.findall(r"\bdtype\s*:\s*(DT_\w+)", text, re.ASCII)) - {"DT_UNDEFINED"})]
    model = _model_class(dtypes)()
    parse_into(model, text)
    return _graphs(model, dtypes)


def parse_atc_json(document: Any) -> tuple[Dump, str]:
    """Return the graphs and the chip of what `atc --mode=1` writes. It has bytes as plain strings, not as base64."""
    model = _model_class(["DT_UNDEFINED"], as_strings=("bytes", "DataType"))()
    try:
        json_format.ParseDict(_without_nulls(document), model, ignore_unknown_fields=True)
    except (json_format.Error, TypeError, ValueError, RecursionError) as error:
        place = re.search(r"\bModel\.([\w.\[\]]*[\w\]])", str(error))
        at = f" at {place[1]}" if place else ""
        raise InputError(f"this JSON of a compiled model is damaged{at}; write it again with atc --mode=1") from None
    return _graphs(model, []), str(_attributes(model.attr).get("soc_version", ""))


def _without_nulls(value: Any) -> Any:
    """Remove what protobuf cannot parse: ATC's null for a message with no fields, and keys that are not ASCII."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None and key.isascii()}
    return [{} if item is None else _without_nulls(item) for item in value] if isinstance(value, list) else value


def _graphs(model: Any, dtypes: list[str]) -> Dump:
    dump: Dump = {}
    for graph in model.graph:
        if (name := _text(graph.name)) in dump:
            name = f"{name} {len(dump)}"
        dump[name] = [_node(op, dtypes) for op in graph.op]
    if not dump:
        raise InputError("this GE dump holds no graph; dump it again with DUMP_GE_GRAPH=2")
    return dump


def _model_class(dtypes: list[str], as_strings: tuple[str, ...] = ()) -> Any:
    """Build the message class. Its data types are those that the file names, so a newer GE's can be read."""
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="ge.proto", package="ge", syntax="proto3")
    enum = file.enum_type.add(name="DataType")
    for number, name in enumerate(dtypes):
        enum.value.add(name=name, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            label = field_type.LABEL_REPEATED if kind.startswith("*") else field_type.LABEL_OPTIONAL
            field, kind = message.field.add(name=field_name, number=number, label=label), kind.lstrip("*")
            kind = "string" if kind in as_strings else kind
            if kind.islower():
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
            else:
                field.type = field_type.TYPE_ENUM if kind == "DataType" else field_type.TYPE_MESSAGE
                field.type_name = f".ge.{kind}"
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ge.Model"))


def _text(data: bytes | str) -> str:
    return data if isinstance(data, str) else data.decode(errors="backslashreplace")


def _attributes(entries: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if value.HasField("list"):
            return [*map(_text, value.list.s), *value.list.i]
        return _text(value.s) or value.i or int(value.b)

    return {_text(entry.key): plain(entry.value) for entry in entries}


def _descriptor(tensor: Any, dtypes: list[str]) -> Descriptor:
    attributes = _attributes(tensor.attr)
    origin = attributes.get("origin_shape")
    return Descriptor(
        dtype=tensor.dtype if isinstance(tensor.dtype, str) else dict(enumerate(dtypes)).get(tensor.dtype, ""),
        shape=tuple(tensor.shape.dim),
        origin_shape=tuple(size for size in origin if isinstance(size, int)) if isinstance(origin, list) else (),
        origin_layout=str(attributes.get("origin_format") or _text(tensor.layout)),
        layout=_text(tensor.layout),
    )


def _node(op: Any, dtypes: list[str]) -> GeNode:
    return GeNode(
        name=_text(op.name),
        type=_text(op.type),
        inputs=[parse_input(_text(text)) for text in op.input],
        input_descriptors=[_descriptor(tensor, dtypes) for tensor in op.input_desc],
        output_descriptors=[_descriptor(tensor, dtypes) for tensor in op.output_desc],
        attributes=_attributes(op.attr),
        stream_id=op.stream_id,
        subgraphs=[_text(name) for name in op.subgraph_name if name],
    )
