"""The payloads that ops write and read, and how much memory an order of the ops needs for them."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from streamplan.heuristics.structure.problem import Problem
from streamplan.models.graph import Graph


class Payload(NamedTuple):
    """Data that one op writes and its targets read. It moves once to each other device that has one of them."""

    source: int
    size_bytes: int
    targets: tuple[int, ...]


class Activations:
    """The payloads of a problem's ops. One lives from the start of its source to the end of its last target."""

    def __init__(self, problem: Problem, graph: Graph) -> None:
        self.problem = problem
        number = {graph.index[name]: op for op, name in enumerate(problem.names)}
        found: dict[Hashable, tuple[int, int, set[int]]] = {}
        for source, target, payload, size in graph.dependencies:
            if size and source not in graph.streamless:
                found.setdefault(payload, (number[source], size, set()))[2].add(number[target])
        self.payloads = [Payload(source, size, tuple(sorted(ends))) for source, size, ends in found.values()]
        self.written_bytes = [0] * problem.size
        self.inputs: list[list[int]] = [[] for _ in problem.names]
        """For each op, the payloads that it reads."""
        for payload, (source, size, targets) in enumerate(self.payloads):
            self.written_bytes[source] += size
            for target in targets:
                self.inputs[target].append(payload)

    @cached_property
    def own_bytes(self) -> Sequence[int]:
        """For each op, the bytes of its inputs and outputs, which are live whenever it runs; 0 if it takes no time."""
        return [
            written + sum(self.payloads[payload].size_bytes for payload in inputs) if duration_ns else 0
            for written, inputs, duration_ns in zip(self.written_bytes, self.inputs, self.problem.least_ns, strict=True)
        ]

    def levels(self, order: Sequence[int]) -> list[int]:
        """The live bytes at each position, if the ops run one at a time in this order."""
        position = {op: at for at, op in enumerate(order)}
        changes = [*(self.written_bytes[op] for op in order), 0]
        for _, size, targets in self.payloads:
            changes[max(position[target] for target in targets) + 1] -= size
        return list(accumulate(changes[:-1]))

    def peak_bytes(self, order: Sequence[int]) -> int:
        """The highest of the `levels` at which an op takes time."""
        durations = self.problem.least_ns
        return max((level for op, level in zip(order, self.levels(order), strict=True) if durations[op]), default=0)
