"""Keeps the best valid schedule found so far. A solver's solution counts only once it has been timed here."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.repair import repaired
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.deadlines import keeps_constraints
from streamplan.heuristics.structure.events import fixed_order_events, reduced_events
from streamplan.heuristics.structure.problem import NO_LABEL, NO_OP, OpMode, Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.shared.forbidden_sets import unordered_forbidden_sets
from streamplan.solvers.shared.order import Pair, PartialOrder, edges_of, stream_arcs

TIMED_OPS_PER_WORK, CHECKED_OPS_PER_WORK = 300, 100
REPAIR_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class TimedSchedule:
    """A schedule with the times that the execution rules give it."""

    problem: Problem
    schedule: Schedule
    start_ns: list[int]
    makespan_ns: int
    queued_ns: int

    @property
    def score(self) -> tuple[int, int, int]:
        """(makespan in ns, streams, events). Lower is better."""
        return self.makespan_ns, self.schedule.stream_count, len(self.schedule.events)

    @cached_property
    def keeps_constraints(self) -> bool:
        return not self.problem.constraints or keeps_constraints(self.problem, self.schedule, self.start_ns)

    @cached_property
    def modes(self) -> list[OpMode]:
        return [modes[mode] for modes, mode in zip(self.problem.modes, self.schedule.mode, strict=True)]

    @cached_property
    def end_ns(self) -> list[int]:
        return [start + mode.duration_ns for start, mode in zip(self.start_ns, self.modes, strict=True)]

    @cached_property
    def freed_ns(self) -> list[int]:
        """[op]: when it frees its cores, which is a gap before its end."""
        return [max(start, end - self.problem.gap_ns) for start, end in zip(self.start_ns, self.end_ns, strict=True)]

    @cached_property
    def order(self) -> PartialOrder:
        """What its streams and events put in order."""
        return _order_of(self.schedule)

    @cached_property
    def arrivals(self) -> list[list[tuple[int, int]]]:
        """[op]: (time in ns, other op) for the op before it on its stream, and for each op that it waits for.

        For its launch, the other op is itself.
        """
        arrivals: list[list[tuple[int, int]]] = [[] for _ in self.start_ns]
        latency_ns = self.problem.hardware.event_latency_ns
        for arcs, lag_ns in ((stream_arcs(self.schedule), 0), (self.schedule.events, latency_ns)):
            for first, second in arcs:
                arrivals[second].append((self.end_ns[first] + lag_ns, first))
        for op, (awaited, lag_ns) in enumerate(self.problem.launches):
            arrivals[op].append((lag_ns + (0 if awaited == NO_OP else self.end_ns[awaited]), op))
        return arrivals

    @cached_property
    def ready_ns(self) -> list[int]:
        """[op]: its last arrival, plus the cost of its waits."""
        ready_ns = [max(arrivals, default=(0, 0))[0] for arrivals in self.arrivals]
        for _, wait in self.schedule.events:
            ready_ns[wait] += self.problem.hardware.event_wait_ns
        return ready_ns

    def ends_before(self, first: int, second: int) -> bool:
        """Say whether one kernel has ended when the other starts. It is a partial order, even on instant ops."""
        if self.start_ns[first] == self.end_ns[second] == self.start_ns[second] == self.end_ns[first]:
            return self.order.topological.index(first) < self.order.topological.index(second)
        return self.freed_ns[first] <= self.start_ns[second]

    def ties(self) -> list[Pair]:
        """List the pairs of ops that need cores and are ready at once, of which one queues. Stream numbers decide."""
        together = defaultdict(list)
        for op in self.schedule.order if self.queued_ns else ():
            if any(self.modes[op].demand):
                together[self.ready_ns[op]].append(op)
        return [
            (one, other)
            for ready_ns, ops in together.items()
            for one, other in combinations(ops, 2)
            if max(self.start_ns[one], self.start_ns[other]) > ready_ns
        ]


class Incumbent:
    """The best schedule offered so far. It never exceeds `max_events`, so its makespan is always a safe horizon.

    An offer returns the schedule with its times if it keeps the execution rules, whether or not it is the best. One
    that breaks a user's constraint is never the best.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.best: TimedSchedule | None = None

    @property
    def schedule(self) -> Schedule | None:
        return self.best.schedule if self.best else None

    def meets(self, bound_ns: int) -> bool:
        return self.best is not None and self.best.makespan_ns <= bound_ns

    def offer(self, schedule: Schedule, budget: Budget) -> TimedSchedule | None:
        """Offer a schedule that is known to keep the labels and to order every edge and forbidden set that it must."""
        budget.spend(0.1 + self.problem.size / TIMED_OPS_PER_WORK)
        return self._keep_if_better(schedule, wins_ties=False)

    def check_and_offer(self, schedule: Schedule, budget: Budget, wins_ties: bool = False) -> TimedSchedule | None:
        """Offer a schedule that may break any rule."""
        problem = self.problem
        budget.spend(0.1 + problem.size / CHECKED_OPS_PER_WORK)
        order = _order_of(schedule)
        orders_edges = order.is_acyclic and all(order.has(*edge) for edge in edges_of(problem))
        if orders_edges and keeps_labels(problem, schedule) and self._orders_forbidden_sets(schedule):
            return self._keep_if_better(schedule, wins_ties)
        return None

    def complete_and_offer(self, schedule: Schedule, budget: Budget) -> None:
        """Offer a schedule whose events may be anything: add those that its edges need, and drop the implied ones."""
        problem, position = self.problem, {op: at for at, op in enumerate(schedule.order)}
        if problem.order == "fixed":
            events = fixed_order_events(problem, schedule.stream)
            self.offer(replace(schedule, order=range(problem.size), events=events), budget)
            return
        forward = [(record, wait) for record, wait in schedule.events if position[record] < position[wait]]
        schedule = replace(schedule, events=reduced_events(problem.before, schedule.order, schedule.stream, forward))
        if self._orders_forbidden_sets(schedule):
            self.offer(schedule, budget)

    def search_if_none(self, cap: int, budget: Budget) -> None:
        """If the user's constraints have refused every schedule so far, search briefly for one that keeps them."""
        if self.best is None and self.problem.constraints:
            portion = budget.part(REPAIR_SHARE)
            if schedule := repaired(self.problem, cap, None, portion):
                self.offer(schedule, budget)
            budget.refund(portion)

    def offer_every_numbering(self, schedule: Schedule, budget: Budget) -> bool:
        """Offer each numbering of the streams that settles a tie differently. Return False if the budget ends first.

        Numberings that settle a run's ties alike repeat that run. Each of the others has a first tie that it settles
        the other way, which splits them into disjoint cases.
        """
        cases: list[list[Pair]] = [[]]
        while cases:
            settled = cases.pop()
            sorter = TopologicalSorter[int](dict.fromkeys(sorted(set(schedule.stream)), ()))
            for winner, loser in settled:
                sorter.add(loser, winner)
            try:
                number = {stream: at for at, stream in enumerate(sorter.static_order())}
            except CycleError:
                continue
            timed = self.offer(replace(schedule, stream=[number[own] for own in schedule.stream]), budget)
            for pair in sorted({(schedule.stream[a], schedule.stream[b]) for a, b in timed.ties()}) if timed else ():
                winner, loser = sorted(pair, key=number.__getitem__)
                if (winner, loser) not in settled:
                    cases.append([*settled, (loser, winner)])
                    settled = [*settled, (winner, loser)]
            if cases and budget.exhausted:
                return False
        return True

    def _orders_forbidden_sets(self, schedule: Schedule) -> bool:
        return self.problem.capacity != "strict" or not any(unordered_forbidden_sets(self.problem, schedule))

    def _keep_if_better(self, schedule: Schedule, wins_ties: bool) -> TimedSchedule | None:
        problem, max_events = self.problem, self.problem.hardware.max_events
        if max_events is not None and len(schedule.events) > max_events:
            return None
        times = times_of(problem, schedule, may_share=False)
        if times is None or (times.queued_ns and problem.capacity != "queue"):
            return None
        timed = TimedSchedule(problem, schedule, times.start_ns, times.makespan_ns, times.queued_ns)
        wins = self.best is None or timed.score < self.best.score or (wins_ties and timed.score == self.best.score)
        if wins and timed.keeps_constraints:
            self.best = timed
        return timed


def keeps_labels(problem: Problem, schedule: Schedule) -> bool:
    """Say whether the ops of each label share one stream, which no other label has."""
    labelled = {(label, own) for label, own in zip(problem.labels, schedule.stream, strict=True) if label != NO_LABEL}
    return len(labelled) == len({own for _, own in labelled}) == problem.label_count


def _order_of(schedule: Schedule) -> PartialOrder:
    return PartialOrder(len(schedule.stream), [*stream_arcs(schedule), *schedule.events])
