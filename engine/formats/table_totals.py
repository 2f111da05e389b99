"""Tells a spreadsheet's row of totals from an op that is called `total` or `sum`."""

import re
from collections.abc import Collection, Sequence

from streamplan.models.errors import quote, warn

TOTAL = re.compile(
    r"\W{0,3}(?:(?:grand |sub[ -]?)?(?:totals?|sum)|overall|totale|summe|gesamt(?:summe|ergebnis)?|somme|suma"
    r"|\u03a3|[\u5408\u603b\u5c0f\u5171]\u8ba1|\u603b\u548c|\u6c47\u603b)(?:[ :(\uff1a\uff08].{0,40}|\W{0,3})",
    re.IGNORECASE,
)
"""How a row of totals is labelled. The label alone proves nothing."""


def totals_among(suspects: Collection[int], values: Sequence[int]) -> set[int]:
    """Pick the suspect rows whose value is the sum of other rows, to within rounding.

    Those are the rows above it, the rows since the last total, or all the rows that are no suspects.
    """
    rest = sum(values) - sum(values[at] for at in suspects), len(values) - len(suspects)
    totals: set[int] = set()
    above, section, start = (0, 0), (0, 0), 0
    for at in sorted(suspects):
        added = sum(values[start:at]), at - start
        above, section = ((size + added[0], count + added[1]) for size, count in (above, section))
        sums = [size for size, count in (above, section, rest) if count]
        if any(200 * abs(values[at] - size) <= size for size in sums):
            totals.add(at)
            section, start = (0, 0), at + 1
        else:
            start = at
    return totals


def warn_left_out(where: object, lines: Sequence[int]) -> None:
    if lines:
        more = f", as are {len(lines) - 1} more" if lines[1:] else ""
        warn(f"{where}: line {min(lines)} is a total or a note, and is left out{more}")


def warn_kept(where: object, suspects: Sequence[tuple[int, str]]) -> None:
    """Name the first of the suspects, given by line and label, that were found to be no totals."""
    for line, label in [suspect for suspect in suspects if suspect[1]][:1]:
        message = f"{where}: line {line}: {quote(label)} is not the sum of other rows, so it is kept"
        warn(f"{message}; remove it if it is a total")
