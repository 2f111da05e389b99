"""Cuts a chain of units into stages, one a device, by dynamic programming over the last unit of each stage.

A stage's cost counts only what every plan with that stage must pay, so the least value is also a lower bound.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.heuristics.mapping.loads import LoadRule, Resource
from streamplan.heuristics.mapping.problem import MappingProblem

Floats = NDArray[np.float64]


class Split(NamedTuple):
    value_ns: int
    crowding: float
    """The sum of squares of the stages' bytes. Among equal splits the least leaves most room for activations."""
    devices: tuple[int, ...]
    cuts: tuple[int, ...]
    """Stage `k` has the units from `cuts[k]` to before `cuts[k + 1]`."""

    @property
    def place(self) -> list[int]:
        """The device of each unit."""
        spans = zip(self.devices, pairwise(self.cuts), strict=True)
        return [device for device, (first, end) in spans for _ in range(first, end)]


class Span(NamedTuple):
    """The ops of a run from one that waits for the run before, to one that the next run waits for."""

    first: int
    end: int
    received_bytes: int


class Chain:
    """The problem's units in their order, with what each stage of them costs. Each device has one stream."""

    def __init__(self, problem: MappingProblem) -> None:
        self.problem, self.size, self._rule = problem, len(problem.units), LoadRule(problem)
        self._is_serial = problem.request.objective == "latency"
        self._gap_ns = problem.hardware.kernel_gap_ns
        self._spans = _spans(problem)
        self._has_spans = self._spans is not None and len(self._spans) == self.size
        self._bytes = _stage_bytes(problem)
        self._handed: list[list[int]] = [[] for _ in range(self.size + 1)]
        """[unit]: the sizes of the payloads that it gets from the unit before."""
        for source, size, targets in self._rule.flows:
            if source + 1 in targets:
                self._handed[source + 1].append(size)
        if self._is_serial and self._spans and self._has_spans:
            self._handed = [*([span.received_bytes] for span in self._spans), []]
        self._work: dict[int, Floats] = {}
        self._handovers: dict[tuple[int, int], Floats] = {}

    @property
    def proves(self) -> bool:
        """Whether no plan with a split's stages has less than its value."""
        return self._has_spans or not self._is_serial

    def path_bound_ns(self) -> int:
        """Bound the makespan wherever the units go, contiguous or not."""
        sums = [self._sums(device) for device in self.problem.devices]
        least = (min(row[end] - row[first] for row in sums) for first, end, _ in self._spans or ())
        return int(sum(max(0, span_ns - self._gap_ns) for span_ns in least))

    def splits(self, devices: Sequence[int], rooms: Mapping[int, int | None]) -> Iterator[Split]:
        """Yield the best split over the first device, over the first two, and so on, where one fits their rooms."""
        value, crowding = np.full(self.size + 1, np.inf), np.zeros(self.size + 1)
        value[0], every, firsts = 0, np.arange(self.size + 1), []
        for stage, device in enumerate(devices):
            cost = self._stage_ns(devices[stage - 1 : stage], device, devices[stage + 1 : stage + 2])
            if (room := rooms[device]) is not None:
                cost[self._bytes > room] = np.inf
            values = value[:, None] + cost if self._is_serial else np.maximum(value[:, None], cost)
            value = values.min(axis=0)
            crowdings = np.where(values == value, crowding[:, None] + self._bytes**2, np.inf)
            firsts.append(crowdings.argmin(axis=0))
            crowding = crowdings[firsts[-1], every]
            if value[-1] < np.inf:
                cuts = [self.size]
                for first in reversed(firsts):
                    cuts.append(int(first[cuts[-1]]))
                yield Split(int(value[-1]), crowding[-1], tuple(devices[: stage + 1]), tuple(reversed(cuts)))

    def balanced(self, split: Split, rooms: Mapping[int, int | None]) -> Split:
        """Move cuts by one unit while that lowers the full loads, which also count what skips a stage."""

        def loads_ns(one: Split) -> list[int]:
            return sorted(self._rule.loads_ns(one.place).values(), reverse=True)

        def fits(one: Split) -> bool:
            stages = zip(one.devices, pairwise(one.cuts), strict=True)
            return all(
                self._work_ns(device)[span] < np.inf and ((room := rooms[device]) is None or self._bytes[span] <= room)
                for device, span in stages
            )

        while True:
            near = (
                split._replace(cuts=(*split.cuts[:at], split.cuts[at] + step, *split.cuts[at + 1 :]))
                for at in range(1, len(split.devices))
                for step in (-1, 1)
            )
            if (best := min([split, *filter(fits, near)], key=loads_ns)) is split:
                return split
            split = best

    def _stage_ns(self, sender: Sequence[int], device: int, receiver: Sequence[int]) -> Floats:
        """[first unit, end]: the stage's share of the makespan, or its load. It has at most one of each neighbour."""
        cost, route_ns = self._work_ns(device).copy(), np.zeros(self.size + 1)
        for other in sender:
            _, received_ns, route_ns = self._handover_ns(other, device)
            cost += received_ns[:, None]
        if self._is_serial:
            return cost
        for other in receiver:
            cost += self._handover_ns(device, other)[0]
        return np.maximum(cost, route_ns[:, None])

    def _handover_ns(self, sender: int, receiver: int) -> Floats:
        """[0, 1 or 2, unit]: what a cut before it costs the sender, the receiver, and the busiest link or gate."""
        if (sender, receiver) not in self._handovers:
            costs = {sizes: self._cut_ns(sender, receiver, sizes) for sizes in set(map(tuple, self._handed))}
            self._handovers[sender, receiver] = np.array([costs[tuple(sizes)] for sizes in self._handed], float).T
        return self._handovers[sender, receiver]

    def _cut_ns(self, sender: int, receiver: int, sizes: Sequence[int]) -> tuple[float, float, float]:
        ids = self.problem.device_ids
        if (link := self.problem.hardware.link_between(ids[sender], ids[receiver])) is None:
            return 0, np.inf if sizes else 0, 0
        staged_ns = sum(map(link.transfer_ns, sizes)) if self._is_serial or not link.overlap else 0
        loads = Counter[Resource]()
        for resource, load_ns in (load for size in sizes for load in self._rule.passing_ns(sender, receiver, size)):
            loads[resource] += load_ns
        return staged_ns + loads.pop((sender, sender), 0), staged_ns, max(loads.values(), default=0)

    def _sums(self, device: int) -> Floats:
        """[op]: the durations and gaps of the ops before it."""
        return np.cumsum([0, *self.problem.duration_ns[device]], dtype=float)

    def _work_ns(self, device: int) -> Floats:
        """[first unit, end]: the time of the stage's ops. Infinite if it is empty, or may not go on the device."""
        if device not in self._work:
            sums = self._sums(device)
            if self._is_serial and self._spans and self._has_spans:
                begun = sums[[*(span.first for span in self._spans), -1]]
                ended = sums[[0, *(span.end for span in self._spans)]] - self._gap_ns
            else:
                each = np.diff(sums)
                begun = ended = np.cumsum([0, *(each[list(ops)].sum() for ops in self.problem.units)])
            work_ns = np.maximum(0, ended - begun[:, None])
            if not self._is_serial:
                launched = np.cumsum([0, *_launches_ns(self.problem)])
                work_ns = np.maximum(work_ns, launched - launched[:, None])
            barred = np.cumsum([0, *(device not in allowed for allowed in self.problem.allowed)])
            is_open = np.triu(barred[:, None] == barred, 1)
            for lower, higher in (pair for units in self.problem.apart for pair in pairwise(sorted(units))):
                is_open[: lower + 1, higher + 1 :] = False
            self._work[device] = np.where(is_open, work_ns, np.inf)
        return self._work[device]


def _spans(problem: MappingProblem) -> list[Span] | None:
    """Find the span of each run of one unit's ops. None if no path leads through all runs."""
    runs = [list(ops) for _, ops in groupby(range(problem.size), problem.unit_of.__getitem__)]
    spans, first, received = [], 0, 0
    for run, following in pairwise(runs):
        handed = [
            (op, -target, size)
            for op in run
            if op >= first and not problem.ops[op].streamless
            for _, size, targets in problem.outputs[op]
            for target in targets
            if following[0] <= target <= following[-1]
        ]
        if not handed:
            return None
        last, reader, size = max(handed)
        spans.append(Span(first, last + 1, received))
        first, received = -reader, size
    return [*spans, Span(first, problem.size, received)]


def _launches_ns(problem: MappingProblem) -> list[int]:
    """[unit]: what the host takes to launch its ops. No stage goes faster than its host."""
    hardware = problem.hardware
    each = [hardware.launch_ns * bool(op.duration_ns) if op.launch_ns is None else op.launch_ns for op in problem.ops]
    return [0 if hardware.captured else sum(each[op] for op in unit) for unit in problem.units]


def _stage_bytes(problem: MappingProblem) -> Floats:
    """[first unit, end]: the stage's weights and state, with a tied weight once."""
    own, shared = np.array([0, *problem.own_bytes], float), dict[tuple[int, ...], int]()
    for size, units in problem.tied:
        if len(units) == 1:
            own[units[0] + 1] += size
        else:
            shared[tuple(units)] = shared.get(tuple(units), 0) + size
    sums = np.cumsum(own)
    held: Floats = sums - sums[:, None]
    for users, size in shared.items():
        seen = np.searchsorted(users, np.arange(len(own)))
        held += float(size) * (seen > seen[:, None])
    return held
