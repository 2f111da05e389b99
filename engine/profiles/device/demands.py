"""Derives a measured op's demand for cores and memory bandwidth from its kernels."""

from collections.abc import Sequence

from streamplan.models.costs import bandwidth_demand
from streamplan.models.hardware import Hardware
from streamplan.profiles.device.ascend_work import ascend_work
from streamplan.profiles.device.tasks import HOST, UNKNOWN
from streamplan.profiles.device.typical import TimedTask


def demand_of(kernels: Sequence[TimedTask], hardware: Hardware) -> dict[str, int] | None:
    """Return the most that any of an op's kernels takes of each pool, or None if the profile does not say."""
    pools, demand = hardware.resources, dict[str, int]()
    for kind, _ in kernels:
        if kind.is_collective:
            cores = {"hccl": 1}
        elif not (cores := kind.cores()) and (
            kind.unit in (UNKNOWN, HOST) or kind.unit.startswith(("AI_", "MIX_", "CUDA"))
        ):
            return None
        for pool, count in cores.items():
            pool = "aic" if pool == "aiv" and not pools.get(pool) else pool  # On such a chip all work is the AI cores'.
            if pools.get(pool):
                demand[pool] = max(demand.get(pool, 0), min(count, pools[pool]))
    return demand


def memory_demand(kernels: Sequence[TimedTask], moved_bytes: int, hardware: Hardware) -> dict[str, int]:
    """Return the bandwidth demand: the bytes of the profile's shapes, or else the graph's, over the time."""
    if hardware.roofline is None or any(kind.is_collective for kind, _ in kernels):
        return {}
    size = sum((ascend_work(kind) or kind).moved_bytes for kind, _ in kernels) or moved_bytes
    return bandwidth_demand(size, sum(duration_ns for _, duration_ns in kernels), hardware.roofline, hardware.resources)
