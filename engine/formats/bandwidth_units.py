"""Converts the bandwidths in a table's cells to GB/s."""

import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

from streamplan.formats.saved_tables import SavedTable, TableRow
from streamplan.models.errors import InputError, quote, warn

_UNIT = re.compile(r"(?<![a-z])([kmgt]?)(i?)(bytes?|bits?|b)(\s*/\s*s(?:ec)?|ps|_per_s|_s)(?![a-z])", re.IGNORECASE)


def has_rate_unit(text: str) -> bool:
    return _UNIT.search(unicodedata.normalize("NFKC", text)) is not None


class Rates:
    """Reads one table's bandwidths. A cell's own unit comes first, then the user's, then that in the headings."""

    def __init__(self, table: SavedTable, headings: Iterable[TableRow], stated: str | None, by_column: bool) -> None:
        self.table, self.headings, self.by_column = table, list(headings), by_column
        self.scale: Fraction | None = None
        if stated is not None:
            match = _UNIT.fullmatch(stated.strip())
            self.scale = _scale(match) if match else None
            if self.scale is None:
                raise InputError(f"--unit {quote(stated)} is not understood; write it like GB/s, Gb/s or MB/s")
        self.in_cells: set[Fraction] = set()
        self.bare: tuple[TableRow, str] | None = None

    def gb_s(self, row: TableRow, cell: str) -> float:
        value, unit = self.table.number(row, cell, by_column=self.by_column)
        if unit:
            match = _UNIT.fullmatch(unit)
            if (scale := _scale(match) or self.scale if match else None) is None:
                raise self.table.error(row, f"the unit of {quote(cell)} is not clear; write GB/s, Gb/s or MB/s")
            self.in_cells.add(scale)
            return float(value * scale)
        if value and self.scale is None and self.bare is None:
            self.scale = self._in_headings()
            self.bare = None if self.scale else (row, cell)
        return float(value * (self.scale or 1))

    def finish(self) -> None:
        """Warn of the cells that had no unit, or refuse them if other cells have a unit other than GB/s."""
        if self.bare and self.in_cells - {1}:
            row, cell = self.bare
            raise self.table.error(row, f"{quote(cell)} has no unit, but other cells do; add it, or give --unit")
        if self.bare:
            warn(f"{self.table.where}: numbers with no unit are read as GB/s; give --unit if they are not")

    def _in_headings(self) -> Fraction | None:
        found = None
        for row in self.headings:
            for match in _UNIT.finditer(unicodedata.normalize("NFKC", " ".join(row.cells))):
                if (scale := _scale(match)) is None or found not in (None, scale):
                    cause = "differs from an earlier unit" if scale else "may be bits or bytes"
                    raise self.table.error(row, f"{quote(match[0])} {cause}; give --unit GB/s, Gb/s or MB/s")
                found = scale
        return found


def _scale(match: re.Match[str]) -> Fraction | None:
    """Return the unit's factor to GB/s.

    It is None for `gb/s`, whose case cannot be trusted to mean bits. `gb_s` is bytes, as in the hardware file.
    """
    prefix, binary, what, per = match.groups()
    if what == "b" and prefix.islower() and "/" in per:
        return None
    bits = what.lower().startswith("bit") or (what == "b" and not (prefix.islower() and "_" in per))
    return Fraction((1024 if binary else 1000) ** " kmgt".index(prefix.lower() or " "), 10**9 * (8 if bits else 1))
