"""Judges the schedules of a search on samples that its moves never saw, and keeps the best."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Floats
from streamplan.heuristics.streams.scenarios.samples import Scenarios
from streamplan.heuristics.streams.scenarios.windows import without_queueing
from streamplan.heuristics.structure.schedule import Schedule

SAMPLES = 48
REPAIR_WORK = 10
"""Adding the events for all buckets costs about as much as timing a schedule this often."""

Acceptor = Callable[[Schedule], bool]
"""Holds a schedule to the rules that the annealers do not know, such as memory."""


class Score(NamedTuple):
    """Lower is better."""

    excess_events: int
    mean_ns: float
    streams: int
    events: int


def scored(scenarios: Scenarios, schedule: Schedule, factors: Floats, budget: Budget) -> tuple[Schedule, Score]:
    """The schedule with the events that its buckets need under `windows`, and its score under these factors."""
    if scenarios.problem.capacity == "windows" and len(scenarios.buckets) > 1:
        schedule = without_queueing(scenarios.buckets, schedule)
        budget.spend(REPAIR_WORK * scenarios.work_of(1))
    budget.spend(scenarios.work_of(len(factors)))
    count, most = len(schedule.events), scenarios.problem.hardware.max_events
    excess = 0 if most is None else max(0, count - most)
    return schedule, Score(excess, scenarios.mean_ns(schedule, factors), schedule.stream_count, count)


class Keeper:
    """Starts from a valid schedule. Its samples are fixed, so that all schedules meet the same noise."""

    def __init__(self, scenarios: Scenarios, start: Schedule, budget: Budget, accepts: Acceptor) -> None:
        self.scenarios, self.rng, self._accepts = scenarios, np.random.default_rng(budget.seed), accepts
        self._factors = scenarios.factors(self.rng, SAMPLES)
        self.best, self._score = scored(scenarios, start, self._factors, budget)

    def consider(self, schedule: Schedule, temperature: float, budget: Budget) -> bool:
        """Keep the schedule if it is the best so far. Say whether a search at this temperature should go on from it."""
        schedule, score = scored(self.scenarios, schedule, self._factors, budget)
        if score >= self._score:
            return score.mean_ns <= self._score.mean_ns + temperature * math.sqrt(self.scenarios.problem.size)
        if is_valid := self._accepts(schedule):
            self.best, self._score = schedule, score
        return is_valid
