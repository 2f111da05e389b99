"""Counts the work of a general contraction, written in Einstein's notation."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

from streamplan.costs.ops.products import product
from streamplan.costs.ops.tensors import Tensor
from streamplan.costs.ops.vectors import vector
from streamplan.models.costs import Work

MAX_ORDERED_OPERANDS = 16
"""More operands than this are contracted from left to right."""
Axes = Sequence[Hashable]
_Operand = tuple[frozenset[Hashable], Tensor]


def einsum(equation: str, operands: Sequence[Tensor]) -> Work:
    """Count an equation such as `bhqd,bhkd->bhqk`. Raises ValueError if it does not suit the operands."""
    given, arrow, result = "".join(equation.split()).partition("->")
    terms = [_axes(term, len(tensor.shape)) for term, tensor in zip(given.split(","), operands, strict=True)]
    uses = Counter(axis for term in terms for axis in term)
    letters = list(result.replace("...", "")) if arrow else [axis for axis, times in uses.items() if times == 1]
    unnamed = [axis for axis in uses if isinstance(axis, int) and ("..." in result or not arrow)]
    return contraction(terms, list(dict.fromkeys([*unnamed, *letters])), operands)


def _axes(term: str, rank: int) -> Axes:
    """Name each axis. Those under `...` are numbered from the right, as they broadcast."""
    head, dots, tail = term.partition("...")
    return [*head, *(range(len(head) + len(tail) - rank, 0) if dots else ()), *tail]


def contraction(terms: Sequence[Axes], kept: Axes, operands: Sequence[Tensor]) -> Work:
    """Count a sum of products over the axes that are not `kept`, two operands at a time, the cheapest pair first."""
    sizes: dict[Hashable, int] = {}
    waiting: list[_Operand] = []
    for term, tensor in zip(terms, operands, strict=True):
        own = {axis: size for axis, size in zip(term, tensor.shape, strict=True) if size != 1}
        sizes |= own
        waiting.append((frozenset(own), tensor))
    if len(operands) == 1:
        result = Tensor(tuple(sizes.get(axis, 1) for axis in kept), operands[0].dtype)
        return vector("reduce" if result.elements < operands[0].elements else "transpose", operands, [result])
    steps = []
    while len(waiting) > 1:
        pairs = combinations(range(len(waiting) if len(waiting) <= MAX_ORDERED_OPERANDS else 2), 2)
        first, second = min(pairs, key=lambda pair: _size(waiting[pair[0]][0] | waiting[pair[1]][0], sizes))
        right, left = waiting.pop(second), waiting.pop(first)
        work, made = _step(left, right, frozenset(kept).union(*(axes for axes, _ in waiting)), sizes)
        steps.append(work)
        waiting.insert(0, made)
    return Work.total(steps)


def _step(
    left: _Operand, right: _Operand, needed: frozenset[Hashable], sizes: Mapping[Hashable, int]
) -> tuple[Work, _Operand]:
    (ours, first), (theirs, second) = left, right
    shared = ours & theirs
    groups = shared & needed, (ours - shared) & needed, (theirs - shared) & needed, shared - needed
    batch, m, n, k = (_size(axes, sizes) for axes in groups)
    result = Tensor((batch, m, n), first.dtype)
    work = (
        product((batch, m, n, k), first, second, [result])
        if k > 1
        else vector("elementwise", [first, second], [result])
    )
    return work, ((ours | theirs) & needed, result)


def _size(axes: frozenset[Hashable], sizes: Mapping[Hashable, int]) -> int:
    return math.prod(sizes[axis] for axis in axes)
