"""The model of latency on several devices, with one stream on each. Every plan is a solution at its makespan."""

from streamplan.heuristics.budget import Budget
from streamplan.solvers.cpsat.devices import links, redundant
from streamplan.solvers.cpsat.devices.assignment import Assignment
from streamplan.solvers.cpsat.devices.latency_variables import LatencyVariables, LinkDetail
from streamplan.solvers.cpsat.devices.model import negated, weighted_sum
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.transfers import Traffic


def build_latency_model(traffic: Traffic, detail: LinkDetail, horizon_ns: int, budget: Budget) -> LatencyVariables:
    problem, assignment = traffic.problem, Assignment(traffic.problem, budget)
    assignment.add_memory_limits()
    assignment.forbid_missing_links()
    assignment.break_device_symmetry()
    v = LatencyVariables(assignment, traffic, detail, horizon_ns)
    add_durations(v)
    for device in problem.devices:
        v.model.charge(problem.size)
        add_no_overlap_on_device(v, device)
    for source, target in traffic.payloads:
        add_precedence(v, source, target)
        if problem.unit_of[source] != problem.unit_of[target]:
            delays = _delays(v, source, target)
            shortest = min(delays.values(), default=0)
            v.model.charge(2 + len(delays) // 8 + sum(delay > shortest for delay in delays.values()))
            add_transfer_delay(v, source, target, delays)
    add_deadlines(v)
    add_makespan(v)
    if detail is not LinkDetail.DELAYS:
        links.add_shared_bytes(v)
    if detail is LinkDetail.TRANSFERS:
        links.add_transfers(v)
    redundant.add_redundant_constraints(v)
    return v


def add_durations(v: LatencyVariables) -> None:
    """An op takes the time that it has on its device. The first row is redundant."""
    for op in v.ops:
        if not v.has_one_duration(op):
            duration = weighted_sum([(v.duration[op][device], here) for device, here in v.on_device[op].items()])
            v.model.add(v.end[op] >= v.start[op] + v.min_duration[op])
            v.model.add(v.end[op] == v.start[op] + duration)


def add_no_overlap_on_device(v: LatencyVariables, device: int) -> None:
    """A device has one stream, so it runs one op at a time."""
    v.model.add_no_overlap(
        v.model.new_optional_fixed_size_interval_var(
            v.start[op], v.duration[op][device], on[device], name_of("runs_on", op, device)
        )
        for op, on in enumerate(v.on_device)
        if device in on
    )


def add_precedence(v: LatencyVariables, source: int, target: int) -> None:
    """An op starts after its predecessor ends."""
    v.model.add(v.start[target] >= v.end[source])


def add_transfer_delay(v: LatencyVariables, source: int, target: int, delays: dict[Pair, int]) -> None:
    """An edge between devices takes at least a transfer of its two ops' payloads: the real one has those or more."""
    start, end, together = v.start[target], v.end[source], v.together(source, target)
    if shortest := min(delays.values(), default=0):
        v.model.add(start >= end + shortest).only_enforce_if(negated(together))
    for (sender, receiver), delay in delays.items():
        if delay > shortest:
            takes_link = [v.on_device[source][sender], v.on_device[target][receiver]]
            v.model.add(start >= end + delay).only_enforce_if(takes_link)


def add_deadlines(v: LatencyVariables) -> None:
    """An op ends by its deadline."""
    for op, due_ns in v.problem.due_ns.items():
        for device, here in v.on_device[op].items():
            v.model.add(v.end[op] <= v.units(due_ns[device])).only_enforce_if(here)


def add_makespan(v: LatencyVariables) -> None:
    """The objective is the last end."""
    for op in v.ops:
        if not v.problem.after[op]:
            v.model.add(v.makespan >= v.end[op])
    v.model.minimize(v.makespan)


def _delays(v: LatencyVariables, source: int, target: int) -> dict[Pair, int]:
    """Return the time that the payloads between two ops take on each link that they may cross."""
    return {
        (sender, receiver): v.units(v.traffic.transfer_ns(link, [(source, target)]))
        for (sender, receiver), link in v.links.items()
        if sender in v.on_device[source] and receiver in v.on_device[target]
    }
