"""Prefers, among plans that are nearly equal, those that are easier to run: contiguous stages, and fewer transfers."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from streamplan.heuristics.mapping.streams import flows_one_way

if TYPE_CHECKING:
    from streamplan.driver.scoreboard import Entry

MAX_LOSS = 0.02
"""The share of the fastest plan's value that a simpler plan may lose."""
MIN_OPS = 61
"""A smaller graph gets its fastest plan, which has few transfers anyway."""
MIN_SAVED = 8
"""A plan has fewer transfers in a way that matters if it has at most half as many, and so many fewer."""


class Candidate(NamedTuple):
    entry: "Entry"
    is_contiguous: bool
    transfers: int


class SimplePlans:
    """Keeps each plan that no other beats in value, size, contiguity and transfers at once."""

    def __init__(self) -> None:
        self.candidates: list[Candidate] = []

    def add(self, entry: "Entry") -> None:
        new = Candidate(entry, flows_one_way(entry.plan), len(entry.plan.transfers))
        if not any(_beats(old, new) for old in self.candidates):
            self.candidates = [*(old for old in self.candidates if not _beats(new, old)), new]


def _beats(first: Candidate, second: Candidate) -> bool:
    one, other = first.entry, second.entry
    is_as_small = one.verdict.devices <= other.verdict.devices and one.verdict.streams <= other.verdict.streams
    is_as_simple = first.is_contiguous >= second.is_contiguous and first.transfers <= second.transfers
    return is_as_small and is_as_simple and one.rank <= other.rank


def simplest(candidates: Iterable[Candidate], fastest: "Entry", limits_ns: Iterable[int]) -> "Entry":
    """Choose among the plans that are near the fastest and within all the limits."""
    limit_ns = min([fastest.value_ns * (1 + MAX_LOSS), *limits_ns])
    near = sorted((one for one in candidates if one.entry.value_ns <= limit_ns), key=lambda one: one.entry.rank)
    chosen = None
    for one in [one for one in near if one.is_contiguous] or near:
        if chosen is None or one.transfers <= min(chosen.transfers // 2, chosen.transfers - MIN_SAVED):
            chosen = one
    return chosen.entry if chosen else fastest
