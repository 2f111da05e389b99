"""Runs the rounds of jobs that a strategy yields, and splits each round's budget over its jobs."""

import math
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from streamplan.driver.execution.monitor import Monitor
from streamplan.driver.execution.threads import run_all
from streamplan.driver.methods import is_baseline
from streamplan.driver.scoreboard import Cell, Entry, Scoreboard
from streamplan.heuristics.budget import Budget
from streamplan.models.errors import StreamplanError
from streamplan.models.graph import Graph
from streamplan.models.plan import Plan


class Job(NamedTuple):
    """One run of a method, which offers what it finds to the scoreboard."""

    method: str
    cell: Cell
    """The row that it works on. Once that is settled, it has nothing to add."""
    work: Callable[[Budget, int | None], None]
    """Takes its budget, and the turn that ranks its plans among equal ones."""


class CheckTimer:
    """Estimates how much of a time limit it takes to check one plan. Under a work limit, checks are free."""

    def __init__(self, is_timed: bool) -> None:
        self.ms, self._is_timed = 0.0, is_timed

    def record(self, ms: float) -> None:
        self.ms = ms if self._is_timed else 0.0

    def affordable(self, budget: Budget, share: float = 1) -> int:
        """How many plans can be checked in that share of what is left."""
        return int(budget.left * share / self.ms) if self.ms else sys.maxsize

    def affords(self, budget: Budget, checks: int) -> bool:
        return not budget.exhausted and self.affordable(budget) >= checks


class Search:
    """What the jobs on one problem share: the scoreboard, the time of a check, and a lock for what they find."""

    def __init__(self, board: Scoreboard, checks: CheckTimer | None = None) -> None:
        self.board, self.lock = board, threading.Lock()
        self.checks = checks or CheckTimer(board.request.work_limit is None)

    def submit(self, plan: Plan, method: str, turn: int | None = None, graph: Graph | None = None) -> Entry | None:
        """Offer a plan to the scoreboard, and time its check."""
        began = time.thread_time()
        entry = self.board.offer(plan, method, self.board.next_turn() if turn is None else turn, graph)
        self.checks.record((time.thread_time() - began) * 1000)
        return entry


class Round(NamedTuple):
    """Jobs that may run side by side."""

    search: Search
    jobs: Sequence[Job]
    budget: Budget
    share: float | None = None
    """The part of what is left that is split evenly over the jobs. With None they take turns on the budget."""
    deadline: Budget | None = None
    """No job begins once this is spent. By default it is `budget`."""


Strategy = Generator[Round, None, None]
"""Yields one round after another. When it is resumed, the round has run and its plans are on the scoreboard."""


def slots_of(budget: Budget) -> int:
    """How many jobs fill the workers. Under a work limit it is fixed, so that the workers change no result."""
    return budget.workers if budget.is_timed else 2


class JobRunner:
    """Runs strategies. Under a work limit no job's input depends on the threads, so results repeat."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._begun: dict[Search, bool] = {}
        """The searches that have run a job, each with whether all those jobs were baselines."""

    def run(self, strategy: Strategy) -> None:
        """Run every round. A job's own error, such as a graph that is too large for it, is raised in the strategy."""
        try:
            current = next(strategy)
            while True:
                try:
                    self._run_round(current)
                except StreamplanError as error:
                    current = strategy.throw(error)
                else:
                    current = next(strategy)
        except StopIteration:
            return

    def _run_round(self, current: Round) -> None:
        if current.share is None:
            for job in current.jobs:
                with self._monitor.running(job.method):
                    job.work(current.budget, None)
        elif current.jobs:
            run_all(self._tasks(current, current.share), min(len(current.jobs), current.budget.workers))

    def _tasks(self, current: Round, share: float) -> Iterator[Callable[[], None]]:
        """Give each job its portion when a worker is free for it, so that it inherits what earlier jobs left."""
        search, jobs, budget, deadline = (
            current.search,
            current.jobs,
            current.budget,
            current.deadline or current.budget,
        )
        board, at_once = search.board, min(len(jobs), budget.workers) if budget.is_timed else 1
        floor, targets_ns = budget.left * (1 - share), [board.bound_ns(job.cell) for job in jobs]
        running: list[tuple[Cell, Budget]] = []
        for at, (job, target_ns) in enumerate(zip(jobs, targets_ns, strict=True)):
            checks_ms = search.checks.ms * at_once  # Checks hold the GIL, so they come one after another.
            if not self._must_run(search, job) and (
                deadline.left <= checks_ms or (budget.is_timed and board.is_settled(job.cell))
            ):
                continue
            self._begun[search] = self._begun.get(search, True) and is_baseline(job.method)
            turn = board.next_turn()
            portion = budget.portion(
                (budget.left - floor) / math.ceil((len(jobs) - at) / at_once) - checks_ms,
                seed=budget.seed * 1009 + turn,
                workers=max(1, budget.workers // len(jobs)),
                target_ns=target_ns,
            )
            running.append((job.cell, portion))
            yield partial(self._run_job, job, portion, turn, board, running)

    def _must_run(self, search: Search, job: Job) -> bool:
        """Whether the job runs whatever the budget, so that there is a plan.

        The first of a search does. A baseline's plan may overflow the memory, and then the first other job does too.
        """
        if search not in self._begun:
            return True
        return self._begun[search] and not is_baseline(job.method) and search.board.best() is None

    def _run_job(
        self, job: Job, portion: Budget, turn: int, board: Scoreboard, running: Sequence[tuple[Cell, Budget]]
    ) -> None:
        """Run the job. Under a time limit, then stop the others whose rows it has settled."""
        with self._monitor.running(job.method):
            job.work(portion, turn)
        if portion.is_timed:
            portion.cancel()
            for cell, budget in list(running):
                if not budget.exhausted and board.is_settled(cell):
                    budget.cancel()
