"""The method `cpsat` on several devices: it finds a mapping that fits, and then improves the request's objective."""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping import greedy
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import MethodUnavailableError
from streamplan.solvers.cpsat.devices.feasibility import any_mapping
from streamplan.solvers.cpsat.devices.latency_search import shorten_makespan
from streamplan.solvers.cpsat.devices.throughput_search import shorten_period

MAX_OPS = {"latency": 2000, "throughput": 20_000}


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    objective = problem.request.objective
    if problem.size > MAX_OPS[objective]:
        raise MethodUnavailableError(
            f"cpsat maps up to {MAX_OPS[objective]:,} ops for {objective}, and the graph has {problem.size:,}; "
            "use --method search"
        )
    if not problem.size:
        return MappingProposal(Mapping((), ()))
    if start is None and all(problem.allowed):
        start = greedy.map_devices(problem, None, budget.portion(min(budget.left / 10, 10 + problem.size))).mapping
    if start is None:
        if (found := any_mapping(problem, budget)).mapping is None:
            return found
        start = found.mapping
    return (shorten_makespan if objective == "latency" else shorten_period)(problem, start, budget)
