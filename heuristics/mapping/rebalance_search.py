"""Looks for better mappings near a running one: all of them if they are few, else by annealing."""

import math
import random
from collections.abc import Sequence
from itertools import product

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.rebalance_costs import MigrationCosts

MAX_ENUMERATED = 5000
_STEPS_PER_CHOICE = 400
_KEPT = 6


class RebalanceSearch:
    """Finds the best few mappings that can be reached by moving at most `cap_bytes`."""

    def __init__(self, changes: MigrationCosts, cap_bytes: int | None, budget: Budget) -> None:
        self.changes, self.problem, self.budget = changes, changes.problem, budget
        self.cap_bytes = math.inf if cap_bytes is None else cap_bytes
        self.start_ns, self._start = changes.value(changes.home) or (0, 0.0)
        self.found = [((self.start_ns, 0, 0), tuple(changes.home))]
        """The latest records, best first, by (value, bytes moved, units moved)."""
        self.over_cap: tuple[int, tuple[int, ...]] | None = None
        """The cheapest gain that only the cap stood in the way of, while there was no other, with its bytes."""
        self._all_bytes = max(1, sum(self.problem.own_bytes) + sum(size for size, _ in self.problem.tied))
        self._cost = (self.problem.size + len(self.problem.payloads) + 20) / 1200

    def run(self) -> None:
        allowed = self.problem.allowed
        if sum(math.log(len(devices) or 1) for devices in allowed) > math.log(MAX_ENUMERATED):
            self._anneal()
            return
        for place in product(*allowed):
            if self.budget.exhausted:
                return
            self._try(place)

    def _try(self, place: Sequence[int]) -> float | None:
        """Record a mapping if it is the best so far. Return its annealing energy, or None if it is not allowed."""
        self.budget.spend(self._cost)
        if (traffic := self.changes.traffic(place)) is None:
            return None
        size = traffic.total()
        if size > self.cap_bytes:
            if len(self.found) == 1 and (self.over_cap is None or size < self.over_cap[0]):
                value = self.changes.value(place)
                if value and value[0] < self.start_ns:
                    self.over_cap = size, tuple(place)
            return None
        if (value := self.changes.value(place)) is None:
            return None
        rank = value[0], size, sum(old != new for old, new in zip(self.changes.home, place, strict=True))
        if rank < self.found[0][0]:
            self.found = [(rank, tuple(place)), *self.found[: _KEPT - 1]]
        # A small price on moving keeps the search from drifting among mappings that are about as fast.
        return value[1] + self._start * (0.1 * size / self._all_bytes + 0.03 * rank[2] / len(place))

    def _anneal(self) -> None:
        rng, place, score = random.Random(self.budget.seed), list(self.changes.home), self._start
        steps = max(5000, _STEPS_PER_CHOICE * len(place) * len(self.problem.devices))
        for step in range(steps):
            if self.budget.exhausted:
                return
            other = self._changed(place, rng)
            if rng.random() < 0.3:
                other = self._changed(other, rng)
            if other == place:
                self.budget.spend(self._cost / 20)
                continue
            temperature = 0.1 * self._start / len(place) * (1 - max(step / steps, self.budget.used)) ** 2
            if (tried := self._try(other)) is not None and tried <= score + temperature * rng.expovariate(1):
                place, score = other, tried

    def _changed(self, old: Sequence[int], rng: random.Random) -> list[int]:
        """Shift a border between devices, send a run of units elsewhere, or send one home."""
        place, kind, direction = list(old), rng.random(), rng.choice((-1, 1))
        unit, target = rng.randrange(len(place)), rng.choice(self.problem.devices)
        if kind < 0.5:
            border = unit
            while 0 <= border < len(place) and place[border] == place[unit]:
                border -= direction
            if 0 <= border < len(place):
                unit, target = border + direction, place[border]
        elif kind < 0.65 and (away := [at for at, home in enumerate(self.changes.home) if place[at] != home]):
            target = self.changes.home[unit := rng.choice(away)]
        source, length = place[unit], int((len(place) / len(self.problem.devices) + 1) ** (rng.random() ** 2))
        for at in range(unit, unit + direction * length, direction):
            if 0 <= at < len(place) and place[at] == source and target in self.problem.allowed[at]:
                place[at] = target
        return place
