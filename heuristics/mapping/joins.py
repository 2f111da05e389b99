"""Bounds the latency by the longest path, on which an op's inputs either share its device or cross a link to it.

A sharded graph has no cut ops, and so no spine. Its collectives are such joins.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.hardware import Link


class _Input(NamedTuple):
    start_ns: int
    end_ns: int
    size_bytes: int
    held_ns: dict[str, float]
    """By pool: its duration, times its share of that pool."""


def joins_bound_ns(problem: MappingProblem) -> int:
    """Bound the makespan on any of the problem's devices, with any streams."""
    hardware, ids = problem.hardware, problem.device_ids
    fastest = max(ids, key=hardware.speed_of)
    links = [link for row in problem.links for link in row if link and link.bandwidth_gb_s]
    best = Link(
        max((link.bandwidth_gb_s or 0 for link in links), default=1), min((link.fixed_ns for link in links), default=0)
    )
    lag_ns, intake_gb_s = min(hardware.kernel_gap_ns, best.fixed_ns), _intake_gb_s(problem)  # A transfer skips the gap.
    units = Counter[str]()
    for device in ids:
        units |= Counter(hardware.resources_on(device))
    sizes = Counter[tuple[int, int]]()
    for source, size, targets in problem.payloads:
        for target in targets:
            sizes[source, target] += size
    done: list[_Input] = []
    for at, op in enumerate(problem.ops):
        inputs = [done[other]._replace(size_bytes=sizes[other, at]) for other in problem.before[at]]
        start_ns = max((one.end_ns + lag_ns * (one.end_ns > one.start_ns) for one in inputs), default=0)
        if len(sending := [one for one in inputs if one.size_bytes]) > 1:
            start_ns = max(start_ns, _joined_ns(sending, best, intake_gb_s))
        modes = op.modes_on({})[: None if problem.request.core_limits else 1]
        timed = [(hardware.duration_on(fastest, duration_ns), demand) for duration_ns, demand in modes]
        pools = (pool for pool in modes[0][1] if units[pool])
        held = {pool: min(ns * min(1, demand.get(pool, 0) / units[pool]) for ns, demand in timed) for pool in pools}
        done.append(_Input(start_ns, start_ns + min(ns for ns, _ in timed), 0, held))
    return max((one.end_ns for one in done), default=0)


def _joined_ns(inputs: Sequence[_Input], link: Link, intake_gb_s: float) -> int:
    """Try each number of inputs on the reader's device. They share its pools, and the others its way in."""
    start_ns, end_ns = min(one.start_ns for one in inputs), min(one.end_ns for one in inputs)
    held = [
        list(accumulate(sorted(one.held_ns.get(pool, 0) for one in inputs), initial=0))
        for pool in {pool for one in inputs for pool in one.held_ns}
    ]
    arrivals = [0, *sorted(one.end_ns + link.transfer_ns(one.size_bytes) for one in inputs)]
    received = list(accumulate(sorted(one.size_bytes for one in inputs), initial=0))
    options = (
        max(
            start_ns + max((own[len(inputs) - remote] for own in held), default=0),
            end_ns + received[remote] / intake_gb_s,
            arrivals[remote],
        )
        for remote in range(len(inputs) + 1)
    )
    return int(min(options))


def _intake_gb_s(problem: MappingProblem) -> float:
    """Return the most that any device can receive from all others together, as far as channels limit it."""
    most = 0.0
    for receiver in problem.devices:
        gates = set[int]()
        for sender in problem.devices:
            if sender != receiver and problem.links[sender][receiver]:
                inward = [gate for gate in problem.routes[sender][receiver] if problem.gates[gate].direction == "into"]
                if not inward:
                    return math.inf
                gates.add(min(inward, key=lambda gate: problem.gates[gate].bandwidth_gb_s))
        most = max(most, sum(problem.gates[gate].bandwidth_gb_s for gate in gates))
    return most or math.inf
