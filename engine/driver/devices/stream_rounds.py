"""Plans the streams of each device of a mapping, and hands the joined plans to the scoreboard."""

from typing import NamedTuple

from streamplan.driver.dealer import Dealer
from streamplan.driver.devices.rounds import STREAM_STEPS, Mapped, MappingRounds
from streamplan.driver.methods import METHODS
from streamplan.driver.scoreboard import Cell
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.streams import DeviceParts
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


class Job(NamedTuple):
    method: str
    mapped: Mapped
    cap: int


class StreamRounds(Dealer[Job]):
    def __init__(self, mappings: MappingRounds, budget: Budget) -> None:
        super().__init__(mappings.board, budget)
        self.mappings = mappings
        self.scores: list[tuple[tuple[int, ...], Job]] = []
        self._parts: dict[int, DeviceParts] = {}

    def cell_of(self, job: Job) -> Cell:
        return Cell(job.mapped.site.devices, job.cap)

    def ranked(self) -> list[Job]:
        """The jobs that gave a valid plan, the best first."""
        return [job for _, job in sorted(self.scores, key=lambda score: score[0])]

    def work(self, job: Job, budget: Budget, turn: int) -> None:
        board, mapped = self.board, job.mapped
        if not self.mappings.has_time(STREAM_STEPS):
            return
        if (parts := self._parts.get(id(mapped.plan))) is None:
            parts = DeviceParts(mapped.site.graph, board.hardware, board.request, mapped.plan)
            self._parts[id(mapped.plan)] = parts  # They hold the plan, so its id is not reused.
        planner, budget.target_ns = METHODS[job.method].load(job.method, mapped.site.graph), 0
        if not self.timed and job.method != "search":  # It ends by itself, and must not depend on the other jobs.
            budget = Budget(work=board.request.work_limit, seed=self.budget.seed, parent=budget)
        share = budget.left / (2 * len(parts.problems))

        def plan_part(problem: Problem) -> Schedule | None:
            return planner(problem, job.cap, None, budget.portion(share)).schedule

        # A late transfer can shift a part's streams against each other. Strict capacity holds even then.
        for strict in (False, True) if board.request.capacity == "windows" else (False,):
            if strict and not self.mappings.has_time(STREAM_STEPS):
                return
            plan = parts.assemble(job.cap, plan_part, budget, strict)
            if plan and (entry := self.mappings.submit_fused(plan, mapped.method, turn, mapped.site.graph)):
                self.check_ms = self.mappings.check_ms
                self.mappings.note_baseline(mapped.method, mapped.site.devices, entry)
                with self.lock:
                    self.scores.append((entry.rank, job))
                return
