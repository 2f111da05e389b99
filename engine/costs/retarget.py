"""Adapts costs to other hardware: rates for hardware that states none, and demands for ops measured elsewhere."""

from dataclasses import replace

from streamplan.costs.roofline import estimate
from streamplan.models.costs import BANDWIDTH_POOL, Work
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op

_FILLS_ANY_POOL = 10**12


def with_rates_of(donor: Hardware, hardware: Hardware) -> Hardware:
    """Give `hardware` the donor's roofline, with the same rates for each core where the pools' names agree.

    Work that has no pool of the donor's name goes to the largest, which is then as fast as the donor's whole pool.
    """
    rates = donor.roofline
    if rates is None:
        return hardware
    pools = {pool: size for pool, size in hardware.resources.items() if size and pool != BANDWIDTH_POOL}
    largest = max(pools, key=pools.__getitem__, default=rates.vector_pool)

    def scale(pool: str) -> float:
        return pools[pool] / donor.resources[pool] if pool in pools else 1.0

    borrowed = replace(
        rates,
        matrix_pool=rates.matrix_pool if rates.matrix_pool in pools else largest,
        vector_pool=rates.vector_pool if rates.vector_pool in pools else largest,
        matrix_tflops=rates.matrix_tflops * scale(rates.matrix_pool),
        vector_tflops=rates.vector_tflops * scale(rates.vector_pool),
        memory_gb_s=rates.memory_gb_s * scale(rates.vector_pool),
    )
    return replace(hardware, roofline=borrowed)


def fit_measured(graph: Graph, hardware: Hardware) -> Graph:
    """Give measured ops demands for the pools that this hardware has. They keep their durations."""
    return replace(graph, ops=tuple(_fit(op, hardware) if op.timing == "measured" else op for op in graph.ops))


def _fit(op: Op, hardware: Hardware) -> Op:
    pools = hardware.resources
    if not op.duration_ns or op.exclusive or not (op.demand or op.work or op.origin):
        return op
    if op.demand and all(pools.get(pool) for pool in op.demand.keys() - {BANDWIDTH_POOL}):
        demand = {pool: min(wanted, pools[pool]) for pool, wanted in op.demand.items() if pools.get(pool)}
        modes = [m for m in op.modes if m.demand != demand and all(n <= pools.get(p, 0) for p, n in m.demand.items())]
        return replace(op, demand=demand, modes=tuple(modes))
    # It took time, so it ran on something, whatever its work says.
    work = op.work if op.work and op.work.kind != "none" else Work("vector")
    sized = replace(work, flops=min(work.flops, _FILLS_ANY_POOL), moved_bytes=min(work.moved_bytes, _FILLS_ANY_POOL))
    return replace(op, demand=estimate(sized, hardware).demand, modes=())
