"""Times the host's launches, for a graph that is not captured."""

from collections import defaultdict
from dataclasses import dataclass, field

from streamplan.models.placement import Placement


@dataclass(frozen=True, slots=True)
class Launches:
    """When the host has finished launching each op, as (op, ns). An op that it does not launch is left out."""

    from_start: list[tuple[int, int]] = field(default_factory=list)
    """The launches before a host's first wait, timed from 0."""
    after_sync: dict[int, list[tuple[int, int]]] = field(default_factory=dict)
    """For an op that the host waits for: the launches up to its next wait, timed from the end of that op."""

    def __bool__(self) -> bool:
        return bool(self.from_start)


def launches(placement: Placement) -> Launches:
    """List the launches of each device's host, which goes through the device's ops in graph order."""
    graph, hardware, found = placement.graph, placement.hardware, Launches()
    if hardware.captured or not (hardware.launch_ns or graph.has_host):
        return found
    clock_ns: dict[int, int] = defaultdict(int)
    rows: dict[int, list[tuple[int, int]]] = {}
    for at in graph.order:
        op, device = graph.ops[at], placement.device_of[at]
        if op.launch_ns is not None:
            clock_ns[device] += op.launch_ns
        elif placement.duration_ns[at]:
            clock_ns[device] += hardware.launch_ns
        elif not op.sync:
            continue
        rows.get(device, found.from_start).append((at, clock_ns[device]))
        if op.sync:
            clock_ns[device], rows[device] = 0, found.after_sync.setdefault(at, [])
    return found
