"""Estimates durations by the roofline model: a kernel takes the longer of its arithmetic and its memory traffic."""

import math
from dataclasses import replace

from streamplan.costs.compiled import compiled_work
from streamplan.models.costs import Roofline, Work, bandwidth_demand
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.op import Mode

GRAIN_NS = 1000
"""A kernel takes one more core for each such span of one core's work."""
_COMMUNICATION_POOL = "hccl"


def price(graph: Graph, hardware: Hardware) -> Graph:
    """Give each estimated op that has a `work` a new duration and demand for this hardware."""
    ops = []
    for op, work in zip(graph.ops, compiled_work(graph, hardware.roofline), strict=True):
        if work:
            try:
                cost = estimate(work, hardware)
            except OverflowError:
                raise InputError(f"op {quote(op.name)} has too much work to plan; check its shapes") from None
            op = replace(op, duration_ns=cost.duration_ns, demand=cost.demand, modes=())
        ops.append(op)
    return replace(graph, ops=tuple(ops), hardware=hardware)


def estimate(work: Work, hardware: Hardware) -> Mode:
    """Estimate a duration and demand. Each core has an equal share of its pool's arithmetic and of the bandwidth."""
    rates = hardware.roofline
    if rates is None:
        raise InputError(f"the hardware {quote(hardware.name)} has no roofline; add one, or choose a preset")
    if work.kind == "none":
        return Mode(0)
    if work.kind == "communication":
        return _communication(work, rates, hardware)
    if work.kind == "matrix":
        pool, tflops, fixed_ns = rates.matrix_pool, rates.matrix_tflops, rates.matrix_fixed_ns
    else:
        pool, tflops, fixed_ns = rates.vector_pool, rates.vector_tflops, rates.vector_fixed_ns
    if work.pool and hardware.resources.get(work.pool):
        pool = work.pool
    size = hardware.resources.get(pool, 0)
    whole_pool_ns = max(
        work.flops / (tflops * 1000 * rates.compute_efficiency),
        work.moved_bytes / (rates.memory_gb_s * rates.memory_efficiency),
    )
    one_core_ns = whole_pool_ns * max(size, 1)
    cores = max(1, min(work.cores or math.ceil(one_core_ns / GRAIN_NS), size, rates.max_cores_per_op or size))
    if one_core_ns / cores > MAX_DURATION_NS:
        raise OverflowError("the duration is out of range")
    duration_ns = fixed_ns + math.ceil(one_core_ns / cores)
    bandwidth = bandwidth_demand(work.moved_bytes, duration_ns, rates, hardware.resources)
    return Mode(duration_ns, ({pool: cores} if size else {}) | bandwidth)


def _communication(work: Work, rates: Roofline, hardware: Hardware) -> Mode:
    link = hardware.link
    if link and link.bandwidth_gb_s:
        sending_ns = link.transfer_ns(work.moved_bytes)
    else:
        sending_ns = math.ceil(work.moved_bytes / (rates.memory_gb_s * rates.memory_efficiency))
    demand = {_COMMUNICATION_POOL: 1} if hardware.resources.get(_COMMUNICATION_POOL) else {}
    return Mode(rates.communication_fixed_ns + sending_ns, demand)
