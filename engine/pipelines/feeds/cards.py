"""Assigns the feeds to cards, and chooses each card's design."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import quote
from streamplan.models.feeds import Counts, Feeds
from streamplan.pipelines.answer import phase
from streamplan.pipelines.feeds.bounds import WORK_PER_BOUND, least_cards, loads, obstacle
from streamplan.pipelines.feeds.capacity import CardCapacity
from streamplan.pipelines.feeds.designs import Design, all_designs
from streamplan.pipelines.feeds.steady import SteadyRun, steady_state


@dataclass(frozen=True, slots=True)
class Card:
    counts: Counts
    design: Design
    """If none holds, the one with the lightest load."""
    loads: dict[str, float]
    steady: SteadyRun | None

    @property
    def load(self) -> float:
        return max(self.loads.values())


@dataclass(frozen=True, slots=True)
class CardAssignment:
    cards: tuple[Card, ...]
    least_cards: int
    """Fewer cannot hold the feeds."""
    hopeless: str | None
    """Why no number of cards can, if that is so."""

    @property
    def holds(self) -> bool:
        return all(card.steady for card in self.cards)


def assign_cards(feeds: Feeds, capacity: CardCapacity, budget: Budget) -> CardAssignment:
    """Assign the feeds to the given number of cards, or else to the fewest that are found to hold them."""
    cache: dict[Counts, Card] = {}
    least, hopeless = _cards_bound(feeds, capacity), _hopeless(feeds, capacity)

    def over(number: int) -> CardAssignment:
        tried = []
        for mixes in _shares(feeds, number):
            for counts in mixes:
                if counts not in cache:
                    with phase(budget, budget.left / 2) as portion:
                        cache[counts] = _card(feeds, counts, capacity, portion)
            tried.append(CardAssignment(tuple(cache[counts] for counts in mixes), least, hopeless))
            if tried[-1].holds:
                return tried[-1]
        return tried[0]

    return over(feeds.cards) if feeds.cards else _fewest_cards(feeds, capacity, least, over, budget)


def _fewest_cards(
    feeds: Feeds, capacity: CardCapacity, least: int, over: Callable[[int], CardAssignment], budget: Budget
) -> CardAssignment:
    """Search for the fewest cards that hold the feeds, starting from the number that one card's capacity suggests."""
    total = sum(feeds.given)
    most = min(total, feeds.most_cards)
    number = min(most, max(least, -(-total // (capacity.feeds or total))))
    best = first = over(number)
    while best.holds and number > least and not budget.exhausted and (fewer := over(number := number - 1)).holds:
        best = fewer
    while not best.holds and not best.hopeless and capacity.held and number < most and not budget.exhausted:
        best = over(number := min(most, number + 1 + number // 16))
    for number in range(least, len(best.cards) if best.holds else 0):  # A gap is no proof: batches fill differently.
        if not budget.exhausted and (fewer := over(number)).holds:
            return fewer
    return best if best.holds else first


def _cards_bound(feeds: Feeds, capacity: CardCapacity) -> int:
    """Compute a lower bound on the number of cards."""
    total = sum(feeds.given)
    least = max(1, math.ceil(least_cards(feeds, feeds.given)))
    if capacity.bound and len(feeds.classes) == 1:
        least = max(least, -(-total // capacity.bound))
    elif capacity.bound and total > capacity.bound and feeds.given == feeds.mix(total):
        least = max(least, 2)  # The bound is for this mix, and several cards could each have another.
    return least


def _hopeless(feeds: Feeds, capacity: CardCapacity) -> str | None:
    """Say why even one feed of some class fits no design on a card of its own, or return None."""
    for kind, size in enumerate(feeds.given if capacity.is_complete else ()):
        alone = tuple(int(other == kind) for other in range(len(feeds.classes)))
        if size and all(obstacle(feeds, design, alone) for design in capacity.designs):
            reason = obstacle(feeds, capacity.designs[0], alone)
            return f"not even one feed of {quote(feeds.classes[kind].name)} fits on a card, as {reason}"
    return None


def _shares(feeds: Feeds, cards: int) -> Iterator[list[Counts]]:
    """Yield two splits of the feeds over the cards.

    The first deals them in turn, so that cards are alike. The second goes class by class, for fuller batches, in equal
    frame rates.
    """
    kinds = sorted(range(len(feeds.classes)), key=lambda kind: -feeds.round_frames[kind])
    line = [kind for kind in kinds for _ in range(feeds.given[kind])]
    whole = sum(feeds.round_frames[kind] for kind in line)
    for is_dealt in (True, False):
        table, before = [[0] * len(kinds) for _ in range(cards)], 0
        for at, kind in enumerate(line):
            table[at % cards if is_dealt else before * cards // whole][kind] += 1
            before += feeds.round_frames[kind]
        yield [tuple(row) for row in table if any(row)]


def _card(feeds: Feeds, counts: Counts, capacity: CardCapacity, budget: Budget) -> Card:
    """Choose the design with the most headroom, by the larger of its load and its latency's share of a deadline."""
    known = [capacity.held.design] if capacity.held else []
    load: dict[Design, float] = {}
    for design in (*known, *(capacity.designs or [next(all_designs(feeds))])):
        load[design] = max(loads(feeds, design, counts).values())
        budget.spend(WORK_PER_BOUND * len(counts))
        if budget.used > 0.5:
            break
    ranked: Sequence[Design] = sorted(load, key=load.__getitem__)
    best = capacity.held if capacity.held and capacity.held.counts == counts else None

    def strain(steady: SteadyRun) -> float:
        shares = (ns / one.deadline_ns for ns, one in zip(steady.worst_ns, feeds.classes, strict=True))
        return max(load[steady.design], *shares)

    for design in dict.fromkeys((*known, *ranked)):
        if budget.exhausted:
            break
        if (best and load[design] >= strain(best)) or obstacle(feeds, design, counts):
            continue
        if (found := steady_state(feeds, design, counts, budget)) and (not best or strain(found) < strain(best)):
            best = found
    design = best.design if best else ranked[0]
    return Card(counts, design, loads(feeds, design, counts), best)
