"""Classifies ops for sharding by their type and work. Ops carry no shapes, so this is all that is known."""

import re
from enum import Enum, auto

from streamplan.models.op import Op


class ShardingKind(Enum):
    LINEAR = auto()
    """An activation times a weight matrix."""
    PRODUCT = auto()
    """A product of activations, or a whole attention kernel: its heads are independent."""
    PROJECTING_ATTENTION = auto()
    """An attention kernel with its own input projections."""
    LOOKUP = auto()
    LOCAL = auto()
    """Each slice of its result needs only that slice of its inputs."""
    SOFTMAX = auto()
    SHAPE = auto()
    """It reads no values, so any slice of its input will do."""
    SINGLE = auto()
    """It must not run twice, or is too heavy to."""
    OTHER = auto()


_MATRIX = re.compile(r"matmul|gemm|einsum|^(linear|dense|fullyconnected|(add|b|badd|baddb)?mm)$")
_LOCAL = re.compile(
    r"gelu|relu|silu|swish|swiglu|sigmoid|rotary|dropout|^(rope|add|biasadd|sum|sub|mul|muls|adds|div|realdiv|neg|pow"
    r"|sqrt|exp|erf|tanh|elu|mish|softplus|clip|where|maskedfill|cast|identity|clone|contiguous|reshape|view|flatten"
    r"|squeeze|unsqueeze|expand|transpose|permute|split|slice|concat|cat)$"
)
_SINGLE = re.compile(r"conv(?!ert)|lstm|gru|rnn|rand|multinomial|bernoulli")


def kind_of(op: Op, inputs: int) -> ShardingKind:
    """Classify an op that reads `inputs` payloads."""
    name = re.sub(r"[^a-z0-9]", "", (op.type or "").casefold().rpartition("::")[2])
    name = re.sub(r"v[0-9]$", "", name)
    work = op.work.kind if op.work else None
    has_weights = bool(op.weight_bytes or op.weights)
    if op.collective or work == "communication" or _SINGLE.search(name):
        return ShardingKind.SINGLE
    if "attention" in name:
        return ShardingKind.PROJECTING_ATTENTION if has_weights and inputs < 3 else ShardingKind.PRODUCT
    if _MATRIX.search(name) or (work == "matrix" and not name):
        return ShardingKind.LINEAR if has_weights or (inputs < 2 and not op.state_bytes) else ShardingKind.PRODUCT
    if work == "matrix":
        return ShardingKind.SINGLE
    if name in ("gather", "embedding") and has_weights:
        return ShardingKind.LOOKUP
    if name in ("shape", "size"):
        return ShardingKind.SHAPE
    if "softmax" in name:
        return ShardingKind.SOFTMAX
    return ShardingKind.LOCAL if _LOCAL.search(name) else ShardingKind.OTHER
