"""Counts what happens in a live run, in memory that does not grow with its length."""

import math
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from streamplan.pipelines.feeds.policy import Frame

MAX_FAULTS, MAX_TRACED = 100, 200_000
_STEPS = 200
"""Of the latency histogram, for each factor of e."""


@dataclass(slots=True)
class FrameCounts:
    """What became of some frames. `missed` are those of `done` that were late.

    `absent` counts the frame times for which a source had no frame.
    """

    arrived: int = 0
    done: int = 0
    dropped: int = 0
    failed: int = 0
    missed: int = 0
    absent: int = 0

    def add(self, frame: Frame, deadline_ns: int) -> None:
        if frame.status == "done":
            self.done += 1
            self.missed += frame.latency_ns > deadline_ns
        elif frame.status == "dropped":
            self.dropped += 1
        else:
            self.failed += 1

    def __add__(self, other: "FrameCounts") -> "FrameCounts":
        return FrameCounts(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


class Latencies:
    """A histogram that gives percentiles to a quarter of a percent."""

    def __init__(self) -> None:
        self.counts: dict[int, int] = {}

    def add(self, latency_ns: int) -> None:
        step = round(math.log(latency_ns or 1) * _STEPS)
        self.counts[step] = self.counts.get(step, 0) + 1

    def __add__(self, other: "Latencies") -> "Latencies":
        both = Latencies()
        both.counts = Counter(self.counts.copy()) + Counter(other.counts.copy())
        return both

    def percentile_ns(self, percent: float) -> int | None:
        left = math.ceil(sum(self.counts.values()) * percent / 100)
        for step, number in sorted(self.counts.items()):
            if (left := left - number) <= 0:
                return round(math.exp(step / _STEPS))
        return None


@dataclass(slots=True)
class NodeTimes:
    """The times for which a node's submissions held their units, beside the planned ones."""

    calls: int = 0
    frames: int = 0
    planned_ns: int = 0
    spent_ns: int = 0
    squares: float = 0.0
    """The sum of spent squared over planned."""

    def add(self, frames: int, planned_ns: int, spent_ns: int) -> None:
        self.calls += 1
        self.frames += frames
        self.planned_ns += max(1, planned_ns)
        self.spent_ns += spent_ns
        self.squares += spent_ns * spent_ns / max(1, planned_ns)

    @property
    def slowdown(self) -> float:
        return self.spent_ns / self.planned_ns if self.spent_ns else 1.0

    @property
    def jitter(self) -> float:
        """The deviation of spent over planned, as a share of its mean."""
        return math.sqrt(max(0, self.squares * self.planned_ns / self.spent_ns**2 - 1)) if self.spent_ns else 0.0


class Fault(NamedTuple):
    at_ns: int
    kind: str
    """`raised`, `hung`, `died`, `silent`, `stalled`, `source`, `callback` or `loading`."""
    message: str


class Slice(NamedTuple):
    """One submission, for the trace."""

    card: int
    pool: str
    seat: int
    node: str
    class_name: str
    frames: int
    start_ns: int
    end_ns: int
    has_failed: bool


@dataclass
class Tally:
    """The scheduler's thread writes it. Others read copies of its parts."""

    classes: list[FrameCounts]
    latencies: list[Latencies]
    slices: deque[Slice]
    feeds: dict[str, FrameCounts] = field(default_factory=dict)
    nodes: dict[tuple[str, ...], NodeTimes] = field(default_factory=dict)
    busy_ns: dict[str, int] = field(default_factory=dict)
    peak: dict[str, int] = field(default_factory=dict)
    """The most units of each pool, or quota, that were held at once on a card."""
    faults: dict[str, deque[Fault]] = field(default_factory=dict)
    """The latest of each kind, so that a flood of one hides no other."""
    fault_counts: dict[str, int] = field(default_factory=dict)
    restarts: int = 0
    elapsed_ns: int = 0
    scheduler_cpu_ns: int = 0

    def note(self, at_ns: int, kind: str, message: str) -> None:
        self.faults.setdefault(kind, deque(maxlen=MAX_FAULTS)).append(Fault(at_ns, kind, message))
        self.fault_counts[kind] = self.fault_counts.get(kind, 0) + 1

    def latest_faults(self) -> list[Fault]:
        return sorted(fault for faults in self.faults.copy().values() for fault in faults.copy())
