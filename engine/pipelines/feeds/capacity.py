"""Finds the most feeds that one card holds."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from streamplan.heuristics.budget import Budget
from streamplan.models.feeds import Feeds
from streamplan.pipelines.feeds.bounds import WORK_PER_BOUND, load_limit, obstacle, overloaded
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.steady import SteadyRun, steady_state

MAX_ON_CARD = 1024


@dataclass(frozen=True, slots=True)
class CardCapacity:
    held: SteadyRun | None
    """None if not even one feed was shown to hold."""
    bound: int | None
    """No design holds more. None if that is above `MAX_ON_CARD`."""
    obstacles: Mapping[str, int]
    """If one more feed is shown not to fit: why, and for how many designs. Otherwise empty."""
    designs: tuple[Design, ...]
    """Those that were looked at."""
    is_complete: bool
    """Whether those are all."""

    @property
    def feeds(self) -> int:
        return sum(self.held.counts) if self.held else 0

    @property
    def is_proved(self) -> bool:
        return self.feeds == self.bound


def most_feeds(feeds: Feeds, designs: Iterable[Design], budget: Budget, known: SteadyRun | None = None) -> CardCapacity:
    """Bound every design, then replay the promising ones. `known` is a result of one of them."""
    limit, cost = load_limit(feeds, MAX_ON_CARD + 1), WORK_PER_BOUND * len(feeds.stages) * len(feeds.classes)
    bounding, tops, is_complete = budget.portion(budget.left / 2), {}, True
    for design in designs:
        if bounding.exhausted:
            is_complete = False
            break
        bounding.spend(cost * limit.bit_length() / 4)
        top = bisect_left(range(1, limit + 1), True, key=lambda n: bool(overloaded(feeds, design, feeds.mix(n))))
        while top and not bounding.exhausted and obstacle(feeds, design, feeds.mix(top)):
            bounding.spend(cost)
            top -= 1
        tops[design] = top
    budget.refund(bounding)
    held = _best(feeds, tops, budget, known)
    bound, most = max(tops.values()) if is_complete else limit, sum(held.counts) if held else 0
    reasons: Counter[str] = Counter()
    if most == bound <= MAX_ON_CARD:
        found = (obstacle(feeds, design, feeds.mix(most + 1)) for design in tops) if is_complete else [None]
        reasons.update(reason or "the load is above 100% even at its lightest" for reason in found)
    obstacles = dict(reasons.most_common())
    return CardCapacity(held, bound if bound <= MAX_ON_CARD else None, obstacles, tuple(tops), is_complete)


def _best(feeds: Feeds, tops: Mapping[Design, int], budget: Budget, held: SteadyRun | None) -> SteadyRun | None:
    """Find the design that holds the most feeds.

    Fewer feeds do not always hold where more do, as the batches change, so a bisection is only the first pass.
    """
    most = sum(held.counts) if held else 0
    tried: set[tuple[Design, int]] = set()

    def holds(design: Design, total: int) -> bool:
        nonlocal held, most
        if (design, total) in tried or budget.exhausted:
            return False
        tried.add((design, total))
        budget.spend(WORK_PER_BOUND * len(design.nodes) * len(feeds.classes))
        counts = feeds.mix(total)
        if obstacle(feeds, design, counts) or not (found := steady_state(feeds, design, counts, budget)):
            return False
        held, most = found, total
        return True

    ranked = sorted(((design, min(top, MAX_ON_CARD)) for design, top in tops.items()), key=lambda pair: -pair[1])
    for design, top in ranked:
        if top > most and holds(design, most + 1):
            while top > most:
                if not holds(design, middle := (most + top + 1) // 2):
                    top = middle - 1
    total = most + 1
    while not budget.exhausted and (rivals := [design for design, top in ranked if top >= total]):
        any(holds(design, total) for design in rivals)
        total += 1
    return held
