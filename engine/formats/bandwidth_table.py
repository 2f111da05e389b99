"""Reads a table of the bandwidth measured between each pair of devices: square, or with one row for each pair."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, permutations
from typing import NamedTuple

from streamplan.formats.bandwidth_rows import (
    DEVICE,
    Matrix,
    device_of,
    header_of,
    is_text,
    is_unmeasured,
    matrices,
    names_link_kinds,
)
from streamplan.formats.bandwidth_titles import Title, read_title
from streamplan.formats.bandwidth_units import Rates, has_rate_unit
from streamplan.formats.saved_tables import SPACES, SavedTable, TableRow, folded, read_table
from streamplan.formats.table_numbers import is_number
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.limits import MAX_DEVICES

_WANTED = "give a square table of bandwidths, or from,to,bandwidth columns"
_COLUMNS = ("from|src|source|sender|\u6e90", "to|dst|dest|destination|target|receiver|\u76ee\u6807|\u76ee\u7684")
_COLUMNS_OF_VALUES = (r"bandwidth|bw|speed|rate|throughput|\u5e26\u5bbd|[kmgt]i?b(/s|ps)", "latency|lat|\u65f6\u5ef6")


class LinkMeasurement(NamedTuple):
    bandwidth_gb_s: float
    """0 is no link."""
    latency_ns: int | None = None


Pairs = dict[tuple[int, int], LinkMeasurement]


def read_bandwidths(data: bytes, where: str, unit: str | None = None) -> Pairs:
    """Read the link of each ordered pair of devices, numbered from 0. A missing direction copies the other."""
    table = _without_margin(read_table(data, where, _fits, _WANTED))
    header = next((at for at in range(len(table.rows)) if _begins_long_table(table.rows[at : at + 2])), None)
    devices, pairs = _square(table, _chosen(table), unit) if header is None else _long(table, header, unit)
    if not 2 <= len(devices) <= MAX_DEVICES:
        raise InputError(f"{where}: it has {len(devices)} devices; give a table of 2 to {MAX_DEVICES}")
    full = {}
    for (first, a), (second, b) in permutations(enumerate(sorted(devices)), 2):
        if (measured := pairs.get((a, b), pairs.get((b, a)))) is None:
            raise InputError(f"{where}: no line has a bandwidth between devices {a} and {b}; add it, or 0 for no link")
        full[first, second] = measured
    if max(devices) >= len(devices):
        warn(f"{where}: its devices {min(devices)} to {max(devices)} become 0 to {len(devices) - 1}")
    if cut := [ends for ends, measured in full.items() if not measured.bandwidth_gb_s]:
        warn(f"{where}: 0 is read as no link, as from device {cut[0][0]} to {cut[0][1]}; leave unmeasured cells empty")
    return full


def _fits(cells: Sequence[str]) -> bool:
    """Whether a row belongs to a link table. A square table may have no header, so its rows of figures count too."""
    first = cells[0]
    starts_well = is_number(first) or is_unmeasured(first) or not re.search(r"[\s;,|].*[\s;,|]|^[xX] ", first)
    return _is_long_header(cells) or names_link_kinds(cells) or (starts_well and not is_text(cells))


def _without_margin(table: SavedTable) -> SavedTable:
    """Drop the empty columns on the left."""
    starts = (next(at for at, cell in enumerate(row.cells) if cell) for row in table.rows if len(row.cells) > 1)
    margin = min(starts, default=0)
    return replace(table, rows=tuple(TableRow(row.line, row.cells[margin:] or row.cells) for row in table.rows))


def _columns(cells: Sequence[str], names: str) -> list[int]:
    return [at for at, cell in enumerate(cells) if re.search(rf"(?<![a-z])({names})(?![a-z])", folded(cell))]


def _is_long_header(cells: Sequence[str]) -> bool:
    ends = {at for names in _COLUMNS for at in _columns(cells, names)[:1]}
    return len(ends) == 2 and bool(set(_columns(cells, _COLUMNS_OF_VALUES[0])) - ends) and cells[1] != ""


def _begins_long_table(rows: Sequence[TableRow]) -> bool:
    """Whether the first row heads a from,to,bandwidth table.

    A square table's title may have the same words, but its own header follows it.
    """
    header = header_of(rows[-1].cells)
    return _is_long_header(rows[0].cells) and not (header and len(rows[-1].cells) != len(rows[0].cells))


def _chosen(table: SavedTable) -> Matrix:
    """Pick the table of bandwidths from what may be a tool's whole output."""
    found = matrices(table.rows)
    usable = [matrix for matrix in found if matrix.title.holds in ("bandwidths", "")]
    kinds = next((row for row in table.rows if names_link_kinds(row.cells)), None)
    if kinds and not any(matrix.title.holds for matrix in usable):
        raise table.error(
            kinds, "it names the kinds of links, not their bandwidths; measure those, and give that table"
        )
    if not found:
        raise InputError(f"{table.where}: it has no bandwidths; {_WANTED}")
    if not usable:
        raise table.error(found[0].first, f"by its title this table holds {found[0].title.holds}; {_WANTED}")
    best, *others = sorted(usable, key=lambda matrix: matrix.title.preference)
    for other in others:
        # Two tables that differ only in their arrow measure the same links, once by reading and once by writing.
        if (other.title.preference, other.title.receivers_down) == (best.title.preference, best.title.receivers_down):
            raise table.error(
                other.first, f"a second table begins, like that at line {best.first.line}; keep one table"
            )
    if others:
        warn(f"{table.where}: it has {len(usable)} tables of bandwidths; that at line {best.first.line} is read")
    return best


def _directed(table: SavedTable, pairs: Pairs, title: Title) -> Pairs:
    """Turn the figures into those of one direction, from the first device to the second."""
    if title.directions == "both":
        warn(f"{table.where}: by its title each figure adds both directions, so each direction gets half")
        pairs = {ends: pair._replace(bandwidth_gb_s=pair.bandwidth_gb_s / 2) for ends, pair in pairs.items()}
    elif title.directions == "unclear":
        warn(
            f'{table.where}: each figure is read as that of one direction; if it adds both, put "bidirectional" '
            "in place of the title's double arrow"
        )
    return {(b, a): pair for (a, b), pair in pairs.items()} if title.receivers_down else pairs


def _long(table: SavedTable, at: int, unit: str | None) -> tuple[set[int], Pairs]:
    header = table.rows[at]
    found = [_columns(header.cells, names) for names in (*_COLUMNS, *_COLUMNS_OF_VALUES)]
    for columns in found:
        if len(columns) > 1:
            first, second = (quote(header.cells[column]) for column in columns[:2])
            raise table.error(header, f"both {first} and {second} could be the column to read; remove or rename one")
    (source,), (target,), (bandwidth,), latency = found
    headings = [*table.rows[:at], TableRow(header.line, (header.cells[bandwidth],))]
    rates = Rates(table, headings, unit, by_column=True)
    pairs: Pairs = {}
    lines: dict[tuple[int, int], int] = {}
    for row in table.rows[at + 1 :]:
        if row.cells == header.cells or (is_text(row.cells) and device_of(row.at(source)) is None):
            continue
        a, b = device_of(row.at(source)), device_of(row.at(target))
        if a is None or b is None:
            raise table.error(row, f"{quote(row.at(source if a is None else target))} is no device; write 0 or NPU0")
        if len(row.cells) > len(header.cells):
            raise table.error(row, "it has more cells than the header; quote any decimal commas, or name each column")
        if a == b or is_unmeasured(row.at(bandwidth)):
            continue
        delays = [table.time_ns(row, row.at(c), header.cells[c]) for c in latency if not is_unmeasured(row.at(c))]
        measured = LinkMeasurement(rates.gb_s(row, row.at(bandwidth)), *delays)
        if pairs.setdefault((a, b), measured) != measured:
            raise table.error(row, f"line {lines[a, b]} has other figures from device {a} to {b}; keep one of them")
        lines[a, b] = row.line
    rates.finish()
    title = read_title(headings)._replace(receivers_down=False)  # the columns' own names give the direction
    return {device for ends in pairs for device in ends}, _directed(table, pairs, title)


def _square(table: SavedTable, matrix: Matrix, unit: str | None) -> tuple[set[int], Pairs]:
    head, body = matrix.first, matrix.body
    header = header_of(head.cells) if matrix.header else None
    devices, columns, named = _labels(table, matrix, header)
    end = named + len(columns) if header and len(head.cells) > header[0] + len(columns) else None
    cells = _aligned(table, [row.cells[named:end] for row in body], len(columns))
    headings = [*matrix.notes, *([head] if header else [])]
    if not any(has_rate_unit(" ".join(row.cells)) for row in headings):
        headings = [row for row in table.rows if is_text(row.cells)]
    rates = Rates(table, headings, unit, by_column=False)
    pairs: Pairs = {}
    for row, values, source in zip(body, cells, devices, strict=True):
        if len(values) > len(columns):
            raise table.error(
                row, f"{len(values)} values for {len(columns)} devices; make it square, or head it from,to,bandwidth"
            )
        for cell, target in zip(values, columns, strict=False):
            if source != target and not is_unmeasured(cell):
                pairs[source, target] = LinkMeasurement(rates.gb_s(row, cell))
    _require_whole(table, dict(zip(devices, body, strict=True)), columns, pairs)
    if not (header or named) and 2 * len(pairs) <= len(body) * (len(body) - 1) and _is_filled(cells[0]):
        raise table.error(head, "this triangle may or may not include its diagonal; put X on it, or label the devices")
    rates.finish()
    return set(columns), _directed(table, pairs, matrix.title)


def _labels(
    table: SavedTable, matrix: Matrix, header: tuple[int, list[int]] | None
) -> tuple[list[int], list[int], bool]:
    """Return the device of each row and of each column, and whether the rows start with labels."""
    head, body = matrix.first, matrix.body
    names = [device_of(row.cells[0]) for row in body]
    named = None not in names and (
        not any(is_number(row.cells[0]) for row in body)
        or (names == list(range(len(body))) and max(len(row.cells) for row in body) > len(body) if body else False)
        or (header is not None and header[0] > 0 and set(names) <= set(header[1]))
    )
    if not named:
        _refuse_stray_labels(table, body)
    own = [name for name in names if name is not None]
    columns = header[1] if header else own if named else list(range(len(body)))
    devices = own if named else columns
    for labels, row in ((columns, head), (devices, body[-1] if body else head)):
        if len(set(labels)) < len(labels) or not set(labels) <= set(columns):
            raise table.error(row, "the rows and columns do not name each device once; give one table, of each device")
    if not named and len(body) != len(columns):
        raise table.error(head, f"{len(columns)} columns have {len(body)} rows; give a row for each device")
    return devices, columns, named


def _refuse_stray_labels(table: SavedTable, body: Sequence[TableRow]) -> None:
    """Refuse a label in a table whose rows have none, since it would leave their order in doubt."""
    for row in body:
        if not (is_number(first := row.cells[0]) or is_unmeasured(first)) and device_of(first) is None:
            raise table.error(row, f"{quote(first)} is neither a number nor a device; write a device like NPU0")
    for row in body:
        if not is_number(last := row.cells[-1]) and DEVICE.fullmatch(folded(last)):
            raise table.error(row, f"the label {quote(last)} ends its row; put the labels in the first column")


def _is_filled(values: Sequence[str]) -> bool:
    return bool(values) and not is_unmeasured(values[0]) and bool(values[0].strip("0.,"))


def _aligned(table: SavedTable, cells: list[tuple[str, ...]], size: int) -> list[tuple[str, ...]]:
    """Restore the empty cells of a triangle or a diagonal.

    Spaces cannot hold them, so the lengths of the rows tell where they were.
    """
    lengths = [len(values) for values in cells]
    if len(cells) > 1 and all(a == b + 1 for a, b in pairwise(lengths)) and all(map(all, cells)):
        return [("",) * (size - len(values)) + values for values in cells]
    if table.separator == SPACES and lengths == [size - 1] * size:
        return [(*values[:at], "", *values[at:]) for at, values in enumerate(cells)]
    return cells


def _require_whole(table: SavedTable, rows: dict[int, TableRow], columns: Sequence[int], pairs: Pairs) -> None:
    """Require a full table or one triangle. Any other gap may be a slip that has shifted a row."""
    place = {device: at for at, device in enumerate(columns)}
    sides = {place[a] < place[b] for a, b in pairs}
    for a, b in permutations(columns, 2):
        if (place[a] < place[b]) in sides and (a, b) not in pairs:
            row = rows.get(a) or list(rows.values())[-1]
            raise table.error(row, f"there is no bandwidth from device {a} to {b}; fill it in, or put 0 for no link")
