"""Keeps the plans that trade time for simplicity, and chooses among them for `--within`."""

from fractions import Fraction
from typing import TYPE_CHECKING

from streamplan.models.result import Alternative

if TYPE_CHECKING:
    from streamplan.driver.scoreboard import Entry

MAX_SHOWN = 5
"""On each side of the chosen plan."""


def size_of(entry: "Entry") -> tuple[int, ...]:
    """How much a runtime has to do for the plan. A smaller tuple is a simpler plan."""
    verdict = entry.verdict
    return verdict.devices, verdict.streams, verdict.events, len(entry.plan.transfers), len(entry.plan.core_limits)


class TradeOff:
    """Keeps each plan that is simpler than every faster one."""

    def __init__(self, within: float) -> None:
        self._factor = 1 + Fraction(str(within))
        self._entries: list[Entry] = []
        """The fastest first."""

    def add(self, entry: "Entry") -> None:
        kept: list[Entry] = []
        for one in sorted([*self._entries, entry], key=lambda one: (one.value_ns, size_of(one), one.rank)):
            if not kept or size_of(one) < size_of(kept[-1]):
                kept.append(one)
        self._entries = kept

    @property
    def fastest_ns(self) -> int:
        return self._entries[0].value_ns if self._entries else 0

    @property
    def limit_ns(self) -> int:
        """The largest value that is near enough to the best."""
        return int(self.fastest_ns * self._factor)

    def simplest(self) -> "Entry | None":
        limit_ns = self.limit_ns
        return next((one for one in reversed(self._entries) if one.value_ns <= limit_ns), None)

    def alternatives(self, chosen: "Entry") -> tuple[Alternative, ...]:
        """The fastest plan, some on the way to the chosen one, and beyond it the fastest for each count of streams."""
        faster = [one for one in self._entries if one.value_ns < chosen.value_ns]
        slower = {size_of(one)[:2]: one for one in reversed(self._entries) if one.value_ns > chosen.value_ns}
        shown = [*_thinned(faster), chosen, *_thinned(list(slower.values())[::-1])]
        return tuple(
            Alternative(
                value_ns=one.value_ns,
                devices=one.verdict.devices,
                streams=one.verdict.streams,
                events=one.verdict.events,
                core_limits=len(one.plan.core_limits),
                chosen=one is chosen,
            )
            for one in shown
        )


def _thinned(entries: list["Entry"]) -> list["Entry"]:
    """The first, the last, and some at even steps between them."""
    if len(entries) <= MAX_SHOWN:
        return entries
    return [entries[at * (len(entries) - 1) // (MAX_SHOWN - 1)] for at in range(MAX_SHOWN)]
