"""Stores the lower bounds of a sweep. The bound of a cell holds for every cell with smaller caps."""

from bisect import insort
from collections.abc import Iterator
from typing import NamedTuple


class Cell(NamedTuple):
    """Caps on devices, and on the streams of each."""

    devices: int
    streams: int

    def covers(self, other: "Cell") -> bool:
        return other.devices <= self.devices and other.streams <= self.streams


class BoundTable:
    """Keeps the widest cells of each bound. Most rows of a long sweep share their bounds, so it stays short."""

    def __init__(self) -> None:
        self._values: list[int] = []
        self._widest: dict[int, list[Cell]] = {}

    def add(self, cell: Cell, value: int) -> None:
        if value not in self._widest:
            insort(self._values, value)
        known = self._widest.get(value, [])
        if not any(other.covers(cell) for other in known):
            self._widest[value] = [cell, *(other for other in known if not cell.covers(other))]

    def covering(self, cell: Cell) -> Iterator[tuple[int, Cell]]:
        """The bounds that hold for the cell, each with the cell that it was claimed for, the greatest first."""
        for value in reversed(self._values):
            for wider in self._widest[value]:
                if wider.covers(cell):
                    yield value, wider
