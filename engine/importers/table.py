"""A plain table of ops, one a row: name, duration, predecessors and cores."""

import re
import warnings
from collections.abc import Collection, Sequence
from functools import partial

from streamplan.formats.documents import stem
from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.saved_tables import TOTAL, Row, SavedTable, is_blank, read_table
from streamplan.importers.source import AttributeSource, ReadOptions
from streamplan.importers.table_columns import Columns, fields_named
from streamplan.models.errors import InputError, StreamplanWarning, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.limits import check_graph_size


def read(data: bytes, where: str) -> AttributeSource:
    return AttributeSource(partial(_graph, read_table(data, where)))


def _header(table: SavedTable, options: ReadOptions) -> Row:
    for needed in ({"name", "predecessors"}, {"name", "duration_us"}):
        if header := next((row for row in table.rows[:200] if needed <= fields_named(row, options)), None):
            if "predecessors" in needed:
                return header
            raise table.error(
                header, "there is no column of predecessors; add one. A profile has none: give it with --profile"
            )
    raise InputError("no row names the columns; a table of ops needs name, duration_us and predecessors")


def _graph(table: SavedTable, options: ReadOptions) -> Graph:
    header = _header(table, options)
    rows = [row for row in table.rows if row.line > header.line and row.cells != header.cells]
    if not rows:
        raise table.error(header, "no op follows the header; add a row for each")
    check_graph_size(ops=len(rows))
    columns = Columns(table, header, rows, options)
    names = {row.at(columns.name) for row in rows}
    ops, predecessors, edge_count = [], [], 0
    for row in rows:
        if len(row.cells) > len(header.cells):
            raise table.error(
                row, "it has more cells than the header; put quotes round a cell that holds the separator"
            )
        ops.append(columns.op(row))
        predecessors.append(_predecessors(table, row, row.at(columns.predecessors), names))
        check_graph_size(edges=(edge_count := edge_count + len(predecessors[-1])))
    if _ends_in_a_total(ops[-1]["name"], predecessors):
        warnings.warn(
            f"{table.where}: line {rows[-1].line} is a total, and is left out", StreamplanWarning, stacklevel=2
        )
        del ops[-1], predecessors[-1]
    edges = columns.edges(ops, predecessors)
    graph = graph_from_json({"name": stem(table.where), "ops": ops, "edges": edges}, table.where)
    columns.warn()
    return graph


def _ends_in_a_total(name: str, predecessors: Sequence[Sequence[str]]) -> bool:
    """An op may be named Sum, but then it has an edge."""
    alone = not predecessors[-1] and all(name not in before for before in predecessors)
    return bool(predecessors[1:] and TOTAL.fullmatch(name)) and alone


def _predecessors(table: SavedTable, row: Row, cell: str, names: Collection[str]) -> list[str]:
    """Names may hold the marks that could part them, so the reading with the fewest parts that are all ops wins."""
    if cell in names:
        return [cell]
    if is_blank(cell):
        return []
    for marks in (r"[;\n\uff1b]", r"[;|,\n\uff0c\uff1b\u3001]", r"[;|,\s\uff0c\uff1b\u3001\[\]'\"]"):
        parts = [part.strip() for part in re.split(marks, cell) if part.strip()]
        if all(part in names for part in parts):
            return parts
    unknown = next(part for part in parts if part not in names)
    raise table.error(
        row, f"the predecessor {quote(unknown)} is no op; {suggestion(unknown, names, 'add it, or correct the name')}"
    )
