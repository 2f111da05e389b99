"""Estimates the cost of a shard, a replica or a sum of partial results."""

from dataclasses import replace

from streamplan.costs.compiled import is_priced
from streamplan.costs.roofline import estimate
from streamplan.models.costs import Work
from streamplan.models.hardware import Hardware
from streamplan.models.op import Mode, Op

ELEMENT_BYTES = 2


def share(total: int, part: int, parts: int) -> int:
    """Return one part's share. The shares add up to the total, and the first is the largest."""
    return (total + parts - 1 - part) // parts


def slice_of(op: Op, part: int, parts: int, whole_bytes: int, hardware: Hardware) -> Op:
    """Return the op with one share of its work and memory, but for `whole_bytes` of traffic that every shard has.

    A scaled op drops its `work`: with one, an estimated op would be priced afresh whenever the graph is loaded.
    """
    work, rates = op.work, hardware.roofline
    if work and rates and is_priced(op):
        whole_bytes = min(whole_bytes, work.moved_bytes)
        moved_bytes = whole_bytes + share(work.moved_bytes - whole_bytes, part, parts)
        work = Work(work.kind, share(work.flops, part, parts), moved_bytes)
        modes = [estimate(work, hardware)]
    else:
        fixed_ns = 0
        if rates and op.timing == "measured":
            fixed_ns = rates.matrix_fixed_ns if rates.matrix_pool in op.demand else rates.vector_fixed_ns
        work = None
        modes = [
            replace(
                mode, duration_ns=min(mode.duration_ns, fixed_ns) + share(max(0, mode.duration_ns - fixed_ns), 0, parts)
            )
            for mode in (Mode(op.duration_ns, op.demand), *op.modes)
        ]
    return replace(
        op,
        duration_ns=modes[0].duration_ns,
        demand=modes[0].demand,
        modes=tuple(modes[1:]),
        work=work,
        timing="estimated",
        weight_bytes=share(op.weight_bytes, part, parts),
        state_bytes=share(op.state_bytes, part, parts),
    )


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
