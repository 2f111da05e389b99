"""Maps the products, convolutions, experts and recurrent layers of ONNX and of ONNX Runtime."""

import math
from dataclasses import replace

from streamplan.costs.ops import products
from streamplan.costs.ops.einsum import einsum
from streamplan.costs.ops.tensors import Tensor
from streamplan.importers.onnx_model.contrib import matmul_operands
from streamplan.importers.onnx_model.operands import Operands
from streamplan.importers.onnx_model.protos import attributes
from streamplan.models.costs import Work


def _weight_place(node: Operands) -> int:
    """Return where the second operand is. A scale and a zero point follow the first if the op is fully quantised."""
    return 3 if node.node.op_type.startswith(("QLinear", "QGemm")) else 1


def matmul(node: Operands) -> Work:
    at = _weight_place(node)
    dims = products.matmul_dims(*matmul_operands(node.node, node[0].shape, node[at].shape))
    work = products.product(dims, node[0], node[at], node.others(0, at))
    return replace(work, dtype="int8", float_bytes=0) if node.node.op_type == "DynamicQuantizeMatMul" else work


def packed_matmul(node: Operands) -> Work:
    """Count a product whose weights lie packed in bytes."""
    dims = 1, math.prod(node[0].shape[:-1]), node.outputs[0].shape[-1], node[0].shape[-1]
    return products.product(dims, node[0], node[1], node.others(0, 1))


def contraction(node: Operands) -> Work:
    return einsum(attributes(node.node)["equation"].decode(errors="replace"), node.without())


def convolution(node: Operands) -> Work:
    at = _weight_place(node)
    narrow, channels = node[0] if "Transpose" in node.node.op_type else node.outputs[0], node[at].shape[0]
    places, groups = narrow.elements // channels, node.number("group", 1)
    return products.convolution(node[0], node[at], node.others(0, at), places=places, channels=channels, groups=groups)


def recurrent(node: Operands) -> Work:
    steps, batch = node[0].shape[:2][:: -1 if node.number("layout") else 1]
    return products.recurrent(node[0], [node[1], node[2]], node.others(0, 1, 2), steps=steps, batch=batch)


def experts(node: Operands) -> Work:
    """Count a whole layer of experts, as one grouped product with all of an expert's matrices side by side."""
    tokens, is_quantised = node[0], node.node.op_type == "QMoE"
    places = [at for at in ((2, 5, 8) if is_quantised else (2, 4, 6)) if node.get(at)]
    count, width = node[2].shape[0], tokens.shape[-1]
    rows, stored = tokens.elements // width * node.number("k", 1), sum(node[at].elements for at in places)
    weights = stored * 8 // node.number("expert_weight_bits", 4) if is_quantised else stored
    others = [node[1], *node.outputs, *(products.used_part(one, rows, count) for one in node.without(0, 1, *places))]
    matrices = Tensor((stored,), node[2].dtype)
    return products.experts(tokens, matrices, others, count=count, m=rows, n=weights // count // width, k=width)
