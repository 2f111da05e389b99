"""Shortens the makespan: with a relaxation of the links, and on a tiny graph with the exact model if a gap remains."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.bounds import MappingBounds
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.backend.solver import Solution, complete_hint, minimise
from streamplan.solvers.cpsat.devices.latency import build_latency_model
from streamplan.solvers.cpsat.devices.latency_variables import LatencyVariables, LinkDetail
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent
from streamplan.solvers.shared.order import Pair
from streamplan.solvers.shared.transfers import Batches, Traffic

MAX_EXACT_PAIRS = 40
MAX_LINK_INTERVALS = 4000
"""Pairs of ops times exclusive links. Beyond it, the model lets transfers pass each other."""
MAX_SMALL_OPS = 48
"""A small model leaves the best plan out, and has no solution if that is optimal. A larger one starts from it."""


def shorten_makespan(problem: MappingProblem, start: Mapping, budget: Budget) -> MappingProposal:
    incumbent = MappingIncumbent(problem)
    incumbent.offer(start)
    if incumbent.found is None:
        incumbent.offer(Mapping(start.order, start.device))  # Sends that follow the order cannot deadlock.
    bound_ns = MappingBounds(problem).within(len(problem.devices), 1)
    for detail, share in link_details(incumbent.traffic):
        if incumbent.best.value_ns > max(bound_ns, budget.target_ns):
            with suppress(TooLargeError):
                bound_ns = max(bound_ns, _solve(incumbent, detail, bound_ns, budget, share))
    return MappingProposal(incumbent.best.mapping, bound_ns)


def link_details(traffic: Traffic) -> list[tuple[LinkDetail, float]]:
    """List the models to solve, each with its share of what is then left of the budget."""
    pairs = len(traffic.payloads)
    intervals = pairs * sum(link.exclusive for row in traffic.problem.links for link in row if link)
    if not 0 < intervals <= MAX_LINK_INTERVALS:
        return [(LinkDetail.DELAYS, 1.0)]
    if pairs > MAX_EXACT_PAIRS:
        return [(LinkDetail.SHARED_BYTES, 1.0)]
    return [(LinkDetail.SHARED_BYTES, 0.4), (LinkDetail.TRANSFERS, 1.0)]


def _solve(incumbent: MappingIncumbent, detail: LinkDetail, bound_ns: int, budget: Budget, share: float) -> int:
    """Solve one model, offer its solutions, and return the bound that it proves."""
    problem, traffic, best = incumbent.problem, incumbent.traffic, incumbent.best
    is_small = problem.size <= MAX_SMALL_OPS
    v = build_latency_model(traffic, detail, best.value_ns - is_small, budget)
    v.model.add(v.makespan >= bound_ns // v.unit_ns)
    v.assignment.hint(best.mapping.device)
    if not is_small:
        for op in v.ops:
            v.model.add_hint(v.start[op], best.spans_ns[op][0] // v.unit_ns)
        complete_hint(v.model, budget)

    def offer(solution: Solution) -> None:
        for mapping in read_mappings(v, solution):
            budget.spend((problem.size + len(traffic.payloads)) / 100)
            incumbent.offer(mapping)
        if incumbent.best.value_ns <= budget.target_ns:
            solution.stop_search()

    result = minimise(v.model, budget, offer, budget.left * share)
    best_ns = incumbent.best.value_ns
    return best_ns if result.infeasible else min(result.bound * v.unit_ns, best_ns)


def read_mappings(v: LatencyVariables, solution: Solution) -> Iterator[Mapping]:
    """Yield a solution's devices and order with its transfers or, if it has none, with each likely set of them."""
    times = [(solution.value(v.start[op]), solution.value(v.end[op])) for op in v.ops]
    order, device = sorted(v.ops, key=times.__getitem__), v.assignment.read(solution)
    position = {op: at for at, op in enumerate(order)}
    crossing = [(source, target) for source, target in v.open_pairs if device[source] != device[target]]
    crossing.sort(key=lambda pair: (position[pair[0]], position[pair[1]]))
    if v.detail is LinkDetail.TRANSFERS:
        yield _with_batches(v.traffic, order, device, _read_batches(v, solution, crossing))
        return
    yield (each_payload_once := Mapping(order, device))
    yield _with_batches(v.traffic, order, device, [[pair] for pair in crossing])

    def leaves(payload: int, receiver: int) -> int:
        return solution.value(v.bytes_leave.get((payload, receiver), v.end[v.problem.payloads[payload].source]))

    if v.detail is LinkDetail.SHARED_BYTES:
        sends = each_payload_once.sends_in(v.problem, order)
        yield Mapping(order, device, sorted(sends, key=lambda send: leaves(send[1][0], send[0])))


def _read_batches(v: LatencyVariables, solution: Solution, crossing: list[Pair]) -> Batches:
    """Read the transfers. One that takes no time is split, which is free and rules out a deadlock within an instant."""
    batches = defaultdict(list)
    for pair in crossing:
        leader = next((other for other, joins in v.transfer[pair].joins.items() if solution.boolean_value(joins)), pair)
        leaves, arrives = solution.value(v.transfer[leader].leaves), solution.value(v.transfer[leader].arrives)
        batches[leaves, arrives, leader if arrives > leaves else pair].append(pair)
    return [batches[key] for key in sorted(batches, key=lambda key: key[:2])]


def _with_batches(traffic: Traffic, order: Sequence[int], device: Sequence[int], batches: Batches) -> Mapping:
    """Return the mapping with these transfers, written as sends if those can express them."""
    as_sends = traffic.with_sends(order, device, batches)
    if list(map(sorted, traffic.batches(as_sends))) == list(map(sorted, batches)):
        return as_sends
    return Mapping(order, device, batches=batches)
