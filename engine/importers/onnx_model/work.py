"""Maps an ONNX node onto the table of ops."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from onnx import NodeProto

from streamplan.costs.ops import vectors
from streamplan.costs.ops.collectives import collective, collective_named
from streamplan.costs.ops.families import SHAPE, UNKNOWN, VIEW
from streamplan.costs.ops.tensors import Tensor
from streamplan.importers import source
from streamplan.importers.collectives import only_communicates
from streamplan.importers.onnx_model import attention, products
from streamplan.importers.onnx_model.operands import Operands, table_tensor
from streamplan.importers.onnx_model.protos import attributes, is_standard
from streamplan.models.costs import Work

_NO_VALUES = {"Shape", "Size", "Constant"}
_NO_KERNEL = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout", "BitCast", *_NO_VALUES}


def _pool(node: Operands) -> Work:
    return vectors.pool(node.without(), node.outputs, math.prod(attributes(node.node)["kernel_shape"]))


def _scatter(node: Operands) -> Work:
    adds = attributes(node.node).get("reduction", b"none") != b"none"
    return vectors.scatter([node[2]], [node[1]], adds=adds)


def _embed_and_norm(node: Operands) -> Work:
    tables = [table.part(node.outputs[0].elements) for table in node.without()]
    return vectors.vector("norm", [Tensor((table.touched or 0,), table.dtype) for table in tables], node.outputs)


_SPELLINGS: tuple[tuple[str, Callable[[Operands], Work]], ...] = (
    (r"(Nhwc|Fused|NhwcFused|Deform|QLinear)?Conv(Integer|Transpose\w*)?", products.convolution),
    (r"MatMul(NBits|Bnb4|FpQ4)", products.packed_matmul),
    (r"\w*MatMul\w*|\w*Gemm|GemmFastGelu|GemmFloat8", products.matmul),
    (r"Einsum", products.contraction),
    (r"(DynamicQuantize)?LSTM|GRU|RNN", products.recurrent),
    (r"(Q|Sharded)?MoE", products.experts),
    (r"Attention", lambda node: attention.standard(node) if is_standard(node.node) else attention.projecting(node)),
    (r"QAttention", attention.projecting),
    (r"MultiHeadAttention", attention.multi_head),
    (r"(GroupQuery|Sparse)Attention", attention.grouped),
    (r"PagedAttention", attention.paged),
    (r"(Nhwc|QLinear)?(Max|Average|Lp)Pool", _pool),
    (r"Scatter(ND|Elements)?", _scatter),
    (r"TensorScatter", lambda node: vectors.scatter([node[1]], node.without(0, 1))),
    (r"Q?EmbedLayerNormalization", _embed_and_norm),
    (r"Sum|Mean|Max|Min", lambda node: vectors.vector("elementwise", node.without(), node.outputs)),
    (r"NegativeLogLikelihoodLoss", lambda node: vectors.gather(node[0], [node[1]], node.outputs, node[1].elements)),
)
_PATTERN = re.compile("|".join(f"(?P<row{at}>{pattern})" for at, (pattern, _) in enumerate(_SPELLINGS)))


def work_of(node: NodeProto, inputs: Sequence[source.Tensor | None], outputs: Sequence[source.Tensor | None]) -> Work:
    """Count the node's work. `inputs` and `outputs` go by position, with None for those left out."""
    op = node.op_type
    if op in _NO_KERNEL or (op in ("Cast", "CastLike") and inputs[0] == outputs[0]):
        return SHAPE if op in _NO_VALUES else VIEW
    own = Operands(node, list(map(table_tensor, inputs)), list(filter(None, map(table_tensor, outputs))))
    if only_communicates(f"{node.domain}.{op}"):
        ranks = own.number("group_size")
        return collective(
            collective_named(op), own.outputs if op == "Recv" else own.without(), ranks if ranks > 0 else None
        )
    if not (match := _PATTERN.fullmatch(op)):
        return vectors.named(op.removeprefix("QLinear"), own.without(), own.outputs)
    with suppress(ArithmeticError, AttributeError, LookupError, ValueError):  # A custom op may only share the name.
        return _SPELLINGS[int(str(match.lastgroup).removeprefix("row"))][1](own)
    return vectors.vector(UNKNOWN, own.without(), own.outputs)
