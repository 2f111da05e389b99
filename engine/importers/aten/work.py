"""Gives the work of a call of an ATen operator."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from streamplan.costs.ops.collectives import collective, collective_named, with_collective
from streamplan.costs.ops.families import SHAPE, UNKNOWN, VIEW
from streamplan.costs.ops.products import matmul
from streamplan.costs.ops.tensors import Tensor
from streamplan.costs.ops.vectors import vector
from streamplan.importers import collectives
from streamplan.importers.aten import attention, convolutions, indexing, products, vectors
from streamplan.importers.aten.call import Argument, AtenCall, Counter, tensors_in
from streamplan.models.costs import Work
from streamplan.models.errors import InputError

_SPELLINGS: dict[str, tuple[list[str], Counter]] = {
    name: (signature.split(), count)
    for module in (products, convolutions, attention, indexing, vectors)
    for names, signature, count in module.SPELLINGS
    for name in names.split()
}
_VIEWS = re.compile(
    r"(_unsafe_)?view(_as\w*)?|_reshape_alias|alias|as_strided|detach|diagonal|expand(_as)?|narrow|permute|select|slice"
    r"|(un)?squeeze|t|transpose|unbind|unfold|unflatten|(unsafe_)?(split(_with_sizes)?|chunk)|lift_fresh|wait_tensor"
)
_NO_VALUES = re.compile(r"(new_)?empty\w*|sym_\w+|_assert\w*|size|resize|_local_scalar_dense|item")
_PRODUCT = re.compile(r"(^|_)(matmul|mm)(_|$)")
_OWN = ("", "aten", "prims", "higher_order")
_MISFITS = (ArithmeticError, InputError, LookupError, ValueError)


def aten_work(operator: str, arguments: Sequence[Argument], outputs: Sequence[Tensor] = ()) -> Work:
    """Count a call of `aten::mm` or `aten.mm.default`, whose arguments are in the order of its schema.

    Results that are not given are inferred. An operator that the table lacks, or whose arguments do not suit its name,
    has the family `unknown`.
    """
    namespace, name = re.split(r"\.|::", operator)[:2] if re.search(r"\.|::", operator) else ("", operator)
    name, inputs = name.strip("_") if name.startswith("__") else name.rstrip("_"), list(tensors_in(arguments))
    if collectives.only_communicates(operator):
        return _collective(operator, arguments, outputs)
    if collectives.is_collective(operator) and _PRODUCT.search(name):
        with suppress(*_MISFITS):
            return _product_with_collective(name, inputs, outputs)
    is_own = namespace in _OWN or name == "wait_tensor"
    if is_own and (_VIEWS.fullmatch(name) or _NO_VALUES.fullmatch(name)):
        return VIEW if _VIEWS.fullmatch(name) else SHAPE
    signature, count = _SPELLINGS.get(name, ([], vectors.by_name))
    names = [signature[at] if signature[at : at + 1] not in ([], ["_"]) else str(at) for at in range(len(arguments))]
    with suppress(*_MISFITS):
        return count(AtenCall(name, dict(zip(names, arguments, strict=True)), outputs))
    return vector(UNKNOWN, inputs, outputs)


def _collective(operator: str, arguments: Sequence[Argument], outputs: Sequence[Tensor]) -> Work:
    """Count a collective. Those of c10d take their output before their input, and the sizes' ratio is the ranks."""
    family, groups = collective_named(operator), [own for one in arguments if (own := list(tensors_in([one])))]
    inputs = groups[0] if groups else list(outputs)
    if len(groups) > 1 and operator.startswith("c10d") and family != "all_reduce":
        outputs, inputs = groups[:2]
    few, many = sorted(sum(one.elements for one in side) for side in (inputs, outputs))
    return collective(family, inputs, many // few if few and family in ("all_gather", "reduce_scatter") else None)


def _product_with_collective(name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Work:
    """Count a product of gathered rows, or one whose result is reduced. The results' rows give the ranks."""
    family, left = collective_named(name), inputs[0]
    rows, rights = math.prod(left.shape[:-1]), [one for one in inputs[1:] if one.shape[:1] == left.shape[-1:]]
    few, many = sorted((rows, math.prod(outputs[0].shape[:-1]) if outputs else rows))
    ranks = many // few if many > few else None
    whole = Tensor((many, left.shape[-1]), left.dtype)
    work = Work.total([matmul(whole, right) for right in rights if len(right.shape) == 2] or [matmul(whole, inputs[1])])
    sent = left if family == "all_gather" else Tensor((rows, inputs[1].shape[-1]), left.dtype)
    return with_collective(work, family, [sent], ranks)
