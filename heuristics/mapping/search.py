"""Improves a mapping by simulated annealing, in rounds that differ in temperature and grow in length."""

import random
from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER
from streamplan.heuristics.mapping import greedy
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.solution import MappingSolution
from streamplan.heuristics.mapping.tables import ints
from streamplan.models.checker import check_plan
from streamplan.models.graph import Edge, Graph

_SLICE_WORK = 4.0
"""The most work between two looks at the budget."""
MIN_SLICES = 12
_GROWTH = 1.15


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    if not problem.size or not all(problem.allowed):
        return greedy.map_devices(problem, start, budget)
    solution = MappingSolution(problem, budget.seed)
    if start is not None:
        solution.set(ints(start.order), ints(start.device[ops[0]] for ops in problem.units))
    start_ns = solution.best_ns
    greedy.build(solution, budget)
    improve(solution, budget)
    if start is not None and start.sends is not None and solution.for_latency:
        start_ns = _simulated_ns(problem, start)
    return MappingProposal(solution.best() if start is None or solution.best_ns < start_ns else start)


def _simulated_ns(problem: MappingProblem, mapping: Mapping) -> int:
    """The makespan of a mapping with its own sends, which the kernels cannot express."""
    ops = tuple(replace(op, stream=None, collective=False) for op in problem.ops)
    edges = tuple(
        Edge(ops[source].name, ops[target].name, size_bytes, str(payload))
        for payload, (source, size_bytes, targets) in enumerate(problem.payloads)
        for target in targets
    )
    deadlines = tuple(one for one in problem.constraints if one.kind == "deadline")
    verdict = check_plan(Graph(ops, edges, constraints=deadlines), problem.hardware, mapping.to_plan(problem))
    return verdict.makespan_ns + problem.spared_gap_ns if verdict else NEVER


def improve(solution: MappingSolution, budget: Budget) -> None:
    """Anneal in rounds, each from the best mapping. Every other round is so hot that it is a restart."""
    if solution.best_ns == NEVER or len(solution.problem.devices) < 2:
        return
    if not solution.for_latency:  # A period does not depend on the order, and this one has related ops close together.
        solution.best_order[:] = greedy.depth_first(solution.problem)
    rng, units = random.Random(f"{budget.seed} {solution.best_ns}"), len(solution.problem.units)
    length = solution.pass_work * 100 * solution.problem.size if solution.for_latency else 0.5 * units
    hot = False
    while not budget.exhausted and solution.best_ns > budget.target_ns:
        solution.set(solution.best_order, solution.best_device)
        typical_ns = min(solution.best_ns, float(solution.units.work_ns.min(axis=1).mean()) or solution.best_ns)
        if solution.for_latency:
            grain_ns = (
                max(typical_ns, solution.best_ns / solution.problem.size) * min(1.0, 40 / solution.problem.size) ** 1.5
            )
            temperature_ns = grain_ns * 10 ** (rng.uniform(-0.8, 0.5) if hot else rng.uniform(-2, -1.2))
            smoothing = rng.choice([0.02, 0.1, 0.4])
            _cool(solution, budget, length, (temperature_ns, grain_ns / 300), (smoothing, smoothing))
        else:
            temperature_ns = solution.best_ns * 10 ** (rng.uniform(-2.2, -1.3) if hot else rng.uniform(-3.5, -2.2))
            _cool(solution, budget, length, (temperature_ns, solution.best_ns / 20_000), (rng.uniform(0.5, 1.0), 0.1))
        length, hot = length * _GROWTH, not hot


def _cool(
    solution: MappingSolution,
    budget: Budget,
    length: float,
    temperature_ns: tuple[float, float],
    smoothing: tuple[float, float],
) -> None:
    """One round, from the first temperature and smoothing to the second. It shrinks to end within the budget."""
    done = 0.0
    while done < 1 and not budget.exhausted and solution.best_ns > budget.target_ns:
        pace = max(min(length, budget.left / (1 - done)), 1.0)
        work = min(_SLICE_WORK, pace / MIN_SLICES)
        temperature = temperature_ns[0] * (temperature_ns[1] / temperature_ns[0]) ** done
        solution.anneal(work, temperature, smoothing[0] + (smoothing[1] - smoothing[0]) * done)
        budget.spend(max(work, 3 * solution.pass_work))
        done += work / pace
