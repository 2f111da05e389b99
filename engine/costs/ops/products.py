"""Counts the work of matrix products, convolutions, experts and recurrent layers.

Each function takes the two operands apart from `others`: the results, biases, scales and whatever else is moved.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from streamplan.costs.ops.families import counted
from streamplan.costs.ops.tensors import BITS, Shape, Tensor, broadcast
from streamplan.models.costs import Work

Others = Iterable[Tensor | None]


def rate_dtype(left: Tensor, right: Tensor) -> str:
    """Return the type in which two operands are multiplied. Quantised weights are widened to the activations' type."""
    return max(left.dtype, right.dtype, key=BITS.__getitem__)


def product(dims: tuple[int, int, int, int], left: Tensor, right: Tensor, others: Others) -> Work:
    """Count `batch` products of m by k and k by n. Only the operands' sizes and types count, so they may be packed."""
    family = "matmul" if dims[0] == 1 else "batched_matmul"
    return counted(family, 2 * math.prod(dims), [left, right, *others], rate_dtype(left, right), dims)


def matmul_shape(left: Shape, right: Shape) -> Shape:
    """Return the shape of `left @ right`, by NumPy's rules."""
    return (*broadcast([left[:-2], right[:-2]]), *left[-2:-1], *(right[-1:] if len(right) > 1 else ()))


def matmul_dims(left: Shape, right: Shape) -> tuple[int, int, int, int]:
    """Return (batch, m, n, k) of `left @ right`. A batch that shares one operand is one larger product."""
    m, n, k = math.prod(left[-2:-1]), right[-1] if len(right) > 1 else 1, left[-1]
    batch = math.prod(broadcast([left[:-2], right[:-2]]))
    if math.prod(right[:-2]) == 1:
        return 1, batch * m, n, k
    return (1, m, batch * n, k) if math.prod(left[:-2]) == 1 else (batch, m, n, k)


def matmul(left: Tensor, right: Tensor, others: Others = (), result: Tensor | None = None) -> Work:
    """Count `left @ right`, by NumPy's rules. The result has the type of `left` unless it is given."""
    result = result or Tensor(matmul_shape(left.shape, right.shape), left.dtype)
    return product(matmul_dims(left.shape, right.shape), left, right, [result, *others])


def transposed(tensor: Tensor) -> Tensor:
    """Return the tensor with its last two axes swapped."""
    return replace(tensor, shape=(*tensor.shape[:-2], *tensor.shape[-2:][::-1]))


def convolution(image: Tensor, weight: Tensor, others: Others, *, places: int, channels: int, groups: int = 1) -> Work:
    """Count a convolution as its implicit product. Each weight is used once at each of `places`.

    `places` is the batch times the positions of the output, and `channels` the output's. For a transposed convolution
    both are the input's. A gradient is counted likewise: `image` and `weight` keep their roles, whichever is written.
    """
    groups, channels = max(1, groups), max(1, channels)
    dims = groups, places, max(1, channels // groups), weight.elements // channels
    family = "depthwise_conv" if groups > 1 and channels <= 2 * groups else "conv"
    return counted(family, 2 * places * weight.elements, [image, weight, *others], rate_dtype(image, weight), dims)


def experts(
    rows: Tensor, weights: Tensor, others: Others, *, count: int, m: int, n: int, k: int, in_use: int | None = None
) -> Work:
    """Count a grouped product: each of `m` rows meets the k by n matrix of one of `count` experts.

    Only the experts in use are read. That depends on the routing, so by default it is the most that the rows can reach.
    """
    in_use = min(count, m if in_use is None else in_use)
    tensors = [rows, used_part(weights, in_use, count), *others]
    return counted("experts", 2 * m * n * k, tensors, rate_dtype(rows, weights), (count, in_use, m, n, k))


def used_part(tensor: Tensor, in_use: int, count: int) -> Tensor:
    """Return a tensor that has a part for each of `count` experts, with only those in use touched."""
    return tensor.part(tensor.elements * min(in_use, count) // max(1, count))


def recurrent(sequence: Tensor, matrices: Sequence[Tensor], others: Others, *, steps: int, batch: int) -> Work:
    """Count recurrent layers, in which each of the matrices meets each sample at each step."""
    weights = sum(matrix.elements for matrix in matrices)
    gates = matrices[0].shape[-2]
    dims = steps, batch, gates, weights // max(1, gates)
    tensors = [sequence, *matrices, *others]
    return counted("recurrent", 2 * steps * batch * weights, tensors, rate_dtype(sequence, matrices[0]), dims)
