"""Finds and copies the weights that a model keeps in other files, which must lie within its own folder."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto

from streamplan.importers.onnx_model.protos import element_name, size_bytes
from streamplan.importers.source import Tensor, check_shape
from streamplan.models.errors import InputError, quote

_SMALL_BYTES = 1024


def external_tensors(model: ModelProto) -> list[TensorProto]:
    training = (graph for info in model.training_info for graph in (info.initialization, info.algorithm))
    tensors = [tensor for graph in (model.graph, *training) for tensor in _in_graph(graph)]
    for function in model.functions:
        tensors += [*_in_nodes(function.node), *_in_attributes(function.attribute_proto)]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def names_a_file(node: NodeProto) -> bool:
    return any(tensor.data_location == TensorProto.EXTERNAL for tensor in _in_nodes([node]))


def locate(tensor: TensorProto, folder: Path) -> tuple[Path, int, int]:
    """Return the file, offset and length of an external tensor's data. Raises `InputError` unless it is there."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    subject = f"weight {quote(tensor.name)} is in {quote(location)}"
    portable = PureWindowsPath(str(location))  # It knows both separators, and drives.
    if not isinstance(location, str) or not location or "\0" in location or portable.anchor or ".." in portable.parts:
        raise InputError(f"{subject}, which is no path within the model's folder; save the model with its weights")
    path = Path(os.path.realpath(folder / location))
    if not path.is_relative_to(os.path.realpath(folder)):
        raise InputError(f"{subject}, which is a link out of the model's folder; put a copy of that file in its place")
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        raise InputError(f"{subject}, which is missing or unreadable; put that file beside the model")
    check_shape(tensor.dims)
    whole = size_bytes(Tensor(element_name(tensor.data_type), tuple(tensor.dims)))
    offset, length = entries.get("offset", "0"), entries.get("length", str(whole))
    numbers = all(isinstance(text, str) and text.isdecimal() and len(text) < 20 for text in (offset, length))
    if not numbers or int(offset) + (int(length) or whole) > path.stat().st_size:
        raise InputError(f"{subject}, which is cut short or of another model; copy or export both again")
    return path, int(offset), int(length) or whole


def weight_paths(model: ModelProto, folder: Path) -> set[Path]:
    """Return the paths at which a model says that its weights are, be they there or not."""
    entries = (entry for tensor in external_tensors(model) for entry in tensor.external_data)
    return {folder / str(entry.value) for entry in entries if entry.key == "location"}


def stored_bytes(tensor: TensorProto, folder: Path) -> bytes:
    path, offset, length = locate(tensor, folder)
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(length)


def take_in(tensor: TensorProto, folder: Path) -> None:
    """Make the tensor hold its own data."""
    tensor.raw_data = stored_bytes(tensor, folder)
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def point_at(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    tensor.ClearField("external_data")
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


def check_weights(model: ModelProto, folder: Path) -> set[Path]:
    """Check that all weights can be read, and return their files. Small ones are loaded, as shapes need them."""
    files = set()
    for tensor in external_tensors(model):
        path, _, length = locate(tensor, folder)
        files.add(path)
        if length <= _SMALL_BYTES:
            take_in(tensor, folder)
    return files


def gather_weights(model: ModelProto, folder: Path, location: str) -> Iterator[bytes]:
    """Yield the content of one file with all the model's external weights, and point the model at it."""
    offset = 0
    for tensor in external_tensors(model):
        data = stored_bytes(tensor, folder)
        point_at(tensor, location, offset, len(data))
        padding = bytes(-len(data) % 64)  # A runtime maps the file, and its kernels want aligned data.
        offset += len(data) + len(padding)
        yield from (data, padding)


def _in_graph(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    yield from _in_nodes(graph.node)


def _in_nodes(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in nodes:
        yield from _in_attributes(node.attribute)


def _in_attributes(attributes: Iterable[AttributeProto]) -> Iterator[TensorProto]:
    for attribute in attributes:
        yield from (attribute.t, *attribute.tensors)
        for sparse in (attribute.sparse_tensor, *attribute.sparse_tensors):
            yield from (sparse.values, sparse.indices)
        for graph in (attribute.g, *attribute.graphs):
            yield from _in_graph(graph)
