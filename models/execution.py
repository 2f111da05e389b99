"""Builds a plan's precedence graph, and checks that it has no deadlock and orders every edge."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import pairwise

from streamplan.models.errors import InvalidPlanError, quote
from streamplan.models.host import launches
from streamplan.models.placement import Placement
from streamplan.models.sends import Sends
from streamplan.models.topology import find_cycle, invert, lowest_first_order


class Execution:
    """The tasks of a valid plan: the graph's ops, then the plan's transfers."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self.op_count = len(placement.graph.ops)
        self.duration_ns = list(placement.duration_ns)
        self.before: list[list[int]] = [[] for _ in range(self.op_count + len(placement.plan.transfers))]
        self.transfer_bytes: list[int] = []
        for ops in placement.streams:
            for first, second in pairwise(ops):
                self.before[second].append(first)
        for record, wait in placement.events:
            self.before[wait].append(record)
        self._add_transfers()
        sized = zip(placement.plan.transfers, self.transfer_bytes, strict=True)
        self.sends = Sends(placement.hardware, [(one.source, one.target, size) for one, size in sized])
        self.after = invert(self.before)
        self.launches = launches(placement)
        self.order = self._order_without_deadlock()
        self._refuse_open_edge()

    def name(self, task: int) -> str:
        return self.placement.name(task) if task < self.op_count else f"transfer {task - self.op_count}"

    def is_event(self, first: int, second: int) -> bool:
        """Whether the precedence from `first` to `second` is an event: both are ops, on different streams."""
        stream_of = self.placement.stream_of
        return max(first, second) < self.op_count and stream_of[first] != stream_of[second]

    def lag_ns(self, first: int, second: int) -> int:
        """The time from a task's end until it releases one that follows it: the gap, and an event's latency."""
        hardware, are_ops = self.placement.hardware, max(first, second) < self.op_count
        gap_ns = hardware.kernel_gap_ns if are_ops and self.duration_ns[first] else 0
        return gap_ns + hardware.event_latency_ns * self.is_event(first, second)

    def _add_transfers(self) -> None:
        placement, device_of = self.placement, self.placement.device_of
        uncarried: dict[tuple[int, int], dict[Hashable, int]] = defaultdict(dict)
        for source, target, payload, size in placement.graph.dependencies if len(placement.streams_on) > 1 else ():
            if device_of[source] != device_of[target]:
                uncarried[source, target][payload] = size
        last_on_link: dict[tuple[int, int], int] = {}
        link_between = cache(placement.hardware.link_between)
        for task, transfer in enumerate(placement.plan.transfers, self.op_count):
            ends, this = (transfer.source, transfer.target), self.name(task)
            if not transfer.edges:
                raise InvalidPlanError(f"{this} carries no edge")
            payloads: dict[Hashable, int] = {}
            for first, second in transfer.edges:
                source, target = placement.find(first, this), placement.find(second, this)
                if (device_of[source], device_of[target]) != ends or (source, target) not in uncarried:
                    raise InvalidPlanError(
                        f"{this} carries {quote(first)} -> {quote(second)}, which is carried already "
                        f"or is no edge from device {ends[0]} to device {ends[1]}"
                    )
                payloads.update(uncarried.pop((source, target)))
                self.before[task].append(source)
                self.before[target].append(task)
            if (link := link_between(*ends)) is None:
                raise InvalidPlanError(f"{this} needs a link with a bandwidth from device {ends[0]} to {ends[1]}")
            if link.exclusive and ends in last_on_link:
                self.before[task].append(last_on_link[ends])
            last_on_link[ends] = task
            self.transfer_bytes.append(sum(payloads.values()))
            self.duration_ns.append(link.transfer_ns(self.transfer_bytes[-1]))
        for source, target in uncarried:
            raise InvalidPlanError(
                f"no transfer carries {self.name(source)} -> {self.name(target)} "
                f"from device {device_of[source]} to device {device_of[target]}"
            )

    def _order_without_deadlock(self) -> list[int]:
        """Order the tasks. The host's waits can close a cycle, but they order no edge: a capture would drop them."""
        before, after = self.before, self.after
        if self.launches.after_sync:
            before = [list(earlier) for earlier in before]
            for sync, launched in self.launches.after_sync.items():
                for op, _ in launched:
                    before[op].append(sync)
            after = invert(before)
        order = lowest_first_order(before, after)
        if len(order) < len(before):
            names = [self.name(task) for task in find_cycle(before, order)]
            if len(names) > 24:
                names[20:-2] = [f"({len(names) - 22} more)"]
            raise InvalidPlanError(f"deadlock: each of {' -> '.join(names)} waits for the one before it")
        return order

    def _refuse_open_edge(self) -> None:
        """Refuse a plan in which nothing makes an edge's target wait for its source.

        Each task has a vector clock: for each stream, the last of its ops that the task is known to come after. A
        stream is dropped from a clock while no edge from its tasks so far is still to be checked.
        """
        stream_of = self.placement.stream_of
        step = [0] * len(self.before)
        for number, task in enumerate(self.order):
            step[task] = number
        indirect = self._indirect_edges(step)
        if not indirect:
            return
        clocks: dict[int, dict[int, int]] = {}
        readers = [len(later) for later in self.after]
        asked = Counter(source for sources in indirect.values() for source in sources)
        unanswered = [0] * len(self.placement.streams)
        for task in self.order:
            clock = _merged_clock(self.before[task], clocks, readers, unanswered)
            for source in indirect.get(task, ()):
                if clock.get(stream_of[source], -1) < step[source]:
                    raise InvalidPlanError(self._open_edge(source, task))
                unanswered[stream_of[source]] -= 1
            if task in asked:
                unanswered[stream_of[task]] += asked[task]
            if task < self.op_count and unanswered[stream_of[task]]:
                clock[stream_of[task]] = step[task]
            if readers[task]:
                clocks[task] = clock

    def _indirect_edges(self, step: list[int]) -> dict[int, list[int]]:
        """For each op, the predecessors that neither its own stream nor an event orders directly."""
        stream_of, events = self.placement.stream_of, set(self.placement.events)
        indirect: dict[int, list[int]] = defaultdict(list)
        for source, target, _, _ in self.placement.dependencies:
            in_line = stream_of[source] == stream_of[target] and step[source] < step[target]
            if not in_line and (source, target) not in events:
                indirect[target].append(source)
        return indirect

    def _open_edge(self, source: int, target: int) -> str:
        first, second = self.placement.stream_of[source], self.placement.stream_of[target]
        cause = f"stream {first} runs them the other way round"
        if first != second:
            cause = f"no event makes stream {second} wait for stream {first} there"
        return f"the edge {self.name(source)} -> {self.name(target)} is left unordered: {cause}"


def _merged_clock(
    tasks: list[int], clocks: dict[int, dict[int, int]], readers: list[int], unanswered: list[int]
) -> dict[int, int]:
    """Merge the vector clocks of these tasks. The last reader of a clock takes it over, which saves a copy."""
    clock: dict[int, int] = {}
    for task in tasks:
        readers[task] -= 1
        known = clocks[task] if readers[task] else clocks.pop(task)
        if not clock:
            clock = {stream: at for stream, at in known.items() if unanswered[stream]} if readers[task] else known
        else:
            for stream, at in known.items():
                if unanswered[stream] and at > clock.get(stream, -1):
                    clock[stream] = at
    return clock
