"""The signatures of stream planners and event placers, and the schedule that they return."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import NO_OP, Launch, Problem
from streamplan.models.plan import Event, Plan, Stream


@dataclass(frozen=True, eq=False)
class Schedule:
    """One device's part of a plan, over a `Problem`'s op numbers."""

    order: Sequence[int]
    """All ops, each after its predecessors and the ops that it waits for. Every stream keeps this order."""
    stream: Sequence[int]
    mode: Sequence[int]
    events: Sequence[tuple[int, int]]
    """(record, wait) pairs."""

    @property
    def stream_count(self) -> int:
        return max(1, len(set(self.stream)))

    def to_plan(self, problem: Problem, device: int = 0) -> Plan:
        """Name the ops to make a plan. Streams are listed by number, which settles ties between ops that queue."""
        names = problem.names
        streams: dict[int, list[str]] = {number: [] for number in sorted(set(self.stream))}
        for op in self.order:
            streams[self.stream[op]].append(names[op])
        limits = ((names[op], problem.modes[op][mode].core_limit) for op, mode in enumerate(self.mode))
        return Plan(
            streams=tuple(Stream(tuple(ops), device) for ops in streams.values()),
            events=tuple(Event(names[record], names[wait]) for record, wait in self.events),
            core_limits={name: limit for name, limit in limits if limit is not None},
        )


@dataclass(frozen=True, slots=True)
class Proposal:
    """A planner's answer for one cap on streams. The schedule counts only once it is checked and simulated."""

    schedule: Schedule | None = None
    bound_ns: int = 0
    """No plan within the cap is faster."""
    impossible: str | None = None
    """If it is proved that no plan within the cap exists: the constraints that clash."""


Planner = Callable[[Problem, int, Schedule | None, Budget], Proposal]
"""(problem, cap on streams, a schedule within that cap to start from, budget)."""

EventPlacer = Callable[[Problem, Schedule, Budget], Proposal]
"""Keeps a schedule's streams, the order on each and its modes, and chooses its events: least makespan, then fewest.

The given events are at most a hint. The proposal's bound and impossibility speak only of plans with those streams.
"""


def one_stream(problem: Problem) -> Schedule:
    """Every op in the graph order and its quickest mode. Where it can, a kernel goes last, which saves its gap."""
    order: Sequence[int] = range(problem.size)
    if problem.last_gap_ns and problem.order == "free" and not problem.launches:
        last = max(op for op in order if problem.least_ns[op] and not problem.after[op])
        order = [*order[:last], *order[last + 1 :], last]
    return Schedule(order, [0] * problem.size, problem.fastest, ())


def one_stream_ns(problem: Problem) -> int:
    """The value of `one_stream`."""
    least, order = problem.least_ns, one_stream(problem).order
    end_ns, now_ns = {NO_OP: 0}, 0
    for op in order:
        awaited, lag_ns = problem.launches[op] if problem.launches else Launch()
        end_ns[op] = now_ns = max(now_ns, end_ns[awaited] + lag_ns) + least[op]
    return now_ns - problem.spared_gap_ns * any(least[op] for op in order[-1:])
