"""Turns the columns of a table of ops into the fields of its ops and edges."""

import re
from collections.abc import Sequence
from typing import Any

from streamplan.formats.saved_tables import SavedTable, TableRow, is_blank
from streamplan.importers.attribute_names import TABLE_FIELDS, meanings
from streamplan.importers.attribute_values import Number, parse_bytes
from streamplan.importers.attributes import FieldReader
from streamplan.importers.source import ReadOptions
from streamplan.models.errors import InputError, quote, warn

_ON_EDGES = "bytes", "tensor"
_VALUE_SEPARATORS = {"bytes": (r"[;|\n]", r",\s+", r"\s+(?=[0-9])"), "tensor": (r"[;|\n]", ",")}
"""What separates the values for a row's edges. A bare comma may lie within one number."""
_NAMES = {"type", "stream", "group", "origin", "tensor", "meta"}
_PREDECESSORS = re.compile("|".join(TABLE_FIELDS["predecessors"]), re.IGNORECASE)


def places_named(cells: Sequence[str], duration_from: str | None = None) -> dict[str, int]:
    """Finds the first column of each field that a row would name, if it were the header."""
    found = meanings(cells, TABLE_FIELDS, (), duration_from)
    return {found[title].field: at for at, title in reversed(list(enumerate(cells))) if title in found}


def is_header(cells: Sequence[str]) -> bool:
    """Whether a row names a column of predecessors, and one of names or durations."""
    if not any(_PREDECESSORS.search(cell) for cell in cells):  # much quicker, and it rules out most rows
        return False
    named = places_named(cells).keys()
    return "predecessors" in named and not named.isdisjoint({"name", "duration_us"})


class Columns:
    """The columns under a header that names ops and their predecessors."""

    def __init__(self, table: SavedTable, header: TableRow, rows: Sequence[TableRow], options: ReadOptions) -> None:
        self._table, self._rows, self._row = table, rows, header
        self._places = _titles(header, rows)
        self._reader = FieldReader(self._places, TABLE_FIELDS, options, self._number)
        self._read = {title: found.field for title, found in self._reader.meanings.items()}
        self.name, self.predecessors = (self._places[self._only(header, key)] for key in ("name", "predecessors"))
        self._on_edges = {key: self._only(header, key) for key in _ON_EDGES if key in self._read.values()}
        self._on_ops = {
            t: field for t, field in self._read.items() if field not in ("name", "predecessors", *_ON_EDGES)
        }

    def _only(self, header: TableRow, field: str) -> str:
        first, *others = (title for title, read in self._read.items() if read == field)
        for other in others:
            if any(row.at(self._places[first]) != row.at(self._places[other]) for row in self._rows):
                raise self._table.error(
                    header, f"{quote(first)} and {quote(other)} mean the same, but differ; keep one"
                )
        return first

    def _number(self, cell: str) -> tuple[Number, str]:
        try:
            return self._table.number(self._row, cell)
        except InputError as error:
            raise InputError(str(error).removeprefix(str(self._table.error(self._row, "")))) from None

    def _is_empty(self, cell: str, title: str) -> bool:
        return self._table.is_no_name(cell, title) if self._read[title] in _NAMES else is_blank(cell)

    def op(self, row: TableRow) -> dict[str, Any]:
        """Returns the fields of a row's op, with its `output_bytes` among them."""
        if not (name := row.at(self.name)):
            raise self._table.error(row, "the op has no name; give it one, or remove the row")
        self._row = row
        cells = ((title, row.at(self._places[title])) for title in self._on_ops)
        try:
            fields = self._reader.read({title: cell for title, cell in cells if not self._is_empty(cell, title)})
        except InputError as error:
            raise self._table.error(row, str(error)) from None
        if "duration_us" not in fields:
            others = {t: at for t, at in self._places.items() if t not in self._read}
            cells_of = ({title: other.at(at) for title, at in others.items()} for other in self._rows[:200])
            advice = self._reader.missing_duration(cells_of, "column")
            raise self._table.error(row, f"op {quote(name)} has no duration; {advice}")
        return fields | {"name": name}

    def edges(self, ops: Sequence[dict[str, Any]], predecessors: Sequence[Sequence[str]]) -> list[dict[str, Any]]:
        """Makes the edges into each row's op, and moves each op's `output_bytes` to the edges that leave it."""
        outputs = {op["name"]: op.pop("output_bytes") for op in ops if "output_bytes" in op}
        self._leave_out_sizes_of_ops(predecessors)
        edges: list[dict[str, Any]] = []
        for row, op, sources in zip(self._rows, ops, predecessors, strict=False):
            sizes, tensors = (self._per_edge(row, field, len(sources)) for field in _ON_EDGES)
            for source, size, tensor in dict.fromkeys(zip(sources, sizes, tensors, strict=True)):
                if size is None and source in outputs:
                    size, tensor = outputs[source], tensor or source
                edges.append({"from": source, "to": op["name"], "bytes": size or 0, "tensor": tensor})
        return edges

    def _leave_out_sizes_of_ops(self, predecessors: Sequence[Sequence[str]]) -> None:
        """Ignore, with a warning, an edge column that has a value in a row with no predecessors.

        Such a column says something about ops, and its title does not say what.
        """
        roots = [row for row, sources in zip(self._rows, predecessors, strict=False) if not sources]
        for field, title in list(self._on_edges.items()):
            cells = ((row, row.at(self._places[title])) for row in roots)
            if row := next((row for row, cell in cells if not self._is_empty(cell, title) and cell.strip("0.,")), None):
                del self._on_edges[field]
                advice = "; if it holds the size of each op's output, call it output_bytes" * (field == "bytes")
                warn(
                    f"{self._table.where}: the column {quote(title)} is ignored, because it describes the edges into "
                    f"an op and line {row.line} has none{advice}"
                )

    def _per_edge(self, row: TableRow, field: str, count: int) -> Sequence[Any]:
        """Reads a cell that has one value for all of a row's predecessors, or one for each."""
        title = self._on_edges.get(field)
        if title is None or not count or self._is_empty(cell := row.at(self._places[title]), title):
            return [None] * count
        self._row, cell = row, cell.strip("[]")
        splits = (re.split(marks, cell) for marks in _VALUE_SEPARATORS[field] if count > 1)
        parts = next((split for split in splits if split[1:]), [cell])
        if len(parts) not in (1, count):
            raise self._table.error(
                row, f"{quote(title)} has {len(parts)} values for {count} predecessors; give one, or one for each"
            )
        if count > 1 and len(parts) == 1 and cell.count(",") == count - 1:
            raise self._table.error(row, f"{quote(cell)} may be one size or {count}; part sizes with ; and no commas")
        try:
            found = [self._edge_value(title, field, part.strip(" []'\"")) for part in parts]
        except InputError as error:
            raise self._table.error(row, f"{error} (in {quote(title)})") from None
        return found if found[1:] else found * count

    def _edge_value(self, title: str, field: str, text: str) -> object:
        if self._is_empty(text, title):
            return None
        if field == "tensor":
            return text
        amount, unit = self._number(text)
        return parse_bytes(amount, unit or self._reader.meanings[title].unit)

    def warn(self) -> None:
        self._reader.warn(self._table.where, "column")


def _titles(header: TableRow, rows: Sequence[TableRow]) -> dict[str, int]:
    """Gives each column a title of its own. One with no title is left out if it is empty or only numbers the rows."""
    places: dict[str, int] = {}
    for at, title in enumerate(header.cells):
        if not title and all(row.at(at) in ("", str(n), str(n + 1)) for n, row in enumerate(rows)):
            continue
        title = title or f"column {at + 1}"
        while title in places:
            title += " "
        places[title] = at
    return places
