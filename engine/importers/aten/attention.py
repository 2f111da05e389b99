"""Maps ATen's fused attention kernels, forward and backward."""

import math
from dataclasses import replace

from streamplan.costs.ops.attention import Attention, attention
from streamplan.costs.ops.tensors import broadcast
from streamplan.importers.aten.call import AtenCall, Spelling
from streamplan.models.costs import Work

_FROM_FIRST_KEY = 1
"""The `custom_mask_type` that aligns the first query with the first key."""


def _count(call: AtenCall, sizes: Attention) -> Work:
    query, key = call["query"], call["key"]
    is_backward = call.name.endswith("backward")
    return attention(sizes, query.dtype, call.tensors("mask"), cache_dtype=key.dtype, backward=is_backward)


def _heads_first(call: AtenCall) -> Work:
    """Count a kernel on (batch, heads, sequence, size). Its causal mask begins at the first key."""
    query, key, value = ((1, *call[name].shape) for name in ("query", "key", "value"))
    batch, heads, causal = math.prod(broadcast([query[:-3], key[:-3]])), max(query[-3], key[-3]), call.number("causal")
    keys = min(key[-2], query[-2]) if causal else key[-2]
    return _count(call, Attention(batch, heads, key[-3], query[-2], keys, query[-1], value[-1], bool(causal)))


def _sequence_first(call: AtenCall) -> Work:
    """Count a kernel on (batch, sequence, heads, size), or on sequences that lie end to end or in pages."""
    query, key, causal = call["query"].shape, call["key"].shape, call.number("causal")
    batch, queries, keys = math.prod(query[:-3]), query[-3], key[-3]
    if starts := call.get("starts") if len(query) == 3 or query[0] == 1 else None:
        batch = max(1, starts.elements - 1)
        queries, keys = -(-queries // batch), call.number("max_keys") or -(-keys // batch)
    if pages := call.get("pages"):
        keys = min(pages.shape[-1] * key[-3], call.number("max_keys") or math.prod(key[:-2]))
    if "efficient" in call.name and causal == _FROM_FIRST_KEY:
        keys = min(keys, queries)
    sizes = Attention(batch, query[-2], key[-2], queries, keys, query[-1], call["value"].shape[-1], bool(causal))
    if (before := call.number("window", -1)) >= 0:
        sizes = replace(sizes, window=before + 1 + max(0, call.number("window_after")))
    return _count(call, sizes)


_SDP, _QKV = "_scaled_dot_product", "query key value"
SPELLINGS: tuple[Spelling, ...] = (
    (
        f"scaled_dot_product_attention {_SDP}_attention_math {_SDP}_fused_attention_overrideable",
        f"{_QKV} mask _ causal",
        _heads_first,
    ),
    (f"{_SDP}_flash_attention {_SDP}_flash_attention_for_cpu", f"{_QKV} _ causal mask", _heads_first),
    (f"{_SDP}_efficient_attention {_SDP}_cudnn_attention", f"{_QKV} mask _ _ causal", _heads_first),
    ("_cudnn_attention_forward", f"{_QKV} mask _ _ _ _ _ _ causal", _heads_first),
    ("flex_attention", _QKV, _heads_first),
    (f"{_SDP}_flash_attention_backward", f"_ {_QKV} _ _ _ _ _ _ _ causal", _heads_first),
    (f"{_SDP}_flash_attention_for_cpu_backward", f"_ {_QKV} _ _ _ causal mask", _heads_first),
    (f"{_SDP}_efficient_attention_backward", f"_ {_QKV} mask _ _ _ _ _ _ causal", _heads_first),
    (
        f"{_SDP}_cudnn_attention_backward _cudnn_attention_backward",
        f"_ {_QKV} _ _ _ _ mask _ _ _ _ _ causal",
        _heads_first,
    ),
    (f"{_SDP}_fused_attention_overrideable_backward", f"_ {_QKV} mask {'_ ' * 8} causal", _heads_first),
    (
        "_flash_attention_forward",
        f"{_QKV} starts _ _ max_keys _ causal _ _ window window_after _ _ pages",
        _sequence_first,
    ),
    (
        "_flash_attention_backward",
        f"_ {_QKV} _ _ starts _ _ max_keys _ causal _ _ _ window window_after",
        _sequence_first,
    ),
    ("_efficient_attention_forward", f"{_QKV} mask starts _ _ max_keys _ causal", _sequence_first),
    ("_efficient_attention_backward", f"_ {_QKV} mask _ starts _ _ max_keys _ _ _ _ causal", _sequence_first),
)
