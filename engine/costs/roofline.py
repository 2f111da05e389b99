"""Estimates durations by the roofline model: a kernel takes the longer of its arithmetic and its memory traffic."""

import math
from dataclasses import replace

from streamplan.costs import collective_time, kernel_time
from streamplan.costs.compiled import compiled_work
from streamplan.models.costs import Roofline, Work, bandwidth_demand
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.op import Mode

GRAIN_NS = 1000
"""In the plain roofline, a kernel takes one more core for each such span of one core's work."""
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
    """Estimate a duration and demand: with the chip's fitted constants, or by the plain roofline if it has none."""
    rates = rates_of(hardware)
    if work.kind == "none":
        return Mode(0)
    if work.kind == "communication":
        demand = {_COMMUNICATION_POOL: 1} if hardware.resources.get(_COMMUNICATION_POOL) else {}
        return Mode(sending_ns(work, hardware), demand)
    pool = pool_of(work, hardware)
    size = hardware.resources.get(pool, 0)
    duration_ns, cores = (_fitted if rates.families else _plain)(work, rates, max(size, 1))
    if work.sent_bytes:
        duration_ns += sending_ns(work, hardware)
    if duration_ns > MAX_DURATION_NS:
        raise OverflowError("the duration is out of range")
    bandwidth = bandwidth_demand(work.moved_bytes, duration_ns, rates, hardware.resources)
    return Mode(duration_ns, ({pool: cores} if size else {}) | bandwidth)


def pool_of(work: Work, hardware: Hardware) -> str:
    """Name the pool whose cores a kernel takes."""
    if work.pool and hardware.resources.get(work.pool):
        return work.pool
    return rates_of(hardware).matrix_pool if work.kind == "matrix" else rates_of(hardware).vector_pool


def rates_of(hardware: Hardware) -> Roofline:
    if hardware.roofline is None:
        raise InputError(f"the hardware {quote(hardware.name)} has no roofline; add one, or choose a preset")
    return hardware.roofline


def _plain(work: Work, rates: Roofline, size: int) -> tuple[int, int]:
    """Take the slower limit. Each core has an equal share of its pool's arithmetic and of the bandwidth."""
    one_core_ns = size * max(
        work.flops / (kernel_time.peak_tflops(work, rates) * 1000 * rates.compute_efficiency),
        work.moved_bytes / (rates.memory_gb_s * rates.memory_efficiency),
    )
    cores = max(1, min(work.cores or math.ceil(one_core_ns / GRAIN_NS), size, rates.max_cores_per_op or size))
    fixed_ns = rates.matrix_fixed_ns if work.kind == "matrix" else rates.vector_fixed_ns
    return fixed_ns + math.ceil(one_core_ns / cores), cores


def _fitted(work: Work, rates: Roofline, size: int) -> tuple[int, int]:
    """Time the kernel as a library would launch it. One that is held to fewer cores than it keeps busy is slower."""
    own = kernel_time.family_rates(work, rates)
    blocks = work.cores or kernel_time.cores_by_size(work, own.core_elements)
    terms = kernel_time.terms_of(work, rates, size, blocks)
    size = min(size, rates.max_cores_per_op or size)
    total_ns, fixed_ns = kernel_time.duration_ns(terms, own), terms.fixed_ns * own.fixed
    memory_ns = terms.memory_ns * (1 - terms.saving * kernel_time.fitting(terms, own.room))
    at_peak_ns = max(terms.compute_ns * rates.compute_efficiency, memory_ns * rates.memory_efficiency)
    busy = size * min(1, at_peak_ns / total_ns) if total_ns else 0
    wanted = work.cores or max(blocks, math.ceil(busy))
    cores = min(wanted, size)
    return math.ceil(max(total_ns, fixed_ns + at_peak_ns * size / cores if cores < busy else 0)), cores


def sending_ns(work: Work, hardware: Hardware) -> int:
    """Price a collective as a ring. Where neither its ranks nor the chip's constants are known, it is one transfer."""
    rates = rates_of(hardware)
    if work.ranks or work.sent_bytes or rates.collectives:
        terms = collective_time.terms_of(work, rates, hardware)
        duration_ns = math.ceil(collective_time.duration_ns(terms, collective_time.collective_rates(work, rates)))
    elif hardware.link and hardware.link.bandwidth_gb_s:
        duration_ns = rates.communication_fixed_ns + hardware.link.transfer_ns(work.moved_bytes)
    else:
        copying_ns = work.moved_bytes / (rates.memory_gb_s * rates.memory_efficiency)
        duration_ns = rates.communication_fixed_ns + math.ceil(copying_ns)
    if duration_ns > MAX_DURATION_NS:
        raise OverflowError("the duration is out of range")
    return duration_ns
