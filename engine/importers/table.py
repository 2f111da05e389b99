"""Reads a table with one op in each row: its name, duration, predecessors and cores."""

import re
from collections.abc import Collection
from functools import partial

from streamplan.formats.documents import stem
from streamplan.formats.graph_json import graph_from_json
from streamplan.formats.saved_tables import SavedTable, TableRow, folded, is_blank, read_table
from streamplan.formats.table_numbers import NS_PER_UNIT, is_number
from streamplan.importers.source import AttributeSource, ReadOptions
from streamplan.importers.table_columns import Columns, is_header, places_named
from streamplan.models.errors import quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.limits import check_graph_size

_LIST_SEPARATORS = (r"[;\n\uff1b]", r"[;|,\n\uff0c\uff1b\u3001]", r"[;|,\s\uff0c\uff1b\u3001\[\]'\"]")
_WANTED = "a table of ops needs name, duration_us and predecessors"


def read(data: bytes, where: str) -> AttributeSource:
    return AttributeSource(partial(_graph, read_table(data, where, is_header, _WANTED)))


def _graph(table: SavedTable, options: ReadOptions) -> Graph:
    if not (rows := _op_rows(table, options)):
        raise table.error(table.header, "no op follows the header; add a row for each")
    check_graph_size(ops=len(rows))
    columns = Columns(table, table.header, rows, options)
    names = {row.at(columns.name) for row in rows}
    ops, predecessors, edge_count = [], [], 0
    for row in rows:
        ops.append(columns.op(row))
        predecessors.append(_predecessors(table, row, row.at(columns.predecessors), names))
        check_graph_size(edges=(edge_count := edge_count + len(predecessors[-1])))
    edges = columns.edges(ops, predecessors)
    graph = graph_from_json({"name": stem(table.where), "ops": ops, "edges": edges}, table.where)
    columns.warn()
    return graph


def _op_rows(table: SavedTable, options: ReadOptions) -> list[TableRow]:
    """Give the rows that are ops. One may be named Sum, so an edge, or any text beside its name, proves it an op."""
    places = places_named(table.header.cells, options.duration_from)
    if missing := next((field for field in ("name", "predecessors") if field not in places), None):
        raise table.error(table.header, f"no column is called {missing}; {_WANTED}")
    name, before, duration = places["name"], places["predecessors"], places.get("duration_us", len(table.header.cells))
    names = {row.at(name) for row in table.rows} - {""}
    lists = "\n".join(row.at(before) for row in table.rows)
    parts = {part.strip() for marks in _LIST_SEPARATORS for part in re.split(marks, lists)}

    def is_op(row: TableRow) -> bool:
        others = (
            cell for at, cell in enumerate(row.cells) if at not in (name, duration) and folded(cell) not in NS_PER_UNIT
        )
        has_text = is_number(row.at(duration)) and not all(is_blank(cell) or is_number(cell) for cell in others)
        return row.at(name) in names and (has_text or row.at(before) in names or row.at(name) in parts)

    return table.records(name, duration, is_op)


def _predecessors(table: SavedTable, row: TableRow, cell: str, names: Collection[str]) -> list[str]:
    """Split a cell into the names of ops.

    Names may hold the separators, so the reading with the fewest parts that are all ops wins.
    """
    if cell in names:
        return [cell]
    if is_blank(cell):
        return []
    for marks in _LIST_SEPARATORS:
        parts = [part.strip() for part in re.split(marks, cell) if part.strip()]
        if all(part in names for part in parts):
            return parts
    unknown = next(part for part in parts if part not in names)
    raise table.error(
        row, f"the predecessor {quote(unknown)} is no op; {suggestion(unknown, names, 'add it, or correct the name')}"
    )
