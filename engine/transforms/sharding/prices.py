"""What a shard, a copy or a sum costs."""

from dataclasses import replace

from streamplan.costs.roofline import estimate, is_priced
from streamplan.models.costs import Work
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op

ELEMENT_BYTES = 2


def share(total: int, part: int, parts: int) -> int:
    """The shares add up to the total, and the first is the largest."""
    return (total + parts - 1 - part) // parts


def slice_of(op: Op, part: int, parts: int, whole_bytes: int, hardware: Hardware) -> Op:
    """The op with one share of its work and memory, but for `whole_bytes` of traffic that every shard has.

    A scaled op drops its `work`: with one, an estimated op would be priced afresh whenever the graph is loaded.
    """
    work, rates = op.work, hardware.roofline
    if work and rates and is_priced(op):
        whole_bytes = min(whole_bytes, work.moved_bytes)
        moved_bytes = whole_bytes + share(work.moved_bytes - whole_bytes, part, parts)
        work = Work(work.kind, share(work.flops, part, parts), moved_bytes)
        ways = [estimate(work, hardware)]
    else:
        fixed_ns = 0
        if rates and op.timing == "measured":
            fixed_ns = rates.matrix_fixed_ns if rates.matrix_pool in op.demand else rates.vector_fixed_ns
        work = None
        ways = [
            replace(
                way, duration_ns=min(way.duration_ns, fixed_ns) + share(max(0, way.duration_ns - fixed_ns), 0, parts)
            )
            for way in (Mode(op.duration_ns, op.demand), *op.modes)
        ]
    return replace(
        op,
        duration_ns=ways[0].duration_ns,
        demand=ways[0].demand,
        modes=tuple(ways[1:]),
        work=work,
        timing="estimated",
        weight_bytes=share(op.weight_bytes, part, parts),
        state_bytes=share(op.state_bytes, part, parts),
    )


def copy_of(op: Op) -> Op:
    """A replica keeps the op's duration."""
    return op if is_priced(op) else replace(op, timing="estimated", work=None)


def summing(size_bytes: int, parts: int, hardware: Hardware) -> Op:
    """A nameless op that adds up that many tensors of that size. Without a roofline it is free."""
    if hardware.roofline is None:
        return Op("", 0, timing="estimated")
    work = Work("vector", (parts - 1) * size_bytes // ELEMENT_BYTES, (parts + 1) * size_bytes)
    cost = estimate(work, hardware)
    return Op("", cost.duration_ns, cost.demand, timing="estimated", work=work)
