"""Lists the families of ops. A family's ops share a kind of pool, a way to be split, and a chip's constants."""

from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from streamplan.costs.ops.tensors import FLOAT_BITS, Tensor
from streamplan.models.costs import Work, WorkKind

UNKNOWN = "unknown"


class Split(Enum):
    """How an op may be divided among devices."""

    PRODUCT = auto()
    """By its batch, its rows or its columns; or by the summed axis, which leaves partial results to add up."""
    HEADS = auto()
    """By its batch or its heads."""
    EXPERTS = auto()
    """By its experts, or each of them as a product."""
    TABLE = auto()
    """By the rows or the columns of the table that it picks from."""
    ELEMENTS = auto()
    """Along any axis: a slice of its result needs only that slice of its inputs."""
    ROWS = auto()
    """Between rows. Each row of its result needs a whole row of its input."""
    BATCH = auto()
    """Only between samples. It is too heavy to repeat on each device."""
    NO_VALUES = auto()
    """It reads only shapes, so any slice of its input will do."""
    WHOLE = auto()
    """It needs its whole inputs, and may be repeated on each device."""
    ONCE = auto()
    """It must be neither split nor repeated."""


class Family(NamedTuple):
    kind: WorkKind
    split: Split
    dims: tuple[str, ...] = ()
    """What the sizes in a work's `dims` mean."""
    flops_each: int = 0
    """For each element of a vector op's largest tensor."""


_PRODUCT, _ROWS = ("batch", "m", "n", "k"), ("rows", "row_length")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "send")
FAMILIES = {
    "matmul": Family("matrix", Split.PRODUCT, _PRODUCT),
    "batched_matmul": Family("matrix", Split.PRODUCT, _PRODUCT),
    "conv": Family("matrix", Split.BATCH, _PRODUCT),
    "depthwise_conv": Family("matrix", Split.BATCH, _PRODUCT),
    "attention": Family("matrix", Split.HEADS, ("batch", "heads", "kv_heads", "queries", "keys", "head_size")),
    "experts": Family("matrix", Split.EXPERTS, ("experts", "in_use", "rows", "n", "k")),
    "recurrent": Family("matrix", Split.BATCH, ("steps", "m", "n", "k")),
    "fused_matmul": Family("matrix", Split.BATCH, _PRODUCT),  # products with norms, caches and the like between them
    "elementwise": Family("vector", Split.ELEMENTS, _ROWS, 1),
    "activation": Family("vector", Split.ELEMENTS, _ROWS, 4),
    "rotary": Family("vector", Split.ELEMENTS, _ROWS, 3),
    "cast": Family("vector", Split.ELEMENTS, _ROWS, 1),
    "copy": Family("vector", Split.ELEMENTS, _ROWS),
    "fill": Family("vector", Split.ELEMENTS, _ROWS),
    "transpose": Family("vector", Split.ELEMENTS, _ROWS),
    "strided": Family("vector", Split.ELEMENTS, _ROWS, 1),  # an eager GPU kernel that cannot use wide loads
    "softmax": Family("vector", Split.ROWS, _ROWS, 5),
    "norm": Family("vector", Split.WHOLE, _ROWS, 8),
    "reduce": Family("vector", Split.WHOLE, _ROWS, 1),
    "scan": Family("vector", Split.WHOLE, _ROWS, 1),
    "sort": Family("vector", Split.WHOLE, _ROWS, 1),
    "pool": Family("vector", Split.WHOLE, _ROWS, 1),
    "resize": Family("vector", Split.WHOLE, _ROWS, 4),
    "gather": Family("vector", Split.TABLE, _ROWS),
    "cache_update": Family("vector", Split.WHOLE, _ROWS),  # a kernel made for one cache, unlike a general scatter
    "slice": Family("vector", Split.WHOLE, _ROWS),
    "dispatch": Family("vector", Split.ONCE, _ROWS),  # tokens go to their experts' ranks, or come back
    "scatter": Family("vector", Split.WHOLE, _ROWS),
    "optimizer": Family("vector", Split.ONCE, _ROWS, 10),
    "random": Family("vector", Split.ONCE, _ROWS, 4),
    UNKNOWN: Family("vector", Split.WHOLE, _ROWS, 1),
    "view": Family("none", Split.ELEMENTS),
    "shape": Family("none", Split.NO_VALUES),
    **dict.fromkeys(COLLECTIVES, Family("communication", Split.ONCE)),
}
VIEW, SHAPE = Work("none", family="view"), Work("none", family="shape")


def split_of(work: Work) -> Split | None:
    """Say how the op may be split, or return None if its work names no family of the table."""
    if work.kind == "communication" or work.sent_bytes:
        return Split.ONCE
    return FAMILIES[work.family].split if work.family in FAMILIES else None


def counted(family: str, flops: int, tensors: Iterable[Tensor | None], dtype: str, dims: Sequence[int] = ()) -> Work:
    """Return the work of a kernel that moves the touched part of each of these tensors once."""
    sizes = [(tensor.dtype, tensor.touched_bytes) for tensor in tensors if tensor]
    return Work(
        FAMILIES[family].kind,
        flops,
        sum(size for _, size in sizes),
        family=family,
        dtype=dtype,
        dims=tuple(dims),
        float_bytes=sum(size for own, size in sizes if own == dtype) if dtype in FLOAT_BITS else 0,
    )
