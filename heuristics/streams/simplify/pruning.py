"""Takes a schedule's streams, events and core limits away, one at a time, wherever its time allows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.streams.simplify.timer import Timer
from streamplan.heuristics.streams.solution import STEPS_PER_WORK
from streamplan.heuristics.structure.events import fixed_order_events, reduced_events
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Schedule

OPS_PER_WORK = 300
"""Python derives the events of so many ops in one unit of work."""


def pruned(problem: Problem, schedule: Schedule, limit_ns: int, budget: Budget) -> Schedule:
    """Remove parts until each that is left is needed, or the budget is spent.

    A part is needed if without it an edge is not ordered, an op queues under capacity windows, or the schedule gets
    slower and ends after `limit_ns`. Times say nothing of strict capacity, so under that only streams are joined.
    """
    pruner = _Pruner(problem, schedule, limit_ns, budget)
    while not budget.exhausted:
        before = pruner.schedule
        pruner.join_streams()
        if problem.capacity != "strict":
            pruner.drop_events()
            pruner.drop_limits()
        if pruner.schedule is before:
            break
    return pruner.schedule


class _Pruner:
    def __init__(self, problem: Problem, schedule: Schedule, limit_ns: int, budget: Budget) -> None:
        self.problem, self.limit_ns, self.budget = problem, limit_ns, budget
        self._take(schedule, Timer(problem, schedule))

    def _take(self, schedule: Schedule, timer: Timer) -> None:
        self.schedule, self.timer, self.makespan_ns = schedule, timer, timer.run()

    def _is_good(self, timer: Timer) -> bool:
        makespan_ns = timer.run()
        self.budget.spend((self.problem.size * (2 + timer.streams / 2) + 1000) / STEPS_PER_WORK)
        is_in_time = makespan_ns < NEVER and makespan_ns <= max(self.limit_ns, self.makespan_ns)
        return is_in_time and (self.problem.capacity == "queue" or not timer.queued_ns)

    def _try(self, schedule: Schedule) -> bool:
        self.budget.spend(self.problem.size / OPS_PER_WORK)
        most = self.problem.hardware.max_events
        if (most is not None and len(schedule.events) > most) or not self._is_good(
            timer := Timer(self.problem, schedule)
        ):
            return False
        self._take(schedule, timer)
        return True

    def join_streams(self) -> None:
        """Run the ops of two streams on one, in the order in which they start."""
        while any(self._try(joined) for joined in self._joined()):
            pass

    def _joined(self) -> Iterator[Schedule]:
        problem, schedule = self.problem, self.schedule
        self.timer.run()
        start, busy = self.timer.state.start, np.bincount(schedule.stream, problem.least_ns)
        order = sorted(schedule.order, key=start.tolist().__getitem__)
        labelled = {stream for stream, label in zip(schedule.stream, problem.labels, strict=True) if label != NO_LABEL}
        pairs = sorted(combinations(sorted(set(schedule.stream)), 2), key=lambda pair: busy[pair[0]] + busy[pair[1]])
        for kept, gone in pairs:
            if self.budget.exhausted or busy[kept] + busy[gone] > max(self.limit_ns, self.makespan_ns) + problem.gap_ns:
                return
            if not {kept, gone} <= labelled:
                stream = [kept if own == gone else own for own in schedule.stream]
                if problem.order == "fixed":
                    yield replace(schedule, stream=stream, events=fixed_order_events(problem, stream))
                else:
                    events = reduced_events(problem.before, order, stream, schedule.events)
                    yield Schedule(order, stream, schedule.mode, events)

    def drop_events(self) -> None:
        """Try each event that is no edge. One that is an edge is needed, since no event is implied by others."""
        problem = self.problem
        for event in [(record, wait) for record, wait in self.schedule.events if record not in problem.before[wait]]:
            if self.budget.exhausted:
                return
            schedule = self.schedule
            if event not in schedule.events:
                continue
            with self.timer.without(*event):
                is_promising = self._is_good(self.timer)
            if is_promising:
                self.budget.spend(problem.size / OPS_PER_WORK)
                events = reduced_events(problem.before, schedule.order, schedule.stream, set(schedule.events) - {event})
                if len(events) < len(schedule.events):
                    self._try(replace(schedule, events=events))

    def drop_limits(self) -> None:
        """Give each op its own mode back. All at once come first, as ops that share a pool may go only together."""
        modes, mode = self.problem.modes, self.timer.state.mode
        limited = [op for op in np.flatnonzero(mode).tolist() if modes[op][0].core_limit is None]
        for ops in (limited, *([op] for op in limited)):
            old = mode[ops]
            if old.any() and not self.budget.exhausted:
                mode[ops] = 0
                if self._is_good(self.timer):
                    self._take(replace(self.schedule, mode=mode.tolist()), self.timer)
                else:
                    mode[ops] = old
