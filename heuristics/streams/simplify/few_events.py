"""Searches for the schedule with the fewest events that ends within a limit, on the streams that a given one has.

Each distinct piece of the graph is annealed for its time plus a price on each event. The price rises while the
pieces' favourite schedules together end in time, and falls when they do not. At the end the slack is shared out
between the pieces' copies, by the events that it spares.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from streamplan.heuristics.bounds.pieces import Piece, join, pieces_of, split
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.streams.simplify.passes import Passes
from streamplan.heuristics.streams.simplify.timer import Timer
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule, one_stream

MIN_ROUNDS, MAX_ROUNDS = 6, 40
WORK_PER_OP = 1.0
"""A budget is spent in more rounds once each has this much."""
FIRST_PRICE = 0.1
"""As a share of the median duration and a hand-over."""
FIRST_STEP, LAST_STEP = 2.0, 1.2
"""The factor by which the price changes. It shrinks at each turn."""
WORK_PER_PAIR = 0.01
"""A small piece gets at most this much in a round, for each pair of its ops."""


class Option(NamedTuple):
    makespan_ns: int
    limits: int
    schedule: Schedule

    @property
    def events(self) -> int:
        return len(self.schedule.events)


class _Options:
    """The fastest schedule met for each number of events, of one piece."""

    def __init__(self, problem: Problem, copies: int, starts: Sequence[Schedule], streams: int, seed: int) -> None:
        self.problem, self.copies, self.passes = problem, copies, Passes(problem, streams, seed)
        self._by_events: dict[int, Option] = {}
        for schedule in (*starts, *[one_stream(problem)] * (problem.label_count <= 1)):
            self.add(schedule)

    def add(self, schedule: Schedule) -> None:
        timer = Timer(self.problem, schedule)
        option = Option(timer.run(), sum(map(bool, schedule.mode)), schedule)
        is_valid = option.makespan_ns < NEVER and (self.problem.capacity == "queue" or not timer.queued_ns)
        if is_valid and option[:2] <= self._by_events.get(option.events, option)[:2]:
            self._by_events[option.events] = option

    def front(self) -> list[Option]:
        """Those that have fewer events than every faster one, the fastest first."""
        front: list[Option] = []
        for option in sorted(self._by_events.values(), key=lambda one: (one.makespan_ns, one.events)):
            if not front or option.events < front[-1].events:
                front.append(option)
        return front

    def favourite(self, price_ns: float) -> Option:
        return min(self.front(), key=lambda one: one.makespan_ns + price_ns * one.events)


class FewEvents:
    def __init__(self, problem: Problem, start: Schedule, seed: int) -> None:
        self.problem, self.pieces, streams = problem, pieces_of(problem), start.stream_count
        self.options = [
            _Options(piece.problem, len(piece.begins), _with_events(piece, copies, start), streams, seed)
            for piece, copies in zip(self.pieces, split(self.pieces, start), strict=True)
        ] or [_Options(problem, 1, [start], streams, seed)]
        fastest = [own.front()[0] for own in self.options]
        whole = self._joined([{0: own.copies} for own in self.options])
        self._fixed_ns = Timer(problem, whole).run() - self._total_ns(fastest)
        """The part of the makespan that is in no piece."""

    def _total_ns(self, chosen: Sequence[Option]) -> int:
        return sum(option.makespan_ns * own.copies for option, own in zip(chosen, self.options, strict=True))

    def improve(self, limit_ns: int, budget: Budget) -> None:
        price_ns = FIRST_PRICE * (self.problem.typical_ns + self.problem.hand_over_ns)
        factor, was_in_time = FIRST_STEP, None
        sizes = [own.problem.size for own in self.options]
        enough = sum(min(WORK_PER_OP * size, WORK_PER_PAIR * size**2) for size in sizes)
        for left in range(max(MIN_ROUNDS, min(MAX_ROUNDS, int(budget.left / enough))), 0, -1):
            self._round(price_ns, budget, budget.left / left)
            favourites = [own.favourite(price_ns) for own in self.options]
            is_in_time = self._fixed_ns + self._total_ns(favourites) <= limit_ns
            if was_in_time not in (None, is_in_time):
                factor = max(LAST_STEP, factor**0.5)
            price_ns, was_in_time = price_ns * factor if is_in_time else price_ns / factor, is_in_time

    def _round(self, price_ns: float, budget: Budget, work: float) -> None:
        """Make a pass over each piece that has events. The work is shared by their sizes, events and copies."""
        weights = [(own.front()[0].events * own.copies * own.problem.size) ** 0.5 for own in self.options]
        left = sum(weights)
        until = budget.left - work
        for own, weight in sorted(zip(self.options, weights, strict=True), key=lambda pair: pair[0].problem.size):
            if weight and not budget.exhausted:
                share = min(max(0, budget.left - until) * weight / left, WORK_PER_PAIR * own.problem.size**2)
                start = own.favourite(price_ns)
                start = start if start.events else own.front()[max(0, len(own.front()) - 2)]
                portion = budget.portion(share)
                own.add(own.passes.improved(start.schedule, price_ns, portion))
                budget.refund(portion)
                left = max(left - weight, 1e-9)

    def within(self, limit_ns: int) -> Schedule:
        """Start from the fastest schedules, and change those of the copies where time spares the most events."""
        fronts = [own.front() for own in self.options]
        counts = [{0: own.copies} for own in self.options]
        slack_ns = limit_ns - self._fixed_ns - self._total_ns([front[0] for front in fronts])
        while changes := [
            ((front[old].events - front[new].events) / cost_ns, cost_ns, at, old, new)
            for at, front in enumerate(fronts)
            for old in counts[at]
            for new in range(old + 1, len(front))
            if counts[at][old] and (cost_ns := front[new].makespan_ns - front[old].makespan_ns) <= slack_ns
        ]:
            _, cost_ns, at, old, new = max(changes)
            copies = min(counts[at][old], slack_ns // cost_ns)
            counts[at][old] -= copies
            counts[at][new] = counts[at].get(new, 0) + copies
            slack_ns -= copies * cost_ns
        return self._joined(counts)

    def _joined(self, counts: Sequence[dict[int, int]]) -> Schedule:
        """Join the pieces, given for each how many of its copies take each schedule of its front."""
        chosen = [
            (at, own.front()[option].schedule, count)
            for at, own in enumerate(self.options)
            for option, count in counts[at].items()
            if count
        ]
        if not self.pieces:
            return chosen[0][1]
        begins = [iter(piece.begins) for piece in self.pieces]
        parts = [replace(self.pieces[at], begins=[next(begins[at]) for _ in range(count)]) for at, _, count in chosen]
        return join(self.problem, parts, [schedule for _, schedule, _ in chosen])


def _with_events(piece: Piece, copies: Sequence[Schedule], whole: Schedule) -> list[Schedule]:
    """Give the schedules that `split` cut out of a whole one their events."""
    schedules = []
    for begin, copy in zip(piece.begins, copies, strict=False):
        ops = range(begin, begin + piece.problem.size)
        events = [(record - begin, wait - begin) for record, wait in whole.events if record in ops and wait in ops]
        schedules.append(replace(copy, events=events))
    return schedules
