"""Reads the numbers and times in a table's cells, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from fractions import Fraction

from streamplan.models.errors import InputError

_NUMBER = re.compile(r"\+?([.,]?[0-9](?:[0-9.,]|[ '\u2019](?=[0-9]{3}))*)([eE][-+]?[0-9]{1,2})?\s*([^\W\d_][^\d]*)?")
_PLAIN = {mark: re.compile(rf"([0-9]{{1,19}})(?:[{mark}]([0-9]{{0,18}}))?").fullmatch for mark in ".,"}
_READS_BOTH_WAYS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
NS_PER_UNIT = {
    unit: scale
    for scale, units in {
        1: "ns nsec nanos nanosecond nanoseconds",
        10**3: "us \u03bcs usec \u03bcsec micros microsecond microseconds",
        10**6: "ms msec millis millisecond milliseconds",
        10**9: "s sec secs second seconds",
    }.items()
    for unit in units.split()
}


def is_number(cell: str) -> bool:
    """Whether the cell is a number of 0 or more, with or without a unit."""
    return _match(cell) is not None


def marks_shown(cells: Collection[str]) -> set[str]:
    """Find the decimal marks of the cells that can be read only one way, as `12,5` can and `1,250` cannot."""
    marks: set[str] = set()
    for sign in ".,":
        matches = (_match(cell) for cell in cells if sign in cell and not _READS_BOTH_WAYS(cell))
        readings = (_readings(match[1]) for match in matches if match)
        marks.update(next((found for found in readings if len(found) == 1), ()))
    return marks


def decimal_mark(column: Collection[str], separator: str, others: Iterable[str] = ()) -> str | None:
    """Settle a column's decimal mark, from its own cells or else the `others`. None if it stays in doubt.

    With no evidence it is a point, unless there are commas or semicolons, which go with decimal commas.
    """
    if not (marks := marks_shown(column)):
        usual = set() if separator == ";" or any("," in cell and is_number(cell) for cell in column) else {"."}
        marks = usual if usual and separator == "," else usual | marks_shown(list(others))
    return marks.pop() if len(marks) == 1 else None


def read_number(cell: str, mark: str | None) -> tuple[Fraction, str]:
    """Read a number and the unit after it. The message of an InputError continues a sentence about the cell."""
    if not (match := _match(cell)) or not (found := _readings(match[1])):
        raise InputError("is not a number of 0 or more; correct it")
    if len(set(found.values())) > 1 and mark is None:
        raise InputError(
            "may have a decimal mark or a thousands separator; write thousands with no separator, "
            "or add a 0 to the decimals"
        )
    value = found[mark] if mark in found else next(iter(found.values()))
    return value * Fraction(f"1{match[2] or ''}"), (match[3] or "").strip()


def read_time(cell: str, mark: str | None, scale_ns: int | None) -> tuple[int, int]:
    """Read a time as an exact ratio of nanoseconds. A unit in the cell overrides `scale_ns`, that of its column."""
    if mark and scale_ns and (match := _PLAIN[mark](cell)):  # nearly every cell of a large profile
        decimals = match[2] or ""
        return int(match[1] + decimals) * scale_ns, 10 ** len(decimals)
    value, unit = read_number(cell, mark)
    if (scale := NS_PER_UNIT.get(unit.casefold()) if unit else scale_ns) is None:
        raise InputError("has no known unit of time; put ns, us or ms in its column's title")
    return (value * scale).as_integer_ratio()


def _match(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).removeprefix("'").strip()) if len(cell) < 80 else None


def _readings(digits: str) -> dict[str, Fraction]:
    """Give the value under each decimal mark with which the digits are well formed."""
    found = {}
    for mark, other in (".,", ",."):
        grouped = "|".join(rf"[1-9][0-9]{{0,2}}(?:[{sign}][0-9]{{3}})+" for sign in (other, " '\u2019"))
        if match := re.fullmatch(rf"([0-9]*|{grouped})(?:[{mark}]([0-9]*))?", digits):
            found[mark] = Fraction(f"0{re.sub(r'[^0-9]', '', match[1])}.{match[2] or 0}")
    return found
