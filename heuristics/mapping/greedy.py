"""Maps op by op: to the earliest finish for latency, and to the lowest load for throughput."""

import numpy as np

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.kernels.arrays import NEVER, Ints
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.packing import find_packing
from streamplan.heuristics.mapping.placing.links import EXISTS, LATENCY
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.solution import MappingSolution
from streamplan.heuristics.mapping.tables import ints
from streamplan.heuristics.structure.dag import depth_first_order, levels


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    if not problem.size:
        return MappingProposal(Mapping((), ()))
    if not all(problem.allowed):
        return MappingProposal()
    solution = MappingSolution(problem, budget.seed)
    build(solution, budget)
    return MappingProposal(solution.best())


def build(solution: MappingSolution, budget: Budget) -> None:
    """Leave the best of a few passes in the solution. The first is made whatever the budget."""
    packing, _ = find_packing(solution, budget)
    in_order = ints(range(solution.problem.size))
    solution.set(in_order, packing)
    for order, level_ns, transfer_weight in (
        _latency_passes(solution, in_order) if solution.for_latency else _throughput_passes(solution, in_order)
    ):
        solution.construct(order, packing, level_ns, transfer_weight)
        budget.spend(solution.pass_work * len(solution.problem.devices))
        if budget.exhausted or solution.best_ns <= budget.target_ns:
            break


def _latency_passes(solution: MappingSolution, in_order: Ints) -> list[tuple[Ints, float, float]]:
    """List (order, level, transfer weight) for each pass under latency.

    A weight on transfers makes an op pay in advance for sending its result back.
    """
    orders: tuple[Ints, ...] = _by_upward_rank(solution), depth_first(solution.problem), in_order
    if solution.problem.due_ns:
        orders = _by_deadline(solution, orders[0]), *orders
    return [(order, 0.0, transfer_weight) for transfer_weight in (0.0, 1.0, 4.0) for order in orders]


def _by_deadline(solution: MappingSolution, order: Ints) -> Ints:
    """Put first the ops that deadlines wait for, by their latest starts. The others keep their order."""
    problem, least_ns = solution.problem, solution.graph.duration_ns.min(axis=1).tolist()
    latest = [min(problem.due_ns.get(op, [NEVER])) for op in range(problem.size)]
    for op in reversed(range(problem.size)):
        if latest[op] < NEVER:
            latest[op] -= least_ns[op]
            for other in problem.before[op]:
                latest[other] = min(latest[other], latest[op])
    return order[np.argsort(ints(latest)[order], kind="stable")]


def _throughput_passes(solution: MappingSolution, in_order: Ints) -> list[tuple[Ints, float, float]]:
    """List (order, level, transfer weight) for each pass under throughput.

    They fill device after device up to a level near the even share; or they balance, with the largest unit first.
    """
    work_ns = solution.units.work_ns
    share_ns = float(1 / (1 / np.maximum(1, work_ns.sum(axis=0))).sum())
    largest_first = np.argsort(-work_ns.min(axis=1)[solution.units.of], kind="stable")
    orders, slacks = (depth_first(solution.problem), in_order), (1.05, 1.0, 1.15, 1.4, 2.0)
    filling = [
        (order, share_ns * slack, transfer_weight)
        for slack in slacks
        for transfer_weight in (1.0, 0.01)
        for order in orders
    ]
    return [*filling[:1], (largest_first, 0.0, 0.0), (in_order, 0.0, 1.0), *filling[1:]]


def depth_first(problem: MappingProblem) -> Ints:
    """Order the ops depth first, deepest input first, so that weights and constants come just before their use."""
    return ints(depth_first_order(problem.before, problem.after, levels(problem.before).__getitem__))


def _by_upward_rank(solution: MappingSolution) -> Ints:
    """Order the ops by their longest path to the end, at mean durations and on the mean link."""
    graph, links = solution.graph, solution.links
    count = max(1, links.fields[..., EXISTS].sum())
    pair_bytes = np.diff(np.append(0, np.cumsum(graph.size_bytes[graph.payload], dtype=float))[graph.payload_at])
    delay_ns = (pair_bytes * links.ns_per_byte.sum() + links.fields[..., LATENCY].sum()) / count
    duration_ns = graph.duration_ns.mean(axis=1).tolist()
    rank = duration_ns.copy()
    for source, target, delay in zip(
        *(row[::-1].tolist() for row in (graph.before, graph.target, delay_ns)), strict=True
    ):
        rank[source] = max(rank[source], duration_ns[source] + delay + rank[target])
    return np.argsort(-np.array(rank), kind="stable")
