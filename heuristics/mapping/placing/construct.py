"""Gives the units their devices one by one, and keeps a packing of the rest at hand, so that memory never runs out."""

import math

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import Floats, Ints
from streamplan.heuristics.kernels.moves import draw
from streamplan.heuristics.mapping.placing.arrays import MappingTimes, OpGraph, Units
from streamplan.heuristics.mapping.placing.links import EXCLUSIVE, EXISTS, OVERLAP, Links, transfer_ns
from streamplan.heuristics.mapping.placing.state import MOVED, MappingState, move, take_back

EVICTION_TRIES = 96


@step
def _claim(u: Units, s: MappingState, unit: int, device: int, heavy: Ints, undecided: int) -> bool:
    """Move the unit, and make room by sending away units of heavy[undecided:], which have yet to choose."""
    s.counters[MOVED] = 0
    if s.device[unit] == device:
        return True
    move(u, s, unit, device)
    for _ in range(EVICTION_TRIES if undecided < len(heavy) else 0):
        if s.used_bytes[device] <= u.room_bytes[device]:
            break
        other = heavy[undecided + draw(s.rng, len(heavy) - undecided)]
        for elsewhere in range(len(u.room_bytes)):
            if s.device[other] == device != elsewhere and u.allowed[other, elsewhere]:
                move(u, s, other, elsewhere)
                if s.used_bytes[elsewhere] > u.room_bytes[elsewhere]:
                    take_back(u, s, s.counters[MOVED] - 1)
    if s.used_bytes[device] > u.room_bytes[device]:
        take_back(u, s, 0)
    return bool(s.device[unit] == device)


@step
def _gather(
    g: OpGraph, links: Links, times: MappingTimes, busy_ns: Ints, op: int, device: int, for_latency: bool
) -> tuple[int, int]:
    """Send the op's new inputs over a copy of the device's links.

    Return their last arrival or top load, and their total time, which is negative if a link is missing. Under
    throughput, what a link cannot overlap goes to the device's own entry.
    """
    for sender in range(len(busy_ns)):
        busy_ns[sender] = times.free_ns[sender, device]
    last_ns, total_ns = 0, 0
    for pair in range(g.before_at[op], g.before_at[op + 1]):
        sender = times.where[g.before[pair]]
        if sender < 0 or sender == device:
            continue
        if not links.fields[sender, device, EXISTS]:
            return 0, -1
        for at in range(g.payload_at[pair], g.payload_at[pair + 1]):
            arrival_ns = times.sent[g.payload[at], device]
            if arrival_ns < 0:
                time_ns = transfer_ns(links, g.size_bytes[g.payload[at]], sender, device)
                total_ns += time_ns
                staged = not for_latency and not links.fields[sender, device, OVERLAP]
                resource = device if staged else sender
                arrival_ns = max(busy_ns[resource], times.finish_ns[g.before[pair]] if for_latency else 0) + time_ns
                if staged or links.fields[sender, device, EXCLUSIVE]:
                    busy_ns[resource] = arrival_ns
            times.packed[g.payload[at]] = arrival_ns
            last_ns = max(last_ns, arrival_ns)
    return last_ns, total_ns


# Kept whole: a compiled loop whose parts would each need most of its arguments.
@kernel
def construct(  # noqa: C901
    g: OpGraph,
    u: Units,
    links: Links,
    s: MappingState,
    times: MappingTimes,
    heavy: Ints,
    busy_ns: Ints,
    price: Floats,
    for_latency: bool,
    level_ns: float,
    transfer_weight: float,
) -> None:
    """Give each unit the cheapest device that can take it, when its first op comes in the order.

    The price is the op's finish if `for_latency`, and else the load that the unit leads to, but at least `level_ns`. To
    that comes `transfer_weight` times the time of its transfers. `heavy` lists the units that take memory, as they
    come. The state holds a packing, `times.free_ns` and `s.mark` are 0, and `times.where` and `times.sent` are -1.
    """
    undecided, previous = 0, 0
    for position in range(len(s.order)):
        op = s.order[position]
        unit = u.of[op]
        fresh, s.mark[unit] = s.mark[unit] == 0, -1
        if undecided < len(heavy) and heavy[undecided] == unit:
            undecided += 1
        for device in range(len(price) if fresh else 0):
            last_ns, total_ns = _gather(g, links, times, busy_ns, op, device, for_latency)
            if for_latency:
                end_ns = max(last_ns, busy_ns[device]) + g.duration_ns[op, device]
            else:
                end_ns = max(last_ns, busy_ns[device] + u.work_ns[unit, device])
            usable = total_ns >= 0 and u.allowed[unit, device]
            cost = max(level_ns, end_ns) + transfer_weight * total_ns + 0.5 * (device != previous)
            price[device] = cost if usable else math.inf
        for _ in range(len(price) if fresh else 0):
            cheapest = 0
            for device in range(len(price)):
                cheapest = device if price[device] < price[cheapest] else cheapest
            if price[cheapest] == math.inf or _claim(u, s, unit, cheapest, heavy, undecided):
                break
            price[cheapest] = math.inf
        previous = device = times.where[op] = s.device[unit]
        last_ns, _ = _gather(g, links, times, busy_ns, op, device, for_latency)
        if for_latency:
            times.finish_ns[op] = busy_ns[device] = max(last_ns, busy_ns[device]) + g.duration_ns[op, device]
        elif fresh:
            busy_ns[device] += u.work_ns[unit, device]
        for sender in range(len(busy_ns)):
            times.free_ns[sender, device] = busy_ns[sender]
        for pair in range(g.before_at[op], g.before_at[op + 1]):
            if 0 <= times.where[g.before[pair]] != device:
                for at in range(g.payload_at[pair], g.payload_at[pair + 1]):
                    times.sent[g.payload[at], device] = times.packed[g.payload[at]]
