"""Finds the sizes of Ascend's matrix products, grouped products and convolutions.

A profile does not say which operand is transposed, so the sizes are found by matching the operands' axes.
"""

import math
from dataclasses import replace

from streamplan.costs.ops import products
from streamplan.costs.ops.tensors import Tensor
from streamplan.importers.ascend.calls import Call, Operand
from streamplan.models.costs import Work

LAYER_EXPERTS = 256
"""The experts of a whole layer, of which a device holds a share. A kernel's shapes do not give the number."""
BUFFER_FILL = 0.5
"""How full a buffer of routed rows is taken to be: batches are padded, and tokens favour the same experts."""
_TILE = 32


def matmul(call: Call) -> Work | None:
    if len(call.inputs) < 2:
        return None
    (left, right, *others), result = call.inputs, call.outputs[0]
    if call.type.startswith("FullyConnection"):
        n, m = result.elements // (rows := math.prod(left.shape[:1])), rows
        return products.product((1, m, n, right.elements // max(1, n)), left, right, [*others, *call.outputs])
    weights, n, k = _weights(left, right, result)
    batch = math.prod(right.matrices[:-2])
    # With a collective fused in, either the left operand or the result is one rank's share.
    m = max(1, math.prod(result.matrices[:-1]) // batch, math.prod(left.matrices) // (k * batch))
    return products.product((batch, m, n, k), left, weights, [*others, *call.outputs])


def _weights(left: Operand, right: Operand, result: Operand) -> tuple[Tensor, int, int]:
    """Return the right operand with its real type, and n and k. Weights of 4 bits come packed in int32."""
    (outer, inner), sides = left.matrices[-2:], right.matrices[-2:]
    if right.dtype == "int32" and left.dtype != "int32":
        return Tensor((*right.shape, 8), "int4"), max(1, 8 * math.prod(sides) // inner), inner

    def near(size: int, other: int) -> int:
        return (size == other) + 2 * (abs(size - other) < _TILE)

    def agreement(sizes: tuple[int, ...]) -> int:
        k, n = sizes
        return max(near(k, inner), near(k, outer) - 1) + near(n, result.matrices[-1])

    k, n = max(sides, sides[::-1], key=agreement)
    return right, n, k


def grouped_matmul(call: Call) -> Work | None:
    """Count a product with each expert's matrix, a whole expert layer, or the gradient of the experts' weights."""
    if len(call.inputs) < 2:
        return None
    (rows, *rest), result = call.inputs, call.outputs[0]
    stacks = [one for one in rest if len(one.matrices) > 2 and min(one.matrices[-2:]) >= _TILE]
    if not stacks and len(result.matrices) > 2:
        count, k, n = result.matrices[-3:]
        return products.experts(rows, result, rest, count=count, m=rows.elements // k, n=n, k=k, in_use=count)
    if stacks and "FFN" not in call.type.upper():
        stacks = stacks[:1]  # Any other holds scales.
    elif not stacks:  # The experts come as a list of matrices.
        listed = sum(one.shape == rest[0].shape for one in rest)
        stacks, rest = [replace(rest[0], shape=(listed, *rest[0].shape))], rest[listed:]
    count, m = math.prod(stacks[0].matrices[:-2]), math.prod(rows.matrices[:-1])
    routes = next((one for one in rest if one.is_index and one.shape[:-1] == (m,) and len(stacks) > 1), None)
    in_use = experts_in_use(count, m * routes.shape[-1], routed=True) if routes else experts_in_use(count, m)
    m, parts = routes.elements if routes else m, []
    for stack in stacks:
        weights, n, k = _weights(rows, stack, result)
        parts.append(products.experts(rows, weights, call.outputs, count=count, m=m, n=n, k=k, in_use=in_use))
    return Work.total(parts)


def experts_in_use(count: int, rows: int, routed: bool = False) -> int:
    """Return how many of a device's experts its rows are expected to reach, if each picks one at random.

    Unless `routed`, the rows are a buffer with room for every rank's tokens, of which this device gets its share.
    """
    arriving = rows if routed else max(1, rows * BUFFER_FILL * min(1, count / LAYER_EXPERTS))
    return max(1, round(count * (1 - (1 - 1 / count) ** arriving)))


def projections(call: Call) -> Work | None:
    """Count a fused kernel that multiplies its first input by each large matrix among the others."""
    if not call.inputs:
        return None
    tokens, *rest = call.inputs
    weights = [one for one in rest if len(one.shape) > 1 and one.elements >= 2**16 and one.touched is None]
    if not weights:
        return None
    m, k = math.prod(tokens.matrices[:-1]), tokens.matrices[-1]
    n = max(1, sum(one.elements for one in weights) // k)
    rest.remove(weights[0])
    work = products.product((1, m, n, k), tokens, weights[0], [*rest, *call.outputs])
    return replace(work, family="fused_matmul")


def convolution(call: Call) -> Work | None:
    """Count a convolution or one of its gradients. In the device's layouts the sizes include the padding."""
    given = [one for one in call.inputs if len(one.shape) > 2]
    if len(given) < 2:
        return None
    first, second, result = *given[:2], call.outputs[0]
    if "Filter" in call.type or "DbnDw" in call.type:  # Frameworks differ in the order of the image and the gradient.
        many, image = sorted((second, first), key=lambda one: one.elements // one.channels)
        weight = next((one for one in call.outputs if "FRAC" in one.layout), result)
    elif "Backprop" in call.type:
        weight, many = (second, first) if "FRAC" in second.layout else (first, second)
        image = result
    elif "Transpose" in call.type or "Deconv" in call.type:
        image, weight, many = result, second, first
    else:
        image, weight, many = first, second, result
    return products.convolution(
        image,
        weight,
        [many, *given[2:], *call.outputs[1:]],
        places=many.elements // many.channels,
        channels=many.channels,
        groups=many.channels if "Depthwise" in call.type else call.groups,
    )
