"""The method `cpsat` on one device: it solves the relaxation, and then the exact model while a gap remains."""

from contextlib import suppress

from streamplan.heuristics.bounds.plain import slowed_ns
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.fixed_order import FixedOrderSearch
from streamplan.heuristics.streams.greedy import greedy_solution
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule, one_stream
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.backend.solver import minimise
from streamplan.solvers.cpsat.streams.exact_search import ExactSearch
from streamplan.solvers.cpsat.streams.fixed_order import FixedOrderModel
from streamplan.solvers.cpsat.streams.free_order import FreeOrderModel
from streamplan.solvers.cpsat.streams.relaxation import build_relaxation
from streamplan.solvers.cpsat.streams.solutions import hint_values, read_schedule
from streamplan.solvers.shared.claims import breaks_constraints, claims_only_if_exact
from streamplan.solvers.shared.horizon import horizon_ns
from streamplan.solvers.shared.incumbent import Incumbent

MAX_EXACT_OPS = {"free": 40, "fixed": 100}
MAX_SMALL_OPS = 16
"""Up to this size the exact model gets most of the budget, and also breaks ties."""
MAX_QUICKLY_DECODED_OPS = 200
"""Up to this size, decoding takes too little time to need a limit."""
TIE_BREAK_WORK = 150
MAX_DECODED_SOLUTIONS = 20


@claims_only_if_exact
def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget, break_ties: bool = True) -> Proposal:
    if problem.label_count > cap:
        return Proposal(impossible=f"{problem.label_count} labels need a stream each, and the cap is {cap}")
    if not problem.size:
        return Proposal(one_stream(problem))
    stages = _Stages(problem, cap, budget, break_ties)
    stages.find_first_plan(start)
    stages.incumbent.search_if_none(cap, budget)
    with suppress(TooLargeError):
        if stages.has_gap:
            stages.solve_relaxation()
        is_open = not stages.impossible and (stages.has_gap or stages.has_ties)
        if problem.size <= MAX_EXACT_OPS[problem.order] and is_open:
            stages.solve_exact_model()
    if stages.impossible:
        return Proposal(impossible=_why_impossible(problem, cap))
    return Proposal(stages.incumbent.schedule, stages.bound_ns)


class _Stages:
    def __init__(self, problem: Problem, cap: int, budget: Budget, break_ties: bool) -> None:
        self.problem, self.cap, self.budget, self.break_ties = problem, cap, budget, break_ties
        self.incumbent = Incumbent(problem)
        self.bound_ns, self.impossible = budget.target_ns, False

    @property
    def has_gap(self) -> bool:
        """Whether a faster plan may exist, and there is budget to look for it."""
        return not self.budget.exhausted and not self.incumbent.meets(self.bound_ns)

    @property
    def has_ties(self) -> bool:
        """Whether to look for an equally fast plan with fewer streams or events."""
        wanted, best = self.break_ties and self.problem.size <= MAX_SMALL_OPS, self.incumbent.schedule
        return wanted and best is not None and best.stream_count > 1

    def find_first_plan(self, start: Schedule | None) -> None:
        """Offer one stream, and the given start or else greedy's plan."""
        problem, greedy_budget = self.problem, self.budget
        if start is None and problem.size > MAX_QUICKLY_DECODED_OPS:
            greedy_budget = self.budget.portion(min(self.budget.left / 5, problem.size / 4))
        if problem.label_count <= 1:
            self.incumbent.offer(one_stream(problem), self.budget)
        if start is not None:
            if start.stream_count <= self.cap:
                self.incumbent.complete_and_offer(start, self.budget)
            self.decode(start)
        elif problem.order == "fixed":
            search = FixedOrderSearch(problem, self.cap, greedy_budget)
            search.add_greedy()
            self.incumbent.offer(search.schedule(), self.budget)
        else:
            self.incumbent.offer(greedy_solution(problem, self.cap, greedy_budget).schedule(), self.budget)

    def decode(self, proposal: Schedule) -> None:
        """Make valid plans of an order, streams and modes, and offer them."""
        if self.problem.order == "fixed":
            search = FixedOrderSearch(self.problem, self.cap, self.budget)
            search.adopt(proposal)
            self.incumbent.offer(search.schedule(), self.budget)
            return
        decoded = StreamSolution(self.problem, self.cap, self.budget)
        decoded.adopt(proposal)
        self.incumbent.offer(decoded.schedule(), self.budget)
        decoded.set(proposal.order, proposal.mode)  # the same order, with streams chosen by their real cost
        self.incumbent.offer(decoded.schedule(), self.budget)

    def solve_relaxation(self) -> None:
        problem, budget = self.problem, self.budget
        v = build_relaxation(problem, self.cap, horizon_ns(self.incumbent, self.cap), budget)
        known_ns = 0 if problem.hardware.scaled_slowdown else self.bound_ns  # That bound counts the slow-down already.
        v.model.set_range(v.makespan, -(-known_ns // v.unit_ns), v.horizon)
        if self.incumbent.best:
            v.model.set_hint(hint_values(v, self.incumbent.best))
        found: list[Schedule] = []
        max_work = budget.left * self._relaxation_share()
        result = minimise(v.model, budget, lambda solution: found.append(read_schedule(v, solution)), max_work)
        self.impossible = result.infeasible and self.incumbent.best is None and bool(problem.constraints)
        end_ns = result.bound * v.unit_ns + problem.last_gap_ns
        self.bound_ns = max(self.bound_ns, slowed_ns(problem, end_ns) - problem.last_gap_ns if result.bound else 0)
        for proposal in found[::-1][:MAX_DECODED_SOLUTIONS]:
            self.decode(proposal)
            if budget.cancelled or (budget.exhausted and problem.size > MAX_QUICKLY_DECODED_OPS):
                break

    def solve_exact_model(self) -> None:
        formulation = FixedOrderModel if self.problem.order == "fixed" else FreeOrderModel
        exact = formulation(self.problem, self.cap, horizon_ns(self.incumbent, self.cap), self.budget)
        search = ExactSearch(exact, self.incumbent, self.budget, self.decode)
        self.bound_ns, self.impossible = search.minimise_makespan(self.bound_ns), search.impossible
        if not self.has_gap and self.has_ties:
            search.break_ties(TIE_BREAK_WORK)

    def _relaxation_share(self) -> float:
        problem = self.problem
        events_are_free = not problem.hand_over_ns and problem.hardware.max_events is None
        is_tight = events_are_free and not (problem.gap_ns or problem.hardware.scaled_slowdown or problem.constraints)
        if is_tight and problem.order == "free" and problem.capacity != "strict":
            return 1.0
        if problem.size > MAX_EXACT_OPS[problem.order]:
            return 0.97
        return 0.15 if problem.size <= MAX_SMALL_OPS or self.incumbent.best is None else 0.5


def _why_impossible(problem: Problem, cap: int) -> str:
    """Blame the labels and `max_events`: one stream needs no event, and enough events can order anything."""
    if problem.constraints:
        return breaks_constraints(cap)
    also = " and fixed order" if problem.order == "fixed" else ""
    if problem.capacity != "queue" and problem.pools:
        also = f" and {problem.capacity} capacity"
    return (
        f"on up to {cap} streams, the {problem.label_count} stream labels{also} need more events than "
        f"max_events, which is {problem.hardware.max_events}; raise it or drop a label"
    )
