"""Finds any devices for the units that keep to pins, memory and links."""

from collections.abc import Callable

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.mapping.solution import MappingSolution
from streamplan.heuristics.mapping.tables import ints

MIN_REPAIR_ROUNDS, MAX_REPAIR_ROUNDS = 3, 300
"""The fewest and the most units of work to spend on mending a packing."""


def find_packing(solution: MappingSolution, budget: Budget) -> tuple[Ints, bool]:
    """Return an allowed device for each unit, and whether they fit.

    It tries first fit in graph order, then largest first, and then repairs that by annealing.
    """
    problem = solution.problem
    for key in (lambda unit: unit, lambda unit: -problem.added_bytes(unit, ())):
        packing = _first_fit(solution, key)
        if solution.repair(packing, 0):
            return packing, True
    for turn in range(MAX_REPAIR_ROUNDS if len(problem.devices) > 1 else 0):
        if turn >= MIN_REPAIR_ROUNDS and budget.exhausted:
            break
        budget.spend(1)
        if solution.repair(packing, 1):
            return packing, True
    return packing, False


def _first_fit(solution: MappingSolution, key: Callable[[int], int]) -> Ints:
    """Pack by first fit, units with the fewest devices first. One that fits nowhere goes where it overflows least."""
    problem = solution.problem
    free, packing = solution.units.room_bytes.tolist(), [-1] * len(problem.units)
    held: list[set[int]] = [set() for _ in free]
    rivals: dict[int, list[int]] = {}
    for units in problem.apart:
        for unit in units:
            rivals.setdefault(unit, []).extend(units)
    for unit in sorted(range(len(problem.units)), key=lambda unit: (len(problem.allowed[unit]), key(unit))):
        options, taken = [], {packing[other] for other in rivals.get(unit, ())}
        for device in [at for at in problem.allowed[unit] if at not in taken] or problem.allowed[unit]:
            options.append((free[device] - problem.added_bytes(unit, held[device]), device))
            if options[-1][0] >= 0:
                break
        left_bytes, device = max(options)
        free[device], packing[unit] = left_bytes, device
        held[device].update(problem.tied_of[unit])
    return ints(packing)
