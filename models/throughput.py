"""Computes the period of a plan that is fed without pause: the largest load of any device, link or channel."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache

from streamplan.models.channels import Gate, wire_ns
from streamplan.models.execution import Execution
from streamplan.models.simulator import replay


@dataclass(frozen=True, slots=True)
class Loads:
    """Nanoseconds that one item costs each device, and each direction of a link or a shared channel."""

    device_ns: dict[int, int]
    link_ns: dict[tuple[int, int], int]
    gate_ns: dict[Gate, int]

    @property
    def period_ns(self) -> int:
        return max([*self.device_ns.values(), *self.link_ns.values(), *self.gate_ns.values()], default=0)


def loads(execution: Execution) -> Loads:
    placement, device_of = execution.placement, execution.placement.device_of
    device_ns: Counter[int] = Counter()
    link_ns: Counter[tuple[int, int]] = Counter()
    gap_ns, duration_ns = placement.hardware.kernel_gap_ns, execution.duration_ns
    for device, streams in placement.streams_on.items():
        ops = {op for op, where in enumerate(device_of) if where == device}
        if streams == 1 and not execution.launches:
            device_ns[device] = sum(duration_ns[op] + gap_ns for op in ops if duration_ns[op])
        else:
            timeline = replay(execution, ops)
            cleared_ns = max(timeline.finish_ns[op] + (gap_ns if duration_ns[op] else 0) for op in ops)
            device_ns[device] = cleared_ns + placement.hardware.stream_overhead_ns * (streams - 1)

    moves = {
        (payload, device_of[source], device_of[target]): size
        for source, target, payload, size in placement.graph.dependencies
        if device_of[source] != device_of[target]
    }
    staged: dict[tuple[Hashable, int], int] = {}
    gate_ns: Counter[Gate] = Counter()
    link_between, gates_between = cache(placement.hardware.link_between), cache(placement.hardware.gates_between)
    for (payload, sender, receiver), size in moves.items():
        link = link_between(sender, receiver)
        assert link is not None  # a transfer of this valid plan uses it
        cost_ns = link.transfer_ns(size)
        for gate in gates_between(sender, receiver):
            gate_ns[gate] += wire_ns(size, gate.bandwidth_gb_s)
        if not link.overlap:
            device_ns[receiver] += cost_ns
            staged[payload, sender] = max(cost_ns, staged.get((payload, sender), 0))
            continue
        device_ns[sender] += link.launch_ns
        if link.exclusive:
            link_ns[sender, receiver] += cost_ns
    for (_, sender), cost_ns in staged.items():
        device_ns[sender] += cost_ns
    return Loads(dict(device_ns), dict(link_ns), dict(gate_ns))
