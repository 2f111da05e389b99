"""Splits the measured time minus the predicted one into terms, each computed on its own, that add up to it."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from streamplan.analysis.causes import Causes
from streamplan.analysis.critical_path import critical_path
from streamplan.analysis.drift.adherence import Spans
from streamplan.analysis.drift.waits import MeasuredWait, MeasuredWaits, covered_ns
from streamplan.analysis.playback import Playback
from streamplan.analysis.rerun import varied
from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline, replay
from streamplan.profiles.observed import Observed

MAX_NAMED = 8


class DriftAccount(NamedTuple):
    """What each cause added to the predicted time."""

    durations_ns: int
    """The plan simulated with the measured durations of its ops, less the prediction."""
    events_ns: int
    launches_ns: int
    queueing_ns: int
    transfers_ns: int
    unmatched_ns: int
    path_ns: int
    """The measured critical path at simulated costs, less the simulated one."""
    ending_ns: int
    """From the last op to the step's end, less the simulator's overhead for streams."""


class OpDrift(NamedTuple):
    task: int
    predicted_ns: int
    measured_ns: int
    effect_ns: int
    """How much sooner the plan would end, in simulation, had this op alone taken its predicted time."""


class WaitDrift(NamedTuple):
    task: int
    after: int | None
    kind: str
    """`event`, `launch`, `transfer`, `queueing` or `unmatched`."""
    predicted_ns: int
    measured_ns: int

    @property
    def effect_ns(self) -> int:
        return self.measured_ns - self.predicted_ns


class EventCosts(NamedTuple):
    latency_ns: int
    wait_ns: int
    samples: int


class Accounting:
    """Computes a `DriftAccount`, by simulating with the measured durations and walking the measured critical path."""

    def __init__(self, playback: Playback, spans: Spans, observed: Observed, waits: MeasuredWaits) -> None:
        self._playback = playback
        ops, timeline = playback.execution.op_count, playback.timeline
        self._predicted_ns = predicted = list(map(int.__sub__, timeline.finish_ns, timeline.start_ns))
        taken = [span.finish_ns - span.start_ns if span else 0 for span in spans]
        self._durations_ns = [*taken[:ops], *predicted[ops:]]
        self._execution = self._with(self._durations_ns)
        self.again: Timeline = replay(self._execution)
        """The plan with the measured durations of its ops."""
        self.path = waits.path()
        parts = [part for wait in self.path for part in self._parts(wait, taken[wait.task])]
        self.waits = sorted((part for part in parts if part.effect_ns), key=lambda part: -abs(part.effect_ns))

        def total(kind: str) -> int:
            return sum(part.effect_ns for part in parts if part.kind == kind)

        last_ns = max(span.finish_ns for span in spans if span)
        late = sorted((one for one in observed.strays if one.finish_ns > last_ns), key=lambda one: one.start_ns)
        late_ns = covered_ns(late, last_ns, observed.length_ns)
        simulated_ns = max(self.again.finish_ns)
        work_ns = sum(taken[wait.task] for wait in self.path if wait.task < ops)
        self.account = DriftAccount(
            durations_ns=self.again.makespan_ns - playback.timeline.makespan_ns,
            events_ns=total("event"),
            launches_ns=total("launch") - waits.origin_ns,
            queueing_ns=total("queueing"),
            transfers_ns=total("transfer"),
            unmatched_ns=total("unmatched") + late_ns,
            path_ns=work_ns + sum(part.predicted_ns for part in parts) + waits.origin_ns - simulated_ns,
            ending_ns=observed.length_ns - last_ns - late_ns - (self.again.makespan_ns - simulated_ns),
        )

    def ops(self) -> list[OpDrift]:
        """Rank by their effect the ops whose durations changed most, on either simulated critical path and overall."""
        predicted, measured = self._predicted_ns, self._durations_ns
        changed = [task for task, before_ns in enumerate(predicted) if measured[task] != before_ns]
        changed.sort(key=lambda task: -abs(measured[task] - predicted[task]))
        critical = self._playback.on_path | {step.task for step in critical_path(Causes(self._execution, self.again))}
        found = []
        for task in dict.fromkeys([*[task for task in changed if task in critical][:MAX_NAMED], *changed[:3]]):
            undone = replay(self._with([*measured[:task], predicted[task], *measured[task + 1 :]]))
            found.append(OpDrift(task, predicted[task], measured[task], self.again.makespan_ns - undone.makespan_ns))
        return sorted(found, key=lambda op: (-abs(op.effect_ns), -abs(op.measured_ns - op.predicted_ns)))

    def _with(self, durations_ns: Sequence[int]) -> Execution:
        """Copy the plan's execution with these durations, which already include what sharing the device costs."""
        placement, hardware = self._playback.placement, self._playback.hardware
        demand = [
            {pool: units for pool, units in own.items() if ns and pool not in hardware.shared_pools}
            for own, ns in zip(placement.demand, durations_ns, strict=False)
        ]
        plain = hardware.without_overlap_rules()
        return varied(self._playback.execution, hardware=plain, duration_ns=durations_ns[: len(demand)], demand=demand)

    def _parts(self, wait: MeasuredWait, taken_ns: int) -> list[WaitDrift]:
        task, after = wait.task, wait.after
        if task >= self._execution.op_count:
            measured_ns = wait.measured_ns + wait.unmatched_ns + taken_ns
            return [WaitDrift(task, after, "transfer", wait.predicted_ns + self._durations_ns[task], measured_ns)]
        return [
            WaitDrift(task, after, wait.kind, wait.predicted_ns, wait.measured_ns),
            WaitDrift(task, after, "queueing", self.again.start_ns[task] - self.again.ready_ns[task], wait.queued_ns),
            WaitDrift(task, after, "unmatched", 0, wait.unmatched_ns),
        ]


def event_costs(playback: Playback, waits: MeasuredWaits) -> EventCosts | None:
    """Estimate the latency and the wait cost of events, as medians over the measured step.

    An op that its own stream held up shows the wait cost; one that a record held up shows the latency too.
    """
    events, stream_of = set(playback.placement.events), playback.placement.stream_of
    own = [wait for wait in waits.by_task.values() if wait.kind == "event" and waits.waits_of[wait.task]]
    own = [wait._replace(measured_ns=wait.measured_ns - waits.gap_after(wait.after)) for wait in own]
    late = [wait for wait in own if (wait.after, wait.task) in events]
    early = [wait for wait in own if wait.after is not None and stream_of[wait.after] == stream_of[wait.task]]
    if not late and not early:
        return None

    def typical(values: Sequence[float], otherwise: int) -> int:
        return max(0, round(statistics.median(values))) if values else otherwise

    wait_ns = typical([w.measured_ns / waits.waits_of[w.task] for w in early], playback.hardware.event_wait_ns)
    wait_ns = min(wait_ns, typical([w.measured_ns / waits.waits_of[w.task] for w in late], wait_ns))
    rests = [wait.measured_ns - wait_ns * waits.waits_of[wait.task] for wait in late]
    return EventCosts(typical(rests, playback.hardware.event_latency_ns), wait_ns, len(late) + len(early))
