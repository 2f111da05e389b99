"""Finds the heads of a graph's attention, and the ops whose KV heads are too few to give each device its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from streamplan.transforms.sharding.kinds import ShardingKind, dims_of, is_latent
from streamplan.transforms.sharding.layout import Role, ShardLayout


class Heads(NamedTuple):
    queries: int
    kv: int

    def refusal(self, parts: int) -> str | None:
        """Say why a runtime would not divide these heads over that many devices, or return None."""
        if self.queries % parts:
            return f"{self.queries} attention heads do not divide over {parts} devices"
        if max(self.kv, parts) % min(self.kv, parts):
            return f"{self.kv} KV heads can be neither divided nor copied evenly over {parts} devices"
        return None


class HeadCounts:
    """The heads of each attention whose sizes are known, whether it is one kernel or two products."""

    def __init__(self, layout: ShardLayout) -> None:
        self._layout, self._ops = layout, layout.graph.ops
        self.attentions: dict[int, Heads] = {}
        self.kv_heads: dict[int, int] = {}
        """For an op that makes or keeps keys or values: their heads."""
        self.packed: dict[int, Heads] = {}
        """The products that make queries, keys and values side by side."""
        for at in layout.graph.order:
            if (dims := dims_of(self._ops[at])) and layout.kind[at] is ShardingKind.ATTENTION:
                self._note(at, dims[1], dims[2], dims[5])
            elif dims and layout.kind[at] is ShardingKind.PRODUCT and layout.role[at] is Role.SLICED:
                self._note_product(at, dims)

    def refusal(self, parts: int) -> str | None:
        return next(filter(None, (heads.refusal(parts) for heads in self.attentions.values())), None)

    def _roots(self, at: int) -> set[int]:
        return {root for source in self._layout.sources[at] for root in self._layout.roots.get(source, ())}

    def _width(self, root: int) -> int:
        layout = self._layout
        is_projection = layout.kind[root] is ShardingKind.LINEAR and layout.role[root] is Role.COLUMNS
        return dims[2] if is_projection and (dims := dims_of(self._ops[root])) else 0

    def _note_product(self, at: int, dims: tuple[int, ...]) -> None:
        """Note the product of queries and keys, or that of the scores and the values."""
        roots = self._roots(at)
        if scores := next((self.attentions[root] for root in roots if root in self.attentions), None):
            self._note(at, scores.queries, scores.kv, dims[2])
        elif dims[0] > 1 and (widest := max(map(self._width, roots), default=0)) and not widest % dims[3]:
            heads = math.gcd(dims[0], widest // dims[3])
            self._note(at, heads, heads, dims[3])

    def _note(self, at: int, heads: int, kv_heads: int, head_size: int) -> None:
        """Note an attention. Its keys may have been repeated for each query head, so their projection counts too."""
        counts = {root: divmod(self._width(root), head_size) for root in self._roots(at)}
        few = {root: own for root, (own, rest) in counts.items() if 0 < own < heads and not (rest or heads % own)}
        kv_heads = min([kv_heads, *few.values()])
        self.attentions[at] = Heads(heads, 1 if is_latent(self._ops[at]) else kv_heads)
        packs = (root for root, own in counts.items() if own == (heads + 2 * kv_heads, 0))
        self.packed.update(dict.fromkeys(packs, Heads(heads, kv_heads)))
        layout, repeated = self._layout, set[int]()
        for op in sorted(self._sliced_before(at), key=layout.rank.__getitem__):
            sources = [source for source in layout.sources[op] if layout.role[source] in (Role.COLUMNS, Role.SLICED)]
            grows = any(layout.output_bytes[op] * kv_heads == layout.sources[op][one] * heads for one in sources)
            if self._ops[op].state_bytes or op in layout.stored:
                self.kv_heads[op] = kv_heads
            elif grows or not repeated.isdisjoint(sources):
                repeated.add(op)
            elif op in few or (sources and all(source in self.kv_heads for source in sources)):
                self.kv_heads[op] = kv_heads

    def _sliced_before(self, at: int) -> Iterator[int]:
        """Yield the ops whose slices lead to this one, back to the products that made them."""
        layout, seen, pending = self._layout, {at}, [at]
        while pending:
            for source in layout.sources[pending.pop()]:
                is_weight = source in layout.stored and not self._ops[source].state_bytes
                if source not in seen and layout.role[source] in (Role.COLUMNS, Role.SLICED) and not is_weight:
                    seen.add(source)
                    yield source
                    if source not in layout.roots.get(source, ()):
                        pending.append(source)
