"""The part that every mapping model has: a device for each unit, within memory and over links that exist.

A unit is a group of ops that must share a device, or a lone op.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

from ortools.sat.python.cp_model import IntVar

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.solvers.cpsat.backend.solver import Solution
from streamplan.solvers.cpsat.devices.model import MAX_SUM, Condition, MappingModel, negated, weighted_sum
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.order import edges_of
from streamplan.solvers.shared.symmetry import canonical_devices

MAX_RANKED_UNITS = 40


class Assignment:
    def __init__(self, problem: MappingProblem, budget: Budget, choices: Sequence[Sequence[int]] | None = None) -> None:
        """`choices` narrows the devices of each unit, for a neighbourhood."""
        self.problem, self.model = problem, MappingModel(budget)
        self.on_device = [
            self.model.one_of(name_of("on_device", unit), devices)
            for unit, devices in enumerate(problem.allowed if choices is None else choices)
        ]
        """[unit][device], for the devices that its pins and demands allow."""
        self._ranked_units: list[int] = []
        self.keep_apart()

    def keep_apart(self) -> None:
        """Of the units that a user's constraint keeps apart, a device has at most one."""
        for units in self.problem.apart:
            for device in self.problem.devices:
                self.model.add(weighted_sum([(1, self.is_on(unit, device)) for unit in units]) <= 1)

    def is_on(self, unit: int, device: int) -> Condition:
        return self.on_device[unit].get(device, False)

    def add_memory_limits(self) -> None:
        """A device holds its units' weights and state. A tied weight counts once, if any of its units is there."""
        problem = self.problem
        all_bytes = sum(problem.own_bytes) + sum(size for size, _ in problem.tied)
        for device, room in enumerate(problem.memory_bytes):
            if room is None or room >= all_bytes:
                continue
            terms = [
                (size, on[device]) for size, on in zip(problem.own_bytes, self.on_device, strict=True) if device in on
            ]
            for weight, (size, units) in enumerate(problem.tied):
                users = (self.is_on(unit, device) for unit in units)
                terms.append((size, self.model.true_if_any(name_of("holds_weight", device, weight), users)))
            divisor = math.gcd(*(size for size, _ in terms)) or 1
            used = weighted_sum([(size // divisor, condition) for size, condition in terms])
            self.model.add(used <= min(room // divisor, MAX_SUM))

    def forbid_missing_links(self) -> None:
        """An edge's target is on its source's device, or on one to which that has a link."""
        problem, unit_of = self.problem, self.problem.unit_of
        reach = [[to for to in problem.devices if to == at or problem.links[at][to]] for at in problem.devices]
        if all(len(row) == len(reach) for row in reach):
            return
        for source, target in sorted({(unit_of[a], unit_of[b]) for a, b in edges_of(problem)}):
            for device, here in self.on_device[source].items():
                if any(to not in reach[device] for to in self.on_device[target]):
                    self.model.add_clause(negated(here), *(self.is_on(target, to) for to in reach[device]))

    def break_device_symmetry(self) -> None:
        """Going down the longest units, a device is first used only after its twin before it.

        Twins can be swapped in any mapping, so this loses no value. It is not valid if `choices` narrowed the devices.
        """
        problem, durations = self.problem, self.problem.duration_ns[0]
        by_length = sorted(
            range(len(problem.units)), key=lambda unit: -sum(durations[op] for op in problem.units[unit])
        )
        self._ranked_units = ranked = by_length[:MAX_RANKED_UNITS]
        for alike in problem.symmetry_classes:
            for first, second in pairwise(alike):
                for rank, unit in enumerate(ranked):
                    earlier = (self.is_on(other, first) for other in ranked[:rank])
                    self.model.add_clause(negated(self.is_on(unit, second)), *earlier)

    def hint(self, device: Sequence[int]) -> None:
        """Hint these devices for the ops, with equal devices swapped to suit the symmetry that is broken."""
        for on, place in zip(self.on_device, canonical_devices(self.problem, device, self._ranked_units), strict=True):
            for at, literal in on.items():
                if isinstance(literal, IntVar):
                    self.model.add_hint(literal, at == place)

    def read(self, solution: Solution) -> list[int]:
        """Read the device of each op."""
        place = [
            next(at for at, here in on.items() if here is True or solution.boolean_value(here)) for on in self.on_device
        ]
        return [place[unit] for unit in self.problem.unit_of]
