"""Shortens a makespan by solving for a few ops that are near in time. It proves no bound."""

from collections.abc import Sequence
from itertools import combinations, pairwise

from streamplan.heuristics.budget import Budget
from streamplan.solvers.milp.devices import latency
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.milp.devices.latency_solutions import latency_formulation
from streamplan.solvers.milp.devices.latency_variables import LatencyVariables
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent

MIN_WIDTH, MAX_WIDTH = 6, 12
WORK_PER_STEP = 300


def slide_window(incumbent: MappingIncumbent, budget: Budget, reserve: float) -> None:
    """Slide a window over the ops until only `reserve` of the budget is left. It widens after a pass with no gain."""
    size, width = incumbent.problem.size, MIN_WIDTH
    while width <= min(MAX_WIDTH, size // 2):
        before = incumbent.best
        for first in range(0, size - width // 2, width // 2):
            if budget.left <= reserve or incumbent.best.value_ns <= budget.target_ns:
                return
            window = latency_formulation(_build_window(incumbent, first, first + width))
            step = budget.portion(min(WORK_PER_STEP, budget.left - reserve + 1))
            window.solve(incumbent, step)
            budget.spend(-step.left)
        width += 2 * (incumbent.best is before)


def _build_window(incumbent: MappingIncumbent, first: int, end: int) -> LatencyVariables:
    """Build the latency model in which only the ops ranked `first` to `end` in time may change devices and order."""
    problem, best = incumbent.problem, incumbent.best
    by_time = sorted(best.mapping.order, key=best.spans_ns.__getitem__)
    free = by_time[first:end]
    choices: list[Sequence[int]] = [
        allowed if set(free).issuperset(ops) else [own]
        for ops, allowed, own in zip(problem.units, problem.allowed, best.place, strict=True)
    ]
    v = LatencyVariables(Assignment(problem, choices), incumbent.traffic, best.value_ns)
    latency.add_makespan(v)
    latency.add_precedences(v)
    latency.add_deadlines(v)
    latency.add_no_overlap_on_devices(v, (pair for pair in combinations(sorted(free), 2) if not v.graph.has(*pair)))
    for device in problem.devices:
        earlier, later = (
            [op for op in ops if best.mapping.device[op] == device] for ops in (by_time[:first], by_time[end:])
        )
        _keep_order_outside(v, device, earlier, free, later)
    return v


def _keep_order_outside(
    v: LatencyVariables, device: int, earlier: list[int], free: list[int], later: list[int]
) -> None:
    """A device's other ops keep their order, and any free op that it takes runs between the earlier and the later."""
    sequences = [(a, b, 1) for a, b in pairwise(earlier + later)]
    for op in free:
        if (here := v.on_device[op].get(device)) is not None:
            sequences += [(last, op, here) for last in earlier[-1:]] + [(op, first, here) for first in later[:1]]
    for a, b, holds in sequences:
        v.model.add(v.start[b] >= v.end[a] - v.horizon * (1 - holds))
