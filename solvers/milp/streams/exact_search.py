"""Solves the exact model, and cuts off each solution once it is timed, until the best plan meets the bound."""

import math

from streamplan.heuristics.budget import Budget
from streamplan.solvers.milp.backend.model import is_constant, total
from streamplan.solvers.milp.backend.result import MilpResult, Values
from streamplan.solvers.milp.backend.scale import integer_bound
from streamplan.solvers.milp.backend.solver import minimise
from streamplan.solvers.milp.streams.exact import exclude_solution
from streamplan.solvers.milp.streams.solutions import read_exact, warm_start
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.incumbent import Incumbent


class ExactSearch:
    """A solution is cut off only once its plan is timed, so no plan beats both the incumbent and the solver's bound."""

    def __init__(self, v: StreamVariables, incumbent: Incumbent) -> None:
        self.v, self.incumbent = v, incumbent
        self.bound_ns = 0
        self.impossible = False
        self._untimed_ns: float = math.inf
        """The bound of the solutions that were cut off before all their numberings were timed."""

    def minimise_makespan(self, budget: Budget) -> None:
        scale, incumbent = self.v.scale, self.incumbent
        while not incumbent.meets(good_enough_ns := max(self.bound_ns, budget.target_ns)):
            result = self._solve(budget, scale.limit(good_enough_ns))
            known_ns = min(incumbent.best.makespan_ns if incumbent.best else math.inf, self._untimed_ns)
            if result.infeasible and scale.proves_bounds:
                self.impossible = known_ns == math.inf
                self.bound_ns = 0 if self.impossible else int(known_ns)
            else:
                self.bound_ns = max(self.bound_ns, int(min(known_ns, scale.bound_ns(result.bound))))
            if not result.solutions or budget.exhausted or (result.optimal and self._is_beyond_proof(result)):
                break

    def break_ties(self, budget: Budget) -> None:
        """Look for fewer streams, and then fewer events, at the incumbent's makespan."""
        v, best, event_count = self.v, self.incumbent.best, total(self.v.event.values())
        if best is None or not best.schedule.events or is_constant(event_count):
            return
        stream_weight = 0 if is_constant(v.stream_count) else len(v.event) + 1
        tie_break = v.model.real("tie_break")
        v.model.add(tie_break >= stream_weight * v.stream_count + event_count)
        v.model.minimise(tie_break)
        while True:
            v.model.add(v.makespan <= v.scale.limit(best.makespan_ns))
            result = self._solve(budget, -math.inf)
            _, streams, events = (best := self.incumbent.best or best).score
            if (
                not result.solutions
                or budget.exhausted
                or integer_bound(result.bound) >= stream_weight * streams + events
            ):
                break

    def _is_beyond_proof(self, result: MilpResult) -> bool:
        """Say whether the best plan is as good as the model allows, with times too fine for more rounds to prove it."""
        scale, best = self.v.scale, self.incumbent.best
        return not scale.proves_bounds and best is not None and scale(best.makespan_ns) <= result.bound * 1.0001

    def _solve(self, budget: Budget, good_enough: float) -> MilpResult:
        v = self.v
        result = minimise(v.model.lp, budget, v.problem.solver, warm_start(v, self.incumbent.best), good_enough)
        for values in result.solutions:
            if not self._offer(values, budget):
                self._untimed_ns = min(self._untimed_ns, max(self.bound_ns, v.scale.bound_ns(result.bound)))
            exclude_solution(v, values)
        return result

    def _offer(self, values: Values, budget: Budget) -> bool:
        """Offer a solution's plan, in each numbering of its streams that matters. Return False if some are left out."""
        schedule = read_exact(self.v, values)
        timed = self.incumbent.check_and_offer(schedule, budget) if schedule else None
        return not timed or not timed.ties() or self.incumbent.offer_every_numbering(timed.schedule, budget)
