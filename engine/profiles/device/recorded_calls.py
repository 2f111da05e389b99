"""Reads the arguments that `torch.profiler` records for an operator when it is given `record_shapes=True`."""

import math
import re
from itertools import zip_longest

from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.importers.aten.call import Argument
from streamplan.profiles.device.kineto import Args

MAX_ELEMENTS = 2**50
_TYPES_IN_NAMES = (
    (r"BFloat16|bf16|bfloat16", "bf16"),
    (r"Half|f16|OpaqueType<2", "fp16"),
    (r"OpaqueType<1", "int8"),
    (r"OpaqueType<8|Copy\w*<(long|double)", "int64"),
)


def recorded_arguments(args: Args, kernel: str) -> list[Argument] | None:
    """Return a call's arguments, or None without shapes. A list of tensors has no type but that in `kernel`'s name."""
    keys = "Input Dims", "Input type", "Input Strides", "Concrete Inputs"
    columns = [column if isinstance(column := args.get(key), list) else [] for key in keys]
    if not (columns[0] and columns[1]):
        return None
    arguments: list[Argument] = []
    for dims, spelling, strides, value in zip_longest(*columns):
        if dtype := dtype_named(str(spelling)):
            if not _is_shape(dims):
                return None
            arguments.append(Tensor(tuple(dims), dtype).strided(strides if _is_shape(strides, False) else ()))
        elif isinstance(dims, list) and dims and all(map(_is_shape, dims)):
            dtype = next((dtype for pattern, dtype in _TYPES_IN_NAMES if re.search(pattern, kernel)), "fp32")
            arguments.append([Tensor(tuple(one), dtype) for one in dims])
        else:
            arguments.append(_value(str(value)))
    return arguments


def _is_shape(sizes: object, is_bounded: bool = True) -> bool:
    if not (isinstance(sizes, list) and all(isinstance(size, int) and size >= 0 for size in sizes)):
        return False
    return not is_bounded or math.prod(sizes) <= MAX_ELEMENTS


def _value(text: str) -> Argument:
    """Read a flag, a whole number or a list of them. No other value changes an operator's work."""
    words = (
        re.findall(r"True|False|-?[0-9]+", text) if re.fullmatch(r"(True|False|-?[0-9]{1,15}+|[][, ])++", text) else []
    )
    numbers = [int(word == "True" if word.isalpha() else word[:16]) for word in words]
    return numbers if text.startswith("[") else next(iter(numbers), None)
