"""The makespan of a mapping, as the simulator finds it for `Mapping.to_plan` with the default order of sends.

Where sends wait for launches or at gates it is an estimate: they take their turns in the order of their sources.
"""

from streamplan.heuristics.compiled import step
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.mapping.placing.arrays import MappingTimes, OpGraph, Units
from streamplan.heuristics.mapping.placing.links import EXCLUSIVE, EXISTS, LATENCY, LAUNCH, Links, gate_ns, transfer_ns
from streamplan.heuristics.mapping.placing.state import STAMP, MappingState


@step
def _list_sends(g: OpGraph, s: MappingState, times: MappingTimes) -> None:
    """Give each op its sends, in the order of their first targets. A later copy of a send finds nothing to carry."""
    s.counters[STAMP] += 1
    count = 0
    for position in range(len(s.order) - 1, -1, -1):
        op = s.order[position]
        for pair in range(g.before_at[op], g.before_at[op + 1]):
            source = g.before[pair]
            if times.where[source] != times.where[op]:
                for at in range(g.payload_at[pair + 1] - 1, g.payload_at[pair] - 1, -1):
                    times.sends[count, 0], times.sends[count, 1] = g.payload[at], times.where[op]
                    times.sends[count, 2], times.head[source] = times.head[source], count
                    count += 1


@step
def _arrival_ns(links: Links, times: MappingTimes, size_bytes: int, sender: int, receiver: int, ready_ns: int) -> int:
    """Book a transfer's launch, and its bytes at each gate. It arrives no sooner than the fullest gate lets it."""
    devices, launch_ns = len(times.free_ns), links.fields[sender, receiver, LAUNCH]
    launched_ns = ready_ns
    if launch_ns:
        launched_ns = max(times.shared_ns[sender] + launch_ns, ready_ns + launch_ns)
        times.shared_ns[sender] = launched_ns
    arrival_ns = launched_ns - launch_ns + transfer_ns(links, size_bytes, sender, receiver)
    latency_ns, way = links.fields[sender, receiver, LATENCY] - launch_ns, sender * devices + receiver
    for at in range(links.route_at[way], links.route_at[way + 1] if size_bytes else 0):
        gate = links.route[at]
        passed_ns = max(times.shared_ns[devices + gate], launched_ns) + gate_ns(links, size_bytes, gate)
        times.shared_ns[devices + gate], arrival_ns = passed_ns, max(arrival_ns, passed_ns + latency_ns)
    return int(arrival_ns)


@step
def _send(g: OpGraph, links: Links, s: MappingState, times: MappingTimes, op: int, send: int, turn: int) -> None:
    """Carry the payload's pairs that no earlier send took, with all their payloads."""
    payload, sender, receiver = times.sends[send, 0], times.where[op], times.sends[send, 1]
    if times.sent[payload, receiver] == turn:
        return
    times.sent[payload, receiver] = turn
    s.counters[STAMP] += 1
    stamp, size_bytes, empty = s.counters[STAMP], 0, True
    for at in range(g.pair_at[payload], g.pair_at[payload + 1]):
        pair = g.pair[at]
        if times.where[g.target[pair]] == receiver and times.carried[pair] < turn:
            times.carried[pair], empty = stamp, False
            for item in range(g.payload_at[pair], g.payload_at[pair + 1]):
                if times.packed[g.payload[item]] != stamp:
                    times.packed[g.payload[item]] = stamp
                    size_bytes += g.size_bytes[g.payload[item]]
    if empty:
        return
    ready_ns = max(times.finish_ns[op], times.free_ns[sender, receiver])
    arrival_ns = _arrival_ns(links, times, size_bytes, sender, receiver, ready_ns)
    if links.fields[sender, receiver, EXCLUSIVE]:
        times.free_ns[sender, receiver] = arrival_ns
    for at in range(g.pair_at[payload], g.pair_at[payload + 1]):
        if times.carried[g.pair[at]] == stamp:
            target = g.target[g.pair[at]]
            times.ready_ns[target] = max(times.ready_ns[target], arrival_ns)


# Kept whole: the innermost loop of the latency search, with early exits.
@step
def makespan(  # noqa: C901
    g: OpGraph, u: Units, links: Links, s: MappingState, times: MappingTimes, limit_ns: float
) -> tuple[int, float]:
    """Return the last and the mean finish; NEVER if a link is missing, or once a finish passes the limit."""
    for op in range(len(s.order)):
        times.where[op], times.ready_ns[op], times.head[op] = s.device[u.of[op]], 0, -1
    for sender in range(len(times.free_ns)):
        for receiver in range(len(times.free_ns)):
            times.free_ns[sender, receiver] = 0
    for at in range(len(times.shared_ns)):
        times.shared_ns[at] = 0
    if not g.independent:
        _list_sends(g, s, times)
    turn, last_ns, total_ns = s.counters[STAMP], 0, 0.0
    for position in range(len(s.order)):
        op = s.order[position]
        device = times.where[op]
        start_ns = max(times.ready_ns[op], times.free_ns[device, device])
        if g.independent:
            for pair in range(g.before_at[op], g.before_at[op + 1]):
                sender = times.where[g.before[pair]]
                if sender != device:
                    if not links.fields[sender, device, EXISTS]:
                        return NEVER, 0.0
                    time_ns = transfer_ns(links, g.size_bytes[g.payload[pair]], sender, device)
                    start_ns = max(start_ns, times.finish_ns[g.before[pair]] + time_ns)
        finish_ns = start_ns + g.duration_ns[op, device]
        if finish_ns > limit_ns:
            return NEVER, 0.0
        times.finish_ns[op] = times.free_ns[device, device] = finish_ns
        last_ns, total_ns = max(last_ns, finish_ns), total_ns + finish_ns
        send = times.head[op]
        while send >= 0:
            if not links.fields[device, times.sends[send, 1], EXISTS]:
                return NEVER, 0.0
            _send(g, links, s, times, op, send, turn)
            send = times.sends[send, 2]
    return last_ns, total_ns / len(s.order)


@step
def lateness(g: OpGraph, times: MappingTimes) -> int:
    """What a timed mapping pays for the deadlines that it misses."""
    total_ns = 0
    for at in range(len(g.due_ops)):
        total_ns += max(0, times.finish_ns[g.due_ops[at]] - g.due_ns[at, times.where[g.due_ops[at]]])
    return int(g.late_ns + 4 * total_ns) if total_ns else 0
