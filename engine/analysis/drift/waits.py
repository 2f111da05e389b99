"""Finds what held up each task of a measured step, and what the simulator charges for the same hand-over."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from streamplan.analysis.causes import launch_of
from streamplan.analysis.drift.adherence import Spans, producers
from streamplan.analysis.holding import pool_levels
from streamplan.analysis.playback import Playback
from streamplan.profiles.observed import Span

WaitKind = Literal["launch", "event", "transfer"]
_RANK = {"launch": 0, "event": 1, "transfer": 2}


class MeasuredWait(NamedTuple):
    """The time from the end of `after`, or the step's start, to the start of `task`.

    The three measured parts add up to that.
    """

    task: int
    after: int | None
    kind: WaitKind
    predicted_ns: int
    measured_ns: int
    queued_ns: int
    """While a pool had no room for it."""
    unmatched_ns: int
    """While its stream ran kernels that have no op."""


class _Predecessor(NamedTuple):
    after: int | None
    lag_ns: int
    kind: WaitKind


class MeasuredWaits:
    """Computes the wait before each measured task, in `by_task`.

    Tasks with no times are passed through at their simulated cost.
    """

    def __init__(
        self, playback: Playback, spans: Spans, strays: Sequence[Span], applied: bool, tolerance_ns: int
    ) -> None:
        self._playback, self._spans = playback, spans
        self._ran = {task: span for task, span in enumerate(spans) if span}
        self._strays: dict[str | None, list[Span]] = defaultdict(list)
        for stray in sorted(strays, key=lambda span: span.start_ns):
            self._strays[stray.stream].append(stray)
        self._levels = pool_levels(playback.placement, ((s.start_ns, s.finish_ns) if s else None for s in spans))
        execution, hardware = playback.execution, playback.hardware
        self._place = {task: at for at, task in enumerate(execution.order)}
        previous, needs = self._previous_on_stream(), None if applied else producers(playback, spans)
        self._events = {pair for pair in playback.placement.events if not self._share_a_stream(*pair)}
        self.waits_of = Counter(wait for _, wait in self._events)
        launches = launch_of(execution)
        self.origin_ns = min((ns for _, ns in execution.launches.from_start), default=0)
        """The first launch. A measured step begins with its first kernel, so it has no time for that."""
        self._through: dict[int, _Predecessor] = {}
        self.by_task: dict[int, MeasuredWait] = {}
        for task in execution.order:
            leads = [self._lead(other, task) for other in execution.before[task]]
            leads += [self._launch(*launches[task])] if task in launches else []
            if (span := spans[task]) is None:
                lead = self._charged(max(leads, key=self._release, default=_Predecessor(None, 0, "launch")), task)
                if task >= execution.op_count:
                    lead = _Predecessor(lead.after, lead.lag_ns + execution.duration_ns[task], "transfer")
                self._through[task] = lead
                continue
            for other in needs[task] if needs and task < execution.op_count else ():
                apart = self._ran[other].stream != span.stream
                lag_ns = self.gap_after(other) + hardware.event_latency_ns * apart
                leads.append(_Predecessor(other, lag_ns, "event" if apart else "launch"))
            leads = [lead for lead in leads if self._could_hold(lead.after, task, tolerance_ns)]
            leads.append(_Predecessor(previous.get(task), self.gap_after(previous.get(task)), "launch"))
            self.by_task[task] = self._split(task, self._charged(max(leads, key=self._release), task))

    def path(self) -> list[MeasuredWait]:
        """Trace the measured critical path back from the op that ended last, and return it in order of time."""
        path: list[MeasuredWait] = []
        task = max(self._ran, key=lambda task: (self._ran[task].finish_ns, self._place[task]), default=None)
        while task is not None:
            path.append(self.by_task[task])
            task = path[-1].after
        return path[::-1]

    def gap_after(self, task: int | None) -> int:
        """The gap that the simulator charges between this task and an op that follows it."""
        execution = self._playback.execution
        is_kernel = task is not None and task < execution.op_count and execution.duration_ns[task] > 0
        return self._playback.hardware.kernel_gap_ns * is_kernel

    def _launch(self, awaited: int | None, launch_ns: int) -> _Predecessor:
        through = None if awaited is None else self._through.get(awaited)
        after, lag_ns = through[:2] if through else (awaited, 0)
        return _Predecessor(after, lag_ns + launch_ns - self.origin_ns * (awaited is None), "launch")

    def _share_a_stream(self, first: int, second: int) -> bool:
        one, other = self._spans[first], self._spans[second]
        return bool(one and other and one.stream and one.stream == other.stream)

    def _turn(self, task: int) -> tuple[int, int]:
        return self._ran[task].start_ns, self._place[task]

    def _could_hold(self, other: int | None, task: int, tolerance_ns: int) -> bool:
        if other is None:
            return True
        in_time = self._ran[other].finish_ns <= self._ran[task].start_ns + tolerance_ns
        return in_time and self._turn(other) < self._turn(task)

    def _previous_on_stream(self) -> dict[int, int]:
        lanes: dict[str, list[int]] = defaultdict(list)
        for task in sorted(self._ran, key=self._turn):
            if task < self._playback.execution.op_count and (stream := self._ran[task].stream):
                lanes[stream].append(task)
        return {second: first for lane in lanes.values() for first, second in pairwise(lane)}

    def _lead(self, other: int, task: int) -> _Predecessor:
        after, lag_ns, kind = self._through.get(other) or _Predecessor(other, 0, "launch")
        if max(other, task) >= self._playback.execution.op_count:
            return _Predecessor(after, lag_ns, "transfer")
        lag_ns += self.gap_after(other)
        if (other, task) in self._events:
            lag_ns, kind = lag_ns + self._playback.hardware.event_latency_ns, "event" if kind == "launch" else kind
        return _Predecessor(after, lag_ns, kind)

    def _charged(self, lead: _Predecessor, task: int) -> _Predecessor:
        if not (waits := self.waits_of[task]):
            return lead
        lag_ns = lead.lag_ns + waits * self._playback.hardware.event_wait_ns
        return _Predecessor(lead.after, lag_ns, "event" if lead.kind == "launch" else lead.kind)

    def _finish_ns(self, task: int | None) -> int:
        return 0 if task is None else self._ran[task].finish_ns

    def _release(self, lead: _Predecessor) -> tuple[int, bool, int]:
        return self._finish_ns(lead.after) + lead.lag_ns, lead.after is not None, _RANK[lead.kind]

    def _split(self, task: int, lead: _Predecessor) -> MeasuredWait:
        span, since_ns = self._ran[task], self._finish_ns(lead.after)
        unmatched_ns = covered_ns(self._strays[span.stream], since_ns, span.start_ns)
        ready_ns = since_ns + unmatched_ns + lead.lag_ns
        queued_ns = self._room_at(task, ready_ns) - ready_ns
        measured_ns = span.start_ns - since_ns - unmatched_ns - queued_ns
        return MeasuredWait(task, lead.after, lead.kind, lead.lag_ns, measured_ns, queued_ns, unmatched_ns)

    def _room_at(self, task: int, ready_ns: int) -> int:
        """Find when a task's demand last began to fit its pools, between `ready_ns` and its measured start."""
        placement, start_ns, room_ns = self._playback.placement, self._ran[task].start_ns, ready_ns
        if task >= len(placement.demand):
            return ready_ns
        device = placement.device_of[task]
        for pool, wanted in placement.demand[task].items():
            units = 1 if pool in placement.hardware.shared_pools else wanted
            steps, size = self._levels[device, pool], placement.hardware.resources_on(device)[pool]
            at, until_ns = bisect_right(steps, start_ns - 1, key=lambda step: step[0]) - 1, start_ns
            while at >= 0 and until_ns > room_ns:
                if steps[at][1] + units > size:
                    room_ns = until_ns
                at, until_ns = at - 1, steps[at][0]
        return room_ns


def covered_ns(spans: Sequence[Span], since_ns: int, until_ns: int) -> int:
    """Measure how much of an interval the spans cover. They must be in order of start."""
    total_ns = 0
    for at in range(max(0, bisect_right(spans, since_ns, key=lambda span: span.start_ns) - 1), len(spans)):
        if spans[at].start_ns >= until_ns:
            break
        begin_ns, end_ns = max(since_ns, spans[at].start_ns), min(until_ns, spans[at].finish_ns)
        if end_ns > begin_ns:
            total_ns, since_ns = total_ns + end_ns - begin_ns, end_ns
    return total_ns
