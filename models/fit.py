"""Checks that the hardware can run each of a graph's ops, whatever the plan."""

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.horizon import require_countable


def require_fit(graph: Graph, hardware: Hardware) -> None:
    """Refuse a demand for a pool that no device has, or for more of it than any device has."""
    require_countable(graph, hardware)
    largest = dict(hardware.resources)
    for device in hardware.devices.values():
        largest.update({pool: max(size, largest.get(pool, 0)) for pool, size in device.resources.items()})
    for op in graph.ops:
        for duration_ns, demand in op.modes_on(largest):
            for pool, wanted in demand.items():
                if duration_ns and wanted > largest.get(pool, 0):
                    raise InputError(f"op {quote(op.name)} demands {wanted} of {_lack(pool, largest, hardware.name)}")


def _lack(pool: str, largest: dict[str, int], hardware: str) -> str:
    fix = "choose other hardware with --hardware"
    if pool in largest:
        return f"pool {quote(pool)}, but {quote(hardware)} has {largest[pool]}; lower the demand, or {fix}"
    has = listing(list(largest)) or "no pools"
    return f"pool {quote(pool)}, which {quote(hardware)} lacks (it has {has}); {suggestion(pool, largest, fix)}"
