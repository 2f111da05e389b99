"""Simulates one card under seeded jitter and overload, with each queueing policy."""

import math
import random
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from streamplan.heuristics.budget import Budget
from streamplan.models.feeds import Feeds
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.simulator import replay
from streamplan.pipelines.feeds.cards import Card
from streamplan.pipelines.feeds.unrolling import WORK_PER_OP, Frame, UnrolledFeeds, ops_in_round

FEWEST_FRAMES, MAX_OPS, STARVED_FRAMES = 10, 200_000, 3
_WORK_PER_OP = 4 * WORK_PER_OP
"""For two unrollings and six replays."""


@dataclass(frozen=True, slots=True)
class FrameStatistics:
    """What became of the frames of one class, or of all. The latencies are of the frames that were not dropped."""

    frames: int
    dropped: int
    missed: int
    p50_ns: int
    p99_ns: int
    starved: tuple[str, ...]
    """The feeds that gave no frame for longer than their deadline and `STARVED_FRAMES` frame times."""


@dataclass(frozen=True, slots=True)
class StressTrial:
    scenario: str
    policy: str
    load: float
    """What the cameras offer the busiest pool."""
    overall: FrameStatistics
    classes: dict[str, FrameStatistics]


class _Scheduler:
    """The simulator's policy. It drops a frame that finds its feed's queue full, and that frame's batches shrink."""

    def __init__(self, run: UnrolledFeeds, factors: Sequence[float], level_ns: int) -> None:
        self._run, self._factors = run, factors
        self.head_start_ns = [-level_ns * run.feeds.classes[frames[0].kind].priority for _, frames in run.submissions]
        self.kept: dict[tuple[int, int], list[Frame]] = defaultdict(list)
        self._open: dict[tuple[int, int], deque[Frame]] = defaultdict(lambda: deque(maxlen=run.feeds.stress.queue))
        self._is_kept: dict[int, bool] = {}

    def duration_ns(self, op: int, finish_ns: Sequence[int]) -> int:
        if op >= len(self._factors):
            return self._run.ops[op].duration_ns
        node, frames = self._run.submissions[op]
        size = sum(self._keeps(frame, finish_ns) for frame in frames)
        return round(node.duration_ns(size) * self._factors[op]) if size else 0

    def _keeps(self, frame: Frame, finish_ns: Sequence[int]) -> bool:
        if id(frame) not in self._is_kept:
            latest = self._open[frame.kind, frame.feed]
            has_room = len(latest) != latest.maxlen or 0 < finish_ns[latest[0].last_op] <= frame.arrival_ns
            self._is_kept[id(frame)] = has_room
            if has_room:
                latest.append(frame)
                self.kept[frame.kind, frame.feed].append(frame)
        return self._is_kept[id(frame)]


def ageing_ns(feeds: Feeds) -> int:
    given = feeds.stress.ageing_ns
    return min(one.deadline_ns for one in feeds.classes) // 4 if given is None else given


def stress_card(feeds: Feeds, card: Card, budget: Budget) -> list[StressTrial]:
    """Run the trials on as many frames as the budget allows, or none if those are too few.

    All policies meet the same jitter.
    """
    each, frames, stress = ops_in_round(feeds, card.design, card.counts), max(feeds.round_frames), feeds.stress
    rounds = min(-(-stress.frames // frames), int(min(budget.left / _WORK_PER_OP, MAX_OPS) // each))
    if rounds * frames < FEWEST_FRAMES:
        return []
    budget.spend(rounds * each * _WORK_PER_OP)
    sigma, trials = math.sqrt(math.log1p(stress.jitter**2)), []
    for scenario, load in (("jitter", card.load), ("overload", max(card.load, stress.overload))):
        rng, round_ns = random.Random(budget.seed), max(1, round(feeds.round_ns * card.load / load))
        delays = iter([rng.randint(0, stress.arrival_jitter_ns) for _ in range(rounds * each)])
        run = UnrolledFeeds(feeds, card.design, card.counts, rounds, round_ns, delays.__next__)
        factors = [math.exp(rng.gauss(-(sigma**2) / 2, sigma)) for _ in run.submissions]
        execution = run.execution()
        for policy, level_ns in (("first-come", 0), ("priority", 10 * MAX_DURATION_NS), ("ageing", ageing_ns(feeds))):
            scheduler = _Scheduler(run, factors, level_ns)
            finish_ns = replay(execution, policy=scheduler).finish_ns
            kinds = [kind for kind, size in enumerate(card.counts) if size]
            classes = {feeds.classes[kind].name: _statistics(run, scheduler, finish_ns, [kind]) for kind in kinds}
            trials.append(StressTrial(scenario, policy, load, _statistics(run, scheduler, finish_ns, kinds), classes))
    return trials


def _statistics(
    run: UnrolledFeeds, scheduler: _Scheduler, finish_ns: Sequence[int], kinds: Sequence[int]
) -> FrameStatistics:
    feeds, latencies, missed, starved = run.feeds, list[int](), 0, []
    for kind in kinds:
        one = feeds.classes[kind]
        patience_ns = one.deadline_ns + STARVED_FRAMES * feeds.round_ns // feeds.round_frames[kind]
        for feed in range(run.counts[kind]):
            kept = scheduler.kept[kind, feed]
            own = [finish_ns[frame.last_op] - frame.arrival_ns for frame in kept]
            latencies += own
            missed += sum(ns > one.deadline_ns for ns in own)
            outputs = [kept[0].arrival_ns, *(finish_ns[frame.last_op] for frame in kept)]
            if any(later - earlier > patience_ns for earlier, later in pairwise(outputs)):
                starved.append(f"{one.name}[{feed}]")
    latencies.sort()
    frames = run.rounds * sum(run.counts[kind] * feeds.round_frames[kind] for kind in kinds)
    p50_ns, p99_ns = (latencies[-(-len(latencies) * percent // 100) - 1] for percent in (50, 99))
    return FrameStatistics(frames, frames - len(latencies), missed, p50_ns, p99_ns, tuple(starved))
