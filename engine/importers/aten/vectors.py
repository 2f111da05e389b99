"""Maps the ATen operators that the table knows by name, and infers their results where those are not recorded."""

import math
import re
from collections.abc import Sequence

from streamplan.costs.ops.names import row_named
from streamplan.costs.ops.tensors import Tensor, broadcast, main_dtype
from streamplan.costs.ops.vectors import named, vector
from streamplan.importers.aten.call import AtenCall, Spelling
from streamplan.models.costs import Work

_COMPARES = re.compile(r"eq|ne|[lg][et]|logical_\w+|is(nan|inf|finite|close)")
_READS_NO_VALUES = re.compile(r"\w+_like|new_\w+|fill|zero|normal|uniform|random|exponential|arange|full|zeros|ones")
_OF_TWO = {"max": "maximum", "min": "minimum"}


def by_name(call: AtenCall) -> Work:
    """Count a call whose arguments have no names but their positions."""
    name, inputs = call.name, call.tensors()
    if name in _OF_TWO and len(inputs) == 2:
        name = _OF_TWO[name]
    outputs = call.outputs or _results(call, name, inputs)
    return named(name, [] if _READS_NO_VALUES.fullmatch(name) else inputs, outputs)


def _results(call: AtenCall, name: str, inputs: Sequence[Tensor]) -> list[Tensor]:
    if name.startswith(("_foreach", "_fused_adam", "_fused_sgd")):
        return call.tensors("0", *("2", "3") * ("adam" in name))
    if not inputs:
        return [Tensor(tuple(call.numbers("0")))]
    row, dtype = row_named(name), main_dtype(inputs)
    largest = max(inputs, key=lambda tensor: tensor.elements)
    if row.family in ("elementwise", "activation") and not row.is_backward:
        return [Tensor(broadcast(one.shape for one in inputs), "bool" if _COMPARES.fullmatch(name) else dtype)]
    if row.family == "reduce":
        shape, axes = inputs[0].shape, call.numbers("2" if "norm" in name else "1")
        summed = {axis % len(shape) for axis in axes} if axes and shape else range(len(shape))
        return [Tensor(tuple(size for axis, size in enumerate(shape) if axis not in summed), dtype)]
    if name == "topk":
        shape = *largest.shape[:-1], call.number("1", 1)
        return [Tensor(shape, dtype), Tensor(shape, "int64")]
    return [Tensor(largest.shape, largest.dtype), *[Tensor(largest.shape, "int64")] * (row.family == "sort")]


def _copy(call: AtenCall) -> Work:
    target, source = call["target"], call["source"]
    return vector("copy" if target.dtype == source.dtype else "cast", [source], [Tensor(target.shape, target.dtype)])


def _convert(call: AtenCall) -> Work:
    source = call["source"]
    result = call.result(source.shape, source.dtype)
    return vector("copy" if result.dtype == source.dtype else "cast", [source], [result])


def _join(call: AtenCall) -> Work:
    parts = call.tensors("parts")
    width = max(1, math.prod(max(parts, key=lambda part: part.elements).shape[-1:]))
    return vector(
        "copy", parts, [call.result((-(-sum(part.elements for part in parts) // width), width), parts[0].dtype)]
    )


SPELLINGS: tuple[Spelling, ...] = (
    ("copy", "target source", _copy),
    ("to _to_copy type_as", "source", _convert),
    ("cat concat concatenate stack _cat", "parts", _join),
)
