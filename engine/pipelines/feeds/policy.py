"""Decides, for one card, when frames arrive, which are dropped, and which batch runs next.

It reads no clock and runs nothing. The simulation and the live runner both drive it: they call `advance` as time
passes, run what `start` yields, and report each end to `finish`.
"""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

from streamplan.models.feeds import Feeds
from streamplan.pipelines.feeds.designs import Design
from streamplan.pipelines.feeds.unrolling import arrival_ns

SILENT_FRAMES = 3
"""A feed is silent once it gives nothing for so many frame times."""

Status = Literal["open", "done", "dropped", "failed"]


@dataclass(eq=False, slots=True)
class Feed:
    name: str
    kind: int
    """The position of its class."""
    arrived: int = 0
    unfinished: deque["Frame"] = field(default_factory=deque)


@dataclass(eq=False, slots=True)
class Frame:
    feed: Feed
    number: int
    arrival_ns: int
    data: bytes
    batches: Sequence["Batch"]
    """Its place at each node."""
    waits: list[int]
    """For each node, the results that it still lacks."""
    nodes_left: int
    results: dict[int, bytes] = field(default_factory=dict)
    status: Status = "open"
    end_ns: int = 0

    @property
    def latency_ns(self) -> int:
        return self.end_ns - self.arrival_ns


@dataclass(eq=False, slots=True)
class Batch:
    """One submission to a node: a frame from each of some fixed feeds of a class."""

    kind: int
    node: int
    lane: tuple[int, ...]
    """The batches of a lane run one at a time, in order. Lanes sort in the order in which ties are broken."""
    awaited: int
    """The feeds whose frame has neither got here nor been given up."""
    frames: list[Frame] = field(default_factory=list)
    is_in_lane: bool = False


class Policy:
    """The queues and the free units of one card.

    A frame is dropped if it arrives while its feed's queue is full. A batch is ready once each of its feeds' frames has
    reached it, or is known never to. Ready batches start in order of ready time, where each level of priority counts
    as `ageing_ns` later, if their units and their class's quota are free. Nothing is pre-empted.
    """

    def __init__(
        self,
        feeds: Feeds,
        design: Design,
        fetch: Callable[[Feed], bytes | None],
        ended: Callable[[Frame], object],
        *,
        until_ns: float,
        round_ns: int | None = None,
        delay_ns: Callable[[], int] = int,
    ) -> None:
        """`fetch` gives a feed's next frame when that is due, or None. `ended` gets every frame once.

        It gets those that were not dropped on arrival in their feed's order. No frame time begins from `until_ns` on.
        """
        self.design, self.free = design, dict(feeds.pools)
        self.members: list[list[Feed]] = [[] for _ in feeds.classes]
        """The feeds of each class. A change to them, or to the design's batch, holds from the next frame time."""
        self.is_refusing = False
        """While this is set, every frame that arrives is dropped."""
        self.unfinished = 0
        self._feeds, self._fetch, self._ended, self._until_ns = feeds, fetch, ended, until_ns
        self._round_ns, self._delay_ns = round_ns or feeds.round_ns, delay_ns
        nodes, classes = design.nodes, feeds.classes
        self._queue = [feeds.queue_of(one) for one in classes]
        self._handicap_ns = [feeds.ageing_ns * one.priority for one in classes]
        self._demands = [[tuple(node.demands[kind].items()) for node in nodes] for kind in range(len(classes))]
        self._waits = [len(node.after) for node in nodes]
        self._first = [at for at, node in enumerate(nodes) if not node.after]
        self._next = [[later for later, node in enumerate(nodes) if at in node.after] for at in range(len(nodes))]
        self._frame_times = [(0, kind, 0) for kind in range(len(classes))]
        self._arrivals: list[tuple[int, int, Feed, Sequence[Batch]]] = []
        self._fills: list[int] = []
        self._serial = count()
        self._lanes: dict[tuple[int, ...], deque[Batch]] = defaultdict(deque)
        self._ready: dict[tuple[int, int], list[tuple[int, tuple[int, ...], Batch]]] = {}

    @property
    def next_ns(self) -> int | None:
        """When `advance` can next make a batch ready. Earlier arrivals may wait for that call."""
        times = self._fills[:1]
        if self._frame_times:
            times.append(self._frame_times[0][0])
        return min(times, default=None)

    def advance(self, now_ns: int) -> None:
        """Take in the frames that are due by now. Call it before `finish` ends any, as they met fuller queues."""
        while self._frame_times and self._frame_times[0][0] <= now_ns:
            at_ns, kind, number = heapq.heappop(self._frame_times)
            self._take_arrivals(at_ns - 1)  # After a long pause, they would otherwise all be laid out at once.
            self._plan_frame_time(kind, number)
        if self._arrivals and self._arrivals[0][0] <= now_ns:
            self._take_arrivals(now_ns)

    def start(self, now_ns: int) -> Iterator[Batch]:
        """Yield each batch that starts now, and hold its units."""
        free, ready = self.free, self._ready
        while ready:
            best = None
            for (kind, node), queue in ready.items():
                if best is None or queue[0] < best[0]:
                    for pool, wanted in self._demands[kind][node]:
                        if wanted > free[pool]:
                            break
                    else:
                        best = queue
            if best is None:
                return
            batch = heapq.heappop(best)[2]
            if not best:
                del ready[batch.kind, batch.node]
            batch.frames = [frame for frame in batch.frames if frame.status == "open"]
            if not batch.frames:
                self._leave_lane(batch, now_ns)
                continue
            for pool, wanted in self._demands[batch.kind][batch.node]:
                free[pool] -= wanted
            yield batch

    def finish(self, batch: Batch, now_ns: int, *, has_failed: bool = False) -> None:
        """Free a batch's units, and send its frames on, or else fail them."""
        for pool, held in self._demands[batch.kind][batch.node]:
            self.free[pool] += held
        self._leave_lane(batch, now_ns)
        following = self._next[batch.node]
        for frame in batch.frames:
            if frame.status != "open":  # It failed in a branch beside this one.
                continue
            if has_failed:
                self._give_up(frame, "failed", now_ns)
                continue
            for later in following:
                frame.waits[later] -= 1
                if not frame.waits[later]:
                    self._reach(frame.batches[later], frame, now_ns)
            frame.nodes_left -= 1
            if not frame.nodes_left:
                self._end(frame, "done", now_ns)
        batch.frames = []

    def close(self, now_ns: int) -> None:
        """Let no more frames arrive. Batches stop waiting for them."""
        self._frame_times, self._fills = [], []
        while self._arrivals:
            _, _, feed, batches = heapq.heappop(self._arrivals)
            self._arrive(feed, batches, None, now_ns)

    def drop_waiting(self, now_ns: int) -> None:
        """Drop every frame that is still open, at the end of a run."""
        for frame in [frame for lane in self._lanes.values() for batch in lane for frame in batch.frames]:
            if frame.status == "open":
                self._give_up(frame, "dropped", now_ns)

    def _take_arrivals(self, now_ns: int) -> None:
        while self._arrivals and self._arrivals[0][0] <= now_ns:
            at_ns, _, feed, batches = heapq.heappop(self._arrivals)
            self._arrive(feed, batches, self._fetch(feed), at_ns)
        while self._fills and self._fills[0] <= now_ns:
            heapq.heappop(self._fills)

    def _plan_frame_time(self, kind: int, number: int) -> None:
        """Lay out the arrivals and the batches for one frame of every feed of a class."""
        feeds, design, members = self._feeds, self.design, self.members[kind]
        if (next_ns := (number + 1) * self._round_ns // feeds.round_frames[kind]) < self._until_ns:
            heapq.heappush(self._frame_times, (next_ns, kind, number + 1))
        if not (size := len(members)):
            return
        one, places = feeds.classes[kind], list[list[Batch]]()
        times = [arrival_ns(feeds, self._round_ns, kind, at, size, number) + self._delay_ns() for at in range(size)]
        for at, node in enumerate(design.nodes):
            places.append([])
            for span in design.batches(node, size):
                lane = one.deadline_ns, one.priority, kind, 0 if design.serial else -at, span.start
                places[-1] += [Batch(kind, at, lane, len(span))] * len(span)
                if not node.after:
                    heapq.heappush(self._fills, max(times[span.start : span.stop]))
        for at_ns, feed, batches in zip(times, members, zip(*places, strict=True), strict=True):
            heapq.heappush(self._arrivals, (at_ns, next(self._serial), feed, batches))

    def _arrive(self, feed: Feed, batches: Sequence[Batch], data: bytes | None, now_ns: int) -> None:
        if data is not None:
            frame = Frame(feed, feed.arrived, now_ns, data, batches, self._waits.copy(), len(batches))
            feed.arrived += 1
            if len(feed.unfinished) < self._queue[feed.kind] and not self.is_refusing:
                self._admit(frame, now_ns)
                return
            frame.status, frame.end_ns = "dropped", now_ns
            self._ended(frame)
        for batch in batches:
            self._reach(batch, None, now_ns)

    def _admit(self, frame: Frame, now_ns: int) -> None:
        frame.feed.unfinished.append(frame)
        self.unfinished += 1
        for batch in frame.batches:
            if not batch.is_in_lane:
                batch.is_in_lane = True
                self._lanes[batch.lane].append(batch)
        for at in self._first:
            self._reach(frame.batches[at], frame, now_ns)

    def _reach(self, batch: Batch, frame: Frame | None, now_ns: int) -> None:
        """Give a batch one of its frames, or with None tell it that one will not come."""
        if frame:
            batch.frames.append(frame)
        batch.awaited -= 1
        if not batch.awaited and batch.is_in_lane and self._lanes[batch.lane][0] is batch:
            self._enqueue(batch, now_ns)

    def _enqueue(self, batch: Batch, now_ns: int) -> None:
        entry = now_ns + self._handicap_ns[batch.kind], batch.lane, batch
        heapq.heappush(self._ready.setdefault((batch.kind, batch.node), []), entry)

    def _leave_lane(self, batch: Batch, now_ns: int) -> None:
        lane = self._lanes[batch.lane]
        lane.popleft()
        if lane and not lane[0].awaited:
            self._enqueue(lane[0], now_ns)

    def _give_up(self, frame: Frame, status: Status, now_ns: int) -> None:
        for batch, waits in zip(frame.batches, frame.waits, strict=True):
            if waits:
                self._reach(batch, None, now_ns)
        self._end(frame, status, now_ns)

    def _end(self, frame: Frame, status: Status, now_ns: int) -> None:
        frame.status, unfinished = status, frame.feed.unfinished
        while unfinished and unfinished[0].status != "open":
            first = unfinished.popleft()
            first.end_ns = now_ns
            self.unfinished -= 1
            self._ended(first)
