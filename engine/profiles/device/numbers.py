"""Reads a profile's column of times, which may have millions of cells."""

import math
from collections.abc import Sequence
from fractions import Fraction

from streamplan.formats.saved_tables import is_blank, split_title
from streamplan.formats.table_numbers import decimal_mark, read_time
from streamplan.models.errors import InputError, quote

MISSING = -1


def read_times(
    cells: Sequence[str], lines: Sequence[int], title: str, separator: str, where: object
) -> tuple[list[int], float]:
    """Give each time in ns or `MISSING`, and their exact sum in us. A title with no unit means us.

    Each column has its own decimal mark, since a spreadsheet may convert one and leave another as text.
    """
    mark, scale_ns = decimal_mark(cells, separator), split_title(title)[1] or 1000
    times, rests = [], []
    for cell, line in zip(cells, lines, strict=True):
        try:
            numerator, denominator = read_time(cell, mark, scale_ns)
            whole, rest = divmod(numerator, denominator)
            if rest:
                whole = round(Fraction(numerator, denominator))
                rests.append((numerator - whole * denominator) / denominator)
            if whole >= 2**63:
                raise InputError("is too large; check the column's unit")
        except InputError as error:
            if not is_blank(cell):
                raise InputError(f"{where}: line {line}: {quote(cell)} in {quote(title)} {error}") from None
            whole = MISSING
        times.append(whole)
    return times, (sum(times) + times.count(MISSING) + math.fsum(rests)) / 1000
