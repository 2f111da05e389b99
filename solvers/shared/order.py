"""Partial orders on the ops, and the arcs that a graph and a schedule contribute to them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import TypeVar

from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.topology import invert, lowest_first_order

Pair = tuple[int, int]
Time = TypeVar("Time", int, float)


class PartialOrder:
    """The transitive closure of some arcs, as bit sets. If they have a cycle, only `is_acyclic` means anything."""

    def __init__(self, size: int, arcs: Iterable[Pair]) -> None:
        before: list[list[int]] = [[] for _ in range(size)]
        for first, second in sorted(set(arcs)):
            before[second].append(first)
        self.size, self.topological = size, lowest_first_order(before, invert(before))
        self.is_acyclic = len(self.topological) == size
        self._earlier = [0] * size
        self.covers: list[Pair] = []
        """The transitive reduction: the ordered pairs with no op between them."""
        for op in self.topological:
            for other in before[op]:
                self._earlier[op] |= self._earlier[other]
            self.covers += [(other, op) for other in before[op] if not self.has(other, op)]
            self._earlier[op] |= sum(1 << other for other in before[op])

    @classmethod
    def of_graph(cls, problem: Problem | MappingProblem) -> "PartialOrder":
        return cls(problem.size, edges_of(problem))

    def has(self, first: int, second: int) -> bool:
        """Say whether `first` comes before `second`."""
        return bool(self._earlier[second] >> first & 1)

    def is_unordered(self, one: int, other: int) -> bool:
        return not self.has(one, other) and not self.has(other, one)

    def unordered(self) -> list[Pair]:
        """List the pairs that are ordered neither way, with the lower op first."""
        return [pair for pair in combinations(range(self.size), 2) if self.is_unordered(*pair)]


def edges_of(problem: Problem | MappingProblem) -> list[Pair]:
    return [(other, op) for op, earlier in enumerate(problem.before) for other in earlier]


def stream_arcs(schedule: Schedule) -> Iterator[Pair]:
    """Yield each op with the next one on its stream."""
    last: dict[int, int] = {}
    for op in schedule.order:
        if (stream := schedule.stream[op]) in last:
            yield last[stream], op
        last[stream] = op


def heads_and_tails(problem: MappingProblem, length: Sequence[Time]) -> tuple[list[Time], list[Time]]:
    """Return the longest path that ends where each op starts, and the longest that starts where it ends."""
    head: list[Time] = [0] * problem.size
    tail = head.copy()
    for op in range(problem.size):
        head[op] = max((head[other] + length[other] for other in problem.before[op]), default=0)
    for op in reversed(range(problem.size)):
        tail[op] = max((tail[other] + length[other] for other in problem.after[op]), default=0)
    return head, tail
