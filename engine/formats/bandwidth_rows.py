"""Sorts the rows of a link table into titles, headers and figures, and a tool's whole output into its tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from streamplan.formats.bandwidth_titles import Title, read_title
from streamplan.formats.saved_tables import TableRow, folded, is_blank
from streamplan.formats.table_numbers import is_number
from streamplan.formats.table_totals import TOTAL

_LABEL = re.compile(r"([^\W\d][^\d]*)?([0-9]{1,6})(?:\.0+)?[\]):]?\s*(?:[(\[].*[)\]])?")
DEVICE = re.compile(r"([a-z]pu|dev(ice)?|rank|card|d|\u5361)?[\s:_-]*[0-9]+")
_LINK_KIND = re.compile(r"NV[0-9]+|PIX|PXB|PHB|NODE|SYS|SOC|HCCS(_SW)?|SIO|XGMI|PCIE|OK|[CGT]?NS")


@dataclass
class Matrix:
    """One square table of a file."""

    notes: list[TableRow]
    """The text between it and the table before."""
    header: TableRow | None
    title: Title
    body: list[TableRow] = field(default_factory=list)

    @property
    def first(self) -> TableRow:
        return self.header or self.body[0]


def device_of(cell: str) -> int | None:
    """Read a label such as `NPU0`, `GPU 1` or `2`."""
    return int(match[2]) if (match := _LABEL.fullmatch(folded(cell))) else None


def is_unmeasured(cell: str) -> bool:
    """Whether a cell holds no figure, as on the diagonal."""
    return is_blank(cell) or cell in ("x", "X", "\u00d7", "\\")


def is_text(cells: Sequence[str]) -> bool:
    """Whether a row is no part of the figures, as a title or a total is not."""
    if (cells[0].startswith("#") and not is_blank(cells[0])) or TOTAL.fullmatch(next(filter(None, cells))):
        return True
    is_device = device_of(cells[0]) is not None and (len(cells) > 1 or DEVICE.fullmatch(folded(cells[0])))
    rest = cells[1:] if is_device else cells
    return 2 * sum(is_number(cell) or is_unmeasured(cell) for cell in rest if cell) < sum(map(bool, rest))


def names_link_kinds(cells: Sequence[str]) -> bool:
    """Whether this is a row of `nvidia-smi topo` or its like, which has no figures."""
    first = [cell for cell in cells[1:3] if not is_unmeasured(cell)]
    return bool(DEVICE.fullmatch(folded(cells[0])) and first) and all(map(_LINK_KIND.fullmatch, first))


def header_of(cells: Sequence[str]) -> tuple[int, list[int]] | None:
    """Give a header's first column of values, and their devices. Bare numbers must count up. Remarks may follow."""
    start = next((at for at, cell in enumerate(cells) if device_of(cell) is not None), len(cells))
    labels = [device_of(cell) or 0 for cell in takewhile(lambda cell: device_of(cell) is not None, cells[start:])]
    if len(labels) < 2 or any(is_number(cell) or is_unmeasured(cell) for cell in cells[start + len(labels) :]):
        return None
    counts = labels[0] < 1 + (len(labels) > 2) and all(b == a + 1 for a, b in pairwise(labels))
    return (start, labels) if counts or not any(map(is_number, cells[start:])) else None


def matrices(rows: Sequence[TableRow]) -> list[Matrix]:
    """Split the rows into tables. One begins at a header, or under a title that says what it holds."""
    found: list[Matrix] = []
    notes: list[TableRow] = []
    # A title such as `Server 2, run 3` looks like a header, but the true header comes next, and not figures.
    shaped = [row for row in rows if header_of(row.cells) or not is_text(row.cells)]
    above_figures = {row.line for row, following in pairwise(shaped) if not is_text(following.cells)}
    for row in rows:
        last, header = found[-1] if found else None, header_of(row.cells)
        repeats = header and last and last.header and header[1] == (header_of(last.header.cells) or (0, []))[1]
        is_header = bool(header and (notes or repeats or not last) and row.line in above_figures)
        if not is_header and is_text(row.cells):
            notes.append(row)
            continue
        if is_header or not last or read_title(notes).holds:
            title = read_title([*notes, row] if is_header else notes)
            found.append(Matrix(notes, row if is_header else None, title if notes or not last else last.title))
        if not is_header:
            found[-1].body.append(row)
        notes = []
    return found
