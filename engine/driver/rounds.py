"""Runs one device's planners in rounds, and hands what they find to the scoreboard."""

from dataclasses import replace
from typing import NamedTuple

from streamplan.driver.dealer import Dealer
from streamplan.driver.methods import METHODS, STAGES
from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


class Job(NamedTuple):
    method: str
    cap: int
    start: Schedule | None = None


class Found(NamedTuple):
    entry: Entry
    schedule: Schedule


class Rounds(Dealer[Job]):
    def __init__(self, problem: Problem, board: Scoreboard, budget: Budget, device: int) -> None:
        super().__init__(board, budget)
        self.problem, self.device = problem, device
        self.found: dict[int, Found] = {}
        """For each cap, the best that the jobs with that very cap found."""

    def cell_of(self, job: Job) -> Cell:
        return Cell(1, job.cap)

    def work(self, job: Job, budget: Budget, turn: int) -> None:
        problem, method = self.problem, STAGES.get(job.method) or METHODS[job.method]
        proposal = method.load(job.method, self.board.graph)(problem, job.cap, job.start, budget)
        if proposal.schedule and not method.queues:
            proposal = replace(proposal, schedule=self.within_max_events(proposal.schedule))
        self.accept(proposal, job.method.removesuffix("-hasty"), job.cap, turn)

    def within_max_events(self, schedule: Schedule) -> Schedule | None:
        """The schedule, with its events placed anew if they are too many."""
        most = self.problem.hardware.max_events
        if most is None or len(schedule.events) <= most or self.problem.order != "free":
            return schedule
        from streamplan.heuristics.streams.event_placer import place_events

        spare = self.budget.portion(self.budget.left / 30) if self.timed else Budget(work=0, parent=self.budget)
        return place_events(self.problem, schedule, spare).schedule

    def accept(self, proposal: Proposal, method: str, cap: int, turn: int | None = None) -> None:
        if proposal.bound_ns:
            self.board.claim_bound(Cell(1, cap), proposal.bound_ns)
        if proposal.impossible:
            self.board.claim_impossible(Cell(1, cap), proposal.impossible)
        if proposal.schedule is not None:
            self.offer(proposal.schedule, method, cap, turn)

    def offer(self, schedule: Schedule, method: str, cap: int, turn: int | None = None) -> None:
        entry = self.submit(schedule.to_plan(self.problem, self.device), method, turn)
        if entry:
            self.keep(Found(entry, schedule), cap)

    def keep(self, found: Found, cap: int) -> None:
        with self.lock:
            if cap not in self.found or found.entry.rank < self.found[cap].entry.rank:
                self.found[cap] = found

    def best_within(self, cap: int) -> Found | None:
        within = (found for found in self.found.values() if found.entry.verdict.streams <= cap)
        return min(within, key=lambda found: found.entry.rank, default=None)

    def is_settled(self, cap: int) -> bool:
        return self.board.is_settled(Cell(1, cap))
