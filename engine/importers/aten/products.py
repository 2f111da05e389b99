"""Maps ATen's matrix products, contractions and recurrent layers."""

import math
from dataclasses import replace

from streamplan.costs.ops import products
from streamplan.costs.ops.attention import Attention, attention
from streamplan.costs.ops.einsum import contraction, einsum
from streamplan.costs.ops.products import matmul, matmul_dims, matmul_shape, product, transposed
from streamplan.costs.ops.tensors import BITS, Tensor
from streamplan.importers.aten.call import AtenCall, Spelling
from streamplan.models.costs import Work


def _multiply(call: AtenCall, left: Tensor, right: Tensor) -> Work:
    dtype = {"int8": "int32", "fp8": "bf16"}.get(left.dtype, left.dtype)
    result = call.result(matmul_shape(left.shape, right.shape), dtype)
    return matmul(left, right, call.tensors("bias", "scale", "other_scale"), result)


def _matmul(call: AtenCall) -> Work:
    return _multiply(call, call["left"], call["right"])


def _linear(call: AtenCall) -> Work:
    return _multiply(call, call["left"], transposed(call["weight"]))


def _packed_linear(call: AtenCall) -> Work:
    """Count a product with weights of four bits, which lie packed in wider integers."""
    left, packed = call["left"], call["weight"]
    weight = Tensor((left.shape[-1], packed.elements * BITS[packed.dtype] // 4 // left.shape[-1]), "int4")
    return _multiply(call, left, weight)


def _matmul_backward(call: AtenCall) -> Work:
    grad, left, right = call["grad"], call["left"], call.get("right") or transposed(call["weight"])
    batch, m, n, k = matmul_dims(left.shape, right.shape)
    gradients = product((batch, m, k, n), grad, right, [left]), product((batch, k, n, m), grad, left, [right])
    return Work.total([work for work, asked in zip(gradients, call.numbers("mask") or (1, 1), strict=False) if asked])


def _grouped(call: AtenCall) -> Work:
    """Count a grouped product. An operand of two axes is cut into groups, along the axis that the other implies."""
    left, right = call["left"], call["right"]
    if len(left.shape) == len(right.shape) == 3:
        return _matmul(call)
    (m, k), n, others = left.shape[-2:], right.shape[-1], call.tensors("offsets", "bias", "scale")
    dtype = "bf16" if left.dtype == "fp8" else left.dtype
    if len(left.shape) == len(right.shape):  # The gradient of the experts' weights.
        count = call["offsets"].elements
        return products.experts(left, call.result((count, m, n), dtype), [right, *others], count=count, m=k, n=n, k=m)
    others.append(call.result((m, n), dtype))
    if len(left.shape) == 3:
        left, right, m, n = right, left, n, m
    count = right.shape[0]
    others += [products.used_part(scale, m, count) for scale in call.tensors("other_scale")]
    return products.experts(left, right, others, count=count, m=m, n=n, k=k)


def _equation(equation: str, *names: str) -> "Spelling":
    """Spell the operators `names`, whose tensors are those of an equation."""
    return " ".join(names), "", lambda call: einsum(equation, call.tensors()[: equation.count(",") + 1])


def _tensordot(call: AtenCall) -> Work:
    left, right = call["left"], call["right"]
    ours, theirs = list(range(len(left.shape))), list(range(-len(right.shape), 0))
    summed = ([-1], [-1]) if call.name == "inner" else (call.numbers("left_axes"), call.numbers("right_axes"))
    for one, other in zip(*summed, strict=True):
        theirs[other] = ours[one]
    return contraction([ours, theirs], list(set(ours) ^ set(theirs)), [left, right])


def _chain(call: AtenCall) -> Work:
    matrices = call.tensors("matrices")
    terms = [[at, at + 1] if len(one.shape) == 2 else [max(1, at)] for at, one in enumerate(matrices)]
    return contraction(terms, [0, len(matrices)], matrices)


def _trilinear(call: AtenCall) -> Work:
    operands = call.tensors("first", "second", "third")
    rank = len(operands[0].shape) + len(call.numbers("added0"))

    def without(name: str) -> list[int]:
        return sorted(set(range(rank)) - {axis % rank for axis in call.numbers(name)})

    return contraction([without(f"added{at}") for at in range(3)], without("summed"), operands)


def _summed_batch(call: AtenCall) -> Work:
    (batch, m, k), n = call["left"].shape, call["right"].shape[-1]
    others = [call.get("bias"), Tensor((m, n), call["left"].dtype)]
    return product((1, m, n, batch * k), call["left"], call["right"], others)


def _recurrent(call: AtenCall) -> Work:
    """Count recurrent layers. Their weights are the matrices in the list, or else those that are given singly."""
    sequence = call["input"]
    lists = [name for name in ("first", "second", "third") if isinstance(call.arguments.get(name), list | tuple)]
    weights = call.tensors("weights") or call.tensors(lists[-1])
    is_batch_first = call.number("batch_first") and len(sequence.shape) == 3
    steps = 1 if call.name.endswith("cell") else sequence.shape[1 if is_batch_first else 0]
    return _layers(call, weights, steps)


def _layers(call: AtenCall, weights: list[Tensor], steps: int) -> Work:
    sequence, matrices = call["input"], [one for one in weights if len(one.shape) == 2]
    rows = math.prod(sequence.shape[:-1])
    results = call.outputs or [Tensor((rows, matrices[1].shape[-1]), sequence.dtype)]
    others = [*(one for one in weights if len(one.shape) != 2), *results]
    work = products.recurrent(sequence, matrices, others, steps=steps, batch=rows // max(1, steps))
    return Work.total([work], 2) if call.name.endswith("backward") else work


def _cell(call: AtenCall) -> Work:
    steps = 1 if call.name.endswith("cell") else call["input"].shape[0]
    return _layers(call, call.tensors("input_weight", "hidden_weight"), steps)


def _projecting_attention(call: AtenCall) -> Work:
    """Count a whole attention layer, with its projections, and for an encoder layer its two dense layers."""
    query, heads = call["query"], max(1, call.number("heads"))
    key, width = call.get("key") or query, query.shape[-1]
    square = replace(call["out_weight"], shape=(width, width))
    sizes = Attention(math.prod(query.shape[:-2]), heads, heads, query.shape[-2], key.shape[-2], width // heads)
    parts = [*(matmul(one, square) for one in (query, key, key, query)), attention(sizes, query.dtype)]
    if up := call.get("up"):
        parts += [matmul(query, transposed(up)), matmul(Tensor((*query.shape[:-1], up.shape[0]), query.dtype), up)]
    return Work.total(parts)


_RNN = "mode hidden projected layers batch_first"
SPELLINGS: tuple[Spelling, ...] = (
    ("mm bmm matmul linalg_matmul mv dot vdot _int_mm", "left right", _matmul),
    ("addmm baddbmm addmv _addmm_activation", "bias left right", _matmul),
    ("addbmm", "bias left right", _summed_batch),
    ("_scaled_mm", "left right scale other_scale bias", _matmul),
    ("_scaled_mm_v2", "left right scale _ _ other_scale _ _ bias", _matmul),
    ("linear mkldnn_linear", "left weight bias", _linear),
    ("_weight_int8pack_mm", "left weight scale", _linear),
    ("_mixed_dtypes_linear", "left right scale bias", _matmul),
    (
        "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _weight_int4pack_mm_with_scales_and_zeros",
        "left weight _ scale other_scale",
        _packed_linear,
    ),
    ("matmul_backward", "grad left right mask", _matmul_backward),
    ("linear_backward mkldnn_linear_backward", "left grad weight mask", _matmul_backward),
    ("_grouped_mm grouped_mm_fallback", "left right offsets bias", _grouped),
    ("_scaled_grouped_mm", "left right scale other_scale offsets bias", _grouped),
    ("_scaled_grouped_mm_v2", "left right scale _ _ other_scale _ _ offsets bias", _grouped),
    ("einsum", "equation", lambda call: einsum(str(call.arguments["equation"]), call.tensors())),
    ("tensordot inner", "left right left_axes right_axes", _tensordot),
    ("linalg_multi_dot chain_matmul", "matrices", _chain),
    ("_trilinear", "first second third added0 added1 added2 summed", _trilinear),
    _equation("...i,...j,oij->...o", "bilinear"),
    _equation("i,j->ij", "outer", "ger"),
    _equation("...i,...i->...", "linalg_vecdot"),
    _equation("...ik,...jk->...ij", "cdist", "_cdist_forward", "_euclidean_dist"),
    ("lstm gru rnn_tanh rnn_relu", "input first second third _ _ _ _ batch_first", _recurrent),
    ("_cudnn_rnn", f"input weights _ _ _ _ {_RNN}", _recurrent),
    ("_cudnn_rnn_backward", f"input weights _ _ _ _ _ _ _ _ {_RNN}", _recurrent),
    ("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", "input _ input_weight hidden_weight", _cell),
    ("mkldnn_rnn_layer mkldnn_rnn_layer_backward", "input input_weight hidden_weight", _cell),
    ("_native_multi_head_attention", "query key _ _ heads _ _ out_weight", _projecting_attention),
    ("_transformer_encoder_layer_fwd", f"query _ heads _ _ out_weight {'_ ' * 8} up", _projecting_attention),
)
