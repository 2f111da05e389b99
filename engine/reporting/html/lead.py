"""What stands at the top of a page: the verdict, and the charts and sections of a command that has its own."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from streamplan.reporting.sections import Section

Span = tuple[int, int]
"""A start and an end, in ns."""
Style = Literal["bars", "line", "dashes", "points", "mark"]


class KeyFigure(NamedTuple):
    """A headline number."""

    label: str
    value: str
    note: str = ""


class Summary(NamedTuple):
    verdict: str
    figures: Sequence[KeyFigure]
    notes: Sequence[str]
    facts: Sequence[str] = ()
    """What else decides. It stands right under the verdict."""
    next_step: str = ""
    """A sentence in which commands and flags are between backticks."""


class Series(NamedTuple):
    name: str
    style: Style
    x: Sequence[float | str]
    y: Sequence[float | None]
    labels: Sequence[str] = ()
    """For each point, under the mouse."""


class Chart(NamedTuple):
    x_title: str
    y_title: str
    series: Sequence[Series]
    is_logarithmic: bool = False


class Lead(NamedTuple):
    title: str
    subtitle: str
    summary: Summary
    charts: Sequence[Chart]
    sections: Sequence[Section]
