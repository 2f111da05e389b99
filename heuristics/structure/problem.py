"""One device's planning problem, in the numbers that planners work with."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from streamplan.models.ge_stages import is_at_stream_pass
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.request import Capacity, Order, Request
from streamplan.models.topology import invert

NO_LABEL = -1


class OpMode(NamedTuple):
    """A duration and a demand with which an op can run. An op that takes no time holds nothing."""

    duration_ns: int
    demand: tuple[int, ...]
    """Units of each of `Problem.pools`."""
    core_limit: Mapping[str, int] | None
    """What a plan writes to choose it; None for the op's own mode."""


@dataclass(frozen=True, eq=False)
class Problem:
    """The ops, precedences, modes and pools of one device.

    Ops are numbered in the graph order, which is topological.
    """

    names: Sequence[str]
    before: Sequence[Sequence[int]]
    modes: Sequence[Sequence[OpMode]]
    """Those that fit the device. Mode 0 is the op's own, if that does."""
    labels: Sequence[int]
    """0, 1, ..., or `NO_LABEL`."""
    pools: Sequence[str]
    """Only those that some op demands."""
    pool_sizes: Sequence[int]
    hardware: Hardware
    capacity: Capacity
    order: Order
    solver: str | None = None
    """The MILP solver that the user named."""
    any_split: bool = False
    """Ops take limits as caps, and have a mode for nearly every number of cores."""
    taskless: frozenset[str] = frozenset()
    """In a graph that GE has compiled: the nodes that launch no task but have a stream, such as a Reshape."""

    @classmethod
    def of(cls, graph: Graph, hardware: Hardware, request: Request, device: int = 0) -> "Problem":
        ops = [graph.ops[at] for at in graph.order]
        number = sorted(range(len(ops)), key=graph.order.__getitem__)
        before: list[list[int]] = [[] for _ in ops]
        for source, target, _, _ in graph.dependencies:
            if source not in graph.streamless:
                before[number[target]].append(number[source])
        resources = hardware.resources_on(device)
        pools, modes = _modes_of(ops, hardware, device, request.core_limits)
        known: dict[object, int] = {}
        return cls(
            names=[op.name for op in ops],
            before=[sorted(set(earlier)) if len(earlier) > 1 else earlier for earlier in before],
            modes=modes,
            labels=[NO_LABEL if op.stream is None else known.setdefault(op.stream, len(known)) for op in ops],
            pools=pools,
            pool_sizes=[resources.get(pool, 0) for pool in pools],
            hardware=hardware,
            capacity=request.capacity,
            order=request.order,
            solver=request.solver,
            any_split=request.core_limits and any(op.limit_rule == "cap" for op in ops),
            taskless=_taskless(graph),
        )

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def hand_over_ns(self) -> int:
        """The least time between an op's end and the start of one that follows it on another stream."""
        return self.hardware.event_latency_ns + self.hardware.event_wait_ns

    @cached_property
    def after(self) -> Sequence[Sequence[int]]:
        return invert(self.before)

    @cached_property
    def label_count(self) -> int:
        return max(self.labels, default=NO_LABEL) + 1

    @cached_property
    def fastest(self) -> Sequence[int]:
        """Each op's quickest mode."""
        return [0 if len(modes) == 1 else _quickest(modes) for modes in self.modes]

    @cached_property
    def least_ns(self) -> Sequence[int]:
        """Each op's duration in its quickest mode."""
        return [modes[at].duration_ns for modes, at in zip(self.modes, self.fastest, strict=True)]

    @cached_property
    def grain_ns(self) -> int:
        """The greatest common divisor of all durations and event costs. Every start and end is a multiple of it."""
        durations = {mode.duration_ns for modes in self.modes for mode in modes}
        return math.gcd(self.hardware.event_latency_ns, self.hardware.event_wait_ns, *durations) or 1

    @cached_property
    def typical_ns(self) -> int:
        """The median duration of the ops that take time."""
        return statistics.median_low([duration for duration in self.least_ns if duration] or [1])

    @cached_property
    def heads_ns(self) -> Sequence[int]:
        """For each op, the longest path that ends where it starts."""
        return _longest_paths(range(self.size), self.before, self.least_ns)

    @cached_property
    def tails_ns(self) -> Sequence[int]:
        """For each op, the longest path that starts where it ends."""
        return _longest_paths(range(self.size)[::-1], self.after, self.least_ns)

    def with_edges(self, order: Sequence[int], pairs: Iterable[tuple[int, int]]) -> "Problem":
        """The problem with these extra edges. Its ops are numbered by `order`, which must keep all edges."""
        number = {op: at for at, op in enumerate(order)}
        before = [{number[other] for other in self.before[op]} for op in order]
        for first, second in pairs:
            before[number[second]].add(number[first])
        return replace(
            self,
            names=[self.names[op] for op in order],
            before=[sorted(earlier) for earlier in before],
            modes=[self.modes[op] for op in order],
            labels=[self.labels[op] for op in order],
        )

    def restricted_to(self, ops: Sequence[int]) -> "Problem":
        """The problem of just these ops, given in ascending order, and the edges between them."""
        number = {op: at for at, op in enumerate(ops)}
        known: dict[int, int] = {}
        labels = [self.labels[op] for op in ops]
        return replace(
            self,
            names=[self.names[op] for op in ops],
            before=[[number[other] for other in self.before[op] if other in number] for op in ops],
            modes=[self.modes[op] for op in ops],
            labels=[label if label == NO_LABEL else known.setdefault(label, len(known)) for label in labels],
        )


def _modes_of(ops: Sequence[Op], hardware: Hardware, device: int, limits: bool) -> tuple[list[str], list[list[OpMode]]]:
    """The pools in demand, and each op's modes. Ops mostly share their demand objects, so each is read once."""
    resources = hardware.resources_on(device)
    given = [op.modes_on(resources)[: None if limits else 1] for op in ops]
    own = [row[0] for row in given]
    if hardware.devices:  # Else every mode fits. If none does, the checker refuses the device before any planner runs.
        given = [[mode for mode in row if not mode[0] or _fits(mode[1], resources)] or row for row in given]
    demands = {id(demand): demand for row in given for duration_ns, demand in row if duration_ns}
    pools = sorted({pool for demand in demands.values() for pool in demand})
    units = {key: tuple([demand.get(pool, 0) for pool in pools]) for key, demand in demands.items()}
    scaled = {ns: hardware.duration_on(device, ns) for ns in {ns for row in given for ns, _ in row}}
    nothing = (0,) * len(pools)
    return pools, [
        [
            OpMode(scaled[mode[0]], units[id(mode[1])] if mode[0] else nothing, None if mode is first else mode[1])
            for mode in row
        ]
        for first, row in zip(own, given, strict=True)
    ]


def _taskless(graph: Graph) -> frozenset[str]:
    """An instant op in a group is part of a fused kernel, so it is no node of its own."""
    if graph.ge_stage is None or not is_at_stream_pass(graph.ge_stage):
        return frozenset()
    with_stream = (op for at, op in enumerate(graph.ops) if at not in graph.streamless)
    return frozenset(op.name for op in with_stream if not op.duration_ns and op.group is None)


def _quickest(modes: Sequence[OpMode]) -> int:
    durations = [mode.duration_ns for mode in modes]
    return durations.index(min(durations))


def _fits(demand: Mapping[str, int], resources: Mapping[str, int]) -> bool:
    return all(units <= resources.get(pool, 0) for pool, units in demand.items())


def _longest_paths(order: range, neighbours: Sequence[Sequence[int]], length: Sequence[int]) -> list[int]:
    paths = [0] * len(length)
    for op in order:
        longest = 0
        for other in neighbours[op]:
            if (path := paths[other] + length[other]) > longest:
                longest = path
        paths[op] = longest
    return paths
