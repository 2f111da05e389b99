"""Finds how many feeds a card holds with room for jitter, by simulating the policy that a live run follows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from streamplan.heuristics.budget import Budget
from streamplan.models.errors import quote
from streamplan.models.feeds import Counts, Feeds
from streamplan.pipelines.feeds.bounds import WORK_PER_BOUND, loads, obstacle
from streamplan.pipelines.feeds.capacity import CardCapacity
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.simulation import WORK_PER_STEP, frames_in_round, simulate, steps_in_round

MAX_LOST = 0.01
"""The share of a class's frames that may be late or dropped."""
MAX_LOAD = 0.95
"""Under jitter, a fuller pool builds a backlog too slowly for a short simulation to show."""
MAX_RIVALS, MAX_FRAMES, FEWEST_FRAMES = 16, 20_000, 1000


@dataclass(frozen=True, slots=True)
class Recommendation:
    feeds: int
    design: Design | None


def rounds_to_simulate(feeds: Feeds, counts: Counts) -> int:
    each = frames_in_round(feeds, counts)
    wanted = max(-(-feeds.stress.frames // max(feeds.round_frames)), FEWEST_FRAMES // each)
    return max(1, min(wanted, MAX_FRAMES // each))


def lack_of_room(
    feeds: Feeds, design: Design, counts: Counts, budget: Budget, between_frames: Callable[[], object] = int
) -> str | None:
    """Say why the design does not keep these feeds' deadlines under jitter, or return None."""
    if reason := obstacle(feeds, design, counts):
        return reason
    pool, load = max(loads(feeds, design, counts).items(), key=lambda pair: pair[1])
    if load > MAX_LOAD and any(node.jitter for node in design.nodes):
        return f"the load of pool {quote(pool)} is {load:.0%}, which leaves no room for jitter"
    rounds = rounds_to_simulate(feeds, counts)
    allowed = [MAX_LOST * rounds * size * frames for size, frames in zip(counts, feeds.round_frames, strict=True)]
    work = WORK_PER_STEP * steps_in_round(feeds, design, counts) / frames_in_round(feeds, counts)
    for frame in simulate(feeds, design, counts, rounds, budget.seed):
        budget.spend(work)
        between_frames()
        one = feeds.classes[kind := frame.feed.kind]
        allowed[kind] -= frame.status != "done" or frame.latency_ns > one.deadline_ns
        if allowed[kind] < 0:
            return f"over {MAX_LOST:.0%} of the frames of {quote(one.name)} are late or dropped"
    return None


def design_with_room(feeds: Feeds, designs: Iterable[Design], counts: Counts, budget: Budget) -> Design | None:
    """Try the lightest few designs that no bound rules out, and return the first that keeps the deadlines."""
    load: dict[Design, float] = {}
    for design in designs:
        if budget.exhausted:
            return None
        budget.spend(WORK_PER_BOUND * len(design.nodes) * len(counts))
        if not obstacle(feeds, design, counts):
            load[design] = max(loads(feeds, design, counts).values())
    rivals = sorted(load, key=lambda design: (load[design], len(design.nodes), design.batch))[:MAX_RIVALS]
    return next((one for one in rivals if not budget.exhausted and not lack_of_room(feeds, one, counts, budget)), None)


def recommend(feeds: Feeds, capacity: CardCapacity, budget: Budget) -> Recommendation:
    """Bisect the feeds for the design that holds most without jitter, then for each other that takes one more."""
    best, design = Recommendation(0, None), capacity.held.design if capacity.held else None
    while design:
        top = capacity.feeds
        while top > best.feeds and not budget.exhausted:
            if lack_of_room(feeds, design, feeds.mix(middle := (best.feeds + top + 1) // 2), budget):
                top = middle - 1
            else:
                best = Recommendation(middle, design)
        if best.feeds == capacity.feeds:
            break
        if design := design_with_room(feeds, capacity.designs, feeds.mix(best.feeds + 1), budget):
            best = Recommendation(best.feeds + 1, design)
    return best
