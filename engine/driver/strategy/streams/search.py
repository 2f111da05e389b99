"""Makes the jobs that plan one device's streams, and remembers the best schedule at each cap."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from streamplan.driver.execution.runner import CheckTimer, Job, Search
from streamplan.driver.methods import METHODS, STAGES
from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
from streamplan.driver.strategy import shares
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule
from streamplan.heuristics.structure.stream_groups import fewest_streams

_REPAIRED = ("greedy", "dp", "search", "search-large", "lns", "cpsat-pieces")
"""A plan of these that breaks a constraint is searched on. Inside `auto`, the search does that for the direct ones."""


class Found(NamedTuple):
    entry: Entry
    schedule: Schedule


class StreamSearch(Search):
    def __init__(self, problem: Problem, board: Scoreboard, device: int, checks: CheckTimer | None = None) -> None:
        super().__init__(board, checks)
        self.problem, self.device = problem, device
        self.found: dict[int, Found] = {}
        """For each cap, the best that the jobs with that very cap found."""

    def job(self, method: str, cap: int, start: Schedule | None = None) -> Job:
        return Job(method, Cell(1, cap), partial(self._plan, method, cap, start))

    def job_from_best(self, method: str, cap: int) -> Job:
        found = self.best_within(cap)
        return self.job(method, cap, found.schedule if found else None)

    def _plan(self, name: str, cap: int, start: Schedule | None, budget: Budget, turn: int | None) -> None:
        method, shown = STAGES.get(name) or METHODS[name], name.removesuffix("-large")
        may_repair = bool(self.problem.constraints) and name in _REPAIRED
        may_repair &= method.kind != "direct" or name == self.board.request.method or name in STAGES
        is_off = self.problem.hardware.scaled_slowdown or self.problem.shared_pools or name == "lns"
        own = budget.part(shares.BEFORE_REPAIR) if may_repair and is_off and method.kind != "direct" else budget
        proposal = method.load(name, self.board.graph)(self.problem, cap, start, own)
        if proposal.schedule and not method.queues:
            proposal = replace(proposal, schedule=self.within_max_events(proposal.schedule, budget.parent or budget))
        is_refused = not self.accept(proposal, shown, cap, turn)
        if may_repair and is_refused and proposal.schedule and not budget.exhausted:
            from streamplan.heuristics.streams.repair import repaired

            self.accept(Proposal(repaired(self.problem, cap, proposal.schedule, budget)), shown, cap, turn)
        if proposal.schedule and not method.queues and not self.problem.is_exact and self.problem.order == "free":
            self.offer(_adapted(self.problem, proposal.schedule, budget), shown, cap, turn)

    def within_max_events(self, schedule: Schedule, budget: Budget) -> Schedule | None:
        """The schedule, with its events placed anew if they are too many."""
        most = self.problem.hardware.max_events
        if most is None or len(schedule.events) <= most or self.problem.order != "free":
            return schedule
        from streamplan.heuristics.streams.event_placer import place_events

        spare = budget.part(shares.EVENT_REPAIR) if budget.is_timed else Budget(work=0, parent=budget)
        return place_events(self.problem, schedule, spare).schedule

    def accept(self, proposal: Proposal, method: str, cap: int, turn: int | None = None) -> bool:
        """Hand a planner's bound, proof of impossibility and schedule to the scoreboard. Say if it took a plan."""
        if proposal.bound_ns:
            self.board.claim_bound(Cell(1, cap), proposal.bound_ns)
        if proposal.impossible:
            self.board.claim_impossible(Cell(1, cap), proposal.impossible)
        return proposal.schedule is not None and self.offer(proposal.schedule, method, cap, turn)

    def offer(self, schedule: Schedule, method: str, cap: int, turn: int | None = None) -> bool:
        if entry := self.submit(schedule.to_plan(self.problem, self.device), method, turn):
            self.keep(Found(entry, schedule), cap)
        return entry is not None

    def keep(self, found: Found, cap: int) -> None:
        with self.lock:
            if cap not in self.found or found.entry.rank < self.found[cap].entry.rank:
                self.found[cap] = found

    def best_within(self, cap: int) -> Found | None:
        within = (found for found in self.found.values() if found.entry.verdict.streams <= cap)
        return min(within, key=lambda found: found.entry.rank, default=None)

    def is_settled(self, cap: int) -> bool:
        return self.board.is_settled(Cell(1, cap))

    def open_caps(self, asked: Sequence[int]) -> list[int]:
        """The caps to plan for: the largest, then powers of two. Where streams cost time, fewer may be best."""
        problem = self.problem
        fewest, most = fewest_streams(problem), min(asked[-1], max(1, problem.size))
        sample = asked if len(asked) <= 16 else [*asked[:8], *asked[8 :: len(asked) // 8], most]
        wanted = {min(cap, most) for cap in sample}
        if problem.hand_over_ns or problem.hardware.stream_overhead_ns or problem.hardware.max_events is not None:
            wanted.update((fewest, *range(2, 9), 12, 16, 24, 32))
        if min(problem.labels, default=-1) >= 0:
            wanted = {fewest}
        caps = [cap for cap in wanted if fewest <= cap <= most and not self.is_settled(cap)]
        return sorted(caps, key=lambda cap: (cap != most, -(cap & -cap), -cap))


def _adapted(problem: Problem, schedule: Schedule, budget: Budget) -> Schedule:
    """The same streams, with events that do not rest on the planner's times, for where those are not exact.

    Ops that may share cores need not be held back. Others are kept apart whatever their times.
    """
    if problem.capacity == "queue":
        return with_data_events(problem, schedule.order, schedule.stream, schedule.mode)
    from streamplan.heuristics.streams.solution import StreamSolution

    solution = StreamSolution(replace(problem, capacity="strict"), schedule.stream_count, budget)
    solution.adopt(schedule)
    return solution.schedule()
