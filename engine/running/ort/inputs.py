"""Provides the inputs that an ONNX model is run on: the user's, or seeded random ones."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from streamplan.importers.onnx_model.dims import axes_of, bind_dims, input_tensors, require_closed
from streamplan.importers.onnx_model.model import OnnxSource
from streamplan.importers.onnx_model.protos import weights_of
from streamplan.models.errors import InputError, listing, quote, suggestion

_PASS_ON = {"Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Slice", "Transpose", "Split"}

_GIVE = "give a value for it with --inputs FILE.npz"


def example_inputs(
    source: OnnxSource, dims: Mapping[str, int], given: Mapping[str, object], seed: int
) -> tuple[dict[str, object], dict[str, int]]:
    """Return a value for each input, seeded unless it is given, and the sizes of the open dimensions."""
    declared = {value.name: value for value in source.inputs}
    sizes = bind_dims(source.inputs, dims, {})
    inputs = {}
    for name, tensor in given.items():
        if name not in declared:
            advice = suggestion(name, declared, f"its inputs are {listing(list(declared))}")
            raise InputError(f"the model has no input {quote(name)}; {advice}")
        inputs[name] = _checked(declared[name], tensor, sizes)
    rest = [value for value in source.inputs if value.name not in inputs]
    for value in rest:
        if not value.type.tensor_type.HasField("shape") or value.type.tensor_type.elem_type == TensorProto.STRING:
            raise InputError(f"input {quote(value.name)} is no numeric tensor of known rank; {_GIVE}")
    try:
        require_closed(rest, sizes)
    except InputError as error:
        raise InputError(str(error).replace("give --profile", _GIVE)) from None
    random, rows = np.random.default_rng(seed), _table_rows(source)
    for name, tensor in input_tensors(rest, sizes).items():
        try:
            inputs[name] = np.asarray(_seeded(name, tensor.shape, rows, random, _dtype(declared[name])))
        except (MemoryError, ValueError):
            raise InputError(f"input {quote(name)} of shape {list(tensor.shape)} is too large; lower --dim") from None
    return {name: inputs[name] for name in declared}, sizes


def _dtype(value: ValueInfoProto) -> np.dtype[Any]:
    try:
        return np.dtype(helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type))
    except KeyError:
        raise InputError(f"input {quote(value.name)} has no known element type; export the model again") from None


def _checked(value: ValueInfoProto, tensor: object, sizes: dict[str, int]) -> object:
    """Convert the tensor to the input's type, and check its shape, which sets open dimensions in `sizes`."""
    if not value.type.HasField("tensor_type"):
        return tensor
    array, dtype, name = np.asarray(tensor), _dtype(value), quote(value.name)
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise InputError(f"input {name} takes {dtype}, but its value is {array.dtype}; convert it")
    converted = array.astype(dtype, order="C", copy=False)
    if dtype.kind in "iu" and not np.array_equal(converted, array):
        raise InputError(f"input {name} takes {dtype}, which cannot hold its value; give smaller numbers")
    if value.type.tensor_type.HasField("shape"):
        axes = axes_of(value)
        pairs = zip(axes, array.shape, strict=False)
        wanted = [sizes.setdefault(axis, size) if isinstance(axis, str) else axis for axis, size in pairs]
        if len(axes) != array.ndim or wanted != list(array.shape):
            shape = wanted if len(axes) == array.ndim else axes
            raise InputError(f"input {name} takes the shape {shape}, but its value has {list(array.shape)}; change it")
    return converted


def _seeded(
    name: str, shape: tuple[int, ...], rows: Mapping[str, int], random: np.random.Generator, dtype: np.dtype[Any]
) -> np.ndarray:
    """Make up a valid value for an input. Its name tells masks, positions and lengths from other integers."""
    words = set(re.findall("[a-z]+", name.lower()))
    if "mask" in words:
        return np.ones(shape, dtype)
    if dtype.kind not in "iub":
        return random.standard_normal(shape).astype(dtype)
    if words & {"type", "segment"} or (dtype.kind == "b" and not np.prod(shape) > 1):
        return np.zeros(shape, dtype)
    if words & {"position", "positions"} and shape:
        return np.broadcast_to(np.arange(shape[-1]) % rows.get(name, shape[-1] or 1), shape).astype(dtype, order="C")
    if words & {"length", "lengths", "len", "lens"}:
        return np.ones(shape, dtype)
    most = 2 if dtype.kind == "b" else min(rows.get(name, 256 if dtype.itemsize == 1 else 2), np.iinfo(dtype).max + 1)
    return random.integers(0, max(most, 1), shape).astype(dtype)


def _table_rows(source: OnnxSource) -> dict[str, int]:
    """For each input that indexes embedding tables, count the rows of the smallest."""
    weights = weights_of(source.proto.graph)
    origin = {value.name: value.name for value in source.inputs}
    rows: dict[str, int] = {}
    for flat in source.flat_nodes:
        node = flat.proto
        if node.op_type in _PASS_ON and node.input and node.input[0] in origin:
            origin |= dict.fromkeys(node.output, origin[node.input[0]])
        elif node.op_type in ("Gather", "EmbedLayerNormalization") and len(node.input) > 1:
            table, ids = node.input[:2] if node.op_type == "Gather" else node.input[2::-2]
            if ids in origin and table in weights and weights[table].shape:
                axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
                size = weights[table].shape[axis % len(weights[table].shape)]
                rows[origin[ids]] = min(size, rows.get(origin[ids], size))
    return rows
