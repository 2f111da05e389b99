"""The constraints that make the latency model exact: which pairs of ops share a transfer, and the order on links.

Two transfers may carry the same payload, so this covers transfers that are fused, reordered or repeated.
"""

from itertools import combinations

from streamplan.solvers.milp.backend.model import Term, total
from streamplan.solvers.milp.backend.scale import MARGIN
from streamplan.solvers.milp.devices.latency_variables import LatencyVariables
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.transfers import bytes_per_ns

EPSILON_NS = 1e-4
"""Comes off a time before it is rounded up, so that floating point never adds a nanosecond."""


def add_transfers(v: LatencyVariables) -> None:
    add_transfer_choices(v)
    for leader in v.leaves:
        add_members(v, leader)
        add_duration(v, leader, _contents(v, leader))
    for first, second in combinations(v.open_pairs, 2):
        if v.may_coincide(first, second):
            add_no_overlap_on_link(v, first, second)


def add_transfer_choices(v: LatencyVariables) -> None:
    """A pair of ops is in exactly one transfer, unless they share a device."""
    transfers = [v.joins[leader] for leader in v.open_pairs]
    for pair in v.open_pairs:
        v.model.add(total(members.get(pair, 0) for members in transfers) + v.together(*pair) == 1)


def add_members(v: LatencyVariables, leader: Pair) -> None:
    """A transfer has its leader, and only pairs between the same devices. It runs between their sources and targets."""
    leaves, arrives = v.leaves[leader], v.arrives[leader]
    for pair, joins in v.joins[leader].items():
        for condition in (v.joins[leader][leader], *map(v.together, pair, leader)):
            v.model.add(joins <= condition)
        v.model.add(leaves >= v.end[pair[0]] - v.horizon * (1 - joins))
        v.model.add(v.start[pair[1]] >= arrives - v.horizon * (1 - joins))


def add_duration(v: LatencyVariables, leader: Pair, contents: dict[int, Term]) -> None:
    """A transfer takes its link's latency plus its bytes over the bandwidth, rounded up to a nanosecond.

    The rounding is modelled only where the solver's tolerances can tell. Leaving it out only relaxes the model.
    """
    model, duration, exclusive = v.model, v.arrives[leader] - v.leaves[leader], []
    model.add(duration >= 0)
    if rounds_up := v.is_rounded and MARGIN * v.horizon_ns < 1:
        model.add(duration >= v.transfer_ns[leader] * (1 / v.scale.unit_ns))
    for kind, link in enumerate(v.link_kinds):
        takes = _takes_link(v, leader, kind)
        exclusive += [takes] if link.exclusive else []
        parts = [(float(v.problem.payloads[at].size_bytes / bytes_per_ns(link)), on) for at, on in contents.items()]
        parts = [(min(time_ns, v.scale.max_ns), on) for time_ns, on in [(link.fixed_ns, 1), *parts]]
        model.add(duration >= total(v.scale(time_ns) * (on + takes - 1) for time_ns, on in parts))
        # The leader's own payloads, rounded up. Redundant where the rounding is modelled.
        model.add(duration >= v.scale(v.traffic.transfer_ns(link, [leader])) * takes)
        if rounds_up:
            exact_ns = total(time_ns * (on + takes - 1) for time_ns, on in parts if time_ns > EPSILON_NS)
            model.add(v.transfer_ns[leader] + EPSILON_NS >= exact_ns)
    v.takes_exclusive_link[leader] = total(exclusive)


def add_no_overlap_on_link(v: LatencyVariables, one: Pair, other: Pair) -> None:
    """Of two transfers over the same exclusive link, one arrives before the other leaves."""
    share_link = v.takes_exclusive_link[one] + v.takes_exclusive_link[other] + total(map(v.together, one, other)) - 3
    for first, second in ((one, other), (other, one)):
        v.model.add(v.leaves[second] >= v.arrives[first] - v.horizon * (1 - v.sent_before[*first, *second]))
    v.model.add(v.sent_before[*one, *other] + v.sent_before[*other, *one] >= share_link)


def _contents(v: LatencyVariables, leader: Pair) -> dict[int, Term]:
    """Return, for each payload that a transfer may carry, a term that is 1 if it does."""
    return {
        payload: v.model.any_of(
            name_of("carries", *leader, payload),
            (joins for pair, joins in v.joins[leader].items() if payload in v.traffic.payloads[pair]),
        )
        for payload in v.traffic.carried(v.joins[leader])
    }


def _takes_link(v: LatencyVariables, leader: Pair, kind: int) -> Term:
    """Return a term that is 1 if a transfer exists, and goes over this kind of link."""
    terms = []
    for sender, here in v.on_device[leader[0]].items():
        receivers = (at for at, link in enumerate(v.problem.links[sender]) if link == v.link_kinds[kind])
        terms.append(
            v.joins[leader][leader] + here + v.assignment.is_among(v.problem.unit_of[leader[1]], receivers) - 2
        )
    return v.model.any_of(name_of("takes_link", *leader, kind), terms)
