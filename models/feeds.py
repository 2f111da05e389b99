"""Video feeds: every frame passes through one graph of stages, on cards that the feeds share."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import count as count_from
from itertools import islice
from typing import Literal

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import FREE_EVENTS
from streamplan.models.values import EMPTY, count, settle, units

MAX_STAGES, MAX_CLASSES, MAX_BATCH, MAX_FEEDS, MAX_CARDS, MAX_ROUND_FRAMES = 16, 16, 64, 100_000, 1024, 120
MAX_TIME_NS, MAX_DEFAULT_QUEUE, SHORT_QUEUE = 10**11, 256, 2

Arrivals = Literal["in_step", "staggered"]
Counts = tuple[int, ...]
"""A number of feeds for each class."""


@dataclass(frozen=True, slots=True)
class FeedStage:
    """One stage. A submission of n frames takes `submit_ns` + n x `frame_ns`, and holds `demand` throughout."""

    name: str
    frame_ns: int
    submit_ns: int = 0
    demand: Mapping[str, int] = EMPTY
    """By default one unit of the pool that has its name."""
    max_batch: int = 1
    merge: bool = True
    """Whether it may be merged with the stage before it."""
    after: Sequence[str] | None = None
    """The stages whose results it takes. By default the one before it in the list."""
    jitter: float | None = None
    """The deviation of its durations, as a share. By default that of `Stress`."""

    def __post_init__(self) -> None:
        this = f"stage {quote(self.name)}"
        count(self.frame_ns, f"the time for a frame of {this} in ns", most=MAX_TIME_NS)
        count(self.submit_ns, f"the time for a submission of {this} in ns", most=MAX_TIME_NS)
        count(self.max_batch, f"max_batch of {this}", 1, MAX_BATCH)
        if self.jitter is not None and not 0 <= self.jitter <= 2:
            raise InputError(f"the jitter of {this} is {self.jitter}; give from 0 to 2")
        settle(self, after=None if self.after is None else tuple(dict.fromkeys(self.after)))
        settle(self, demand=units(self.demand, f"the demand of {this} for") or units({self.name: 1}, this))


@dataclass(frozen=True, slots=True)
class FeedClass:
    """Feeds that are alike. A batch has frames of one class."""

    name: str
    count: int
    fps: float
    deadline_ns: int
    priority: int = 0
    """The lowest goes first."""
    quota: Mapping[str, int] = EMPTY
    """The most units of a pool that the class may hold at once, on each card."""
    video: str | None = None
    """The file that each of its feeds plays in a live run."""

    def __post_init__(self) -> None:
        this = f"class {quote(self.name)}"
        count(self.count, f"the count of {this}", 1, MAX_FEEDS)
        count(self.deadline_ns, f"the deadline of {this} in ns", 1, MAX_TIME_NS)
        if not 0.01 <= self.fps <= 100_000:
            raise InputError(f"fps of {this} is {self.fps}; give from 0.01 to 100000")


@dataclass(frozen=True, slots=True)
class Stress:
    """The jitter and overload under which a design is tested."""

    jitter: float = 0.1
    """The deviation of a log-normal factor of mean 1 on each duration."""
    arrival_jitter_ns: int = 0
    """Each frame comes up to this much late."""
    overload: float = 1.5
    """The cameras speed up until they offer the busiest pool this load."""
    ageing_ns: int | None = None
    """The wait that is worth one level of priority. By default a quarter of the shortest deadline."""
    queue: int | None = None
    """A frame is dropped if it arrives while so many of its feed are unfinished."""
    frames: int = 50
    """Of the fastest feed."""

    def __post_init__(self) -> None:
        for name, least, most in (("jitter", 0, 2), ("overload", 1, 100)):
            if not least <= getattr(self, name) <= most:
                raise InputError(f"stress.{name} is {getattr(self, name)}; give from {least} to {most}")
        count(self.arrival_jitter_ns, "the jitter of arrivals in ns", most=MAX_TIME_NS)
        if self.queue is not None:
            count(self.queue, "stress.queue", 1)
        count(self.frames, "stress.frames", 10, 2000)


@dataclass(frozen=True)
class Feeds:
    """A video workload: its stages, its classes of feeds, and the card that they run on."""

    stages: tuple[FeedStage, ...]
    classes: tuple[FeedClass, ...]
    hardware: Hardware = FREE_EVENTS
    """One card."""
    arrivals: Arrivals = "in_step"
    reserved: Mapping[str, int] = EMPTY
    """The units of each pool that no feed may use."""
    total: int | None = None
    """So many feeds in the classes' proportions, instead of their counts."""
    cards: int | None = None
    batch: int | None = None
    stress: Stress = Stress()
    name: str = "feeds"
    handoff_ns: int | None = None
    """The cost of handing a submission to a worker. With it, merged stages save only that, and no fixed cost."""

    def __post_init__(self) -> None:
        count(len(self.stages), "the number of stages", 1, MAX_STAGES)
        count(len(self.classes), "the number of classes of feeds", 1, MAX_CLASSES)
        for what, items in (("stages", self.stages), ("classes", self.classes)):
            if (most := Counter(item.name for item in items).most_common(1)[0])[1] > 1:
                raise InputError(f"two {what} are named {quote(most[0])}; give each its own name")
        for value, what, limit in (
            (self.total, "the number of feeds", MAX_FEEDS),
            (self.cards, "the number of cards", self.most_cards),
            (self.batch, "the batch, which a stage's max_batch must allow,", max(s.max_batch for s in self.stages)),
        ):
            if value is not None:
                count(value, what, 1, limit)
        if not any(stage.frame_ns + stage.submit_ns for stage in self.stages):
            raise InputError('no stage takes any time; give their "frame_us"')
        if self.hardware.devices:
            raise InputError('feeds are spread over equal cards; remove "devices" from the hardware')
        if max(self.round_frames) > MAX_ROUND_FRAMES:
            raise InputError(
                f"the frame rates come back into step only after {max(self.round_frames):,} frames; "
                f"round them up (29.97 to 30) until that is {MAX_ROUND_FRAMES} at most"
            )
        count(self.handoff_ns or 0, "the time of a hand-off in ns", most=MAX_TIME_NS)
        self._check_order()
        self._check_pools()

    @cached_property
    def inputs(self) -> Mapping[str, tuple[str, ...]]:
        """For each stage, the stages whose results it takes. One with none takes the frame itself."""
        previous = [(), *((stage.name,) for stage in self.stages[:-1])]
        return {s.name: p if s.after is None else tuple(s.after) for s, p in zip(self.stages, previous, strict=True)}

    @property
    def ageing_ns(self) -> int:
        given = self.stress.ageing_ns
        return min(one.deadline_ns for one in self.classes) // 4 if given is None else given

    def queue_of(self, one: FeedClass) -> int:
        """Return how many frames of a live feed may be unfinished: by default, all that can still be on time."""
        on_time = math.ceil(one.deadline_ns * one.fps / 10**9)
        return self.stress.queue or min(max(SHORT_QUEUE, on_time), MAX_DEFAULT_QUEUE)

    @property
    def most_cards(self) -> int:
        return min(MAX_CARDS, self.hardware.device_count or MAX_CARDS)

    @cached_property
    def round_frames(self) -> tuple[int, ...]:
        """The frames of a feed of each class in a round, after which the arrivals repeat."""
        rates = [Fraction(str(one.fps)) for one in self.classes]
        rounds = Fraction(math.gcd(*(r.numerator for r in rates)), math.lcm(*(r.denominator for r in rates)))
        return tuple(int(rate / rounds) for rate in rates)

    @cached_property
    def round_ns(self) -> int:
        return int(self.round_frames[0] * 10**9 / Fraction(str(self.classes[0].fps)))

    @cached_property
    def pools(self) -> Mapping[str, int]:
        """What the feeds may use of one card. A quota is one more pool, which only its class asks for."""
        sizes = {pool: size - self.reserved.get(pool, 0) for pool, size in self.whole_pools.items()}
        return sizes | {_quota(one, pool): size for one in self.classes for pool, size in one.quota.items()}

    @cached_property
    def card(self) -> Hardware:
        """The hardware as simulated. Its streams stand for the queues of a host's scheduler, so none is limited.

        A stage's submit time has its launch and the gap, which would otherwise also delay the arrivals.
        """
        free = replace(self.hardware.without_overlap_rules(), kernel_gap_ns=0, launch_ns=0)
        return replace(free, resources=self.pools, max_streams=None, max_events=None)

    def demand_of(self, one: FeedClass, demand: Mapping[str, int]) -> Mapping[str, int]:
        return units({**demand, **{_quota(one, pool): n for pool, n in demand.items() if pool in one.quota}}, "demand")

    @cached_property
    def given(self) -> Counts:
        return tuple(one.count for one in self.classes) if self.total is None else self.mix(self.total)

    def mix(self, total: int) -> Counts:
        """Split `total` feeds in the classes' proportions. One more feed takes none away from any class."""
        if total not in self._mixes:
            turns = (_turns(at, one.count) for at, one in enumerate(self.classes))
            taken = Counter(at for _, at in islice(heapq.merge(*turns), total))
            self._mixes[total] = tuple(taken[at] for at in range(len(self.classes)))
        return self._mixes[total]

    @cached_property
    def _mixes(self) -> dict[int, Counts]:
        return {}

    @cached_property
    def whole_pools(self) -> Mapping[str, int]:
        return {s.name: 1 for s in self.stages if s.demand.keys() == {s.name}} | dict(self.hardware.resources)

    def _check_order(self) -> None:
        names = [stage.name for stage in self.stages]
        for at, name in enumerate(names):
            for other in self.inputs[name]:
                comes = f"stage {quote(name)} comes after {quote(other)}"
                if other not in names:
                    advice = suggestion(other, names, f"use {listing(names)}")
                    raise InputError(f"{comes}, which is no stage; {advice}")
                if other not in names[:at]:
                    raise InputError(f"{comes}; list each stage below those that it comes after, with no cycle")

    def _check_pools(self) -> None:
        named = [(f"stage {quote(stage.name)}", stage.demand) for stage in self.stages]
        named += [(f"the quota of class {quote(one.name)}", one.quota) for one in self.classes]
        for owner, pools in (*named, ('"reserved"', self.reserved)):
            for pool in pools:
                if pool not in self.whole_pools:
                    known = list(self.whole_pools)
                    otherwise = f"add it to the hardware's resources{f', or use {listing(known)}' if known else ''}"
                    advice = suggestion(pool, known, otherwise)
                    raise InputError(f"{owner} names the unknown pool {quote(pool)}; {advice}")
        for pool, kept in self.reserved.items():
            count(kept, f"the reserve of pool {quote(pool)}", most=self.whole_pools[pool])
        for stage in self.stages:
            for pool, wanted in stage.demand.items():
                needs = f"stage {quote(stage.name)} demands {wanted} of pool {quote(pool)}"
                if wanted > (size := self.pools[pool]):
                    advice = "reserve fewer" if self.reserved.get(pool) else "lower the demand"
                    raise InputError(f"{needs}, but the feeds have {size}; {advice}")
                for one in self.classes:
                    if wanted > one.quota.get(pool, wanted):
                        raise InputError(f"{needs}, more than the quota of class {quote(one.name)}; raise that")


def _quota(one: FeedClass, pool: str) -> str:
    return f"{pool}, quota of {one.name}"


def _turns(at: int, share: int) -> Iterator[tuple[float, int]]:
    """When a class gets its next feed, by the method of highest averages."""
    return ((odd / share, at) for odd in count_from(1, 2))
