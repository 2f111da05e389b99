"""Maps the attention ops of ONNX and of ONNX Runtime. A cache is taken to be extended in place."""

from dataclasses import replace

from streamplan.costs.ops.attention import Attention, attention
from streamplan.costs.ops.products import matmul
from streamplan.costs.ops.tensors import Tensor
from streamplan.importers.onnx_model.operands import Operands
from streamplan.models.costs import Work


def _count(node: Operands, sizes: Attention, past: Tensor | None, masks: list[Tensor | None]) -> Work:
    """Count an attention whose `sizes` have only the new keys. With a past, they are also written to the cache."""
    dtype = node.outputs[0].dtype
    if past is None:
        return attention(sizes, dtype, masks)
    width = sizes.head_size + (sizes.value_size or sizes.head_size)
    appended = Tensor((sizes.batch, sizes.kv_heads, sizes.keys, width), past.dtype)
    sizes = replace(sizes, keys=sizes.keys + past.shape[-2])
    return attention(sizes, dtype, [*masks, appended], cache_dtype=past.dtype)


def _by_head(tensor: Tensor, heads: int) -> tuple[int, int, int]:
    """Return the heads, the positions and the head size of (batch, heads, sequence, size) or its packed forms."""
    shape = tensor.shape
    if len(shape) == 3:
        return heads, shape[1], shape[2] // heads
    return (shape[1], shape[2], shape[3]) if len(shape) == 4 else (shape[2], shape[1], shape[4])


def standard(node: Operands) -> Work:
    heads, queries, size = _by_head(node[0], node.number("q_num_heads"))
    kv_heads, keys, value_size = _by_head(node[2], node.number("kv_num_heads"))
    causal = bool(node.number("is_causal"))
    if causal and not node.get(6):  # Unless the cache's lengths are given, the first query meets the first new key.
        keys = min(keys, queries)
    sizes = Attention(node[0].shape[0], heads, kv_heads, queries, keys, size, value_size, causal)
    return _count(node, sizes, node.get(4), [node.get(3)])


def multi_head(node: Operands) -> Work:
    heads, queries, size = _by_head(node[0], node.number("num_heads"))
    _, keys, value_size = _by_head(node.get(2) or node.get(1) or node[0], heads)
    causal = bool(node.number("unidirectional"))
    sizes = Attention(node[0].shape[0], heads, heads, queries, keys, size, value_size, causal)
    return _count(node, sizes, node.get(6), [node.get(4), node.get(5)])


def _grouped_sizes(node: Operands, batch: int, queries: int, keys: int) -> Attention:
    heads, kv_heads, window = node.number("num_heads"), node.number("kv_num_heads"), node.number("local_window_size")
    size = node.outputs[0].shape[-1] // heads
    return Attention(batch, heads, kv_heads, queries, keys, size, causal=True, window=window if window > 0 else None)


def grouped(node: Operands) -> Work:
    batch, queries, _ = node[0].shape
    return _count(node, _grouped_sizes(node, batch, queries, queries), node.get(3), [node.get(10)])


def paged(node: Operands) -> Work:
    """Count an attention on a paged cache. Each sequence may fill its row of the table of pages."""
    tokens, cache, (batch, pages) = node[0].shape[0], node[3], node[7].shape
    sizes = _grouped_sizes(node, batch, -(-tokens // batch), min(pages, cache.shape[0]) * cache.shape[1])
    appended = Tensor((2 * tokens, *cache.shape[2:]), cache.dtype)
    return attention(sizes, node[0].dtype, [node[7], appended], cache_dtype=cache.dtype)


def projecting(node: Operands) -> Work:
    """Count ONNX Runtime's own `Attention`, which begins with the projections of queries, keys and values."""
    batch, queries, value_width = node.outputs[0].shape
    heads, is_quantised = node.number("num_heads", 1), node.node.op_type == "QAttention"
    size, causal = (node[1].shape[-1] - value_width) // 2 // heads, bool(node.number("unidirectional"))
    sizes = Attention(batch, heads, heads, queries, queries, size, value_width // heads, causal)
    scores = _count(node, sizes, node.get(8 if is_quantised else 4), [node.get(5)])
    return Work.total([matmul(node[0], node[1], [node.get(2)]), scores])
