"""Finds the sizes of Ascend's attention kernels, whose layouts and lengths a profile does not state."""

import math
from collections.abc import Sequence

from streamplan.costs.ops.attention import Attention, attention
from streamplan.importers.ascend.calls import Call, Operand
from streamplan.models.costs import Work

MAX_HEAD_SIZE = 576
"""A longer last axis holds all the heads."""
MAX_HEADS = 128
USUAL_HEAD_SIZE = 128
SHORTEST_PAST = 64
"""The tokens of a short prompt."""
_ROTARY_SIZE = 64


def fused_attention(call: Call) -> Work | None:
    """Count an attention for training or for inference, dense or sparse, or the scores alone of an indexer."""
    values = [one for one in call.inputs if len(one.shape) > 2 and not one.is_index]
    if len(values) < 2:
        return None
    query = values[0]
    # Latent attention passes the rotary parts of its queries and keys apart.
    rotary = [one for one in values if one.shape[-1] == _ROTARY_SIZE < query.shape[-1] and one.dtype == query.dtype]
    _, key, *more = [one for one in values if one not in rotary] if len(values) > 3 else values
    value = more[0] if more and len(more[0].shape) == len(key.shape) else key
    pages = next((one for one in call.inputs if one.dtype == "int32" and len(one.shape) == 2), None)
    batch, heads, queries, width = _queries(call, query, key, pages)
    keys, key_width = _paged_keys(key, pages, queries) if pages else _keys(query, key, batch, heads)
    causal = queries > 1 and (pages is not None or any(map(_is_causal_mask, call.inputs)))
    if chosen := next((one for one in call.inputs if one.dtype == "int32" and len(one.shape) > 2), None):
        batch, queries, keys = batch * queries, 1, min(keys, chosen.shape[-1])  # Each query fetches its own keys.
    sizes = Attention(
        batch=batch,
        heads=heads,
        kv_heads=max(1, key_width // width),
        queries=queries,
        keys=keys,
        head_size=width + _ROTARY_SIZE * bool(rotary),
        value_size=1 if "Indexer" in call.type else max(1, width * value.elements // key.elements),
        causal=causal,
    )
    return attention(sizes, query.dtype, cache_dtype=key.dtype, backward="Grad" in call.type)


def _is_causal_mask(tensor: Operand) -> bool:
    """Whether it is one square for all sequences and heads, which is how these kernels are told to be causal."""
    shape = tensor.shape
    return len(shape) > 1 and shape[-1] == shape[-2] > 1 and math.prod(shape[:-2]) == 1 and not tensor.is_index


def _queries(call: Call, query: Operand, key: Operand, pages: Operand | None) -> tuple[int, int, int, int]:
    """Return the sequences, the heads, the queries of a sequence and the head size."""
    shape = query.shape
    saved = (one.shape for one in (*call.outputs, *call.inputs) if one.dtype == "fp32" and one.shape[-1:] == (8,))
    if statistics := next((one for one in saved if len(one) == 4), None):  # For training, the softmax's row maxima.
        batch, heads, queries, _ = statistics
        return batch, heads, queries, max(1, query.elements // (batch * heads * queries))
    if len(shape) > 3:
        axis = _heads_axis(shape, None if pages else key.shape)
        return shape[0], shape[axis], shape[3 - axis], shape[-1]
    if shape[-1] > MAX_HEAD_SIZE:
        return shape[0], shape[-1] // USUAL_HEAD_SIZE, shape[1], USUAL_HEAD_SIZE
    if not pages and _has_joined_heads(query, key):  # One query for each sequence of a cache.
        return shape[0], shape[1], 1, shape[2]
    lengths = [one for one in call.inputs if one.is_index and len(one.shape) == 1]
    batch = min(shape[0], (pages or lengths[0]).shape[0] if pages or lengths else 1)
    return batch, shape[1], shape[0] // batch, shape[2]


def _has_joined_heads(query: Operand, key: Operand) -> bool:
    """Whether the last axis of the keys holds all their heads, when the queries' does not."""
    return key.shape[-1] >= 2 * query.shape[-1] or key.shape[-2] > query.shape[-2]


def _heads_axis(query: Sequence[int], key: Sequence[int] | None) -> int:
    """Tell BNSD from BSND. Heads are few, and the keys' heads divide the queries'."""
    axes = [axis for axis in (1, 2) if query[axis] <= MAX_HEADS] or [1, 2]
    if key is None:
        return max(axes, key=query.__getitem__)
    return min(axes, key=lambda axis: (query[axis] % key[axis] != 0, key[axis]))


def _keys(query: Operand, key: Operand, batch: int, heads: int) -> tuple[int, int]:
    """Return the keys of a sequence, and the elements of one key over all heads."""
    if len(key.shape) == len(query.shape) > 3:
        axis = min((1, 2), key=lambda at: (query.shape[at] != heads, key.shape[at]))
        width = key.shape[axis] * key.shape[-1]
    else:
        has_heads_axis = query.shape[1] == heads and query.shape[2] <= MAX_HEAD_SIZE
        width = math.prod(key.shape[-2 if has_heads_axis and not _has_joined_heads(query, key) else -1 :])
    return max(1, key.elements // (batch * width)), width


def _paged_keys(cache: Operand, pages: Operand, queries: int) -> tuple[int, int]:
    """Return the expected keys of a sequence in a paged cache, and the elements of one key over all heads.

    Its past is between a short prompt and all that it has room for. Their geometric mean has the least worst ratio.
    """
    blocks, (batch, most) = cache.shape[0], pages.shape
    page = (
        cache.shape[1] if len(cache.shape) == 3 else max(cache.shape[1:3]) if len(cache.shape) == 4 else cache.shape[-2]
    )
    room = page * max(1, min(most, blocks // batch))
    return max(queries, min(room, math.isqrt(SHORTEST_PAST * room) + queries - 1)), cache.elements // (blocks * page)
