"""Tables as people save them: any common encoding, separator and decimal mark."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from streamplan.formats.text import decode_text
from streamplan.models.errors import InputError, quote
from streamplan.models.limits import MAX_RECORD_CHARS

_NUMBER = re.compile(r"\+?([.,]?[0-9](?:[0-9.,]|[ '\u2019](?=[0-9]{3}))*)([eE][-+]?[0-9]{1,2})?\s*([^\W\d_][^\d]*)?")
_WORD = re.compile(
    r'"[^"]*"|(?:[A-Z]PU|[Dd]evice|[Rr]ank) [0-9]+\b|\S+(?: [(\[]?(?:\w{1,5}/s|\w+ps|[nu\u03bcm]s)\b\S*)?'
)
_BLANKS = frozenset({"", "x", "\u00d7", "-", "--", "\u2013", "\u2014", "/", "n/a", "#n/a", "na", "nan", "null", "none"})
TOTAL = re.compile(r"(grand )?totals?:?|sum|\u5408\u8ba1|\u603b\u8ba1", re.IGNORECASE)
_NS = {"ns": 1, "us": 10**3, "\u03bcs": 10**3, "usec": 10**3, "ms": 10**6, "s": 10**9}
_NS |= {"nanoseconds": 1, "microseconds": 10**3, "milliseconds": 10**6, "seconds": 10**9, "sec": 10**9}


class Row(NamedTuple):
    line: int
    cells: tuple[str, ...]
    """Trimmed, and with no empty ones at the end."""

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class SavedTable:
    """Every row that holds something, titles included. Empty columns on the left are dropped."""

    where: str
    rows: tuple[Row, ...]
    separator: str

    def error(self, row: Row, message: str) -> InputError:
        return InputError(f"{self.where}: line {row.line}: {message}")

    def number(self, row: Row, cell: str) -> tuple[Fraction, str]:
        """A cell's number, which is not negative, and the unit after it. The whole table settles the decimal mark."""
        if match := _match(cell):
            found = readings(match[1])
            if len(set(found.values())) > 1:
                found = {mark: value for mark, value in found.items() if mark in self._marks}
                if len(found) != 1:
                    raise self.error(
                        row,
                        f"{quote(cell)} may have a decimal mark or a thousands separator; "
                        "write thousands with no separator, or add a 0 to the decimals",
                    )
            if found:
                return next(iter(found.values())) * Fraction(f"1{match[2] or ''}"), (match[3] or "").strip()
        raise self.error(row, f"{quote(cell)} is not a number of 0 or more; correct it")

    def time_ns(self, row: Row, cell: str, title: str) -> int:
        """A time in the unit of its cell, or else of its column's title."""
        value, unit = self.number(row, cell)
        words = [unit.casefold()] if unit else re.findall(r"[^\W\d_]+", folded(title))
        if (scale := next((_NS[word] for word in reversed(words) if word in _NS), None)) is None:
            raise self.error(row, f"{quote(cell)} has no known unit of time; put ns, us or ms in its column's title")
        return round(value * scale)

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks of the cells that read only one way. Semicolons hint at commas, and so settle nothing."""
        numbers = (readings(match[1]) for row in self.rows for cell in row.cells if (match := _match(cell)))
        marks = {mark for found in numbers if len(found) == 1 for mark in found}
        commas = any("," in match[1] for row in self.rows for cell in row.cells if (match := _match(cell)))
        return marks or (set() if commas or self.separator == ";" else {"."})


def folded(cell: str) -> str:
    """A title as it is compared."""
    return unicodedata.normalize("NFKC", cell).casefold()


def is_blank(cell: str) -> bool:
    """Empty, or a sign for no value."""
    return folded(cell) in _BLANKS


def is_number(cell: str) -> bool:
    return _match(cell) is not None


def read_table(data: bytes, where: str) -> SavedTable:
    text = re.sub(r"\r\n?|\r\r\n", "\n", decode_text(data, where).replace("\r\r\n", "\n")).rstrip("\x1a\0")
    if declared := re.match(r'"?sep=(.)"?\n', text):
        text = text[declared.end() - 1 :]
    separator = declared[1] if declared else _separator(text.split("\n"))
    rows = []
    for line, cells in _split(text, separator, where):
        trimmed = [cell.strip().strip("\u200b\ufeff") for cell in cells]
        while trimmed and not trimmed[-1]:
            trimmed.pop()
        if trimmed and not all(re.fullmatch(r"[-=:+]{3,}|", cell) for cell in trimmed):
            rows.append(Row(line, tuple(trimmed)))
    if not rows:
        raise InputError(f"{where}: the table is empty; save or copy it again")
    starts = [(next(at for at, cell in enumerate(row.cells) if cell), len(row.cells)) for row in rows]
    margin = min((start for start, size in starts if size > 1), default=0)
    return SavedTable(where, tuple(Row(row.line, row.cells[margin:] or row.cells) for row in rows), separator)


def _separator(lines: list[str]) -> str:
    """The first that is in most lines with a digit. A comma comes late, since it may be a decimal mark."""
    telling = [line for line in lines[:1000] if re.search(r"[0-9]", line)] or list(filter(None, lines))
    sample = [re.sub(r'"[^"]*"', "", line.strip(" ")) for line in telling[-50:]]
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines[:1000]]
    with_commas = sum("," in line for line in bare) if all("," in line for line in sample) else 0
    for separator in ";\t|,\uff0c":
        if sum(separator in line for line in bare) < with_commas and separator in ";|":
            continue  # The header lacks it, so it parts a list inside a cell.
        holding = [line for line in sample if separator in (line.rstrip() if "," in line else line)]
        decimal = separator == "," and any(re.search(r"(^|\s)[0-9]+,[0-9]+ +[0-9Xx-]", line) for line in holding)
        if holding and 2 * len(holding) >= len(sample) and not decimal:
            return separator
    return " "


def _split(text: str, separator: str, where: str) -> Iterable[tuple[int, list[str]]]:
    if separator == " ":
        lines = enumerate(text.split("\n"), 1)
        return ((line, [word.strip('"') for word in _WORD.findall(content)]) for line, content in lines)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    # One cell may list every predecessor of an op. One that is longer than any line is a quote left open.
    usual = csv.field_size_limit()
    csv.field_size_limit(max(usual, min(MAX_RECORD_CHARS, max(map(len, text.split("\n"))))))
    try:
        return [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{where}: line {reader.line_num}: this is not CSV ({error}); check its quotes") from None
    finally:
        csv.field_size_limit(usual)


def _match(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).removeprefix("'")) if len(cell) < 80 else None


def readings(digits: str) -> dict[str, Fraction]:
    """The value under each decimal mark with which the digits are well formed."""
    found = {}
    for mark, other in (".,", ",."):
        grouped = rf"[1-9][0-9]{{0,2}}(?:[{other} '\u2019][0-9]{{3}})+"
        if match := re.fullmatch(rf"([0-9]*|{grouped})(?:[{mark}]([0-9]*))?", digits):
            found[mark] = Fraction(f"0{re.sub(r'[^0-9]', '', match[1])}.{match[2] or 0}")
    return found
