"""Simulates one card under seeded jitter and overload, with each queueing policy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from streamplan.heuristics.budget import Budget
from streamplan.models.feeds import SHORT_QUEUE, Feeds
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.pipelines.feeds.cards import Card
from streamplan.pipelines.feeds.policy import SILENT_FRAMES, Feed, Frame
from streamplan.pipelines.feeds.simulation import WORK_PER_STEP, simulate, steps_in_round

FEWEST_FRAMES, MAX_STEPS = 10, 400_000
_TRIALS = 6


@dataclass(frozen=True, slots=True)
class FrameStatistics:
    """What became of the frames of one class, or of all. The latencies are of the frames that were not dropped."""

    frames: int
    dropped: int
    missed: int
    p50_ns: int
    p99_ns: int
    starved: tuple[str, ...]
    """The feeds that gave no frame for longer than their deadline and `SILENT_FRAMES` frame times."""


@dataclass(frozen=True, slots=True)
class StressTrial:
    scenario: str
    policy: str
    load: float
    """What the cameras offer the busiest pool."""
    overall: FrameStatistics
    classes: dict[str, FrameStatistics]


def stress_card(feeds: Feeds, card: Card, budget: Budget) -> list[StressTrial]:
    """Run the trials on as many frames as the budget allows, or none if those are too few."""
    each, frames, stress = steps_in_round(feeds, card.design, card.counts), max(feeds.round_frames), feeds.stress
    rounds = min(-(-stress.frames // frames), int(min(budget.left / WORK_PER_STEP / _TRIALS, MAX_STEPS) // each))
    if rounds * frames < FEWEST_FRAMES:
        return []
    budget.spend(rounds * each * WORK_PER_STEP * _TRIALS)
    trials = []
    for scenario, load in (("jitter", card.load), ("overload", max(card.load, stress.overload))):
        round_ns = max(1, round(feeds.round_ns * card.load / load))
        for policy, level_ns in (("first-come", 0), ("priority", 10 * MAX_DURATION_NS), ("ageing", feeds.ageing_ns)):
            tried = replace(feeds, stress=replace(stress, ageing_ns=level_ns, queue=stress.queue or SHORT_QUEUE))
            ended = list(simulate(tried, card.design, card.counts, rounds, budget.seed, round_ns))
            classes = {
                one.name: statistics(feeds, [frame for frame in ended if frame.feed.kind == kind])
                for kind, one in enumerate(feeds.classes)
                if card.counts[kind]
            }
            trials.append(StressTrial(scenario, policy, load, statistics(feeds, ended), classes))
    return trials


def statistics(feeds: Feeds, frames: Sequence[Frame]) -> FrameStatistics:
    """Sum up some simulated frames."""
    kept: dict[Feed, list[Frame]] = {}
    for frame in sorted(frames, key=lambda frame: (frame.feed.kind, frame.number)):
        if frame.status == "done":
            kept.setdefault(frame.feed, []).append(frame)
    latencies, missed, starved = list[int](), 0, []
    for feed, own in kept.items():
        one = feeds.classes[feed.kind]
        patience_ns = one.deadline_ns + SILENT_FRAMES * feeds.round_ns // feeds.round_frames[feed.kind]
        latencies += [frame.latency_ns for frame in own]
        missed += sum(frame.latency_ns > one.deadline_ns for frame in own)
        outputs = [own[0].arrival_ns, *(frame.end_ns for frame in own)]
        if any(later - earlier > patience_ns for earlier, later in pairwise(outputs)):
            starved.append(feed.name)
    latencies.sort()
    p50_ns, p99_ns = (latencies[-(-len(latencies) * percent // 100) - 1] for percent in (50, 99))
    return FrameStatistics(len(frames), len(frames) - len(latencies), missed, p50_ns, p99_ns, tuple(starved))
