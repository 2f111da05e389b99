"""Counts the work of the ops that run on vector cores, most of which only stream their tensors through."""

import math
from collections.abc import Sequence

from streamplan.costs.ops.families import FAMILIES, counted
from streamplan.costs.ops.names import row_named
from streamplan.costs.ops.tensors import Tensor, main_dtype
from streamplan.models.costs import Work


def named(name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Work:
    """Count an op by its name alone. One that the table lacks has the family `unknown`, and counts as element-wise."""
    row = row_named(name)
    if row.family == "gather" and inputs and outputs:
        if row.is_backward:  # It clears a whole table, and adds the gradient's rows into it.
            return vector("scatter", inputs, outputs)
        return gather(inputs[0], inputs[1:], outputs)
    return vector(row.family, inputs, outputs, row.flops_each)


def vector(family: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], flops_each: int | None = None) -> Work:
    """Count an op that reads each input once and writes each output once."""
    tensors = [*outputs, *inputs]
    largest = max(tensors, key=lambda tensor: tensor.elements, default=Tensor((0,)))
    each = FAMILIES[family].flops_each if flops_each is None else flops_each
    dims = _rows(largest)
    if family == "reduce" and outputs and outputs[0].elements:
        dims = outputs[0].elements, largest.elements // outputs[0].elements
    large = [tensor for tensor in tensors if tensor.elements == largest.elements]
    # A comparison's or a sort's rate follows its values, not the flags or the indices that it writes.
    return counted(family, each * largest.elements, tensors, main_dtype(large), dims)


def pool(inputs: Sequence[Tensor], outputs: Sequence[Tensor], window: int) -> Work:
    """Count a pooling op, each of whose results covers `window` elements."""
    result = outputs[0]
    return counted("pool", result.elements * window, [*inputs, *outputs], result.dtype, _rows(result))


def gather(table: Tensor, indices: Sequence[Tensor], outputs: Sequence[Tensor], picked: int | None = None) -> Work:
    """Count a lookup or a slice, which reads only the `picked` elements: by default, as many as it writes.

    `indices` may also hold what goes with the table's rows, such as their scales.
    """
    result = outputs[0]
    picked = result.elements if picked is None else picked
    tensors = [table.part(picked), *(index.part(max(picked, 8)) for index in indices), *outputs]
    return counted("gather", picked if picked > result.elements else 0, tensors, result.dtype, _rows(result))


def scatter(updates: Sequence[Tensor], indices: Sequence[Tensor] = (), *, adds: bool = False) -> Work:
    """Count an update of rows of a table, such as a cache. It reads `updates`, writes as much, and leaves the rest.

    With `adds` it also reads the old rows. A compiler updates the table in place, even where a graph writes a new one.
    """
    written = [Tensor(update.shape, update.dtype) for update in updates]
    tensors = [*updates, *indices, *written * (2 if adds else 1)]
    flops = sum(update.elements for update in updates) if adds else 0
    return counted("scatter", flops, tensors, updates[0].dtype, _rows(updates[0]))


def _rows(tensor: Tensor) -> tuple[int, int]:
    return math.prod(tensor.shape[:-1]), math.prod(tensor.shape[-1:])
