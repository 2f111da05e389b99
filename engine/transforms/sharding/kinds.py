"""Classifies ops for sharding by their family in the table of ops. An op with no family is looked up by its type."""

from enum import Enum, auto

from streamplan.costs.ops.families import FAMILIES, Split, split_of
from streamplan.costs.ops.names import family_named, word_of
from streamplan.models.op import Op


class ShardingKind(Enum):
    LINEAR = auto()
    """An activation times a weight matrix."""
    PRODUCT = auto()
    """A product of activations: its heads are independent."""
    ATTENTION = auto()
    EXPERTS = auto()
    LOOKUP = auto()
    LOCAL = auto()
    """Each slice of its result needs only that slice of its inputs."""
    ROW_WISE = auto()
    """Each row of its result needs a whole row of its input."""
    SHAPE = auto()
    """It reads no values, so any slice of its input will do."""
    SINGLE = auto()
    """It must not run twice, or is too heavy to."""
    OTHER = auto()


MOVES = frozenset({"view", "cast", "copy", "transpose"})
"""The families that only rearrange or convert values."""
_KINDS = {
    Split.HEADS: ShardingKind.ATTENTION,
    Split.EXPERTS: ShardingKind.EXPERTS,
    Split.ELEMENTS: ShardingKind.LOCAL,
    Split.ROWS: ShardingKind.ROW_WISE,
    Split.NO_VALUES: ShardingKind.SHAPE,
    Split.BATCH: ShardingKind.SINGLE,
    Split.ONCE: ShardingKind.SINGLE,
}
# These pick or update positions, which is the same for each head, or work within rows, which may be one head each.
_FINER = dict.fromkeys(("slice", "scatter", "cache_update"), ShardingKind.LOCAL)
_FINER |= dict.fromkeys(("norm", "reduce"), ShardingKind.ROW_WISE)


def family_of(op: Op) -> str:
    if op.work and op.work.family in FAMILIES:
        return op.work.family
    family = family_named(op.type or "")
    if op.work and op.work.kind == "matrix" and FAMILIES[family].kind != "matrix":
        return "fused_matmul" if op.type else "matmul"
    return family


def dims_of(op: Op) -> tuple[int, ...]:
    """Return the sizes that the op's family names, or none if they are not all known."""
    dims = op.work.dims if op.work else ()
    return dims if all(dims) and len(dims) == len(FAMILIES[family_of(op)].dims) else ()


def kind_of(op: Op, inputs: int, has_weights: bool) -> ShardingKind:
    """Classify an op that reads `inputs` activations."""
    family = family_of(op)
    split = (op.work and split_of(op.work)) or FAMILIES[family].split
    if op.collective or split is Split.ONCE:
        return ShardingKind.SINGLE
    if op.work and op.work.kind == "none" and op.work.family is None and split is Split.WHOLE:
        return ShardingKind.SHAPE
    if split is Split.PRODUCT:
        return ShardingKind.LINEAR if has_weights or (inputs < 2 and not op.state_bytes) else ShardingKind.PRODUCT
    if split is Split.TABLE:
        return ShardingKind.LOOKUP if has_weights else ShardingKind.LOCAL
    return _FINER.get(family) or _KINDS.get(split, ShardingKind.OTHER)


def is_latent(op: Op) -> bool:
    """Whether it is an attention whose heads all read one compressed cache."""
    return "latent" in word_of(op.type or "")


def adds(op: Op) -> bool:
    return word_of(op.type or "") == "add"


def is_linear(op: Op) -> bool:
    """Whether applying the op to each term of a sum gives the terms of its result, if its other inputs are whole."""
    is_move = family_of(op) in MOVES | {"gather", "scatter"}
    return is_move or word_of(op.type or "") in ("mul", "sum", "reducesum", "maskedfill", "combine")
