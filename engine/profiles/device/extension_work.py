"""Counts the kernels that Inductor and the serving libraries add to PyTorch. They take their results as arguments."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamplan.costs.ops.products import product
from streamplan.costs.ops.tensors import Tensor
from streamplan.costs.ops.vectors import scatter, vector
from streamplan.models.costs import Work

# The first match counts. Inductor's names list the ops that a kernel fuses.
_FAMILIES = (
    (r"^triton_poi", "elementwise"),
    (r"^triton_(red|per).*softmax", "softmax"),
    (r"^triton_(red|per).*norm|::\w*rms_?norm(_\w*quant)?$", "norm"),
    (r"^triton_(red|per)", "reduce"),
    (r"::\w+_and_mul$", "activation"),
    (r"::\w*(fp8|int8)_quant$", "cast"),
)


def extension_work(operator: str, tensors: Sequence[Tensor]) -> Work | None:
    """Return None for any other operator, such as one of ATen."""
    if operator.startswith("aten::"):
        return None
    if operator.endswith("::rotary_embedding"):  # The positions, what turns in place, and a table of angles.
        return vector("rotary", tensors[:-1], tensors[1:-1])
    if re.search(r"::(reshape_and_cache|concat_and_cache|store_cache)", operator):
        return replace(scatter(tensors[:2]), family="cache_update")
    if operator.endswith("::cutlass_scaled_mm") and [len(one.shape) for one in tensors[:3]] == [2, 2, 2]:
        result, left, right, *scales = tensors
        return product((1, result.shape[0], result.shape[1], left.shape[1]), left, right, [result, *scales])
    family = next((family for pattern, family in _FAMILIES if re.search(pattern, operator)), None)
    return vector(family, tensors, []) if family else None
