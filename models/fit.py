"""Checks that the hardware can run each of a graph's ops, and that all times fit in 64 bits, whatever the plan."""

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_HORIZON_NS


def require_fit(graph: Graph, hardware: Hardware) -> None:
    """Refuse a demand for a pool that no device has, or for more of it than any device has."""
    _require_countable(graph, hardware)
    largest = dict(hardware.resources)
    for device in hardware.devices.values():
        largest.update({pool: max(size, largest.get(pool, 0)) for pool, size in device.resources.items()})
    demands = (demand for op in graph.op_table.kinds for _, demand in op.modes_on(largest))
    if all(wanted <= largest.get(pool, 0) for demand in demands for pool, wanted in demand.items()):
        return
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


def _require_countable(graph: Graph, hardware: Hardware) -> None:
    """Refuse a graph whose longest plan could pass `MAX_HORIZON_NS`.

    On one device no plan outlasts this: each op in its slowest mode, after an event, on a stream of its own.
    """
    slowest = min(hardware.devices, key=hardware.speed_of, default=0)
    table, ops, edges = graph.op_table, graph.op_count, len(graph.edge_table)
    durations, launches = table.column("duration_ns"), table.column("launch_ns")
    if any(op.modes for op in table.kinds):
        limited = table.by_kind(lambda op: max((mode.duration_ns for mode in op.modes), default=0))
        durations = list(map(max, durations, limited))
    work_ns = sum(durations)
    events_ns = ops * (hardware.event_latency_ns + hardware.stream_overhead_ns) + (ops + edges) * hardware.event_wait_ns
    host_ns = hardware.launch_ns * launches.count(None) + sum(filter(None, launches))
    name = quote(hardware.name)
    for time_ns, culprit, fix in (
        (work_ns, "in their slowest modes", "check the unit of the modes' durations"),
        (hardware.duration_on(slowest, work_ns), f"on device {slowest} of {name}", "check its speed"),
        (events_ns, f"with the costs of events and streams of {name}", "check their unit"),
        (host_ns + ops * hardware.kernel_gap_ns, "with their launches and gaps", "check the unit of those"),
    ):
        if time_ns > MAX_HORIZON_NS:
            raise InputError(f"{culprit}, the ops could take more than {MAX_HORIZON_NS:.0e} ns, the limit; {fix}")
