"""The model of latency on several devices, with one stream on each. Every plan is a solution at its makespan.

Without its transfers, no link has a queue, so it is exact only if no link is exclusive. With them it is exact.
"""

from collections.abc import Iterable

from streamplan.solvers.milp.backend.model import total
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.milp.devices.latency_variables import LatencyVariables
from streamplan.solvers.milp.devices.transfers import add_transfers
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.transfers import Traffic


def build_latency_model(traffic: Traffic, horizon_ns: int, with_transfers: bool) -> LatencyVariables:
    v = LatencyVariables(Assignment(traffic.problem), traffic, horizon_ns)
    add_makespan(v)
    add_precedences(v)
    add_deadlines(v)
    add_work_before_and_after(v)
    add_no_overlap_on_devices(v, v.graph.unordered())
    if with_transfers:
        add_transfers(v)
    return v


def add_makespan(v: LatencyVariables) -> None:
    """The objective is at least each op's end plus its tail. Redundant: it is at least each device's work."""
    for op in v.ops:
        v.model.add(v.makespan >= v.end[op] + v.tail[op])
    for device in v.problem.devices:
        v.model.add(v.makespan >= v.work(v.ops, device))
    v.model.minimise(v.makespan)


def add_precedences(v: LatencyVariables) -> None:
    """An op starts after its predecessor ends.

    An edge between devices also takes at least a transfer of its two ops' payloads: the real one has those or more.
    """
    for source, target in sorted(v.traffic.payloads):
        v.model.add(v.start[target] >= v.end[source])
        if v.problem.unit_of[source] == v.problem.unit_of[target]:
            continue
        delay_on = {link: v.scale(v.traffic.transfer_ns(link, [(source, target)])) for link in v.link_kinds}
        for sender, here in v.on_device[source].items():
            links = v.problem.links[sender]
            delays = [(delay_on[link], there) for at, there in v.on_device[target].items() if (link := links[at])]
            if big_m := max((delay for delay, _ in delays), default=0):
                lag = total(delay * there for delay, there in delays) - big_m * (1 - here)
                v.model.add(v.start[target] >= v.end[source] + lag)


def add_deadlines(v: LatencyVariables) -> None:
    """An op ends by its deadline."""
    for op, due_ns in v.problem.due_ns.items():
        v.model.add(v.end[op] <= total(v.scale.limit(due_ns[at]) * here for at, here in v.on_device[op].items()))


def add_work_before_and_after(v: LatencyVariables) -> None:
    """Redundant: each device runs its share of an op's ancestors before it, and of its descendants after it."""
    for device in v.problem.devices:
        for op in v.ops:
            if len(ancestors := [other for other in v.ops if v.graph.has(other, op)]) > 1:
                v.model.add(v.start[op] >= v.work(ancestors, device))
            if len(descendants := [other for other in v.ops if v.graph.has(op, other)]) > 1:
                v.model.add(v.makespan >= v.end[op] + v.work(descendants, device))


def add_no_overlap_on_devices(v: LatencyVariables, pairs: Iterable[Pair]) -> None:
    """Of two ops on one device, one ends before the other starts, because a device has one stream."""
    for a, b in pairs:
        if not (shared := sorted(v.on_device[a].keys() & v.on_device[b].keys())):
            continue
        for first, second in ((a, b), (b, a)):
            big_m = max(0, v.horizon - v.tail[first] - v.head[second])
            v.model.add(v.start[second] >= v.end[first] - big_m * (1 - v.runs_before[first, second]))
        either = v.runs_before[a, b] + v.runs_before[b, a]
        v.model.add(either <= 1)
        for device in shared:
            v.model.add(either >= v.on_device[a][device] + v.on_device[b][device] - 1)
