"""Names what held up each task of a simulated timeline, by the execution rules."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from streamplan.analysis.holding import Holding, Levels
from streamplan.models.execution import Execution
from streamplan.models.simulator import Timeline
from streamplan.models.usage import levels

Kind = Literal["start", "data", "stream", "event", "cores", "transfer", "host", "link", "sender", "channel"]
"""What a task waited for last. An `event` has no edge behind it. Only transfers wait for the last three."""


class Cause(NamedTuple):
    """The last thing that a task waited for. `at_ns` and the three costs add up to the task's start."""

    kind: Kind
    task: int | None
    """What released it. For the host, the op that the host last waited for, if any."""
    at_ns: int
    """When that ended, or for the host and a sender when the launch did. For a channel, one launch before it came
    free, since a transfer is shown as launched just in time."""
    subject: str = ""
    """The pool or the channel that was short."""
    gap_ns: int = 0
    events_ns: int = 0
    slowed_ns: int = 0
    """What the slow-down added to the gap and the events."""


class Causes:
    """The causes in one timeline. Each is worked out when it is asked for."""

    def __init__(self, execution: Execution, timeline: Timeline) -> None:
        self.execution, self.timeline = execution, timeline
        self.holding = Holding(execution.placement, timeline)
        self._launches = launch_of(execution)
        self._waits = Counter(wait for _, wait in execution.placement.events)
        self._inputs: list[list[int]] = [[] for _ in range(execution.op_count)]
        for source, target, _, _ in execution.placement.dependencies:
            self._inputs[target].append(source)
        self._released: dict[int, Cause] = {}

    def of(self, task: int) -> Cause:
        """Name what the task's start waited for."""
        if task >= self.execution.op_count:
            return self._of_transfer(task)
        return self._cores(task) if self.timeline.start_ns[task] > self.timeline.ready_ns[task] else self.release(task)

    def last_input(self, task: int) -> int | None:
        """Find the producer that ended last, on any device."""
        ops = self.execution.op_count
        inputs = self._inputs[task] if task < ops else [other for other in self.execution.before[task] if other < ops]
        return max(inputs, key=self.timeline.finish_ns.__getitem__) if inputs else None

    def data_ns(self, task: int) -> int:
        """Return when all of the task's inputs had been produced."""
        return self._end_ns(self.last_input(task))

    def release(self, op: int) -> Cause:
        """Name what made an op ready. It may have queued for cores after that."""
        if op not in self._released:
            self._released[op] = self._release(op)
        return self._released[op]

    def launch(self, transfer: int) -> Cause:
        """Name what a transfer's launch waited for. It may have waited for a channel after that."""
        return self._sends[transfer]

    def _end_ns(self, task: int | None) -> int:
        return 0 if task is None else self.timeline.finish_ns[task]

    def _release(self, op: int) -> Cause:
        execution, finish, inputs = self.execution, self.timeline.finish_ns, self._inputs[op]
        placement, hardware = execution.placement, execution.placement.hardware
        clock = self.holding.clocks.get(placement.device_of[op])
        tick = clock.tick if clock else int
        other, lag_ns, latest = None, 0, (0, False)
        for earlier in execution.before[op]:  # Of those that release it together, its data is named.
            lag = execution.lag_ns(earlier, op)
            arrival = tick(finish[earlier]) + lag, earlier >= execution.op_count or earlier in inputs
            if other is None or arrival > latest:
                other, lag_ns, latest = earlier, lag, arrival
        kind: Kind
        at_ns, pool, gap_ns = self._end_ns(other), "", 0
        awaited, launch_ns = self._launches.get(op, (None, 0))
        if tick(launched_ns := self._end_ns(awaited) + launch_ns) > latest[0]:
            kind, other, at_ns, lag_ns = "host", awaited, launched_ns, 0
        elif other is None or other >= execution.op_count:
            kind = "start" if other is None else "transfer"
        else:
            kind = "data" if latest[1] else "event" if execution.is_event(other, op) else "stream"
            gap_ns = hardware.kernel_gap_ns if execution.duration_ns[other] else 0
            pool = "" if kind == "data" else self._short_pool(other, op)
        events_ns = lag_ns - gap_ns + self._waits.get(op, 0) * hardware.event_wait_ns
        return Cause(
            kind, other, at_ns, pool, gap_ns, events_ns, self.timeline.ready_ns[op] - at_ns - gap_ns - events_ns
        )

    def _short_pool(self, other: int, op: int) -> str:
        """Name a pool that was short when `other` ended: by choice, one that it held.

        An event may also guard a pool that was short earlier, while only events held the op back.
        """
        execution, end_ns, since_ns = self.execution, self.timeline.finish_ns[other], self.data_ns(op)
        pools = self.holding.lacking(op, max(since_ns, end_ns - 1), end_ns)
        if not pools and execution.is_event(other, op):
            ends = (self._end_ns(earlier) for earlier in execution.before[op] if not execution.is_event(earlier, op))
            pools = self.holding.lacking(op, max([since_ns, *ends]), end_ns)
        return max(pools, key=execution.placement.demand[other].__contains__, default="")

    def _cores(self, op: int) -> Cause:
        """Find a pool that was short until the op started, and the op that gave back the most of it then."""
        placement, start_ns = self.execution.placement, self.timeline.start_ns[op]
        pools = self.holding.lacking(op, start_ns - 1, start_ns, whole=False)
        ended = self._ending[placement.device_of[op], start_ns]
        _, pool, other = max((placement.demand[other].get(pool, 0), pool, other) for pool in pools for other in ended)
        return Cause("cores", other, start_ns, pool)

    @cached_property
    def _ending(self) -> Mapping[tuple[int, int], Sequence[int]]:
        """The ops that end, by (device, time)."""
        ending = defaultdict(list)
        for op, key in enumerate(zip(self.execution.placement.device_of, self.timeline.finish_ns, strict=False)):
            ending[key].append(op)
        return ending

    @cached_property
    def _sends(self) -> Mapping[int, Cause]:
        """Go through the transfers in the order in which they could leave, as their senders do."""
        execution, finish, ops = self.execution, self.timeline.finish_ns, self.execution.op_count
        found = {}
        for task in range(ops, len(execution.before)):
            other = max(execution.before[task], key=lambda other: (finish[other], other < ops))
            found[task] = Cause("data" if other < ops else "link", other, finish[other])
        busy: dict[int, Cause] = {}
        for task in sorted(found, key=lambda task: found[task].at_ns):
            if (send := execution.sends.each[task - ops]).launch_ns and execution.duration_ns[task]:
                if send.sender in busy and busy[send.sender].at_ns > found[task].at_ns:
                    found[task] = busy[send.sender]
                busy[send.sender] = Cause("sender", task, found[task].at_ns + send.launch_ns)
        return found

    def _of_transfer(self, task: int) -> Cause:
        sends, start_ns, launch = self.execution.sends, self.timeline.start_ns[task], self.launch(task)
        send = sends.each[task - self.execution.op_count]
        if start_ns > launch.at_ns:
            moves_ns = start_ns + send.launch_ns
            for gate in send.gates:
                steps, freed_by = self._gates[gate]
                used = steps[bisect_left(steps, (moves_ns,)) - 1][1]
                if moves_ns in freed_by and used + send.rate > sends.capacity[gate]:
                    return Cause("channel", freed_by[moves_ns], start_ns, sends.gates[gate].title)
        return launch

    @cached_property
    def _gates(self) -> Sequence[tuple[Levels, Mapping[int, int]]]:
        """For each gate: the bandwidth in use, and for each time a transfer that lets go of it then."""
        sends = self.execution.sends
        changes: list[Counter[int]] = [Counter({0: 0}) for _ in sends.gates]
        freed_by: list[dict[int, int]] = [{} for _ in sends.gates]
        for task, send in enumerate(sends.each, self.execution.op_count):
            moves_ns = self.timeline.start_ns[task] + send.launch_ns
            for gate in send.gates if send.wire_ns else ():
                changes[gate][moves_ns] += send.rate
                changes[gate][moves_ns + send.wire_ns] -= send.rate
                freed_by[gate][moves_ns + send.wire_ns] = task
        return list(zip(map(levels, changes), freed_by, strict=True))


def launch_of(execution: Execution) -> dict[int, tuple[int | None, int]]:
    """For each op that a host launches: the op that the host last waited for, and the time from its end, or from 0."""
    rows: dict[int | None, list[tuple[int, int]]] = {None: execution.launches.from_start}
    rows.update(execution.launches.after_sync.items())
    return {op: (awaited, ns) for awaited, row in rows.items() for op, ns in row}
