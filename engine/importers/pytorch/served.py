"""Stands in for the attention and the experts of transformers, with the kernels that a serving runtime has for them."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from streamplan.costs.ops import products
from streamplan.costs.ops.attention import Attention, attention
from streamplan.costs.ops.families import counted
from streamplan.costs.ops.tensors import Tensor
from streamplan.costs.ops.vectors import vector
from streamplan.importers.pytorch.recorder import Recorder
from streamplan.models.costs import Work

WINDOWS = {"sliding_attention": "sliding_window", "chunked_attention": "attention_chunk_size"}
"""For each type of layer that sees only some of the keys, the setting that says how many."""


def window_of(config: Any, layer: int | None) -> int | None:
    types = getattr(config, "layer_types", None)
    setting = WINDOWS.get(types[layer], "") if types and layer is not None else "sliding_window"
    return getattr(config, setting, None) or None


def recurrent_state(module: Any) -> tuple[int, int, int] | None:
    """Return the (heads, keys, values) of the state of a gated delta network or a Mamba-2 mixer."""
    for names in (("num_v_heads", "head_k_dim", "head_v_dim"), ("num_heads", "ssm_state_size", "head_dim")):
        if all(hasattr(module, name) for name in (*names, "conv1d", "out_proj")):
            heads, keys, values = (getattr(module, name) for name in names)
            return heads, keys, values
    return None


@dataclass
class ServedKernels:
    recorder: Recorder
    past: int | None = None

    def attention(
        self, module: Any, config: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> torch.Tensor:
        """Attend with inputs of (batch, heads, tokens, size). The result is (batch, tokens, heads, size)."""
        (batch, heads, queries, width), dtype = query.shape, self._tensor(value).dtype
        sizes = Attention(batch, heads, key.shape[1], queries, key.shape[2], width, value.shape[-1])
        inputs, shape = [value, query, key], (batch, queries, heads, value.shape[-1])
        if isinstance(sinks := getattr(module, "sinks", None), torch.Tensor):
            inputs.append(sinks)
        if getattr(module, "is_causal", False) is not True:
            return self.recorder.kernel("attention", inputs, shape, attention(sizes, dtype))
        window = window_of(config, getattr(module, "layer_idx", None))
        sizes = replace(sizes, keys=queries + (self.past or 0), causal=True, window=window)
        name, work, each = "attention", attention(sizes, dtype), sizes.kv_heads * (width + value.shape[-1])
        if rank := getattr(module, "kv_lora_rank", None):
            name, each = "latent_attention", rank + module.qk_rope_head_dim
            work = _latent(sizes, dtype, rank, each) if self.past else work
        if self.past is None or getattr(module, "is_kv_shared_layer", False):
            return self.recorder.kernel(name, inputs, shape, work)
        new = [Tensor((batch, queries, each), dtype)]
        inputs.append(self.recorder.kernel("cache_update", [key, value], (0,), vector("copy", new, new)))
        cache = Tensor((batch, min(sizes.keys, window or sizes.keys), each), dtype)
        return self.recorder.kernel(name, inputs, shape, work, cache.size_bytes)

    def recurrence(self, module: Any, hidden_states: torch.Tensor, *_: object, **__: object) -> Any:
        """Run a recurrent mixer as its projections, and one kernel that reads and writes a state of fixed size."""
        (batch, tokens, _width), dtype = hidden_states.shape, self._tensor(hidden_states).dtype
        heads, keys, values = recurrent_state(module) or (0, 0, 0)
        projected = [one(hidden_states) for name, one in module.named_children() if name.startswith("in_proj")]
        own = [one for name, one in module.named_parameters() if not name.startswith(("in_proj", "out_proj"))]
        channels, _groups, taps = module.conv1d.weight.shape
        state = Tensor((batch, heads * keys * values + channels * (taps - 1)), dtype)
        result = Tensor((batch, tokens, heads * values), dtype)
        moved = [*map(self._tensor, projected), state, state, result]
        flops = 2 * batch * tokens * (3 * heads * keys * values + channels * taps)
        work = counted("attention", flops, moved, dtype, (batch, heads, heads, tokens, keys, values))
        held = 0 if self.past is None else state.size_bytes
        return module.out_proj(self.recorder.kernel("linear_attention", [*projected, *own], result.shape, work, held))

    def experts(self, module: Any, hidden: torch.Tensor, chosen: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
        """Send each token to its chosen experts, and add up their results by their shares."""
        first = "gate_up_proj" if hasattr(module, "gate_up_proj") else "up_proj"
        rows, width = chosen.numel(), hidden.shape[-1]
        routed = self._vector("dispatch", "gather", [hidden, chosen], (rows, width))
        inner = self._product(module, first, routed)
        inner = self._vector("activation", "activation", [inner], (rows, module.down_proj[0].numel() // width))
        return self._vector("combine", "reduce", [self._product(module, "down_proj", inner), shares], hidden.shape)

    def _product(self, module: Any, name: str, rows: torch.Tensor) -> torch.Tensor:
        weights, bias = getattr(module, name), getattr(module, f"{name}_bias", None)
        (m, k), count, left = rows.shape, weights.shape[0], self._tensor(rows)
        n = weights[0].numel() // k
        work = products.experts(left, self._tensor(weights), [Tensor((m, n), left.dtype)], count=count, m=m, n=n, k=k)
        return self.recorder.kernel("grouped_mm", [rows, weights, *([] if bias is None else [bias])], (m, n), work)

    def _vector(self, name: str, family: str, inputs: list[torch.Tensor], shape: tuple[int, ...]) -> torch.Tensor:
        read = [self._tensor(one) for one in inputs]
        return self.recorder.kernel(name, inputs, shape, vector(family, read, [Tensor(tuple(shape), read[0].dtype)]))

    def _tensor(self, tensor: torch.Tensor) -> Tensor:
        return self.recorder.use(tensor).tensor


def _latent(sizes: Attention, dtype: str, rank: int, width: int) -> Work:
    """Count attention on a compressed cache, in the way that takes fewer FLOPs.

    All heads attend to the latents themselves, or the past is expanded again. In the first way the projections of
    queries and results cost what expanding the new tokens does, so that op stands for them.
    """
    expanded = attention(sizes, dtype)
    each_head = sizes.head_size - (width - rank) + (sizes.value_size or 0)
    expanding = 2 * sizes.batch * (sizes.keys - sizes.queries) * rank * sizes.heads * each_head
    flops = 2 * sizes.batch * sizes.heads * sizes.pairs * (width + rank)
    if expanded.flops + expanding < flops:
        return replace(expanded, flops=expanded.flops + expanding)
    moved = Tensor((sizes.batch, sizes.keys * width + sizes.heads * sizes.queries * (width + rank)), dtype).size_bytes
    return replace(expanded, flops=flops, moved_bytes=moved, float_bytes=moved)
