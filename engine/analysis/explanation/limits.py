"""Finds what limits a plan: the lower bounds (floors) under its time, and the parts of its critical path."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from streamplan.analysis.causes import launch_of
from streamplan.analysis.critical_path import path_parts
from streamplan.analysis.explanation.account import GainAccount, quickest_ns
from streamplan.analysis.playback import Playback
from streamplan.analysis.rerun import unordered, varied
from streamplan.heuristics.bounds.memory import memory_bound_of
from streamplan.models.channels import wire_ns
from streamplan.models.request import Request
from streamplan.models.simulator import replay
from streamplan.models.throughput import loads
from streamplan.models.values import EMPTY, show_us

LimitKind = Literal["chain", "pool", "memory", "link", "device", "events", "streams", "host"]

TIGHT_SHARE = 0.85
"""A floor that is this share of the plan's time is its limit."""
TOP = 5


@dataclass(frozen=True, slots=True)
class Floor:
    """A lower bound on the plan's time, given the devices and core limits of its ops."""

    kind: LimitKind
    subject: str
    floor_ns: int


@dataclass(frozen=True, slots=True)
class Limit:
    kind: LimitKind
    subject: str
    evidence: str


@dataclass(frozen=True, slots=True)
class PathPart:
    cause: str
    """Why its tasks came next: `data`, `order`, `cores` or `transfer`. Or a cost: `gaps`, `host`, `sharing`,
    `events` or `streams`."""
    count: int
    time_ns: int


@dataclass(frozen=True, slots=True)
class CriticalPath:
    tasks: int
    parts: tuple[PathPart, ...]
    """They add up to the makespan."""
    longest: tuple[tuple[str, int], ...]
    """(name, ns)"""


def chain_ns(playback: Playback) -> int:
    """Measure the graph's longest chain of dependent ops, each in its quickest mode on its device, and their gaps."""
    graph = playback.graph
    device_of, quickest = playback.placement.device_of, quickest_ns(playback)
    finish = list(map(playback.hardware.duration_on, device_of, quickest))
    gaps = [playback.hardware.kernel_gap_ns * bool(ns) for ns in quickest]
    before: list[list[int]] = [[] for _ in graph.ops]
    for source, target, _, _ in graph.dependencies:
        before[target].append(source)
    for op in graph.order:
        finish[op] += max((finish[at] + gaps[at] * (device_of[at] == device_of[op]) for at in before[op]), default=0)
    return max(finish, default=0)


def find_floors(playback: Playback, longest_chain_ns: int) -> tuple[Floor, ...]:
    """List the floors, highest first: the chain, each pool where it is needed most, and the busiest link or channel."""
    if playback.is_throughput:
        load = loads(playback.execution)
        floors = [Floor("device", f"device {device}", ns) for device, ns in sorted(load.device_ns.items())]
        floors += [Floor("link", f"link {a} to {b}", ns) for (a, b), ns in sorted(load.link_ns.items())]
        floors += [Floor("link", gate.title, ns) for gate, ns in load.gate_ns.items()]
    else:
        floors = [Floor("chain", "the longest chain of dependent ops", longest_chain_ns), *_pool_floors(playback)]
        links = [
            Floor("link", lane.title, sum(playback.execution.duration_ns[task] for task in lane.tasks))
            for lane in playback.lanes
            if lane.target is not None
            and (link := playback.hardware.link_between(lane.device, lane.target))
            and link.exclusive
        ]
        floors += sorted([*links, *_shared_floors(playback)], key=lambda floor: -floor.floor_ns)[:1]
        floors += _host_floors(playback)
        if playback.verdict.devices == 1 and not playback.breaks_memory:
            request, device = playback.plan.request or Request(), playback.placement.device_of[0]
            memory_ns = memory_bound_of(playback.graph, playback.hardware, request, device)
            floors += [Floor("memory", "the memory", memory_ns)] * (longest_chain_ns < memory_ns <= playback.value_ns)
    return tuple(sorted(floors, key=lambda floor: -floor.floor_ns))


def _host_floors(playback: Playback) -> list[Floor]:
    """Bound the time by the host: its launches and the ops that it waits for, if every op started when launched."""
    launches, end_ns = launch_of(playback.execution), dict[int | None, int]({None: 0})
    for op, (awaited, launch_ns) in launches.items():
        end_ns[op] = end_ns[awaited] + launch_ns + playback.execution.duration_ns[op]
    return [Floor("host", "the host's launches", max(end_ns.values()))] if launches else []


def _shared_floors(playback: Playback) -> list[Floor]:
    """Bound the time by the bytes that pass each shared channel, and by each device's launches of sends."""
    sends, passed, launches = playback.execution.sends, Counter[int](), Counter[int]()
    for send, size in zip(sends.each, playback.execution.transfer_bytes, strict=True):
        launches[send.sender] += send.launch_ns
        passed.update(dict.fromkeys(send.gates, size))
    floors = [
        Floor("link", gate.title, wire_ns(passed[at], gate.bandwidth_gb_s)) for at, gate in enumerate(sends.gates)
    ]
    return floors + [Floor("link", f"launching the sends of device {at}", ns) for at, ns in launches.items() if ns]


def _pool_floors(playback: Playback) -> list[Floor]:
    """Bound the time by each pool: its core time over its size, or the sum of the ops that take over half of it."""
    placement = playback.placement
    sizes = {device: playback.hardware.resources_on(device) for device in placement.streams_on}
    shared = playback.hardware.shared_pools if playback.timeline.queued_ns else ()
    area: Counter[tuple[str, int]] = Counter()
    alone: Counter[tuple[str, int]] = Counter()
    for device, demand, duration_ns in zip(placement.device_of, placement.demand, placement.duration_ns, strict=True):
        for pool, units in demand.items():
            area[pool, device] += units * duration_ns
            alone[pool, device] += duration_ns * (2 * units > sizes[device][pool] and pool not in shared)
    worst: dict[str, Floor] = {}
    for pool, device in sorted(area):
        floor_ns = max(-(-area[pool, device] // sizes[device][pool]), alone[pool, device])
        if pool not in worst or floor_ns > worst[pool].floor_ns:
            worst[pool] = Floor("pool", f"the {pool} pool{f' of device {device}' * (len(sizes) > 1)}", floor_ns)
    return list(worst.values())


def name_limit(playback: Playback, floors: tuple[Floor, ...], account: GainAccount) -> Limit:
    """Name the plan's limit: the highest floor if the plan is near it.

    If not, the cost that makes up half the distance, or else order. A solver keeps capacity by stream order where it
    can, and the account does not see that as contention. So order is blamed only if lifting it gains more than lifting
    the pools then does.
    """
    value_ns = playback.value_ns
    top = floors[0] if floors else Floor("chain", "nothing", 0)
    share = f"{show_us(top.floor_ns)}, {top.floor_ns / value_ns if value_ns else 1:.0%} of the plan's time"
    if playback.is_throughput:
        rest = f"; next is {floors[1].subject} with {show_us(floors[1].floor_ns)}" if len(floors) > 1 else ""
        return Limit(top.kind, top.subject, f"its load of {show_us(top.floor_ns)} is the period{rest}")
    if top.floor_ns >= TIGHT_SHARE * value_ns:
        return Limit(top.kind, top.subject, f"it alone needs {share}")
    costs: list[tuple[int, LimitKind, str]] = [
        (account.synchronisation_ns + account.stream_management_ns, "events", "events and stream overhead"),
        (account.transfers_ns, "link", "transfers"),
        (account.contention_ns, "pool", "conflicts over cores"),
    ]
    cost_ns, kind, subject = max(costs)
    floor = f"the highest floor, {top.subject}, is {share}"
    if 2 * cost_ns >= value_ns - top.floor_ns:
        return Limit(kind, subject, f"they cost {show_us(cost_ns)}, and {floor}")
    ideal_ns = value_ns - sum(cost for cost, _, _ in costs)
    loose = unordered(playback.execution)
    pooled_ns, free_ns = (replay(one).makespan_ns for one in (loose, varied(loose, demand=[EMPTY] * loose.op_count)))
    if pooled_ns - free_ns > max(0, ideal_ns - pooled_ns):
        evidence = (
            f"with a stream for each op and free events it would take {show_us(pooled_ns)}, "
            f"and with unlimited cores too {show_us(free_ns)}; {floor}"
        )
        return Limit("pool", "conflicts over cores", evidence)
    evidence = f"with every cost off it would still take {show_us(ideal_ns)}, and {floor}"
    return Limit("streams", "independent ops that share a stream", evidence)


def split_path(playback: Playback) -> CriticalPath:
    path, duration = playback.critical_path, playback.execution.duration_ns
    counts, times = path_parts(playback.causes, path)
    longest = sorted((step.task for step in path), key=lambda task: -duration[task])[:TOP]
    return CriticalPath(
        len(path),
        tuple(PathPart(cause, counts[cause], time_ns) for cause, time_ns in times.most_common() if time_ns),
        tuple((playback.name(task), duration[task]) for task in longest),
    )
