"""Counts the work of a fused attention kernel, which never writes its scores to memory."""

from dataclasses import dataclass

from streamplan.costs.ops.families import counted
from streamplan.costs.ops.products import Others
from streamplan.costs.ops.tensors import Tensor
from streamplan.models.costs import Work


@dataclass(frozen=True, slots=True)
class Attention:
    """The sizes of an attention, for each sequence of the batch."""

    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    """With the past. For a paged cache, the length of a sequence and not of the pool of pages."""
    head_size: int
    value_size: int | None = None
    """The head size of the values, if it differs."""
    causal: bool = False
    """A query sees the keys up to its own. The last query belongs to the last key."""
    window: int | None = None
    """The most keys that one query sees."""

    @property
    def pairs(self) -> int:
        """Count the pairs of a query and a key that one head scores. Kernels skip those that are masked."""
        most = min(self.keys, self.window or self.keys)
        if not self.causal:
            return self.queries * most

        def seen_by_first(queries: int) -> int:
            growing = min(queries, most)
            return growing * (growing + 1) // 2 + (queries - growing) * most

        return seen_by_first(self.keys) - seen_by_first(max(0, self.keys - self.queries))


def attention(
    sizes: Attention, dtype: str, others: Others = (), *, cache_dtype: str | None = None, backward: bool = False
) -> Work:
    """Count an attention. Its queries, keys, values and result follow from `sizes`; `others` are masks and the like.

    Heads that share keys read them once. The backward kernel computes the scores again, and then four more products.
    """
    width, value_width = sizes.head_size, sizes.value_size or sizes.head_size
    keys = min(sizes.keys, sizes.queries + sizes.window - 1) if sizes.window else sizes.keys
    own = [
        Tensor((sizes.batch, sizes.heads, sizes.queries, width + value_width), dtype),
        Tensor((sizes.batch, sizes.kv_heads, keys, width + value_width), cache_dtype or dtype),
    ]
    each = 3 * width + 2 * value_width if backward else width + value_width
    flops = 2 * sizes.batch * sizes.heads * sizes.pairs * each
    dims = sizes.batch, sizes.heads, sizes.kv_heads, sizes.queries, sizes.keys, width
    return counted("attention", flops, [*own * (2 if backward else 1), *others], dtype, dims)
