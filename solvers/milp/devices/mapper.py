"""The method `milp` on several devices: it chooses the models that the size allows, and shares out the budget."""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping import greedy
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import MethodUnavailableError
from streamplan.solvers.milp.backend.solver import find_solver
from streamplan.solvers.milp.devices.exchanges import MIN_FREE_UNITS, exchange_units
from streamplan.solvers.milp.devices.feasibility import find_any_mapping, unit_without_device, why_impossible
from streamplan.solvers.milp.devices.formulation import ROWS_PER_WORK, Formulation
from streamplan.solvers.milp.devices.latency import build_latency_model
from streamplan.solvers.milp.devices.latency_solutions import latency_formulation
from streamplan.solvers.milp.devices.latency_variables import open_pairs
from streamplan.solvers.milp.devices.throughput import ThroughputModel, bundles_of, throughput_rows
from streamplan.solvers.milp.devices.windows import MIN_WIDTH, slide_window
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent
from streamplan.solvers.shared.order import PartialOrder

MAX_OPS = {"latency": 300, "throughput": 5000}
MAX_ROWS = 500_000
"""No model of the whole graph is built beyond this size."""
MAX_EXACT_PAIRS = 24
"""Up to this many pairs of ops with an edge that may cross, transfers are decisions."""
WHOLE_SHARE = 0.3
"""The share of the budget that neighbourhoods leave to the whole model."""
FIRST_FIT_WORK = 200
"""What the search for any mapping at all gets, even if the budget is spent."""


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    objective = problem.request.objective
    find_solver(problem.request.solver)
    if problem.size > MAX_OPS[objective]:
        limit = f"milp maps up to {MAX_OPS[objective]} ops for {objective}, and the graph has {problem.size}"
        raise MethodUnavailableError(f"{limit}; use --method auto")
    if not problem.size:
        return MappingProposal(Mapping((), ()))
    if reason := unit_without_device(problem):
        return MappingProposal(impossible=reason)
    incumbent = MappingIncumbent(problem)
    if (start := start or greedy.map_devices(problem, None, budget).mapping) and problem.fits(start.device):
        incumbent.offer(start)
    if not incumbent.found:
        fitting = budget if budget.left > FIRST_FIT_WORK else Budget(work=FIRST_FIT_WORK, parent=budget)
        result = find_any_mapping(incumbent, fitting)
        if not incumbent.found:
            return MappingProposal(impossible=why_impossible(problem, fitting) if result.infeasible else None)
    if len(problem.devices) == 1 and not problem.due_ns:
        return MappingProposal(incumbent.best.mapping, incumbent.best.value_ns)
    bound_ns = (_shorten_makespan if objective == "latency" else _shorten_period)(incumbent, budget)
    return MappingProposal(incumbent.best.mapping, bound_ns)


def _shorten_period(incumbent: MappingIncumbent, budget: Budget) -> int:
    """Exchange units between devices, and then solve the whole model. Return the bound."""
    bundles = bundles_of(incumbent.load_rule)
    rows = throughput_rows(incumbent.problem, bundles)
    if len(incumbent.problem.units) > MIN_FREE_UNITS:
        exchange_units(incumbent, bundles, budget, _reserve(rows, budget))
    if incumbent.best.value_ns <= budget.target_ns or not _affords(rows, budget.left):
        return 0
    whole = ThroughputModel(incumbent.load_rule, bundles, incumbent.best.value_ns)
    return _solve_whole(whole.formulation(), incumbent, budget)


def _shorten_makespan(incumbent: MappingIncumbent, budget: Budget) -> int:
    """Slide a window, then solve the whole model, and on a tiny graph the one with transfers. Return the bound."""
    problem = incumbent.problem
    pairs, count = len(open_pairs(problem)), len(problem.devices)
    unordered = len(PartialOrder.of_graph(problem).unordered())
    if (rows := unordered * (count + 3) + count * (pairs + problem.size + problem.size**2 // 30)) > MAX_ROWS:
        limit = f"milp takes up to {MAX_ROWS} rows, and this graph on {count} devices needs about {rows}"
        raise MethodUnavailableError(f"{limit}; use --method auto")
    if problem.size > 2 * MIN_WIDTH:
        slide_window(incumbent, budget, _reserve(rows, budget))
    if incumbent.best.value_ns <= budget.target_ns or not _affords(rows, budget.left):
        return 0

    def solve(share: float, target_ns: int, with_transfers: bool) -> int:
        part = budget.portion(budget.left * share)
        part.target_ns = target_ns
        v = build_latency_model(incumbent.traffic, incumbent.best.value_ns, with_transfers)
        proved_ns = _solve_whole(latency_formulation(v), incumbent, part)
        budget.spend(-part.left)
        return proved_ns

    exact = pairs <= MAX_EXACT_PAIRS and any(link and link.exclusive for links in problem.links for link in links)
    bound_ns = solve(0.4 if exact else 1, budget.target_ns, with_transfers=False)
    if exact and incumbent.best.value_ns > (target_ns := max(bound_ns, budget.target_ns)) and not budget.exhausted:
        return max(bound_ns, solve(1, target_ns, with_transfers=True))
    return bound_ns


def _affords(rows: int, work: float) -> bool:
    """Say whether work is left to solve a model after building and loading it, which cannot be interrupted."""
    return rows <= MAX_ROWS and work > 3 * rows / ROWS_PER_WORK


def _reserve(rows: int, budget: Budget) -> float:
    """Return the work that neighbourhoods leave to the whole model: its share, if that is enough for it."""
    return work if _affords(rows, work := WHOLE_SHARE * budget.left) else 0


def _solve_whole(whole: Formulation, incumbent: MappingIncumbent, budget: Budget) -> int:
    result, problem = whole.solve(incumbent, budget), incumbent.problem
    if result.infeasible and incumbent.best.value_ns >= problem.late_ns > 0:  # Every mapping misses a deadline.
        return problem.late_ns
    return min(incumbent.best.value_ns, whole.scale.bound_ns(result.bound))
