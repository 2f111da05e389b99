"""Keeps the best mapping onto devices found so far, by the makespan or the period that it really has."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from streamplan.heuristics.mapping.loads import LoadRule
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.solvers.shared.transfers import Batches, Traffic


@dataclass(frozen=True, eq=False)
class ScoredMapping:
    mapping: Mapping
    place: Sequence[int]
    """The device of each unit."""
    score: list[int]
    """The makespan; or all loads from the largest down, so that relieving one of two busiest devices is a gain."""
    batches: Batches = ()
    spans_ns: Sequence[tuple[int, int]] = ()
    """Under latency, the start and the end of each op, and then of each of the batches."""

    @property
    def value_ns(self) -> int:
        return self.score[0]


class MappingIncumbent:
    def __init__(self, problem: MappingProblem) -> None:
        self.problem = problem
        self.found: ScoredMapping | None = None

    @property
    def best(self) -> ScoredMapping:
        """The best mapping, for the searches that start from one."""
        assert self.found is not None
        return self.found

    @cached_property
    def load_rule(self) -> LoadRule:
        return LoadRule(self.problem)

    @cached_property
    def traffic(self) -> Traffic:
        return Traffic(self.problem)

    def offer(self, mapping: Mapping, wins_ties: bool = False) -> None:
        """Keep a mapping that fits the problem, if it is better and does not deadlock."""
        scored, best = self._score(mapping), self.found
        if scored and (best is None or scored.score < best.score or (wins_ties and scored.score == best.score)):
            self.found = scored

    def _score(self, mapping: Mapping) -> ScoredMapping | None:
        place = [mapping.device[ops[0]] for ops in self.problem.units]
        if self.problem.request.objective == "throughput":
            return ScoredMapping(mapping, place, sorted(self.load_rule.loads_ns(place).values(), reverse=True))
        batches = self.traffic.batches(mapping)
        if (spans_ns := self.traffic.spans_ns(mapping, batches)) is None:
            return None
        is_late = any(spans_ns[op][1] > due_ns[mapping.device[op]] for op, due_ns in self.problem.due_ns.items())
        value_ns = max(end_ns for _, end_ns in spans_ns) + is_late * self.problem.late_ns
        return ScoredMapping(mapping, place, [value_ns], batches, spans_ns)
