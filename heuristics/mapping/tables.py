"""Lays a mapping problem out in arrays for the kernels."""

from collections.abc import Iterable
from fractions import Fraction
from itertools import product

import numpy as np

from streamplan.heuristics.kernels.arrays import NEVER, Ints, flattened, zeros
from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.mapping.placing.arrays import Nets, OpGraph, Units
from streamplan.heuristics.mapping.placing.links import Links
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.channels import bytes_per_ns


def ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)


def _rate(bandwidth_gb_s: float | None) -> tuple[tuple[int, int], float]:
    """Return a bandwidth as a fraction within 64 bits, and the time of a byte."""
    rate = min(max(bytes_per_ns(bandwidth_gb_s), Fraction(1, NEVER)), Fraction(NEVER))
    return (rate.numerator, (rate.denominator + 2**63) % 2**64 - 2**63), float(1 / rate)


def links_of(problem: MappingProblem) -> Links:
    count, gates = len(problem.devices), len(problem.gates)
    routes = flattened([route for row in problem.routes for route in row])
    links = Links(zeros(count, count, 7), np.zeros((count, count)), *routes, zeros(gates, 2), np.zeros(gates))
    for sender, receiver in product(problem.devices, repeat=2):
        if link := problem.links[sender][receiver]:
            fraction, links.ns_per_byte[sender, receiver] = _rate(link.bandwidth_gb_s)
            links.fields[sender, receiver] = 1, link.fixed_ns, link.exclusive, link.overlap, link.launch_ns, *fraction
    for at, gate in enumerate(problem.gates):
        links.gate_rate[at], links.gate_ns_per_byte[at] = _rate(gate.bandwidth_gb_s)
    return links


def op_graph_of(problem: MappingProblem) -> OpGraph:
    ends = [(source, op) for op, earlier in enumerate(problem.before) for source in earlier]
    number = {pair: at for at, pair in enumerate(ends)}
    pairs = [[number[source, target] for target in targets] for source, _, targets in problem.payloads]
    payloads: list[list[int]] = [[] for _ in ends]
    for payload, own in enumerate(pairs):
        for pair in own:
            payloads[pair].append(payload)
    queues = problem.sends_can_wait or any(link and link.exclusive for row in problem.links for link in row)
    return OpGraph(
        np.array(problem.duration_ns, np.int64).T.copy(),
        *flattened(problem.before),
        *flattened(payloads),
        *flattened(pairs),
        target=ints(target for _, target in ends),
        size_bytes=ints(payload.size_bytes for payload in problem.payloads),
        independent=not queues and all(len(own) == 1 for own in payloads),
        due_ops=ints(problem.due_ns),
        due_ns=np.array(list(problem.due_ns.values()), np.int64).reshape(-1, len(problem.devices)),
        late_ns=problem.late_ns,
    )


def units_of(problem: MappingProblem, graph: OpGraph) -> Units:
    count, of = len(problem.units), ints(problem.unit_of)
    first, second = of[graph.before], of[graph.target]
    joined = np.unique(np.concatenate([first * count + second, second * count + first])[np.tile(first != second, 2)])
    allowed = np.zeros((count, len(problem.devices)), np.int64)
    allowed_at, devices = flattened(problem.allowed)
    allowed[np.repeat(np.arange(count), np.diff(allowed_at)), devices] = 1
    work_ns = np.zeros_like(allowed)
    np.add.at(work_ns, of, graph.duration_ns)
    tied_of, most_bytes = problem.tied_of, NEVER
    if problem.apart:
        rows = tied_of = [list(weights) for weights in tied_of]
        most_bytes = 1 + sum(problem.own_bytes) + sum(size for size, _ in problem.tied)
        for weight, units in enumerate(problem.apart, len(problem.tied)):
            for unit in units:
                rows[unit].append(weight)
    tied_at, weights = flattened(tied_of)
    return Units(
        of=of,
        near_at=np.searchsorted(joined, np.arange(count + 1) * count).astype(np.int64),
        near=joined % count,
        allowed=allowed,
        work_ns=work_ns,
        own_bytes=ints(problem.own_bytes),
        tied_at=tied_at,
        tied=weights,
        tied_bytes=ints([*(size for size, _ in problem.tied), *[0] * len(problem.apart)]),
        again_bytes=ints([*[0] * len(problem.tied), *[min(2 * most_bytes, NEVER // 1024)] * len(problem.apart)]),
        room_bytes=ints(most_bytes if room is None else min(room, most_bytes) for room in problem.memory_bytes),
    )


def nets_of(problem: MappingProblem) -> Nets:
    rule, count = LoadRule(problem), len(problem.devices)
    senders, sizes = ints(source for source, _, _ in rule.flows), ints(size for _, size, _ in rule.flows)
    loaded = any(link and link.exclusive and link.overlap for row in problem.links for link in row)
    load_count = count + count * count * loaded + len(problem.gates)
    return Nets(senders, sizes, *flattened(rule.flows_at), load_count)
