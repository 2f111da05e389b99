"""Solves any of the mapping models from the incumbent, and offers it their solutions."""

from collections.abc import Callable
from typing import NamedTuple

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.solvers.milp.backend.model import StartValues, by_name
from streamplan.solvers.milp.backend.result import MilpResult, Values
from streamplan.solvers.milp.backend.scale import Scale
from streamplan.solvers.milp.backend.solver import minimise
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent, ScoredMapping

ROWS_PER_WORK = 20
OPS_PER_WORK = 50
MAX_READ_SOLUTIONS = 5


class Formulation(NamedTuple):
    """A model that is built, with its translations from a mapping and back."""

    assignment: Assignment
    scale: Scale
    start_values: Callable[[ScoredMapping], StartValues]
    read_mappings: Callable[[Values], list[Mapping]]

    def solve(self, incumbent: MappingIncumbent, budget: Budget) -> MilpResult:
        """Solve, and return the last result. A solution that overfills a device is cut off, and the solve repeated."""
        assignment, problem, lp = self.assignment, self.assignment.problem, self.assignment.model.lp
        budget.spend(lp.numConstraints() / ROWS_PER_WORK)
        good_enough = self.scale(budget.target_ns) if assignment.is_whole else -1
        while True:
            start = by_name(self.start_values(incumbent.found)) if incumbent.found else None
            result = minimise(lp, budget, problem.request.solver, start, good_enough)
            for values in result.solutions[::-1][:MAX_READ_SOLUTIONS]:
                for mapping in self.read_mappings(values):
                    budget.spend(problem.size / OPS_PER_WORK)
                    if problem.fits(mapping.device):
                        incumbent.offer(mapping)
            if budget.exhausted or not result.solutions or not assignment.cut_memory_overflow(result.solutions[-1]):
                return result
