"""Reads a table of measured durations, one row an op."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from streamplan.formats.saved_tables import TableRow, folded, is_blank, read_table
from streamplan.models.errors import quote, suggestion
from streamplan.models.limits import MAX_DURATION_NS


def read_durations(data: bytes, where: str, names: Collection[str]) -> dict[str, int]:
    """Give nanoseconds by op name. The unit is that of the cell, or of the column's title."""
    table = read_table(data, where, lambda cells: all(_columns(cells)), "put name,duration_us above them")
    named, timed = _columns(table.header.cells)
    if len(named) > 1 or len(timed) > 1:
        raise table.error(table.header, "it has two columns of names or of durations; remove or rename one")
    first = {row.at(named[0]): row for row in reversed(table.rows) if row.line > table.header.line}

    def is_op(row: TableRow) -> bool:
        """Whether the row is the first for an op. A graph may have an op called Total, and its table a total too."""
        return row.at(named[0]) in names and first[row.at(named[0])].cells == row.cells

    durations: dict[str, int] = {}
    for row in table.records(named[0], timed[0], is_op):
        name, cell = row.at(named[0]), row.at(timed[0])
        name = name if name in names else unicodedata.normalize("NFC", name)  # macOS may part a letter from its accent
        if is_blank(cell) and name not in names:
            continue
        if name not in names:
            raise table.error(row, f"the graph has no op {quote(name)}; {suggestion(name, names, 'remove the line')}")
        if (duration_ns := table.time_ns(row, cell, table.header.cells[timed[0]])) > MAX_DURATION_NS:
            raise table.error(row, f"{quote(cell)} is many days; check its unit")
        if durations.setdefault(name, duration_ns) != duration_ns:
            raise table.error(row, f"op {quote(name)} has another duration above; keep one, such as their median")
    if not durations:
        raise table.error(table.header, "no durations follow; add a line for each op that was measured")
    return durations


def _columns(cells: Sequence[str]) -> tuple[list[int], list[int]]:
    """Find the columns of names, and those of durations."""

    def titled(pattern: str) -> list[int]:
        return [at for at, cell in enumerate(cells) if re.fullmatch(pattern, folded(cell), re.DOTALL)]

    return titled(r"((op|node|kernel)[\W_]*)?name|op|node|kernel"), titled(".*duration.*") or titled("time(?![a-z]).*")
