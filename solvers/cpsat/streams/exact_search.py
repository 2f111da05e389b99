"""Solves an exact model, and cuts off the solutions that no plan matches, until the best plan meets the bound."""

import math
from collections.abc import Callable
from itertools import chain, islice

from ortools.sat.python.cp_model import IntVar

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.solvers.cpsat.backend.solver import CpSatResult, Solution, complete_hint, minimise
from streamplan.solvers.cpsat.streams.execution_rules import ExactModel, exclude_schedule, resolve_forbidden_set
from streamplan.solvers.cpsat.streams.solutions import hint_values
from streamplan.solvers.shared.forbidden_sets import unordered_forbidden_sets
from streamplan.solvers.shared.incumbent import Incumbent

CUTS_PER_SOLUTION = 50


class ExactSearch:
    """A cut removes only plans that are invalid or were offered to the incumbent. So a bound holds up to its value."""

    def __init__(
        self, exact: ExactModel, incumbent: Incumbent, budget: Budget, repair: Callable[[Schedule], None]
    ) -> None:
        """`repair` is handed the solutions that break `strict` capacity, and may make valid plans of them."""
        self.exact, self.v, self.incumbent, self.budget, self.repair = exact, exact.v, incumbent, budget, repair
        self.problem = incumbent.problem
        self.impossible = False

    def minimise_makespan(self, bound_ns: int, max_work: float = math.inf) -> int:
        """Improve the incumbent and a known bound as far as the budget allows. Return the bound in ns."""
        v, incumbent = self.v, self.incumbent

        def best_makespan() -> int:
            return v.units(incumbent.best.makespan_ns) if incumbent.best else v.horizon + 1

        bound = self._close_gap(v.makespan, -(-bound_ns // v.unit_ns), best_makespan, max_work)
        self.impossible = incumbent.best is None and bound > v.horizon
        return 0 if self.impossible else bound * v.unit_ns

    def break_ties(self, max_work: float = math.inf) -> None:
        """Look for fewer streams, and then fewer events, at the incumbent's makespan."""
        v, incumbent = self.v, self.incumbent

        def best_tie_break() -> int:
            _, streams, events = incumbent.best.score if incumbent.best else (0, 0, 0)
            return streams * v.stream_weight + events

        if incumbent.best:
            v.model.set_range(v.makespan, 0, v.units(incumbent.best.makespan_ns))
            self._close_gap(v.tie_break, 0, best_tie_break, max_work)

    def hint(self) -> bool:
        """Hint every variable with the incumbent. Return False if there is none, or if it is no solution."""
        if (best := self.incumbent.best) is None:
            return False
        decisions = ((literal, 1) for literal in self.exact.decisions(best.schedule))
        self.v.model.set_hint(chain(hint_values(self.v, best), decisions))
        return complete_hint(self.v.model, self.budget)

    def _close_gap(self, objective: IntVar, bound: int, best_value: Callable[[], int], max_work: float) -> int:
        """Solve and cut in rounds, and return the bound on the objective."""
        model, budget = self.v.model, self.budget
        model.minimize(objective)
        reserve, wants_hint = max(0.0, budget.left - max_work), True
        while bound < (value := best_value()) and budget.left > reserve:
            model.set_range(objective, bound, value)
            if not (wants_hint and self.hint()):
                model.set_range(objective, bound, value - 1)
            result, found = self._solve(budget.left - reserve)
            cuts = [self._offer_or_cut(schedule, makespan) for schedule, makespan in reversed(found)]
            bound = max(bound, min(value if result.infeasible else result.bound, best_value()))
            if not any(cuts):
                break
            wants_hint = self.problem.capacity == "strict"  # Other cuts may have removed the incumbent.
        return min(bound, best_value())

    def _solve(self, max_work: float) -> tuple[CpSatResult, list[tuple[Schedule, int]]]:
        """Run the solver once, and collect each solution's schedule and makespan."""
        found = []

        def collect(solution: Solution) -> None:
            found.append((schedule := self.exact.read(solution), solution.value(self.v.makespan)))
            if self.problem.capacity == "strict" and any(unordered_forbidden_sets(self.problem, schedule)):
                solution.stop_search()  # Whatever improves on it is likely to share its fault.

        # Presolve takes longer than most of these proofs, and each round of cuts would repeat it.
        return minimise(self.v.model, self.budget, collect, max_work, presolve=False), found

    def _offer_or_cut(self, schedule: Schedule, makespan: int) -> bool:
        """Offer a solution's plan to the incumbent, and say whether a cut was added."""
        problem = self.problem
        if problem.capacity == "strict" and (
            unordered := list(islice(unordered_forbidden_sets(problem, schedule), CUTS_PER_SOLUTION))
        ):
            for forbidden_set in unordered:
                resolve_forbidden_set(self.exact, forbidden_set)
            self.repair(schedule)
            return True
        timed = self.incumbent.offer(schedule, self.budget)
        is_true = problem.capacity != "queue" or (timed and timed.makespan_ns <= makespan * self.v.unit_ns)
        if is_true and (timed is None or timed.keeps_constraints):
            return False
        if all_were_timed := self.incumbent.offer_every_numbering(schedule, self.budget):
            exclude_schedule(self.exact, schedule)
        return all_were_timed
