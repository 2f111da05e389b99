"""Searches one device's streams on scenarios: the noise of `--robust`, or the buckets of one graph."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np

from streamplan.driver.execution.runner import Job, Round, Search, Strategy, slots_of
from streamplan.driver.scoreboard import Cell
from streamplan.driver.strategy import shares
from streamplan.driver.strategy.streams.search import StreamSearch
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.scenarios import search as annealing
from streamplan.heuristics.streams.scenarios.keeper import scored
from streamplan.heuristics.streams.scenarios.samples import Scenarios
from streamplan.heuristics.structure.schedule import Schedule

MIN_SAMPLES, MAX_SAMPLES = 8, 400

Offer = Callable[[Schedule, int | None], bool]
"""Checks a schedule, with the turn of the job that made it, and says whether it is valid."""


class ScenarioRace:
    """Anneals from the best few schedules, and then from the best of those. Fresh samples rank them each time."""

    def __init__(self, scenarios: Scenarios, cap: int, search: Search, offer: Offer) -> None:
        self.scenarios, self.cap, self._offer = scenarios, cap, offer
        self._search = Search(search.board.child(), search.checks)  # A proof for one set of durations stops no job.
        self.leaders: list[Schedule] = []
        """Valid schedules, the best first."""

    def rounds(self, starts: Sequence[Schedule], budget: Budget) -> Strategy:
        rng, slots = np.random.default_rng([budget.seed, 1]), slots_of(budget)
        self._rank(starts, slots, rng, budget)
        if not self.leaders or budget.exhausted:
            return
        for share, width in ((shares.SCENARIOS_FIRST, slots), (shares.SCENARIOS_LAST, 1)):
            found = list(islice(cycle(self.leaders[:width]), slots))
            jobs = [Job("search", Cell(1, self.cap), partial(self._improve, found, at)) for at in range(slots)]
            yield Round(self._search, jobs, budget, share)
            self._rank([*self.leaders[:1], *found], 1, rng, budget)

    def _improve(self, found: list[Schedule], at: int, budget: Budget, turn: int | None) -> None:
        found[at] = annealing.improve(self.scenarios, self.cap, found[at], budget, lambda one: self._offer(one, turn))

    def _rank(self, schedules: Sequence[Schedule], count: int, rng: np.random.Generator, budget: Budget) -> None:
        """Make the best `count` valid ones the leaders."""
        scenarios, schedules = self.scenarios, list(dict.fromkeys(schedules))
        whole = budget.work or 1000 * (budget.seconds or 0)
        affordable = whole * shares.SCENARIO_RANKING / (max(1, len(schedules)) * scenarios.work_of(1))
        factors = scenarios.factors(rng, max(MIN_SAMPLES, min(MAX_SAMPLES, 2 * int(affordable))))
        by_score = {score: one for one, score in (scored(scenarios, one, factors, budget) for one in schedules[::-1])}
        valid = (by_score[score] for score in sorted(by_score) if self._offer(by_score[score], None))
        self.leaders = list(islice(valid, count))


def search_under_noise(search: StreamSearch, budget: Budget, cap: int, noise: float) -> Strategy:
    """Go on from the search's plans to the least mean makespan, and nominate that plan."""

    def offer(schedule: Schedule, turn: int | None) -> bool:
        return schedule in known or bool(search.submit(schedule.to_plan(search.problem, search.device), "search", turn))

    known = {found.schedule: found.entry for _, found in sorted(search.found.items())}
    race = ScenarioRace(Scenarios.noisy(search.problem, noise), cap, search, offer)
    yield from race.rounds(list(known), budget)
    for best in race.leaders[:1]:
        if entry := known.get(best) or search.submit(best.to_plan(search.problem, search.device), "search"):
            search.board.nominate(entry)
