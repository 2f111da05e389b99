"""Anneals the devices of the units for the period, with loads that each move brings up to date."""

import math

from streamplan.heuristics.compiled import kernel, step
from streamplan.heuristics.kernels.arrays import NEVER, Ints
from streamplan.heuristics.kernels.moves import draw, draw_exponential
from streamplan.heuristics.mapping.placing.arrays import LoadState, Nets, Units
from streamplan.heuristics.mapping.placing.links import EXCLUSIVE, EXISTS, LAUNCH, OVERLAP, Links, gate_ns, transfer_ns
from streamplan.heuristics.mapping.placing.moves import propose
from streamplan.heuristics.mapping.placing.state import BEST, MISSING, MOVED, STEPS, VALUE, MappingState, overflow, put


@step
def _charge(n: Nets, links: Links, s: MappingState, loads: LoadState, net: int, sender: int, sign: int) -> None:
    """Add a net's transfers to the loads, or with a negative sign take them away."""
    devices, staged_ns = len(s.used_bytes), 0
    for receiver in range(devices):
        if loads.readers[net, receiver] and receiver != sender:
            if not links.fields[sender, receiver, EXISTS]:
                s.counters[MISSING] += sign
                continue
            time_ns = transfer_ns(links, n.size_bytes[net], sender, receiver)
            way = sender * devices + receiver
            for at in range(links.route_at[way], links.route_at[way + 1]):
                gate = links.route[at]
                loads.load_ns[n.load_count - 1 - gate] += sign * gate_ns(links, n.size_bytes[net], gate)
            if not links.fields[sender, receiver, OVERLAP]:
                loads.load_ns[receiver] += sign * time_ns
                staged_ns = max(staged_ns, time_ns)
                continue
            loads.load_ns[sender] += sign * links.fields[sender, receiver, LAUNCH]
            if links.fields[sender, receiver, EXCLUSIVE]:
                loads.load_ns[devices * (1 + sender) + receiver] += sign * time_ns
    loads.load_ns[sender] += sign * staged_ns


@step
def _apply_move(n: Nets, u: Units, links: Links, s: MappingState, loads: LoadState, charged: bool) -> None:
    """Make the logged move, and log its inverse. Unless `charged`, the caller sees to the loads."""
    for entry in range(s.counters[MOVED]):
        unit, new = s.log[entry, 0], s.log[entry, 1]
        old = s.log[entry, 1] = s.device[unit]
        put(u, s, unit, new)
        loads.load_ns[old] -= u.work_ns[unit, old]
        loads.load_ns[new] += u.work_ns[unit, new]
        s.counters[STEPS] += 1 + n.touch_at[unit + 1] - n.touch_at[unit]
        for at in range(n.touch_at[unit], n.touch_at[unit + 1]):
            net = n.touch[at]
            sends = n.sender[net] == unit
            changes = charged and (sends or loads.readers[net, old] == 1 or loads.readers[net, new] == 0)
            if changes:
                _charge(n, links, s, loads, net, old if sends else s.device[n.sender[net]], -1)
            if not sends:
                loads.readers[net, old] -= 1
                loads.readers[net, new] += 1
            if changes:
                _charge(n, links, s, loads, net, s.device[n.sender[net]], 1)


@step
def _norm(load_ns: Ints, squarings: int) -> tuple[int, float]:
    """Return the largest load, and the p-norm of the loads for p = 2**squarings."""
    peak_ns, total = 0, 0.0
    for at in range(len(load_ns)):
        peak_ns = max(peak_ns, load_ns[at])
    scale = 1 / max(1, peak_ns)
    for at in range(len(load_ns)):
        term = load_ns[at] * scale
        for _ in range(squarings):
            term = term * term if term > 1e-9 else 0.0
        total += term
    for _ in range(squarings):
        total = math.sqrt(total)
    return peak_ns, peak_ns * total


@kernel
def count_loads(n: Nets, u: Units, links: Links, s: MappingState, loads: LoadState) -> None:
    """Compute all loads from scratch. They must be zero to begin with."""
    s.counters[MISSING] = 0
    for unit in range(len(s.device)):
        loads.load_ns[s.device[unit]] += u.work_ns[unit, s.device[unit]]
        for at in range(n.touch_at[unit], n.touch_at[unit + 1]):
            loads.readers[n.touch[at], s.device[unit]] += n.sender[n.touch[at]] != unit
    for net in range(len(n.sender)):
        _charge(n, links, s, loads, net, s.device[n.sender[net]], 1)


# Kept whole: a compiled loop that inlines `_apply_move` once, for a move and for its undoing.
@kernel
def anneal_throughput(  # noqa: C901
    n: Nets,
    u: Units,
    links: Links,
    s: MappingState,
    loads: LoadState,
    saved_ns: Ints,
    best_device: Ints,
    steps: int,
    temperature_ns: float,
    squarings: int,
) -> None:
    """Try moves for that many steps, and keep the best mapping in `best_device`.

    The energy is a norm of the loads. A state that does not fit is annealed for its violations alone, until it does.
    """
    energy, violations, first = math.inf, math.inf, True
    s.counters[STEPS] = 0
    while first or s.counters[STEPS] < steps:
        s.counters[MOVED], missing = 0, s.counters[MISSING]
        if not first:
            propose(u, s, draw(s.rng, len(s.order)), min(len(s.device), 16 if draw(s.rng, 8) else 256))
        first = False
        s.counters[STEPS] += 4 + len(saved_ns) // 4
        for at in range(len(saved_ns)):
            saved_ns[at] = loads.load_ns[at]
        for charged in (True, False):
            _apply_move(n, u, links, s, loads, charged)
            if not charged:
                s.counters[MISSING] = missing
                for at in range(len(saved_ns)):
                    loads.load_ns[at] = saved_ns[at]
                break
            peak_ns, new_energy = _norm(loads.load_ns, squarings)
            new_violations = overflow(u, s) + 0.1 * s.counters[MISSING]
            tolerance = draw_exponential(s.rng)
            record = not new_violations and peak_ns < s.counters[BEST]
            if record:
                s.counters[BEST] = peak_ns
                for unit in range(len(s.device)):
                    best_device[unit] = s.device[unit]
            if violations:
                scale = 0.1 if len(s.device) < 16 else 1 / len(s.device)
                accepted = new_violations <= violations + tolerance * scale / 2
            else:
                accepted = not new_violations and new_energy <= energy + temperature_ns * tolerance
            if accepted:
                energy, violations, s.counters[VALUE] = new_energy, new_violations, NEVER if new_violations else peak_ns
                break
