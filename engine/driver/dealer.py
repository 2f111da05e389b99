"""Deals a budget out to jobs, in rounds, and runs them on the workers."""

import math
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, Protocol, TypeVar

from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
from streamplan.driver.threads import run_all
from streamplan.driver.watch import running
from streamplan.heuristics.budget import Budget
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan


class _Named(Protocol):
    @property
    def method(self) -> str: ...


Job = TypeVar("Job", bound=_Named)


class Dealer(ABC, Generic[Job]):
    """Under a work limit, no job's input depends on how its round is spread over threads, so results repeat."""

    def __init__(self, board: Scoreboard, budget: Budget) -> None:
        self.board, self.budget = board, budget
        self.check_ms = 0.0
        """What checking one plan takes of the budget."""
        self.timed = budget.work is None
        self.lanes = budget.workers if self.timed else 2
        self.lock = threading.Lock()
        self._jobs_dealt = 0
        self._running: list[tuple[Cell, Budget]] = []

    @abstractmethod
    def cell_of(self, job: Job) -> Cell:
        """The row that the job works on. Once that is settled, the job has nothing to add."""

    @abstractmethod
    def work(self, job: Job, budget: Budget, turn: int) -> None: ...

    def run(self, jobs: Sequence[Job], share: float, budget: Budget | None = None) -> None:
        """Split that share of what is left of the budget, by default the dealer's own, evenly over the jobs."""
        if jobs:
            run_all(self._tasks(jobs, share, budget or self.budget), min(len(jobs), self.budget.workers))

    def affordable(self, share: float) -> int:
        """How many plans can be checked in that share of what is left."""
        return int(self.budget.left * share / self.check_ms) if self.check_ms else sys.maxsize

    def affords(self, checks: int) -> bool:
        return not self.budget.exhausted and self.affordable(1) >= checks

    def submit(self, plan: Plan, method: str, turn: int | None = None, graph: Graph | None = None) -> Entry | None:
        began = time.thread_time()
        entry = self.board.offer(plan, method, self.board.next_turn() if turn is None else turn, graph)
        if self.timed:
            self.check_ms = (time.thread_time() - began) * 1000
        return entry

    def _tasks(self, jobs: Sequence[Job], share: float, budget: Budget) -> Iterator[Callable[[], None]]:
        at_once = min(len(jobs), budget.workers) if self.timed else 1
        floor = budget.left * (1 - share)
        cells = list(map(self.cell_of, jobs))
        targets = list(map(self.board.bound_ns, cells))
        for at, (job, cell, target_ns) in enumerate(zip(jobs, cells, targets, strict=True)):
            # Checks hold the GIL, so those of jobs that end together come one after another.
            checks_ms = self.check_ms * at_once
            if self._jobs_dealt and (self.budget.left <= checks_ms or (self.timed and self.board.is_settled(cell))):
                continue
            portion = budget.portion((budget.left - floor) / math.ceil((len(jobs) - at) / at_once) - checks_ms)
            self._jobs_dealt += 1
            turn = self.board.next_turn()
            portion.seed, portion.target_ns = budget.seed * 1009 + turn, target_ns
            portion.workers = max(1, budget.workers // len(jobs))
            self._running.append((cell, portion))
            yield partial(self._work_and_look, job, portion, turn)

    def _work_and_look(self, job: Job, portion: Budget, turn: int) -> None:
        with running(job.method):
            self.work(job, portion, turn)
        if self.timed:
            portion.cancel()
            for cell, budget in list(self._running):
                if not budget.exhausted and self.board.is_settled(cell):
                    budget.cancel()
