"""CP-SAT models with named families of variables, which charge a budget for being built."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from ortools.sat.python import cp_model, cp_model_helper

from streamplan.heuristics.budget import Budget
from streamplan.solvers.shared.indexed import Index, Indexed

Literal = cp_model_helper.Literal
Item = TypeVar("Item")

SIZE_PER_WORK = 100
"""Variables and constraints that are built in one unit of work."""
BUILDING_SHARE = 0.25
"""A model that takes more of the budget than this to build would get nowhere in the rest."""


class TooLargeError(Exception):
    """The model exceeds the budget, or the solver's range of integers."""


class NamedModel(cp_model.CpModel):
    def integers(self, family: str, high: int) -> Indexed[Index, cp_model.IntVar]:
        """Declare a family of integer variables from 0 to `high`."""
        return Indexed(family, lambda name, _: self.new_int_var(0, high, name))


class ScheduleModel(NamedModel):
    """A model for one device. Its logical operators settle constant literals, which keeps it small."""

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self._budget, self._charged_size, self._give_up_at = budget, 0, budget.left * (1 - BUILDING_SHARE)
        self.true: Literal = self.new_int_var(1, 1, "true")
        self.false: Literal = ~self.true

    def check_budget(self) -> None:
        """Charge for what was built since the last call, and raise `TooLargeError` beyond `BUILDING_SHARE`."""
        size = len(self.proto.variables) + len(self.proto.constraints)
        self._budget.spend((size - self._charged_size) / SIZE_PER_WORK)
        self._charged_size = size
        if self._budget.left <= self._give_up_at:
            raise TooLargeError

    def within_budget(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield the items, and check the budget after each."""
        for item in items:
            yield item
            self.check_budget()

    def add_clause(self, *literals: Literal) -> None:
        """Require at least one of the literals."""
        if all(literal.index != self.true.index for literal in literals):
            self.add_bool_or([literal for literal in literals if literal.index != self.false.index])

    def all_of(self, name: str, literals: Iterable[Literal]) -> Literal:
        """Return a literal that equals their conjunction."""
        undecided = [literal for literal in literals if literal.index != self.true.index]
        if any(literal.index == self.false.index for literal in undecided):
            return self.false
        if len(undecided) < 2:
            return undecided[0] if undecided else self.true
        result = self.new_bool_var(name)
        self.add_bool_and(undecided).only_enforce_if(result)
        self.add_bool_or([result, *(~literal for literal in undecided)])
        return result

    def only_if(self, name: str, *conditions: cp_model.BoundedLinearExpression | Literal | bool) -> Literal:
        """Return a new literal that can be true only where all the conditions hold."""
        result = self.new_bool_var(name)
        for condition in conditions:
            if isinstance(condition, cp_model.BoundedLinearExpression | bool):
                self.add(condition).only_enforce_if(result)
            else:
                self.add_clause(~result, condition)
        return result

    def set_range(self, variable: cp_model.IntVar, low: int, high: int) -> None:
        """Replace a variable's range. Unlike a constraint, this can be taken back."""
        domain = self.proto.variables[variable.index].domain
        domain[0], domain[1] = low, high

    def set_hint(self, values: Iterable[tuple[Literal, int]]) -> None:
        """Replace the hint. A variable may be given twice, or negated."""
        self.clear_hints()  # type: ignore[no-untyped-call]
        known = {}
        for literal, value in values:
            known[max(literal.index, -1 - literal.index)] = int(value if literal.index >= 0 else not value)
        self.proto.solution_hint.vars.extend(list(known))
        self.proto.solution_hint.values.extend(list(known.values()))
