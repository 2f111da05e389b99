"""The constraints for exclusive links: a light relaxation, and the exact ones in which transfers are decisions."""

from collections import defaultdict
from fractions import Fraction

from ortools.sat.python.cp_model import IntervalVar, IntVar

from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.devices.latency_variables import LatencyVariables
from streamplan.solvers.cpsat.devices.model import Condition, Terms, negated, weighted_sum
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.transfers import bytes_per_ns

GATE_SHARES = 5040


def add_shared_bytes(v: LatencyVariables) -> None:
    """Add the relaxation: each payload's bytes have the link to themselves once, with no latency between payloads.

    Any plan meets it: lay out each transfer's payloads after its latency, and keep the first copy of each.
    """
    for sender, receiver in v.exclusive_links:
        for payload in range(len(v.problem.payloads)):
            if readers := _possible_readers(v, payload, sender, receiver):
                v.model.charge(3 + len(readers))
                add_byte_interval(v, payload, sender, receiver, readers)
        v.model.add_no_overlap(v.byte_intervals[sender, receiver])
    for gate, users in v.gate_intervals.items():
        add_gate(v, gate, users)


def add_gate(v: LatencyVariables, gate: int, users: list[tuple[IntervalVar, Fraction]]) -> None:
    """The payloads whose bytes move at one time fit a shared channel's bandwidth. Their shares are rounded down."""
    bandwidth = Fraction(str(v.problem.gates[gate].bandwidth_gb_s))
    v.model.add_cumulative(
        [interval for interval, _ in users], [rate * GATE_SHARES // bandwidth for _, rate in users], GATE_SHARES
    )


def add_transfers(v: LatencyVariables) -> None:
    """Add the exact families. They cover every order of transfers, every fusion, and a payload that is sent twice."""
    for pair in v.open_pairs:
        add_transfer_choice(v, pair)
    for leader in v.open_pairs:
        members = {pair: own.joins[leader] for pair, own in v.transfer.items() if leader in own.joins}
        v.model.charge(4 * len(members))
        add_members(v, leader, members)
        add_link_use(v, leader, _contents(v, leader, members))
    for intervals in v.transfer_intervals.values():
        v.model.add_no_overlap(intervals)


def add_byte_interval(v: LatencyVariables, payload: int, sender: int, receiver: int, readers: list[int]) -> None:
    """A payload that crosses the link holds it after its source's end and the latency, and before any reader."""
    model, link, (source, size, _) = v.model, v.links[sender, receiver], v.problem.payloads[payload]
    here, length = v.on_device[source][sender], v.units(size // bytes_per_ns(link))
    stays = ([negated(here), negated(v.on_device[op][receiver])] for op in readers)
    crosses = model.true_unless(name_of("crosses", payload, sender, receiver), stays)
    leaves = v.bytes_leave[payload, receiver]
    model.add(leaves >= v.end[source] + v.units(link.fixed_ns)).only_enforce_if(crosses)
    for op in readers:
        model.add(v.start[op] >= leaves + length).only_enforce_if([here, v.on_device[op][receiver]])
    name = name_of("bytes_hold_link", payload, sender, receiver)
    v.byte_intervals[sender, receiver].append(model.new_optional_fixed_size_interval_var(leaves, length, crosses, name))
    if route := v.problem.routes[sender][receiver]:  # The bytes pass the gates a latency before they arrive.
        name = name_of("bytes_hold_gates", payload, sender, receiver)
        passing = model.new_optional_fixed_size_interval_var(leaves - v.units(link.latency_ns), length, crosses, name)
        for gate in route:
            v.gate_intervals[gate].append((passing, bytes_per_ns(link)))


def add_transfer_choice(v: LatencyVariables, pair: Pair) -> None:
    """A pair that crosses an exclusive link is in exactly one transfer: it leads one, or joins an earlier pair's."""
    v.model.add_exactly_one([*v.transfer[pair].joins.values(), _needs_no_exclusive_link(v, pair)])


def add_members(v: LatencyVariables, leader: Pair, members: dict[Pair, IntVar]) -> None:
    """A transfer has its leader, and only pairs between the same devices. It runs between their sources and targets."""
    model, transfer = v.model, v.transfer[leader]
    for pair, joins in members.items():
        model.add_implication(joins, members[leader])
        model.add_bool_and([*map(v.together, pair, leader)]).only_enforce_if(joins)
        model.add(transfer.leaves >= v.end[pair[0]]).only_enforce_if(joins)
        model.add(v.start[pair[1]] >= transfer.arrives).only_enforce_if(joins)


def add_link_use(v: LatencyVariables, leader: Pair, contents: Terms) -> None:
    """A transfer holds the link between its leader's devices for the latency, plus its bytes over the bandwidth."""
    model, (leaves, arrives, joins), time = v.model, v.transfer[leader], v.transfer_time[leader]
    model.add(arrives == leaves + time)
    for sender, receiver in v.exclusive_links:
        ends = v.on_device[leader[0]].get(sender, False), v.on_device[leader[1]].get(receiver, False)
        index, link = (*leader, sender, receiver), v.links[sender, receiver]
        if (used := model.true_unless(name_of("takes_link", *index), [[~joins[leader], *map(negated, ends)]])) is False:
            continue
        rate_bytes, rate_ns = bytes_per_ns(link).as_integer_ratio()
        if rate_bytes * (v.horizon + link.fixed_ns) > 2**60:
            raise TooLargeError
        needed = weighted_sum([(size * rate_ns, carried) for size, carried in contents])
        model.add(rate_bytes * (time - link.fixed_ns) >= needed).only_enforce_if(used)
        interval = model.new_optional_interval_var(leaves, time, arrives, used, name_of("holds_link", *index))
        v.transfer_intervals[sender, receiver].append(interval)


def _possible_readers(v: LatencyVariables, payload: int, sender: int, receiver: int) -> list[int]:
    """List the targets for which a payload may cross this link. There are none if its bytes take no time there."""
    source, size, targets = v.problem.payloads[payload]
    if sender not in v.on_device[source] or not v.units(size // bytes_per_ns(v.links[sender, receiver])):
        return []
    return [op for op in targets if receiver in v.on_device[op] and v.together(source, op) is not True]


def _needs_no_exclusive_link(v: LatencyVariables, pair: Pair) -> Condition:
    if len(v.exclusive_links) == len(v.links):
        return v.together(*pair)
    free = v.model.new_bool_var(name_of("needs_no_exclusive_link", *pair))
    for sender, here in v.on_device[pair[0]].items():
        for receiver, there in v.on_device[pair[1]].items():
            is_exclusive = (link := v.links.get((sender, receiver))) and link.exclusive
            v.model.add_bool_or([negated(here), negated(there), ~free if is_exclusive else free])
    return free


def _contents(v: LatencyVariables, leader: Pair, members: dict[Pair, IntVar]) -> Terms:
    """List the size of each payload, with the condition that the leader's transfer carries it."""
    needed_by = defaultdict(list)
    for pair, joins in members.items():
        for payload in v.traffic.payloads[pair]:
            needed_by[payload].append(joins)
    return [
        (v.problem.payloads[payload].size_bytes, v.model.true_if_any(name_of("carries", *leader, payload), joins))
        for payload, joins in needed_by.items()
    ]
