"""Holds a graph's ops or edges by column, and makes them into objects only when those are asked for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from functools import cached_property
from itertools import repeat
from operator import attrgetter
from typing import Any, Generic, TypeVar

Row = TypeVar("Row")
Value = TypeVar("Value")


class Table(Generic[Row]):
    """Checked rows of one frozen dataclass with slots.

    A large graph has few *kinds* of op, so a row has only some fields of its `own`, and takes the rest from its kind.
    A kind is an object whose values for those own fields mean nothing. In a table of objects, each is its own kind.
    """

    def __init__(self, kinds: Sequence[Row], kind_of: Sequence[int], own: Mapping[str, Sequence[Any]]) -> None:
        self.kinds, self.kind_of, self._own = kinds, kind_of, own
        self._columns = dict(own)

    @classmethod
    def of(cls, rows: "Iterable[Row] | Table[Row]") -> "Table[Row]":
        if isinstance(rows, Table):
            return rows
        table = cls(objects := tuple(rows), range(len(objects)), {})
        table.rows = objects
        return table

    def __len__(self) -> int:
        return len(self.kind_of)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def column(self, field: str) -> Sequence[Any]:
        """One field of every row."""
        if field not in self._columns:
            self._columns[field] = self.by_kind(attrgetter(field))
        return self._columns[field]

    def by_kind(self, value: Callable[[Row], Value]) -> list[Value]:
        """A value for every row, which is computed once for each kind."""
        values = list(map(value, self.kinds))
        return list(map(values.__getitem__, self.kind_of)) if self._own else values

    def some(self, positions: Sequence[int]) -> Sequence[Row]:
        """These rows as objects, without making the others."""
        if "rows" in vars(self):
            return [self.rows[at] for at in positions]
        own = {name: list(map(column.__getitem__, positions)) for name, column in self._own.items()}
        return Table(self.kinds, list(map(self.kind_of.__getitem__, positions)), own).rows

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        """All rows as objects. They are filled a column at a time, and are not checked again."""
        if not self.kind_of:
            return ()
        model: Any = type(self.kinds[0])
        rows = tuple(map(object.__new__, repeat(model, len(self))))
        for name in (field.name for field in fields(model)):
            column = self._columns.get(name) or self.by_kind(attrgetter(name))
            deque(map(getattr(model, name).__set__, rows, column), maxlen=0)
        return rows
