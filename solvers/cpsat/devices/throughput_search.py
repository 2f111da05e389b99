"""Shortens the period: with the whole model for a bound, and with a few devices at a time while a gap remains."""

import random
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.bounds import MappingBounds
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.backend.solver import CpSatResult, complete_hint, minimise
from streamplan.solvers.cpsat.devices.model import MAX_OBJECTIVE
from streamplan.solvers.cpsat.devices.throughput import ThroughputModel
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent

MAX_SMALL_CHOICES = 100
"""Up to so many units times devices, the whole model comes first."""
MAX_CHOICES = 3000
"""Beyond so many, the whole model is never solved."""
MAX_STEPS = 4000
NEIGHBOURHOOD_WORK = 150
MAX_STALLED = 20
"""After so many neighbourhoods in a row without a gain, the whole model has its turn."""


def shorten_period(problem: MappingProblem, start: Mapping, budget: Budget) -> MappingProposal:
    search = _PeriodSearch(problem, start, budget)
    choices = sum(map(len, problem.allowed))
    if choices <= MAX_SMALL_CHOICES or len(problem.devices) == 1:
        search.solve_whole(0.5, MAX_OBJECTIVE)
    while search.has_gap:
        search.solve_neighbourhoods()
        if choices <= MAX_CHOICES and search.has_gap:
            search.solve_whole(0.4, MAX_STEPS)
    return MappingProposal(search.incumbent.best.mapping, search.bound_ns)


class _PeriodSearch:
    def __init__(self, problem: MappingProblem, start: Mapping, budget: Budget) -> None:
        self.problem, self.budget, self.rng = problem, budget, random.Random(budget.seed)
        self.incumbent = MappingIncumbent(problem)
        self.incumbent.offer(start)
        self.rule = self.incumbent.load_rule
        self.bound_ns = MappingBounds(problem).within(len(problem.devices), 1)
        self.width = 60.0
        """How many units a neighbourhood frees. It follows what the solver can finish."""

    @property
    def has_gap(self) -> bool:
        """Whether a shorter period may exist, and there is budget to look for it."""
        return not self.budget.exhausted and self.incumbent.best.value_ns > max(self.bound_ns, self.budget.target_ns)

    def solve_whole(self, share: float, max_steps: int) -> None:
        """Solve the whole model. If it is solved in coarse steps and a gap remains, solve it again in the finest."""
        with suppress(TooLargeError):
            whole = ThroughputModel(self.rule, self.incumbent.best.place, None, self.budget, self.bound_ns, max_steps)
            result = self._solve(whole, self.budget.left * share)
            self.bound_ns = max(self.bound_ns, whole.proved_ns(result.bound))
            if result.optimal and whole.step_ns > whole.unit_ns and self.has_gap:
                self.solve_whole(share, MAX_OBJECTIVE)

    def solve_neighbourhoods(self) -> None:
        stalled = 0
        while self.has_gap and stalled < MAX_STALLED:
            self.budget.spend(1 + (len(self.problem.units) + len(self.rule.flows)) / 200)
            before = self.incumbent.best
            with suppress(TooLargeError):
                part = ThroughputModel(self.rule, before.place, self._choices(before.place), self.budget, 0, MAX_STEPS)
                finished = self._solve(part, NEIGHBOURHOOD_WORK).optimal
                self.width = min(max(self.width * (1.15 if finished else 0.8), 10), len(self.problem.units))
            stalled = 0 if self.incumbent.best.score < before.score else stalled + 1

    def _solve(self, formulation: ThroughputModel, max_work: float) -> CpSatResult:
        assignment, best = formulation.assignment, self.incumbent.best.mapping
        assignment.hint(best.device)
        complete_hint(assignment.model, self.budget)
        found: list[list[int]] = []
        result = minimise(
            assignment.model, self.budget, lambda solution: found.append(assignment.read(solution)), max_work
        )
        for device in found[-2:]:
            self.incumbent.offer(Mapping(best.order, device), wins_ties=True)
        return result

    def _choices(self, place: Sequence[int]) -> list[Sequence[int]]:
        """Draw a neighbourhood: connected units may move among two or three devices, mostly with the busiest."""
        problem, rng = self.problem, self.rng
        devices = set(self.rule.loads_ns(place).most_common(1)[0][0]) if rng.random() < 0.7 else set()
        count = min(rng.choice([2, 2, 3]), len(problem.devices))
        while len(devices) < count:
            devices.add(rng.choice(problem.devices))
        free = self._connected_units(place, devices)
        return [
            [device for device in problem.allowed[unit] if device in devices] if unit in free else [own]
            for unit, own in enumerate(place)
        ]

    def _connected_units(self, place: Sequence[int], devices: set[int]) -> set[int]:
        """Collect `width` units of these devices, breadth first from two on their borders and two at random."""
        flows, units = self.rule.flows, [unit for unit, own in enumerate(place) if own in devices]
        ends = ([unit for unit in (source, *targets) if place[unit] in devices] for source, _, targets in flows)
        border = [row[0] for row in ends if len({place[unit] for unit in row}) > 1]
        self.rng.shuffle(units)
        queue = deque([*self.rng.sample(border, min(len(border), 2)), *units[:2]])
        free: set[int] = set()
        followed: set[int] = set()
        while len(free) < self.width and (queue or units):
            if (unit := queue.popleft() if queue else units.pop()) not in free and place[unit] in devices:
                free.add(unit)
                for flow in self.rule.flows_at[unit]:
                    if flow not in followed:
                        followed.add(flow)
                        queue.extend([flows[flow][0], *flows[flow][2]])
        return free
