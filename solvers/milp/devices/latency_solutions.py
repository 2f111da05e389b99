"""Translates between mappings and the latency variables: warm starts in one direction, solutions in the other."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.models.topology import invert, lowest_first_order
from streamplan.solvers.milp.backend.model import StartValues, value
from streamplan.solvers.milp.backend.result import Values
from streamplan.solvers.milp.devices.formulation import Formulation
from streamplan.solvers.milp.devices.latency_variables import LatencyVariables
from streamplan.solvers.shared.mapping_incumbent import ScoredMapping
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.transfers import Batches, Traffic

TimedBatches = list[tuple[list[Pair], float]]
"""The pairs in each transfer, with the time that settles its place on its link."""


def latency_formulation(v: LatencyVariables) -> Formulation:
    return Formulation(v.assignment, v.scale, partial(_start_values, v), partial(_read_mappings, v))


def _start_values(v: LatencyVariables, known: ScoredMapping) -> StartValues:
    """Yield the value that each integer variable has in a mapping."""
    device, spans = known.mapping.device, known.spans_ns
    members = {min(pairs): pairs for pairs in known.batches}
    sent = dict(zip(members, spans[v.problem.size :], strict=True))
    yield from v.assignment.start_values(known)
    for (first, second), binary in v.runs_before.items():
        yield binary, device[first] == device[second] and (spans[first], first) < (spans[second], second)
    for leader, row in v.joins.items():
        yield from ((joins, pair in members.get(leader, ())) for pair, joins in row.items())
    for leader, transfer_ns in v.transfer_ns.items():
        yield transfer_ns, sent[leader][1] - sent[leader][0] if leader in sent else 0
    for index, binary in v.sent_before.items():
        early, late = sent.get(index[:2]), sent.get(index[2:])
        yield binary, bool(early and late and early[1] <= late[0])


def _read_mappings(v: LatencyVariables, values: Values) -> list[Mapping]:
    device = v.assignment.read(values)
    spans = [(value(v.start[op], values), v.duration[op][device[op]]) for op in v.ops]
    ends = [start + duration for start, duration in spans]
    sent = _read_transfers(v, values, device) if v.joins else _guess_transfers(v, device, ends)
    middles = [start + duration / 2 for start, duration in spans] + [middle for _, middle in sent]
    return _in_time_order(v.traffic, device, [pairs for pairs, _ in sent], middles)


def _read_transfers(v: LatencyVariables, values: Values, device: Sequence[int]) -> TimedBatches:
    """Read the transfers. One that takes no time is split: that is free, and fused it could wait for itself."""
    sent = []
    for leader, row in v.joins.items():
        if pairs := [pair for pair, joins in row.items() if value(joins, values) > 0.5]:
            middle = (value(v.leaves[leader], values) + value(v.arrives[leader], values)) / 2
            link = v.problem.links[device[leader[0]]][device[leader[1]]]
            takes_time = link and v.traffic.transfer_ns(link, pairs)
            sent += [(pairs, middle)] if takes_time else [([pair], middle) for pair in pairs]
    return sent


def _guess_transfers(v: LatencyVariables, device: Sequence[int], ends: Sequence[float]) -> TimedBatches:
    """For a model without transfers: send as each source ends, and fuse only pairs that have the same payloads."""
    batches = defaultdict(list)
    for source, target in v.open_pairs:
        if device[source] != device[target]:
            batches[tuple(v.traffic.payloads[source, target]), device[target]].append((source, target))
    return [(pairs, ends[pairs[0][0]]) for pairs in batches.values()]


def _in_time_order(
    traffic: Traffic, device: Sequence[int], batches: Batches, middles: Sequence[float]
) -> list[Mapping]:
    """Return mappings that follow these times of the ops and transfers: with the usual sends, and with `batches`.

    Tasks are sorted by their middles, which rounding swaps only if both take no time. Data still comes first.
    """
    tasks, size = sorted(range(len(middles)), key=middles.__getitem__), traffic.problem.size
    rank, needs = {task: at for at, task in enumerate(tasks)}, traffic.task_graph(batches)
    before = [[rank[other] for other in needs[task]] for task in tasks]
    topological = [tasks[at] for at in lowest_first_order(before, invert(before))]
    if len(topological) < len(tasks):
        return []
    order = [task for task in topological if task < size]
    batches = [batches[task - size] for task in topological if task >= size]
    return [Mapping(order, device), traffic.with_sends(order, device, batches), Mapping(order, device, batches=batches)]
