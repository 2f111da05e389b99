"""Describes one call of an Ascend op, and reads it from the cells in which a profile lists its tensors."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from streamplan.costs.ops.tensors import Shape, Tensor, dtype_named

MAX_RANK = 16


@dataclass(frozen=True, slots=True)
class Operand(Tensor):
    layout: str = "ND"

    @property
    def matrices(self) -> Shape:
        """Return its shape with at least two axes, and with the tiles of FRACTAL_NZ put together again.

        Some versions list the plain shape of such a tensor.
        """
        shape = self.shape
        if "_NZ" in self.layout and len(shape) >= 4 and shape[-2] == 16:
            return (*shape[:-4], shape[-3] * shape[-2], shape[-4] * shape[-1])
        return (1,) * (2 - len(shape)) + shape

    @property
    def channels(self) -> int:
        """Count an image's channels, with the padding of NC1HWC0."""
        if len(self.shape) < 3:
            return 1
        if "C1" in self.layout:
            return self.shape[2 if self.layout.startswith("ND") else 1] * self.shape[-1]
        return self.shape[-1 if self.layout.endswith("C") else 1]

    @property
    def is_index(self) -> bool:
        return self.dtype in ("int32", "int64")


class Call(NamedTuple):
    """An op's type and the tensors that it was given. Some profiles omit absent inputs, so positions say little."""

    type: str
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    on_cube: bool = False
    """Whether it is known to run on the cube cores."""
    groups: int = 1
    """Of a convolution, if a graph gives them."""


def operands_in(shapes: str, dtypes: str, layouts: str) -> list[Operand] | None:
    """Read one side of a call. `;` parts the tensors, an empty shape is a scalar, and an absent tensor has no type.

    Return None if a size is open or absurd, or if the shapes were not recorded.
    """
    operands, named = [], layouts.strip('" ').upper().split(";")
    for at, (shape, spelling) in enumerate(zip(shapes.split(";"), dtypes.split(";"), strict=False)):
        sizes = tuple(map(int, re.findall(r"-?[0-9]{1,12}", shape)[:MAX_RANK]))
        dtype = dtype_named(spelling.strip('" ').upper().replace("BFP16", "BF16"))
        if min(sizes, default=0) < 0 or math.prod(sizes) > 2**50 or (dtype and "N/A" in shape):
            return None
        if dtype and all(sizes):
            operands.append(Operand(sizes, dtype, layout=named[at].strip() if at < len(named) else "ND"))
    return operands
