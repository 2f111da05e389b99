"""A PuLP model with named families of variables, in which any term may be a constant."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pulp

from streamplan.solvers.milp.backend.result import Values
from streamplan.solvers.shared.indexed import Index, Indexed, member_name, name_of

Term = Any
"""A number, a PuLP variable or a linear expression."""
StartValues = Iterator[tuple[Term, float]]
"""Integer variables, or the constants that stand for them, each with its value in a known plan."""


def is_constant(term: Term) -> bool:
    return isinstance(term, int | float)


def is_zero(term: Term) -> bool:
    return is_constant(term) and not term


def total(terms: Iterable[Term]) -> Term:
    listed = list(terms)
    return sum(listed) if all(map(is_constant, listed)) else pulp.lpSum(listed)


def value(term: Term, values: Values) -> float:
    """Return the value of a number or a variable."""
    return float(term if is_constant(term) else values.get(term.name, term.lowBound))


def choosing(binaries: Mapping[int, Term], choice: int) -> StartValues:
    """Yield the values with which the binaries of a `one_of` make this choice."""
    return ((binary, own == choice) for own, binary in binaries.items())


def by_name(start: StartValues) -> Values:
    return {term.name: float(own) for term, own in start if not is_constant(term)}


class _Problem(pulp.LpProblem):  # type: ignore[misc]
    """Lists its variables as they were created. PuLP sorts them by name, so that names would steer the search."""

    def __init__(self) -> None:
        super().__init__("plan", pulp.LpMinimize)
        self.column_of: dict[str, int] = {}

    def variables(self) -> list[Term]:
        columns: list[Term] = super().variables()
        columns.sort(key=lambda variable: self.column_of.get(variable.name, len(self.column_of)))  # Users add some.
        return columns


class MilpModel:
    def __init__(self) -> None:
        self.lp = _Problem()

    def real(self, name: str, low: float = 0, high: float | None = None) -> Term:
        return self._variable(name, low, high, pulp.LpContinuous)

    def integer(self, name: str, low: float, high: float) -> Term:
        return self._variable(name, low, high, pulp.LpInteger)

    def binary(self, name: str) -> Term:
        return self.integer(name, 0, 1)

    def binaries(self, family: str) -> Indexed[Index, Term]:
        """Declare a family of binaries."""
        return Indexed(family, lambda name, _: self.binary(name))

    def one_of(self, name: str, choices: Iterable[int]) -> dict[int, Term]:
        """Return a binary for each choice, of which exactly one is 1."""
        if len(listed := list(choices)) == 1:
            return {listed[0]: 1}
        binaries = {choice: self.binary(member_name(name, choice)) for choice in listed}
        self.add(total(binaries.values()) == 1)
        return binaries

    def all_of(self, name: str, terms: Iterable[Term]) -> Term:
        """Return a term that is 1 if all these 0-or-1 terms are, and 0 otherwise."""
        listed = list(terms)
        if any(map(is_zero, listed)):
            return 0
        listed = [term for term in listed if not is_constant(term)]
        if len(listed) < 2:
            return listed[0] if listed else 1
        result = self.real(name, 0, 1)
        for term in listed:
            self.add(result <= term)
        self.add(result >= total(listed) - (len(listed) - 1))
        return result

    def any_of(self, name: str, terms: Iterable[Term]) -> Term:
        """Return a term of at least 0 and each of these, which are at most 1. Its rows must push it down."""
        listed = [term for term in terms if not isinstance(term, int) or term > 0]
        if not listed or any(isinstance(term, int) for term in listed):
            return int(bool(listed))
        result = self.real(name, 0, 1)
        for term in listed:
            self.add(result >= term)
        return result

    def same_choice(self, name: str, ours: Mapping[int, Term], theirs: Mapping[int, Term]) -> Term:
        """Return a variable that is 1 if two `one_of` make the same choice, and 0 otherwise."""
        same = self.real(name, 0, 1)
        for choice, chosen in ours.items():
            self.add(same >= chosen + theirs.get(choice, 0) - 1)
            self.add(same <= 1 - chosen + theirs.get(choice, 0))
        return same

    def add(self, constraint: Any) -> None:
        """Add a row. A comparison of two constants arrives as a bool, and makes the model infeasible if it is false."""
        if not isinstance(constraint, bool):
            if any(coefficient for _, coefficient in constraint.items()):
                self.lp.addConstraint(constraint)
                return
            constraint = constraint.constant * constraint.sense >= 0 if constraint.sense else not constraint.constant
        if not constraint:
            self.lp.addConstraint(self.real(name_of("zero", len(self.lp.column_of)), 0, 0) >= 1)

    def minimise(self, objective: Term) -> None:
        self.lp.setObjective(pulp.lpSum([objective]))

    def _variable(self, name: str, low: float, high: float | None, kind: str) -> Term:
        assert name not in self.lp.column_of, name
        self.lp.column_of[name] = len(self.lp.column_of)
        return self.lp.add_variable(name, low, high, kind)
