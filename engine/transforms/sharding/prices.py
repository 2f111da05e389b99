"""Gives a shard its part of an op's work and memory, and estimates the cost of a replica or a sum."""

from dataclasses import dataclass, replace

from streamplan.costs.compiled import is_priced
from streamplan.costs.ops.tensors import BITS
from streamplan.costs.roofline import estimate
from streamplan.models.costs import Work
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op
from streamplan.transforms.sharding.heads import HeadCounts
from streamplan.transforms.sharding.kinds import ShardingKind, dims_of, family_of, is_latent
from streamplan.transforms.sharding.layout import Role, ShardLayout

ELEMENT_BYTES = 2


def share(total: int, part: int, parts: int) -> int:
    """Return one part's share. The shares add up to the total, and the first is the largest."""
    return (total + parts - 1 - part) // parts


@dataclass(frozen=True)
class Shards:
    """Cuts the ops of a layout for `parts` devices. An op that has a `work` is left for `price` to time."""

    layout: ShardLayout
    heads: HeadCounts
    hardware: Hardware
    parts: int
    expert_ranks: int = 1
    """How many devices share out whole experts. With 1, each expert is cut as a product."""
    replicas: int = 1
    """How many copies of the graph send their tokens to those experts."""

    def ways(self, at: int) -> int:
        """Count the different slices of an op. With fewer than devices, several devices have the same."""
        if self.expert_ranks > 1 and self._of_experts(at):
            return self.expert_ranks if at in self.layout.stored else max(1, self.expert_ranks // self.replicas)
        if at in self.layout.stored and at not in self.heads.kv_heads:
            return self._weight_ways(self.layout.readers[at][-1])
        return min(self.parts, self.heads.kv_heads.get(at, self.parts))

    def slice_bytes(self, at: int, size: int, part: int) -> int:
        """Return one device's part of a result of the op."""
        return self._share(size, part, self.ways(at))

    def spreads(self, at: int) -> bool:
        """Whether the op is a product of experts that are spread whole."""
        return self.expert_ranks > 1 and self.layout.kind[at] is ShardingKind.EXPERTS

    def of(self, at: int, part: int) -> Op:
        """Return one device's shard of the op, with the op's name and the names of its tied weights."""
        op = self._with_copied_heads(at)
        heads = self.heads.attentions.get(at)
        if is_priced(op) and op.work:
            op = replace(op, work=self._work(at, op.work, part))
        else:
            op = _scaled(op, self.ways(at), self.hardware)
        return replace(
            op,
            weight_bytes=self._weight_bytes(at, op.weight_bytes, part),
            weights={name: self._weight_bytes(at, size, part) for name, size in op.weights.items()},
            state_bytes=self._share(op.state_bytes, part, min(self.parts, heads.kv) if heads else self.ways(at)),
        )

    def _with_copied_heads(self, at: int) -> Op:
        """Return the op. A packed projection is widened until it has a KV head for each device."""
        op, heads = self.layout.graph.ops[at], self.heads.packed.get(at)
        if heads is None or heads.kv >= self.parts or op.work is None:
            return op
        old, new, (*rows, n, k) = heads.queries + 2 * heads.kv, heads.queries + 2 * self.parts, op.work.dims
        added_bytes = max(0, op.work.moved_bytes - self.layout.input_bytes[at]) * (new - old) // old
        work = resized(
            op.work, op.work.flops * new // old, op.work.moved_bytes + added_bytes, [*rows, n * new // old, k]
        )
        weights = {name: size * new // old for name, size in op.weights.items()}
        return replace(op, work=work, weights=weights, weight_bytes=op.weight_bytes * new // old)

    def _share(self, total: int, part: int, ways: int) -> int:
        return share(total, part * ways // self.parts, ways)

    def _of_experts(self, at: int) -> bool:
        layout = self.layout
        if at in layout.stored:
            return any(map(self._of_experts, layout.readers[at]))
        return any(layout.kind[one] is ShardingKind.EXPERTS for one in layout.roots.get(at, (at,)))

    def _weight_bytes(self, at: int, size: int, part: int) -> int:
        """Return one device's part of a weight of the op. Experts go whole, so some devices may get one more."""
        user = at
        while user in self.layout.stored:
            user = self.layout.readers[user][-1]
        if self.spreads(user) and (dims := dims_of(self.layout.graph.ops[user])) and dims[0] % self.expert_ranks:
            return size * share(dims[0], part, self.expert_ranks) // dims[0]
        return self._share(size, part, self._weight_ways(at))

    def _weight_ways(self, at: int) -> int:
        if self.spreads(at):
            return self.expert_ranks
        is_shared = family_of(self.layout.graph.ops[at]) in ("rotary", "norm", "attention")
        return 1 if is_shared and self.layout.role[at] is Role.SLICED else self.ways(at)  # All heads use its tables.

    def _work(self, at: int, work: Work, part: int) -> Work:
        layout, ways = self.layout, self.ways(at)
        role, dims = layout.role[at], list(work.dims if dims_of(layout.graph.ops[at]) else ())
        if dims and self.spreads(at):
            return self._spread(work, layout.held_bytes[at])
        whole_bytes = {Role.COLUMNS: layout.input_bytes[at], Role.ROWS: layout.output_bytes[at]}.get(role, 0)
        if dims and work.family == "attention":
            batch, heads, kv_heads, queries, _, head_size = dims
            dims[1:3] = share(heads, 0, ways), share(kv_heads, 0, ways)
            if is_latent(op := layout.graph.ops[at]):
                whole_bytes = op.state_bytes
            elif kv_heads < ways:
                own_bytes = batch * heads * queries * 2 * head_size * BITS.get(work.dtype or "", 16) // 8
                kv_bytes = max(0, work.moved_bytes - own_bytes)
                moved_bytes = share(work.moved_bytes - kv_bytes, part, ways) + kv_bytes // kv_heads
                return resized(work, share(work.flops, part, ways), moved_bytes, dims)
        elif dims:
            axis = {Role.COLUMNS: -2, Role.ROWS: -1}.get(role, 0) if work.kind == "matrix" else self._axis(at, dims)
            dims[axis] = share(dims[axis], 0, ways)
        whole_bytes = min(whole_bytes, work.moved_bytes)
        moved_bytes = whole_bytes + self._share(work.moved_bytes - whole_bytes, part, ways)
        return resized(work, self._share(work.flops, part, ways), moved_bytes, dims)

    def _axis(self, at: int, dims: list[int]) -> int:
        """Choose what a vector op loses: columns if its rows are the tokens of the product before it, else heads."""
        made = (dims_of(self.layout.graph.ops[root]) for root in self.layout.roots.get(at, ()))
        return int(self.layout.kind[at] is ShardingKind.LOCAL and any(own[-3:-2] == (dims[0],) for own in made))

    def _spread(self, work: Work, weight_bytes: int) -> Work:
        """Count the busiest device's experts, if the tokens of all replicas are routed evenly."""
        count, in_use, rows, n, k = work.dims
        own_count = share(count, 0, self.expert_ranks)
        own_rows = share(rows * self.replicas * own_count, 0, count)
        own_use = min(own_count, share(in_use * self.replicas * own_count, 0, count))
        read_bytes = min(work.moved_bytes, weight_bytes * in_use // count)
        moved_bytes = read_bytes * own_use // in_use + (work.moved_bytes - read_bytes) * own_rows // rows
        return resized(work, work.flops * own_rows // rows, moved_bytes, [own_count, own_use, own_rows, n, k])


def resized(work: Work, flops: int, moved_bytes: int, dims: list[int]) -> Work:
    """Return the work at another size, with the same share of its bytes in floating point."""
    float_bytes = work.float_bytes * moved_bytes // max(1, work.moved_bytes)
    return replace(work, flops=flops, moved_bytes=moved_bytes, float_bytes=float_bytes, dims=tuple(dims), cores=None)


def _scaled(op: Op, ways: int, hardware: Hardware) -> Op:
    """Divide a given or measured duration. The op drops its `work`, with which it would be priced when it is loaded."""
    fixed_ns, rates = 0, hardware.roofline
    if rates and op.timing == "measured":
        fixed_ns = rates.matrix_fixed_ns if rates.matrix_pool in op.demand else rates.vector_fixed_ns
    own, *modes = (
        replace(one, duration_ns=min(one.duration_ns, fixed_ns) + share(max(0, one.duration_ns - fixed_ns), 0, ways))
        for one in (Mode(op.duration_ns, op.demand), *op.modes)
    )
    return replace(op, duration_ns=own.duration_ns, modes=tuple(modes), work=None, timing="estimated")


def copy_of(op: Op) -> Op:
    """Return a replica, which keeps the op's duration."""
    return op if is_priced(op) else replace(op, timing="estimated", work=None)


def summing(size_bytes: int, parts: int, hardware: Hardware) -> Op:
    """Return a nameless op that adds up that many tensors of that size. Without a roofline it is free."""
    if hardware.roofline is None:
        return Op("", 0, timing="estimated")
    work = Work("vector", (parts - 1) * size_bytes // ELEMENT_BYTES, (parts + 1) * size_bytes)
    cost = estimate(work, hardware)
    return Op("", cost.duration_ns, cost.demand, timing="estimated", work=work)
