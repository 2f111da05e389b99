"""Reads tables as people save them. Ops, profiles, durations and links all come through here.

The caller says how its table's rows look, and the separator is the one under which they do.
"""

import contextlib
import csv
import io
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain, islice, repeat
from typing import NamedTuple

from streamplan.formats.table_numbers import NS_PER_UNIT, decimal_mark, is_number, read_number, read_time
from streamplan.formats.table_totals import TOTAL, totals_among, warn_kept, warn_left_out
from streamplan.formats.text import decode_text
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.limits import MAX_RECORD_CHARS

SPACES = " "
"""The separator of a table that is aligned with spaces, as tools print them."""
_SEPARATORS = ("\t", ";", "|", ",", "\uff0c", SPACES)  # a comma comes late, since it may be a decimal mark
_MAX_LINES_ABOVE = 1000
_ROWS_COMPARED = 30
_ALIGNED_CELL = re.compile(
    r'"[^"]*"|(?:[A-Z]PU|[Dd]evice|[Rr]ank) [0-9]+\b|\S+(?: [(\[]?(?:\w{1,5}/s|\w+ps|[nu\u00b5\u03bcm]s)\b\S*)?'
)
_UNIT = re.compile(r"[nu\u00b5\u03bcm]?s|[KMGT]i?[Bb](?:/s|ps)?|bytes")
_NO_VALUE_SIGNS = frozenset({"", "-", "--", "\u2013", "\u2014", "/", "n/a", "#n/a", "<na>"})
_NO_VALUE_WORDS = frozenset({"na", "nan", "null", "none"})
_AS_TOOLS_WRITE_THEM = frozenset({"NA", "NaN", "NULL", "None"})

Fits = Callable[[Sequence[str]], bool]
"""Whether a row's cells are the header of the caller's table; or, for a table that may have none, any row of it."""


class TableLayout(NamedTuple):
    separator: str
    header_line: int


class TableRow(NamedTuple):
    line: int
    cells: tuple[str, ...]
    """Trimmed, and with no empty ones at the end."""

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class SavedTable:
    """A table that is held whole in memory, with methods that read its cells."""

    where: str
    separator: str
    rows: tuple[TableRow, ...]
    """Every row that holds something, titles included."""
    header: TableRow
    """The first row that fits."""
    _marks: dict[int | None, str | None] = field(default_factory=dict)

    def error(self, row: TableRow, message: str) -> InputError:
        return InputError(f"{self.where}: line {row.line}: {message}")

    def number(self, row: TableRow, cell: str, *, by_column: bool = True) -> tuple[Fraction, str]:
        """Read a cell's number and the unit after it. Its column settles the decimal mark, or else the whole table."""
        try:
            return read_number(cell, self._mark(row, cell if by_column else None))
        except InputError as error:
            raise self.error(row, f"{quote(cell)} {error}") from None

    def time_ns(self, row: TableRow, cell: str, title: str) -> int:
        """Read a time in the unit of its cell, or else of its column's title."""
        try:
            return round(Fraction(*read_time(cell, self._mark(row, cell), split_title(title)[1])))
        except InputError as error:
            raise self.error(row, f"{quote(cell)} {error}") from None

    def is_no_name(self, cell: str, title: str) -> bool:
        """Whether a cell that may hold any name, such as a group's, holds none. `none` can be meant either way."""
        if folded(cell) in _NO_VALUE_WORDS:
            read_as = "no value" if cell in _AS_TOOLS_WRITE_THEM else "a name"
            message = f"{self.where}: {quote(cell)} in {quote(title)} is read as {read_as}"
            warn(f"{message}; leave a cell empty for no value")
        return folded(cell) in _NO_VALUE_SIGNS or cell in _AS_TOOLS_WRITE_THEM

    def records(self, name: int, value: int, is_known: Callable[[TableRow], bool]) -> list[TableRow]:
        """Give the rows under the header, without repeated headers, comments, closing notes and totals.

        `name` and `value` are columns. `is_known` is asked about a row that looks like a total or a note, and says
        whether the caller has other proof that it is a record.
        """
        rows = [row for row in self.rows if row.line > self.header.line and row.cells != self.header.cells]
        last = max((row.line for row in rows if row.at(value)), default=0)
        kept, notes, suspects = list[TableRow](), list[int](), list[int]()
        for row in rows:
            labelled = bool(TOTAL.fullmatch(row.at(name) or next(filter(None, row.cells))))
            is_remark = not row.at(value) and is_note(row.cells) and (row.line > last or row.cells[0].startswith("#"))
            if (labelled or is_remark or not row.at(name)) and not is_known(row):
                if is_remark or (labelled and not (row.at(name) and is_number(row.at(value)))):
                    notes.append(row.line)
                    continue
                suspects.append(len(kept))
            if len(row.cells) > len(self.header.cells):
                raise self.error(row, "it has more cells than the header; quote a cell that holds the separator")
            kept.append(row)
        totals = self._totals(kept, suspects, value)
        warn_left_out(self.where, notes + [kept[at].line for at in totals])
        doubts = (kept[at] for at in suspects if at not in totals)
        warn_kept(self.where, [(row.line, row.at(name)) for row in doubts])
        return [row for at, row in enumerate(kept) if at not in totals]

    def _totals(self, rows: Sequence[TableRow], suspects: Collection[int], column: int) -> set[int]:
        if not suspects:
            return set()
        title = self.header.at(column) if split_title(self.header.at(column))[1] else "us"
        times = [self.time_ns(row, row.at(column), title) if is_number(row.at(column)) else 0 for row in rows]
        return totals_among(suspects, times)

    def _mark(self, row: TableRow, cell: str | None) -> str | None:
        """Find a cell's decimal mark. It is in doubt if the same text stands in columns with different marks."""
        marks = {self._column_mark(at) for at, text in enumerate(row.cells) if text == cell} or {
            self._column_mark(None)
        }
        return marks.pop() if len(marks) == 1 else None

    def _column_mark(self, column: int | None) -> str | None:
        if column not in self._marks:
            body = [row for row in self.rows if row.line >= self.header.line]
            everything = (cell for row in body for cell in row.cells)
            own = list(everything) if column is None else [row.at(column) for row in body]
            self._marks[column] = decimal_mark(own, self.separator, everything)
        return self._marks[column]


def read_table(data: bytes, where: str, fits: Fits, wanted: str) -> SavedTable:
    """Read a whole table. `wanted` is the advice for a file in which no row fits."""
    text = decode_text(data, where).replace("\r\r\n", "\n").rstrip("\x1a\0")
    if (layout := find_layout(text, fits)) is None:
        raise InputError(f"{where}: {'no line names its columns' if text.strip() else 'the table is empty'}; {wanted}")
    split = split_rows(io.StringIO(text, newline=None), layout.separator, where)
    rows = [TableRow(line, trimmed(cells)) for line, cells in split if not is_empty(cells)]
    top = next(at for at, row in enumerate(rows) if row.line >= layout.header_line)
    titles = with_units(rows[top].cells, rows[top + 1].cells) if rows[top + 1 :] else None
    if titles and fits(titles) and not any(map(is_number, rows[top].cells)):
        rows[top : top + 2] = [TableRow(rows[top].line, tuple(titles))]
    return SavedTable(where, layout.separator, tuple(rows), rows[top])


def find_layout(text: str, fits: Fits) -> TableLayout | None:
    """Find the separator under which the most rows fit, or nearly so, and the first row that does."""
    lines = list(islice(io.StringIO(text[: 1 << 20], newline=None), _MAX_LINES_ABOVE))
    fitting: dict[str, list[int]] = {}
    for separator in _SEPARATORS:
        found = fitting[separator] = []
        with contextlib.suppress(InputError):  # a quote that is left open is reported when the table is read
            for line, cells in split_rows(lines, separator, ""):
                if found and line > found[0] + _ROWS_COMPARED:
                    break
                if len(cells) > 1 and not is_empty(cells) and fits(trimmed(cells)):
                    found.append(line)
    most = max(map(len, fitting.values()))
    return next(
        (TableLayout(sep, found[0]) for sep, found in fitting.items() if found and 3 * len(found) >= 2 * most), None
    )


def split_rows(lines: Iterable[str], separator: str, where: object) -> Iterator[tuple[int, list[str]]]:
    """Give each row's last line and its untrimmed cells, one row at a time."""
    if separator == SPACES:
        for line, content in enumerate(lines, 1):
            yield line, [cell.strip('"') for cell in _ALIGNED_CELL.findall(content)]
        return
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))  # one cell may list every op
    reader = csv.reader(chain(lines, [""]), delimiter=separator, skipinitialspace=True)
    line, cells = 0, list[str]()
    try:
        for following in reader:
            if cells:
                yield line, cells
            begun, line, cells = line + 1, reader.line_num, following
    except csv.Error as error:
        raise InputError(f"{where}: line {line + 1}: this is not CSV ({error}); check its quotes") from None
    if cells:  # the empty line that was added became part of a cell
        raise InputError(f"{where}: line {begun}: a quote is never closed; close it, or copy the file again")


def trimmed(cells: Iterable[str]) -> tuple[str, ...]:
    """Strip each cell, and drop the empty ones at the end."""
    kept = [cell.strip().strip("\u200b\ufeff") for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)


def is_empty(cells: Iterable[str]) -> bool:
    """Whether a row holds nothing, or only a rule such as `-----` or Markdown's fence."""
    return all(re.fullmatch(r"[\s\u200b\ufeff\x1a\0]*+(?:[-=:+]{3,}\s*|```\w*)?", cell) for cell in cells)


def with_units(header: Sequence[str], below: Sequence[str]) -> list[str] | None:
    """Add to each title the unit under it, if the row below the header is one of units."""
    units = ["" if cell in ("-", "\u2013") else cell for cell in (cell.strip().strip("()[]") for cell in below)]
    if is_empty(below) or not all(not unit or _UNIT.fullmatch(unit) for unit in units):
        return None
    return [
        f"{title} ({unit})" if unit and folded(unit) not in re.findall(r"[^\W_]+(?:/s)?", folded(title)) else title
        for title, unit in zip(header, chain(units, repeat("")), strict=False)
    ]


def is_note(cells: Sequence[str]) -> bool:
    """Whether a row is a comment, or prose with no figure beside it."""
    first, *rest = trimmed(cells) or [""]
    return first.startswith("# ") or (not any(map(is_number, rest)) and (" " in first or first.startswith("#")))


def folded(cell: str) -> str:
    """Give a title in the form in which it is compared."""
    return unicodedata.normalize("NFKC", cell).casefold()


def split_title(title: str) -> tuple[str, int | None]:
    """Give a title's letters and digits without its unit of time, and that unit in nanoseconds."""
    words = re.findall(r"[^\W_]+", folded(title))
    scale_ns = next((NS_PER_UNIT[word] for word in reversed(words) if word in NS_PER_UNIT), None)
    return "".join(word for word in words if word not in NS_PER_UNIT), scale_ns


def is_blank(cell: str) -> bool:
    """Whether a cell that should hold a figure holds none. For names, see `SavedTable.is_no_name`."""
    return (text := folded(cell)) in _NO_VALUE_SIGNS or text in _NO_VALUE_WORDS
