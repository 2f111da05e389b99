"""Describes tensors and their element types, whichever format they come from."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest

Shape = tuple[int, ...]
FLOAT_BITS = {"fp64": 64, "fp32": 32, "tf32": 32, "fp16": 16, "bf16": 16, "fp8": 8, "fp4": 4}
BITS = FLOAT_BITS | {f"int{bits}": bits for bits in (2, 4, 8, 16, 32, 64)} | {"bool": 8}
BITS |= {f"complex{bits}": bits for bits in (32, 64, 128)}
_WORDS = {
    "double": "fp64",
    "float": "fp32",
    "half": "fp16",
    "bfloat16": "bf16",
    "hifloat8": "fp8",
    "string": "int64",
    "long": "int64",
    "longint": "int64",
    "longlong": "int64",
    "int": "int32",
    "short": "int16",
    "shortint": "int16",
    "char": "int8",
    "byte": "int8",
    "complexhalf": "complex32",
    "complexfloat": "complex64",
    "complexdouble": "complex128",
}


@lru_cache(maxsize=256)
def dtype_named(spelling: str) -> str | None:
    """Translate a type as ONNX, PyTorch, C++ or CANN spells it. Unsigned types count as signed ones."""
    word = re.sub(r"c10::|torch\.|^dt_|(un)?signed|[\s<>]", "", spelling.lower()).partition("_")[0]
    if sized := re.match(r"q?u?(int|float)(\d+)", word):
        word = sized[1].replace("float", "fp") + sized[2]
    return word if word in BITS else _WORDS.get(word)


@dataclass(frozen=True, slots=True)
class Tensor:
    """A shape and a type of `BITS`."""

    shape: Shape
    dtype: str = "fp32"
    touched: int | None = None
    """How many elements a kernel moves, if not all: the tensor is a broadcast, or a table from which it picks."""

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return -(-self.elements * BITS[self.dtype] // 8)

    @property
    def touched_bytes(self) -> int:
        return self.size_bytes if self.touched is None else -(-self.touched * BITS[self.dtype] // 8)

    def part(self, elements: int) -> "Tensor":
        """Return the tensor, with at most that many of its elements touched."""
        return replace(self, touched=min(elements, self.elements if self.touched is None else self.touched))

    def strided(self, strides: Sequence[int]) -> "Tensor":
        """Return the tensor with these strides. An axis of stride 0 is broadcast, and takes no memory."""
        if 0 not in strides or len(strides) != len(self.shape):
            return self
        return self.part(math.prod(size for size, stride in zip(self.shape, strides, strict=True) if stride))


def broadcast(shapes: Iterable[Shape]) -> Shape:
    """Return the shape that these broadcast to."""
    columns = zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return tuple(max(column) if all(column) else 0 for column in columns)[::-1]


def main_dtype(tensors: Sequence[Tensor]) -> str:
    """Return the type that arithmetic on these is done in: the widest floating-point one. Scalars have no say."""
    types = [tensor.dtype for tensor in tensors if tensor.shape] or [tensor.dtype for tensor in tensors]
    return max(types, key=lambda dtype: (dtype in FLOAT_BITS, BITS[dtype]), default="fp32")
