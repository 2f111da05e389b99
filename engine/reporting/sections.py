"""Sections of sentences and tables: the one form in which results reach the terminal and the HTML page."""

from collections.abc import Sequence
from typing import NamedTuple


class TaskName(str):
    """A cell that names an op or a transfer. The page makes it a link; everywhere else it is text."""

    task: int
    run: int
    """Which of the page's timelines has it."""

    @classmethod
    def of(cls, name: str, task: int, run: int = 0) -> "TaskName":
        cell = cls(name)
        cell.task, cell.run = task, run
        return cell


class Table(NamedTuple):
    """Cells of plain text, never markup. The first row is the header."""

    rows: list[list[str]]
    numeric: Sequence[str] = ()
    """The titles of the columns that are aligned right."""
    marked: int | None = None
    """The row to highlight, counted from the one under the header."""
    caption: str = ""
    """A line that the terminal prints right above the table."""


class Section(NamedTuple):
    title: str
    """Empty for a section with no heading."""
    parts: Sequence[str | Table]
    """Paragraphs and tables, in order."""


def untitled(*parts: str | Table) -> Section:
    return Section("", parts)
