"""Reads what the title of a link table says: what was measured, and in which direction."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from streamplan.formats.bandwidth_units import has_rate_unit
from streamplan.formats.saved_tables import TableRow, folded

_BANDWIDTH = r"bandwidth|throughput|\u5e26\u5bbd"
_NOT_LINKS = {
    "the host's links": r"cpu ?\((?:row|col)|host[ _-]to[ _-]device|device[ _-]to[ _-]host|\b(?:h2d|d2h)\b",
    "copies that are not between two devices": r"all gpus <?->?|-> all gpus|memcpy local",
}
_NOT_BANDWIDTHS = {
    "latencies": r"latenc|\u65f6\u5ef6|\u5ef6\u8fdf|[(\[] ?(?:[nu\u03bcm]s|usec) ?[)\]]|^(?:[nu\u03bcm]s|usec)\b",
    "connections": r"connectivity|device access|distance|\bhops\b",
}
_ONE_WAY = r"uni-?dir|one[ -]way|(?:per|each) (?:direction|way)|\u5355\u5411|\b(?:read|write)[12]\b"
_BOTH_WAYS = r"\bbi-?dir|_bidir|both (?:directions|ways)|two[ -]way|\u53cc\u5411"
_DOUBLE_ARROW, _LEFT_ARROW, _RIGHT_ARROW = r"<[-=]+>|[\u2194\u21c4\u27f7]", r"<-|\u2190", r"->|\u2192"
_SENDER, _RECEIVER = r"(?:from|src|source|sender|\u6e90)", r"(?:to|dst|dest\w*|target|receiver|\u76ee[\u6807\u7684])"
_RECEIVERS_DOWN = (
    rf"(?<![a-z]){_RECEIVER} ?[\\/] ?{_SENDER}|\brows?\W+(?:are |is |the )*(?!to\b){_RECEIVER}"
    rf"|\bcol(?:umn)?s?\W+(?:are |is |the )*(?!from\b){_SENDER}|\bcol(?:umn)?s?\W+to\W+rows?\b"
    r"|\b(?:destination|receiver|dst)s? (?:in |down |\()(?:the )?rows?\b|\brows? ?[:=] ?to\b"
)

Directions = Literal["one", "both", "unclear"]


class Title(NamedTuple):
    holds: str
    """`bandwidths`, another noun for a message, or empty if the title does not say."""
    directions: Directions
    """Whether a figure is that of one direction, or the sum of both."""
    receivers_down: bool
    text: str
    """The line that says what it holds."""

    @property
    def preference(self) -> tuple[bool, ...]:
        """Sort first the table that is closest to a plan's transfers: direct copies, one way, by the copy engine."""
        text = folded(self.text)
        both_at_once = self.directions != "one" or bool(re.search(_DOUBLE_ARROW, text))
        return not self.holds, "p2p=disabled" in text, both_at_once, "memcpy sm" in text, self.directions != "both"


def read_title(rows: Sequence[TableRow]) -> Title:
    """Read the lines above a table, and its header. Where they differ, the nearest one decides."""
    texts = [" ".join(filter(None, row.cells)) for row in rows]
    lines = [folded(text) for text in reversed(texts)]
    holds, text = next(((found, text) for text in reversed(texts) if (found := _holds(text))), ("", ""))
    directions: Directions = next(filter(None, map(_directions, lines)), "one")
    down = next((said for said in map(_receivers_down, lines) if said is not None), False)
    return Title(holds, directions, down, text)


def _holds(text: str) -> str:
    line = folded(text)
    is_rate = has_rate_unit(text) or re.search(_BANDWIDTH, line)
    kinds = _NOT_LINKS if is_rate else _NOT_BANDWIDTHS
    return next((kind for kind, signs in kinds.items() if re.search(signs, line)), "bandwidths" if is_rate else "")


def _directions(line: str) -> Directions | None:
    if re.search(_ONE_WAY, line):
        return "one"
    if re.search(_BOTH_WAYS, line):
        return "both"
    if re.search(_DOUBLE_ARROW, line):
        return "both" if re.search(r"\btotal\b", line) else "unclear"
    return "one" if re.search(f"{_LEFT_ARROW}|{_RIGHT_ARROW}", line) else None


def _receivers_down(line: str) -> bool | None:
    """Whether the rows are the receivers, or None if the line does not say.

    An arrow points at the receiver. What stands before it is the row, unless it is called the column.
    """
    if re.search(_DOUBLE_ARROW, line):
        return False
    if arrow := re.search(f"({_LEFT_ARROW})|{_RIGHT_ARROW}", line):
        column_first = re.search(r"\bcol(umn)?s?\b", line[: arrow.start()]) and re.search(r"\brow", line[arrow.end() :])
        return bool(arrow[1]) != bool(column_first)
    return True if re.search(_RECEIVERS_DOWN, line) else None
