"""Unrolls some rounds of one card's feeds into an ordinary graph and plan."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from streamplan.models.execution import Execution
from streamplan.models.feeds import Counts, Feeds
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.models.placement import Placement
from streamplan.models.plan import Event, Plan, Stream
from streamplan.pipelines.feeds.designs import Design

WORK_PER_OP = 0.04
"""To build an op and replay it once."""


@dataclass(slots=True)
class Frame:
    kind: int
    """The position of its class."""
    feed: int
    arrival_ns: int
    ops: list[int] = field(default_factory=list)
    """Its submission at each node."""

    def end_ns(self, finish_ns: Sequence[int]) -> int:
        return max(map(finish_ns.__getitem__, self.ops))


@dataclass
class UnrolledFeeds:
    """The ops, streams and events of some rounds.

    The first ops are the submissions, round after round. A chain of ops on one stream then marks the arrivals. Each
    node has a stream for each batch of feeds, so a feed's frames keep their order and all else is first-come. Ties go
    to the shorter deadline, then the priority, then the later node.
    """

    feeds: Feeds
    design: Design
    counts: Counts
    rounds: int
    card: int = 0
    frames: list[Frame] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._streams: dict[tuple[int, ...], list[str]] = defaultdict(list)
        self._waiting: dict[int, list[str]] = defaultdict(list)
        for turn in range(self.rounds):
            for kind, frames in enumerate(self.feeds.round_frames):
                for number in range(turn * frames, (turn + 1) * frames):
                    self._add_frames(kind, number)
        self.submissions = len(self.ops)
        self.streams = [Stream(tuple(names), self.card) for _, names in sorted(self._streams.items())]
        self._add_clock()

    def execution(self) -> Execution:
        graph = Graph(tuple(self.ops), tuple(self.edges))
        return Execution(Placement(graph, self.feeds.card, Plan(tuple(self.streams), tuple(self.events))))

    def _add_frames(self, kind: int, number: int) -> None:
        """Add the submissions for frame `number` of every feed of a class."""
        one, design, size = self.feeds.classes[kind], self.design, self.counts[kind]
        frames = [
            Frame(kind, feed, arrival_ns(self.feeds, self.feeds.round_ns, kind, feed, size, number))
            for feed in range(size)
        ]
        self.frames += frames
        for step, node in enumerate(design.nodes):
            for batch in design.batches(node, size):
                members = frames[batch.start : batch.stop]
                span = f"{batch[0]}-{batch[-1]}" if len(batch) > 1 else batch[0]
                name = f"card{self.card}/{one.name}[{span}]/{node.name}#{number}"
                if not node.after:
                    self._waiting[max(frame.arrival_ns for frame in members)].append(name)
                for earlier in dict.fromkeys(frame.ops[at] for at in node.after for frame in members):
                    self._join(self.ops[earlier].name, name, is_event=not design.serial)
                for frame in members:
                    frame.ops.append(len(self.ops))
                lane = one.deadline_ns, one.priority, kind, 0 if design.serial else -step, batch.start
                self._streams[lane].append(name)
                duration_ns = node.duration_ns(len(batch))
                self.ops.append(Op(name, duration_ns, node.demands[kind], type=node.name, device=self.card))

    def _add_clock(self) -> None:
        names = []
        for at, (earlier_ns, now_ns) in enumerate(pairwise([0, *sorted(self._waiting)])):
            names.append(name := f"card{self.card}/arrival#{at}")
            self.ops.append(Op(name, now_ns - earlier_ns, type="arrival", device=self.card))
            for waiting in self._waiting[now_ns]:
                self._join(name, waiting, is_event=True)
        self.edges += [Edge(*ends) for ends in pairwise(names)]
        self.streams.append(Stream(tuple(names), self.card))

    def _join(self, first: str, second: str, is_event: bool) -> None:
        self.edges.append(Edge(first, second))
        if is_event:
            self.events.append(Event(first, second))


def arrival_ns(feeds: Feeds, round_ns: int, kind: int, feed: int, size: int, number: int) -> int:
    """Compute when a frame arrives.

    Staggered feeds are spaced evenly over their frame time, and each class a little after the one before.
    """
    kinds = len(feeds.classes)
    phase = feed * kinds + kind if feeds.arrivals == "staggered" else 0
    return (number * size * kinds + phase) * round_ns // (size * kinds * feeds.round_frames[kind])


def ops_in_round(feeds: Feeds, design: Design, counts: Counts) -> int:
    """Bound the number of ops in a round, by counting one arrival for each frame."""
    return sum(
        frames * (size + sum(design.submissions(node, size) for node in design.nodes))
        for size, frames in zip(counts, feeds.round_frames, strict=True)
    )
