"""Shortens a period by solving for a few units of two devices at a time. It proves no bound."""

import random
from collections.abc import Sequence

from streamplan.heuristics.budget import Budget
from streamplan.solvers.milp.devices.formulation import OPS_PER_WORK
from streamplan.solvers.milp.devices.throughput import Bundle, ThroughputModel
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent

MIN_FREE_UNITS = 24
WORK_PER_STEP = 400
MAX_STALLED_PER_DEVICE = 8
"""For each device, this many steps in a row may gain nothing."""


def exchange_units(incumbent: MappingIncumbent, bundles: Sequence[Bundle], budget: Budget, reserve: float) -> None:
    """Solve neighbourhoods until only `reserve` of the budget is left. They grow while the solver finishes them."""
    problem, rng, size, stalled = incumbent.problem, random.Random(budget.seed), MIN_FREE_UNITS, 0
    max_stalled = MAX_STALLED_PER_DEVICE * len(problem.devices)
    while budget.left > reserve and (before := incumbent.best).value_ns > budget.target_ns and stalled < max_stalled:
        budget.spend(4 * problem.size / OPS_PER_WORK)
        model = ThroughputModel(incumbent.load_rule, bundles, before.value_ns, _choices(incumbent, size, rng))
        step = budget.portion(min(WORK_PER_STEP, budget.left - reserve + 1))
        finished = model.formulation().solve(incumbent, step).optimal
        budget.spend(-step.left)
        size = min(2 * len(problem.units), size + size // 3) if finished else max(MIN_FREE_UNITS, size * 2 // 3)
        stalled = stalled + 1 if incumbent.best is before else 0


def _choices(incumbent: MappingIncumbent, size: int, rng: random.Random) -> list[Sequence[int]]:
    """Draw a neighbourhood: `size` units may move between two devices, usually the busiest and an idler one."""
    problem, place = incumbent.problem, incumbent.best.place
    loads = incumbent.load_rule.loads_ns(place)
    busy = max(loads, key=loads.__getitem__)[0] if rng.random() < 0.7 else rng.choice(problem.devices)
    others = [other for other in problem.devices if other != busy]
    pair = sorted([busy, min(rng.choices(others, k=2), key=lambda other: loads[other, other])])
    choices: list[Sequence[int]] = [[own] for own in place]
    for own in pair:
        units = [unit for unit, at in enumerate(place) if at == own]
        first = rng.randrange(len(units) or 1)
        for unit in (units[first:] + units[:first])[: size // 2]:
            choices[unit] = [at for at in pair if at in problem.allowed[unit]]
    return choices
