"""A CP-SAT model for mapping onto devices, in which a literal may be a plain bool."""

from collections.abc import Iterable, Sequence

from ortools.sat.python import cp_model

from streamplan.heuristics.budget import Budget
from streamplan.solvers.cpsat.backend.model import NamedModel, TooLargeError
from streamplan.solvers.shared.indexed import member_name

Condition = cp_model.LiteralT
"""A literal, or a plain bool where the answer is known."""
Terms = list[tuple[int, Condition]]
"""The weights and conditions of a linear expression."""

MAX_OBJECTIVE = 2**52
"""The solver reports its bound as a float, which is exact up to here."""
MAX_SUM = 2**61
WORK_PER_STEP = 0.02
"""A step is about one variable or one clause."""


def negated(condition: Condition) -> Condition:
    return not condition if isinstance(condition, int) else ~condition


def weighted_sum(terms: Terms) -> cp_model.LinearExpr:
    if sum(weight for weight, _ in terms) > MAX_SUM:
        raise TooLargeError
    constant = sum(weight for weight, condition in terms if condition is True)
    rest = [(weight, condition) for weight, condition in terms if weight and not isinstance(condition, bool)]
    return cp_model.LinearExpr.weighted_sum([literal for _, literal in rest], [weight for weight, _ in rest]) + constant


class MappingModel(NamedModel):
    """Its logical operators charge the budget for what they build."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget = budget

    def charge(self, steps: int) -> None:
        """Charge for building so many steps, and raise `TooLargeError` if that exhausts the budget."""
        self._budget.spend(steps * WORK_PER_STEP)
        if self._budget.exhausted:
            raise TooLargeError

    def one_of(self, name: str, choices: Sequence[int]) -> dict[int, Condition]:
        """Return a condition for each choice, of which exactly one holds."""
        if len(choices) == 1:
            return {choices[0]: True}
        self.charge(len(choices))
        literals: dict[int, Condition] = {choice: self.new_bool_var(member_name(name, choice)) for choice in choices}
        self.add_exactly_one(literals.values())
        return literals

    def add_clause(self, *conditions: Condition) -> None:
        """Require at least one of the conditions."""
        self.charge(1)
        self.add_bool_or(conditions)

    def true_unless(self, name: str, clauses: Iterable[Sequence[Condition]]) -> Condition:
        """Return a condition that must be true unless all the clauses hold. It may be true even if they do."""
        undecided = [
            [condition for condition in clause if condition is not False]
            for clause in clauses
            if not any(condition is True for condition in clause)
        ]
        if not undecided or not all(undecided):
            return bool(undecided)
        if len(undecided) == len(undecided[0]) == 1:
            return negated(undecided[0][0])
        self.charge(1 + len(undecided))
        result = self.new_bool_var(name)
        for clause in undecided:
            self.add_bool_or([result, *clause])
        return result

    def true_if_any(self, name: str, conditions: Iterable[Condition]) -> Condition:
        """Return a condition that must be true if any of these is. It may be true even if none is."""
        return self.true_unless(name, ([negated(condition)] for condition in conditions))
