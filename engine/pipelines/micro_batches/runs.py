"""Simulates some micro-batches in one order, and computes the makespan and each device's idle time."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from streamplan.heuristics.periodic.steady import SteadyState
from streamplan.models.execution import Execution
from streamplan.models.placement import Placement
from streamplan.models.plan import Plan
from streamplan.models.simulator import replay
from streamplan.models.usage import OVER_MEMORY, usage
from streamplan.pipelines.answer import status_of
from streamplan.pipelines.micro_batches.copies import Copies
from streamplan.pipelines.micro_batches.orders import MicroBatchOrder, covered_ns


@dataclass(frozen=True, slots=True)
class Bubble:
    """One device's idle time. What an extrapolated run cannot tell is None."""

    device: int
    filling_ns: int
    """Before its first op."""
    steady_ns: int | None
    """Between its ops."""
    draining_ns: int
    """After its last op."""
    resident_bytes: int
    peak_activation_bytes: int | None
    memory_bytes: int | None

    @property
    def idle_ns(self) -> int | None:
        return None if self.steady_ns is None else self.filling_ns + self.steady_ns + self.draining_ns

    @property
    def overflows(self) -> bool:
        needed = self.resident_bytes + (self.peak_activation_bytes or 0)
        return self.memory_bytes is not None and needed > self.memory_bytes


@dataclass(frozen=True, slots=True)
class MicroBatchRow:
    count: int
    makespan_ns: int
    bound_ns: int
    """For any order of this plan's copies."""
    devices: Sequence[Bubble]
    run: "MicroBatchRun" = field(repr=False, compare=False)
    """Of `count` micro-batches, or of the few that it was extrapolated from."""

    @property
    def bubble(self) -> float | None:
        """The share of all devices' time in which they run nothing."""
        idle = [one.idle_ns for one in self.devices if one.idle_ns is not None]
        return sum(idle) / max(1, len(idle) * self.makespan_ns) if len(idle) == len(self.devices) else None

    @property
    def per_second(self) -> float | None:
        return self.count * 1e9 / self.makespan_ns if self.makespan_ns else None

    @property
    def peak_activation_bytes(self) -> int | None:
        peaks = [one.peak_activation_bytes or 0 for one in self.devices]
        return max(peaks, default=0) if self.count == self.run.count else None

    @property
    def overflows(self) -> bool:
        return any(one.overflows for one in self.devices)

    @property
    def status(self) -> str:
        return OVER_MEMORY if self.overflows else status_of(self.makespan_ns, self.bound_ns)


def least_to_repeat(order: MicroBatchOrder) -> int:
    """Count the micro-batches needed to show the start, one steady round, and the end."""
    return max(order.shifts, default=0) + 3


class MicroBatchRun:
    def __init__(self, copies: Copies, order: MicroBatchOrder, plan: Plan, places: Sequence[tuple[int, int]]) -> None:
        self.graph, self.count, self.order, self.plan, self._places = copies.graph, copies.count, order, plan, places
        self._execution = Execution(Placement(self.graph, copies.hardware, plan))
        self.timeline = replay(self._execution)

    @cached_property
    def steady(self) -> SteadyState:
        return SteadyState(self._execution, self.timeline, self._places, least_to_repeat(self.order) - 2)

    def row(self, count: int, bound_ns: int) -> MicroBatchRow:
        """Compute the figures for `count` micro-batches. Beyond those simulated, the run's recurrence extrapolates."""
        placement, timeline, more = self._execution.placement, self.timeline, count - self.count
        finish_ns = self.steady.finish_ns(more) if more else timeline.finish_ns
        makespan_ns = timeline.makespan_ns - max(timeline.finish_ns, default=0) + max(finish_ns, default=0)
        ops: dict[int, list[int]] = defaultdict(list)
        for op, device in enumerate(placement.device_of):
            ops[device].append(op)
        bubbles = []
        for use in usage(self._execution, timeline):
            own = ops[use.device]
            first, last = min(timeline.start_ns[op] for op in own), max(finish_ns[op] for op in own)
            between: int | None = None
            if placement.streams_on[use.device] == 1:
                between = last - first - use.busy_ns // self.count * count
            elif not more:
                between = last - first - covered_ns((timeline.start_ns[op], finish_ns[op]) for op in own)
            peak = None if more else use.peak_activation_bytes
            resident = use.peak_bytes - use.peak_activation_bytes
            bubbles.append(Bubble(use.device, first, between, makespan_ns - last, resident, peak, use.memory_bytes))
        return MicroBatchRow(count, makespan_ns, bound_ns, bubbles, self)
