"""Sets the simulation of each recorded step beside the recording, and finds where the two part."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamplan.models.execution import Execution
from streamplan.models.graph import Graph
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.simulator import Timeline, replay
from streamplan.profiles.device.kineto import DeviceTask
from streamplan.profiles.rebuild.steps import EARLIER, RebuiltStep

HOST_BOUND = 1.05
"""A step is host-bound if the host makes it this many times as long."""
MAX_GAP_NS = 10_000
MAX_SLIPS = 5
GAP, EVENT, LAUNCH, EARLIER_STEP, OTHER_END = "gap", "event", "launch", "earlier step", "another last task"


class Slip(NamedTuple):
    """How much later one task started in the recording than in the simulation, beyond the slips before it."""

    op: str
    cause: str
    """What the simulated task waited for: `gap`, `event`, `launch` or `earlier step`; or `another last task`."""
    later_ns: int


@dataclass(frozen=True)
class ReplayedStep:
    """One step of one device. `simulated_ns` and `device_only_ns` are simulated, and the other times measured."""

    rank: str
    name: str
    tasks: int
    launches: int
    """How many of the tasks have a recorded launch."""
    measured_ns: int
    """From the start of its first task to the end of its last."""
    idle_ns: int
    """The part of that in which none of its tasks ran."""
    paused_ns: int
    """The part of the idle time that came in stretches too long for a gap or an event."""
    simulated_ns: int
    device_only_ns: int
    """Simulated with no host, as for a captured graph."""
    guessed_waits: int
    unrecorded_ns: int
    """The pauses within captured graphs, where the trace most likely lacks kernels."""
    longer_waits_ns: int
    """How much longer the host waited for the device than in the simulation, most likely for unrecorded work."""
    difference_ns: Mapping[str, int]
    """Measured minus simulated, by the cause of each slip along the simulation's critical path."""
    slips: Sequence[Slip]
    """The largest."""
    graph: Graph = field(repr=False)
    plan: Plan = field(repr=False)
    recorded_ns: Mapping[int, tuple[int, int]] = field(repr=False)
    """When each op with a task started and ended, from the step's first start."""

    @property
    def error(self) -> float:
        """Simulated over measured, less 1."""
        return self.simulated_ns / self.measured_ns - 1 if self.measured_ns else 0.0

    @property
    def host_bound(self) -> bool:
        """Whether the host holds the step up. Where no launch is recorded, the device's pauses have to tell.

        Work that the trace lacks can hide the host: from before the recording, or in what the host waited for.
        """
        if self.launches:
            added_ns = min(self.simulated_ns, self.measured_ns) - self.device_only_ns
            return added_ns > (HOST_BOUND - 1) * (self.device_only_ns + self.longer_waits_ns)
        return self.measured_ns > HOST_BOUND * max(self.device_only_ns, self.measured_ns - self.paused_ns)


@dataclass(frozen=True)
class Replay:
    """The steps of a recording, rank by rank."""

    steps: Sequence[ReplayedStep]

    @property
    def median_step(self) -> ReplayedStep:
        """The step of median measured length."""
        return sorted(self.steps, key=lambda step: step.measured_ns)[len(self.steps) // 2]

    @property
    def median_error(self) -> float:
        """The median of the steps' absolute errors."""
        return statistics.median(abs(step.error) for step in self.steps)


def replay_step(rank: str, step: RebuiltStep) -> ReplayedStep:
    hardware, tasks = step.plan.hardware, [task for task in step.tasks if task]
    assert hardware is not None
    execution = Execution(Placement(step.graph, hardware, step.plan))
    captured = Execution(Placement(step.graph, replace(hardware, captured=True), step.plan))
    timeline, begin_ns = replay(execution), min(task.start_ns for task in tasks)
    measured_ns = max(task.end_ns for task in tasks) - begin_ns
    idle = list(_idle_stretches_ns(tasks))
    slips, difference = list(_slips(step, execution, timeline, begin_ns)), Counter[str]()
    for slip in slips:
        difference[slip.cause] += slip.later_ns
    difference[OTHER_END] = measured_ns - timeline.makespan_ns - difference.total()
    return ReplayedStep(
        rank=rank,
        name=step.name,
        tasks=len(tasks),
        launches=step.launches,
        measured_ns=measured_ns,
        idle_ns=sum(idle),
        paused_ns=sum(ns for ns in idle if ns > MAX_GAP_NS),
        simulated_ns=timeline.makespan_ns,
        device_only_ns=replay(captured).makespan_ns,
        guessed_waits=step.guessed_waits,
        unrecorded_ns=_unrecorded_ns(tasks),
        longer_waits_ns=step.longer_waits_ns,
        difference_ns={cause: ns for cause, ns in difference.items() if ns},
        slips=sorted((slip for slip in slips if slip.later_ns), key=lambda slip: -abs(slip.later_ns))[:MAX_SLIPS],
        graph=step.graph,
        plan=step.plan,
        recorded_ns={
            op: (task.start_ns - begin_ns, task.end_ns - begin_ns) for op, task in enumerate(step.tasks) if task
        },
    )


def _idle_stretches_ns(tasks: Iterable[DeviceTask]) -> Iterator[int]:
    ordered = sorted(tasks, key=lambda task: task.start_ns)
    until_ns = ordered[0].start_ns
    for task in ordered:
        yield max(0, task.start_ns - until_ns)
        until_ns = max(until_ns, task.end_ns)


def _unrecorded_ns(tasks: Iterable[DeviceTask]) -> int:
    launches: dict[int, list[DeviceTask]] = defaultdict(list)
    for task in tasks:
        if task.correlation:
            launches[task.correlation].append(task)
    return sum(ns for own in launches.values() for ns in _idle_stretches_ns(own) if ns > MAX_GAP_NS)


def _slips(step: RebuiltStep, execution: Execution, timeline: Timeline, begin_ns: int) -> Iterator[Slip]:
    behind_ns, waited_for = 0, None
    for op, cause in reversed(list(_critical_path(execution, timeline))):
        if task := step.tasks[op]:
            lag_ns = task.start_ns - begin_ns - timeline.start_ns[op]
            yield Slip(step.graph.ops[op].name, waited_for or cause, lag_ns - behind_ns)
            behind_ns, waited_for = lag_ns, None
        else:
            waited_for = EARLIER_STEP if step.graph.ops[op].type == EARLIER else LAUNCH


def _critical_path(execution: Execution, timeline: Timeline) -> Iterator[tuple[int, str]]:
    """Walk back from the last op to end, and yield each op with what it waited for."""
    hardware, ops = execution.placement.hardware, execution.placement.graph.ops
    op = max(range(len(ops)), key=timeline.finish_ns.__getitem__)

    def released_ns(earlier: int) -> int:
        gap_ns = hardware.kernel_gap_ns if ops[earlier].duration_ns else 0
        return timeline.finish_ns[earlier] + gap_ns + hardware.event_latency_ns * execution.is_event(earlier, op)

    while True:
        before = execution.before[op]
        waits_ns = hardware.event_wait_ns * sum(execution.is_event(earlier, op) for earlier in before)
        last = max(before, key=released_ns, default=None)
        if last is not None and released_ns(last) + waits_ns == timeline.ready_ns[op]:
            yield op, EVENT if execution.is_event(last, op) else GAP
        else:
            yield op, LAUNCH
            last = next((earlier for earlier in range(op - 1, -1, -1) if ops[earlier].sync), None)
        if last is None:
            return
        op = last
