"""The loop of a live run: drives each card's policy on the real clock, and hands its batches to the workers."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from queue import SimpleQueue

from streamplan.models.errors import quote
from streamplan.models.feeds import Feeds
from streamplan.pipelines.feeds.designs import Design, StageGroup
from streamplan.pipelines.feeds.policy import SILENT_FRAMES, Batch, Feed, Frame, Policy
from streamplan.pipelines.live.crew import Crew, Member, Post
from streamplan.pipelines.live.delivery import Delivery
from streamplan.pipelines.live.planning import CardPlan, home_pool
from streamplan.pipelines.live.sources import Source, Sources
from streamplan.pipelines.live.tally import FrameCounts, NodeTimes, Slice, Tally
from streamplan.pipelines.live.watchdog import Patience
from streamplan.pipelines.live.worker import Reply

MAX_DEPARTED = 1000
"""Of the feeds that have left, the latest keep their own counts."""
_WATCH_NS, _LEAST_GRACE_NS, _MOST_GRACE_NS = 50 * 10**6, 2 * 10**9, 10 * 10**9


@dataclass(slots=True)
class _Camera:
    card: int
    source: Source
    counts: FrameCounts
    empty_since_ns: int | None = None
    """When the source was first found to have no frame. None while it has them."""
    is_silent: bool = False
    dropped_in_a_row: int = 0
    has_left: bool = False


@dataclass(frozen=True, slots=True)
class _Node:
    """What a submission needs to know of its node on its card. A feed that joins changes none of it."""

    planned: StageGroup
    post: Post
    inputs: Sequence[str]
    is_last: bool
    patience: Patience
    times: NodeTimes


@dataclass(slots=True)
class _Call:
    batch: Batch
    node: _Node
    began_ns: int
    is_first: bool


class Scheduler:
    """Only the thread in `run` may use it once that has begun. Others put functions into `requests`."""

    def __init__(
        self,
        feeds: Feeds,
        cards: Sequence[CardPlan],
        crew: Crew,
        sources: Sources,
        tally: Tally,
        delivery: Delivery | None,
        until_ns: float,
    ) -> None:
        self._feeds, self._crew, self._sources, self._tally, self._delivery = feeds, crew, sources, tally, delivery
        self.requests: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.until_ns, self.is_aborted = until_ns, False
        self.ends_with_sources = self._is_over = False
        self.policies = [Policy(feeds, card.design, self._fetch, self._ended, until_ns=until_ns) for card in cards]
        self._nodes = [self._describe(at, card.design) for at, card in enumerate(cards)]
        self._last = [{card.design.nodes[at].stages[-1]: at for at in card.design.last_nodes} for card in cards]
        self._cameras: dict[Feed, _Camera] = {}
        self._departed = deque[str]()
        self._waiting: list[tuple[_Node, Batch]] = []
        """The batches that have their units, while their worker is being replaced."""
        self._calls: dict[Member, _Call] = {}
        self._unreachable: list[Member] = []
        self._origin_ns = time.monotonic_ns()

    def add(self, name: str, kind: int, card: int, source: Source, design: Design | None = None) -> None:
        feed, policy = Feed(name, kind), self.policies[card]
        policy.design = design or policy.design
        policy.members[kind].append(feed)
        self._cameras[feed] = _Camera(card, source, self._tally.feeds.setdefault(name, FrameCounts()))

    def remove(self, name: str) -> bool:
        """Take no more frames of a feed. Those on their way are finished."""
        if feed := next((feed for feed, one in self._cameras.items() if feed.name == name and not one.has_left), None):
            camera = self._cameras[feed]
            self.policies[camera.card].members[feed.kind].remove(feed)
            self._sources.release(camera.source)
            camera.has_left = True
            if camera.source.error:
                self._tally.note(self._now(), "source", camera.source.error)
        return feed is not None

    def names(self) -> list[str]:
        return [feed.name for feed, camera in self._cameras.items() if not camera.has_left]

    def cards(self) -> list[CardPlan]:
        return [CardPlan(policy.design, tuple(map(len, policy.members))) for policy in self.policies]

    def run(self) -> None:
        """Take frames until the time is up, and give those on their way a little longer."""
        self._origin_ns, self._cpu_origin_ns, self._watch_ns = time.monotonic_ns(), time.thread_time_ns(), 0
        longest_ns = max(one.deadline_ns for one in self._feeds.classes)
        try:
            while not self.is_aborted and self._now() < self.until_ns:
                self._turn(self.until_ns)
            now_ns = self._now()
            for policy in self.policies:
                self._advance(policy, now_ns)
                policy.close(now_ns)
            give_up_ns = now_ns + min(max(_LEAST_GRACE_NS, longest_ns), _MOST_GRACE_NS)
            while not self.is_aborted and self._now() < give_up_ns and any(p.unfinished for p in self.policies):
                self._turn(give_up_ns)
        finally:
            self._settle()

    def _now(self) -> int:
        return time.monotonic_ns() - self._origin_ns

    def _turn(self, end_ns: float) -> None:
        """Start what is ready, sleep until something happens, and take that in."""
        wake_ns = self._start_ready(min(self._watch_ns, end_ns))
        while self._unreachable:
            self._lose(self._unreachable.pop())
            wake_ns = 0
        for member, reply in self._crew.replies(max(0, wake_ns - self._now()) / 1e9):
            if reply is None or member not in self._calls:
                self._lose(member)
            else:
                self._answer(member, reply)
        if self._now() >= self._watch_ns:
            self._watch()

    def _start_ready(self, wake_ns: float) -> float:
        """Submit every batch that can start, and return when to look again, by `wake_ns` at the latest."""
        now_ns = self._now()
        if waiting := self._waiting:
            self._waiting = []
            for node, batch in waiting:
                self._submit(node, batch)
        for policy, nodes in zip(self.policies, self._nodes, strict=True):
            if (due_ns := policy.next_ns) is not None and due_ns <= now_ns:
                self._advance(policy, now_ns)
            for batch in policy.start(now_ns):
                self._submit(nodes[batch.node], batch)
            if (due_ns := policy.next_ns) is not None and due_ns < wake_ns:
                wake_ns = due_ns
        return wake_ns

    def _advance(self, policy: Policy, now_ns: int) -> None:
        policy.advance(now_ns if now_ns < self.until_ns else int(self.until_ns) - 1)

    def _submit(self, node: _Node, batch: Batch) -> None:
        if not (idle := self._crew.idle[node.post]):
            self._waiting.append((node, batch))
            return
        member, planned, peak = idle.pop(), node.planned, self._tally.peak
        for pool in planned.demands[batch.kind]:
            if (held := self._feeds.pools[pool] - self.policies[member.card].free[pool]) > peak.get(pool, 0):
                peak[pool] = held
        inputs = [[frame.results[at] for frame in batch.frames] for at in planned.after]
        is_wanted = self._delivery is not None or not node.is_last
        task = planned.stages, node.inputs, inputs or [[frame.data for frame in batch.frames]], is_wanted
        self._calls[member] = _Call(batch, node, self._now(), batch.node not in member.nodes_run)
        member.nodes_run.add(batch.node)
        if not member.connection.send(task):
            self._unreachable.append(member)

    def _answer(self, member: Member, reply: Reply) -> None:
        call, now_ns, (error, results, _, _) = self._calls.pop(member), self._now(), reply
        batch, node, spent_ns = call.batch, call.node, now_ns - call.began_ns
        self._crew.idle[node.post].append(member)
        if error:
            self._tally.note(now_ns, "raised", error)
        else:
            node.patience.answered(spent_ns, is_first_call=call.is_first)
            if not call.is_first:
                node.times.add(len(results), node.planned.duration_ns(len(results)), spent_ns)
            for frame, result in zip(batch.frames, results, strict=True):
                frame.results[batch.node] = result
        self._finish(member, call, now_ns, has_failed=bool(error))

    def _finish(self, member: Member, call: _Call, now_ns: int, *, has_failed: bool) -> None:
        policy, batch, node, tally = self.policies[member.card], call.batch, call.node, self._tally
        for pool, held in node.planned.demands[batch.kind].items():
            tally.busy_ns[pool] = tally.busy_ns.get(pool, 0) + held * (now_ns - call.began_ns)
        if tally.slices.maxlen:
            (card, pool), size, class_name = node.post, len(batch.frames), self._feeds.classes[batch.kind].name
            what = card, pool, member.seat, node.planned.name, class_name, size
            tally.slices.append(Slice(*what, call.began_ns, now_ns, has_failed))
        if node.is_last or has_failed:  # Frames are about to leave their queues, which earlier arrivals found fuller.
            self._advance(policy, now_ns)
        policy.finish(batch, now_ns, has_failed=has_failed)

    def _lose(self, member: Member, hang: str | None = None) -> None:
        """Replace a worker, and fail the frames that it had."""
        now_ns, who = self._now(), "an idle worker"
        if call := self._calls.pop(member, None):
            who = f"stage {quote(call.node.planned.name)}"
            self._finish(member, call, now_ns, has_failed=True)
        self._tally.restarts += 1
        if hang:
            self._tally.note(now_ns, "hung", f"{who} {hang}")
            self._crew.replace(member)
        else:
            self._crew.replace(member, lambda cause: self._tally.note(now_ns, "died", f"the process of {who} {cause}"))

    def _watch(self) -> None:
        """Do what needs no haste: find hung workers, start new ones, and serve the other threads."""
        now_ns, crew = self._now(), self._crew
        self._watch_ns = now_ns + _WATCH_NS
        for member, call in list(self._calls.items()):
            limit_ns = call.node.patience.limit_ns(is_first_call=call.is_first)
            if now_ns - call.began_ns > limit_ns and not member.connection.has_message:
                call.node.patience.expired(limit_ns)
                self._lose(member, f"gave no answer in {limit_ns / 1e9:.1f} s")
        crew.restock()
        if crew.load_error:
            self._tally.note(now_ns, "loading", f"a new worker could not load the stages: {crew.load_error}")
            crew.load_error = None
        while not self.requests.empty():
            self.requests.get()()
        if self._delivery and (is_full := self._delivery.is_full) != self.policies[0].is_refusing:
            for policy in self.policies:
                policy.is_refusing = is_full
            if is_full:
                self._tally.note(now_ns, "callback", "the callback is behind, so new frames are dropped")
        self._forget_departed()
        if self.ends_with_sources and not self._cameras:
            self.stop()
        self._read_clocks()

    def stop(self) -> None:
        self.until_ns = min(self.until_ns, self._now())

    def _forget_departed(self) -> None:
        for feed in [feed for feed, camera in self._cameras.items() if camera.has_left and not feed.unfinished]:
            del self._cameras[feed]
            self._departed.append(feed.name)
        while len(self._departed) > MAX_DEPARTED:
            if (name := self._departed.popleft()) not in self.names():
                self._tally.feeds.pop(name, None)

    def _read_clocks(self) -> None:
        self._tally.elapsed_ns = self._now()
        self._tally.scheduler_cpu_ns = time.thread_time_ns() - self._cpu_origin_ns

    def _settle(self) -> None:
        """Account for the frames that are left: those inside a stage have failed, and the others are dropped."""
        now_ns, self._is_over = self._now(), True
        for policy in self.policies:
            policy.close(now_ns)
        for member, call in self._calls.items():
            if not self.is_aborted:
                name = quote(call.node.planned.name)
                self._tally.note(now_ns, "hung", f"stage {name} had not answered when the run ended")
            self._finish(member, call, now_ns, has_failed=True)
        for policy in self.policies:
            policy.drop_waiting(now_ns)
        self._read_clocks()

    def _fetch(self, feed: Feed) -> bytes | None:
        if (camera := self._cameras.get(feed)) is None or camera.has_left:
            return None
        if (data := camera.source.take()) is not None:
            camera.empty_since_ns, camera.is_silent = None, False
            camera.counts.arrived += 1
            self._tally.classes[feed.kind].arrived += 1
        elif camera.source.has_ended:
            self.remove(feed.name)
        else:
            self._note_absence(feed, camera)
        return data

    def _note_absence(self, feed: Feed, camera: _Camera) -> None:
        """Count a frame time with no frame. Silence goes by the clock, as a late scheduler asks many times at once."""
        camera.counts.absent += 1
        self._tally.classes[feed.kind].absent += 1
        now_ns, frame_ns = self._now(), 1e9 / self._feeds.classes[feed.kind].fps
        if camera.empty_since_ns is None:
            camera.empty_since_ns = now_ns
        elif not camera.is_silent and round((now_ns - camera.empty_since_ns) / frame_ns) + 1 >= SILENT_FRAMES:
            camera.is_silent = True
            self._tally.note(now_ns, "silent", f"feed {quote(feed.name)} was silent for {SILENT_FRAMES} frame times")

    def _ended(self, frame: Frame) -> None:
        kind, camera = frame.feed.kind, self._cameras[frame.feed]
        deadline_ns = self._feeds.classes[kind].deadline_ns
        self._tally.classes[kind].add(frame, deadline_ns)
        camera.counts.add(frame, deadline_ns)
        camera.dropped_in_a_row = camera.dropped_in_a_row + 1 if frame.status == "dropped" else 0
        if camera.dropped_in_a_row == SILENT_FRAMES and not self._is_over:
            stall = f"feed {quote(frame.feed.name)} dropped {SILENT_FRAMES} frames in a row, and gave no result"
            self._tally.note(frame.end_ns, "stalled", stall)
        elif frame.status == "done":
            self._tally.latencies[kind].add(frame.latency_ns)
            if self._delivery:
                results = {stage: frame.results[at] for stage, at in self._last[camera.card].items()}
                self._delivery.put(frame.feed.name, frame.number, results)

    def _describe(self, card: int, design: Design) -> list[_Node]:
        return [
            _Node(
                node,
                (card, home_pool(self._feeds, node)),
                self._feeds.inputs[node.stages[0]],
                at in design.last_nodes,
                Patience(node.duration_ns(min(design.batch, node.max_batch))),
                self._tally.nodes.setdefault(node.stages, NodeTimes()),
            )
            for at, node in enumerate(design.nodes)
        ]
