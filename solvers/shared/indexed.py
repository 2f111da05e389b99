"""Families of solver variables, indexed and named as in a paper: `start(3)`, `on_stream(3,1)`."""

from collections.abc import Callable
from typing import TypeVar

Index = TypeVar("Index")
Variable = TypeVar("Variable")


def name_of(family: str, *index: object) -> str:
    """Return a variable's name in the solver. It holds numbers, not the user's op names, so LP and MPS can store it."""
    return f"{family}({','.join(map(str, index))})".replace(" ", "")


class Indexed(dict[Index, Variable]):
    """A sparse family of variables. Each is created when it is first looked up, so a model has only those it uses."""

    def __init__(self, family: str, create: Callable[[str, Index], Variable]) -> None:
        """`create` is given the new variable's name and index."""
        self._family, self._create = family, create

    def __missing__(self, index: Index) -> Variable:
        name = name_of(self._family, *index) if isinstance(index, tuple) else f"{self._family}({index})"
        variable = self[index] = self._create(name, index)
        return variable


def member_name(name: str, choice: int) -> str:
    """Add one more index to a name: `mode(3)` becomes `mode(3,1)`."""
    return f"{name[:-1]},{choice})"
