"""Writes CSV that a spreadsheet can open safely."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence


def dump_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    """Write rows as CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    value = value.encode(errors="backslashreplace").decode()
    is_formula = value.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) or value.startswith(("\t", "\r"))
    return f"'{value}" if is_formula else value
