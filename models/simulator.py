"""The discrete-event simulator, which turns a plan into times by the execution rules."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from streamplan.models.execution import Execution
from streamplan.models.overlap import Overlapping, slowed
from streamplan.models.sends import SendQueue
from streamplan.models.times import Times


@dataclass(frozen=True, slots=True)
class Timeline:
    """Simulated times of each task: the graph's ops in their order there, then the plan's transfers."""

    ready_ns: Sequence[int]
    start_ns: Sequence[int]
    finish_ns: Sequence[int]
    makespan_ns: int
    queued_ns: int


_Demand = tuple[tuple[str, int], ...]
_WAKE = -1
"""In the agenda in place of a task: the queue of sends has something to do."""


class _Cores:
    """The free units of one device, and the ready ops that want some."""

    def __init__(self, resources: Mapping[str, int]) -> None:
        self.free = dict(resources)
        # Ops with one demand fit or fail together, so a long queue costs no more than its distinct demands.
        self.queues: dict[_Demand, list[tuple[int, int, int]]] = defaultdict(list)

    def take(self, demand: _Demand) -> bool:
        """Hold these units, if all are free."""
        free = self.free
        for pool, wanted in demand:
            if wanted > free[pool]:
                return False
        for pool, wanted in demand:
            free[pool] -= wanted
        return True

    def admit(self) -> Iterator[int]:
        """Try the ready ops by (ready time, stream), and yield each that fits."""
        heads = [(queue[0], demand) for demand, queue in self.queues.items()]
        heapq.heapify(heads)
        while heads:
            (_, _, op), demand = heapq.heappop(heads)
            if not self.take(demand):
                continue
            queue = self.queues[demand]
            heapq.heappop(queue)
            if queue:
                heapq.heappush(heads, (queue[0], demand))
            else:
                del self.queues[demand]
            yield op


def replay(execution: Execution, only: Collection[int] | None = None) -> Timeline:
    """Simulate the plan. With `only`, run just those tasks, as if all others had finished at time 0."""
    placement = execution.placement
    ready, start, finish, lost_ns = _times(execution, only)
    used = placement.streams_on.values() if only is None else [len({placement.stream_of[op] for op in only})]
    overhead = placement.hardware.stream_overhead_ns * (max(used, default=1) - 1)
    queued_ns = sum(start) - sum(ready) if only is None else sum(start[task] - ready[task] for task in only)
    return Timeline(ready, start, finish, max(finish, default=0) + overhead, queued_ns + lost_ns)


def _times(execution: Execution, only: Collection[int] | None) -> Times:
    """Use the quick loop wherever it gives the right times."""
    hardware, streams_on = execution.placement.hardware, execution.placement.streams_on
    if not (hardware.scaled_slowdown or hardware.shared_pools) or max(streams_on.values(), default=1) == 1:
        return _plain_times(execution, only)
    keeps_real_time = execution.launches or len(streams_on) > 1
    if not (hardware.scaled_slowdown and keeps_real_time):
        times = _plain_times(execution, only)
        if not hardware.shared_pools or times.start == times.ready:
            return slowed(times, hardware.scaled_slowdown) if hardware.scaled_slowdown else times
    return Overlapping(execution, only).run()


def _plain_times(execution: Execution, only: Collection[int] | None) -> Times:  # noqa: C901
    """Simulate ops that wait for their whole demand, and do not slow each other.

    At each instant it handles every task that ends or becomes ready, and then gives the free cores to queued ops.
    It is one loop because every candidate plan passes through it, and calls for each task would slow that down.
    """
    placement, hardware = execution.placement, execution.placement.hardware
    ops, size, duration = execution.op_count, len(execution.before), execution.duration_ns
    stream_of, device_of, latency_ns = placement.stream_of, placement.device_of, hardware.event_latency_ns
    distinct = {id(demand): demand for demand in placement.demand}
    pairs = {key: tuple(demand.items()) for key, demand in distinct.items()}
    demand = [pairs[id(demand)] for demand in placement.demand]
    before, after = execution.before, execution.after
    if only is not None:
        before, after = ([[other for other in row if other in only] for row in table] for table in (before, after))
    tasks = range(size) if only is None else only

    wait_cost = [0] * size
    for _, wait in placement.events:
        wait_cost[wait] += hardware.event_wait_ns
    pending = [len(earlier) for earlier in before]
    ready, start, finish = [0] * size, [0] * size, [0] * size
    gap_ns, after_sync = hardware.kernel_gap_ns, execution.launches.after_sync
    for op, launched_ns in execution.launches.from_start:
        ready[op] = launched_ns
    for launched in after_sync.values():
        for op, _ in launched:
            pending[op] += 1
    cores = {device: _Cores(hardware.resources_on(device)) for device in placement.streams_on}
    agenda = sorted((ready[task], False, task) for task in tasks if not pending[task])  # (time, is it the end?, task)

    def begin(task: int, now: int) -> None:
        start[task], finish[task] = now, now + duration[task]
        heapq.heappush(agenda, (finish[task], True, task))

    sends = None
    if execution.sends.can_wait:
        sends = SendQueue(execution.sends, ops, duration, lambda at_ns: heapq.heappush(agenda, (at_ns, False, _WAKE)))

    def relaunch(sync: int, now: int) -> None:
        for op, launched_ns in after_sync[sync]:
            ready[op] = max(ready[op], now + launched_ns)
            pending[op] -= 1
            if not pending[op]:
                ready[op] += wait_cost[op]
                heapq.heappush(agenda, (ready[op], False, op))

    while agenda:
        now = agenda[0][0]
        changed = set()
        while agenda and agenda[0][0] == now:
            _, ends, task = heapq.heappop(agenda)
            if sends and not ends and (task == _WAKE or (task >= ops and duration[task])):
                if task != _WAKE:
                    sends.add(task)
                continue
            if task < ops and demand[task]:
                device = cores[device_of[task]]
                if ends:
                    for pool, held in demand[task]:
                        device.free[pool] += held
                elif not device.queues and (not agenda or agenda[0][0] > now) and device.take(demand[task]):
                    begin(task, now)  # Nothing else can ask for cores at this time.
                else:
                    heapq.heappush(device.queues[demand[task]], (now, stream_of[task], task))
                if device.queues:
                    changed.add(device)
            elif not ends:
                begin(task, now)
            if not ends:
                continue
            if after_sync and task in after_sync:
                relaunch(task, now)
            cleared = now + gap_ns if gap_ns and duration[task] else now
            for later in after[task]:
                arrival = now
                if task < ops and later < ops:
                    arrival = cleared if stream_of[task] == stream_of[later] else cleared + latency_ns
                if arrival > ready[later]:
                    ready[later] = arrival
                pending[later] -= 1
                if not pending[later]:
                    ready[later] += wait_cost[later]
                    heapq.heappush(agenda, (ready[later], False, later))
        if sends:
            for task, start_ns in sends.advance(now):
                ready[task] = start_ns  # Only a wait for cores counts as queueing.
                begin(task, start_ns)
        for device in changed:
            if device.queues:
                for task in device.admit():
                    begin(task, now)

    return Times(ready, start, finish)
