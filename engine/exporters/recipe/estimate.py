"""Times a stretch of an edited source on its own, so that thousands of changes can be screened.

It leaves out the host and the overlap rules. Without those, over the whole source it agrees with the simulator.
No figure of it reaches the page.
"""

import heapq
from collections.abc import Iterable
from itertools import accumulate
from operator import add, le, sub

from streamplan.exporters.recipe.changes import Source


class Estimator:
    """Remembers what it has timed, since most changes leave most stretches alone. `work` counts the ops timed."""

    def __init__(self) -> None:
        self.work = 0
        self._known: dict[int, int] = {}

    def time_ns(self, source: Source, stretch: range) -> int:
        """From the start of these positions to their end, without the overhead of streams."""
        ops = source.order[stretch.start : stretch.stop]
        state = ops, [source.stream[op] for op in ops], [source.mode[op] for op in ops]
        key = hash((*map(tuple, state), *(tuple(source.before[op]) for op in ops)))
        self.work += 5 + len(ops) // 8
        if key not in self._known:
            self.work += len(ops)
            self._known[key] = _run(source, ops, stretch.start)
        return self._known[key]

    def total_ns(self, source: Source) -> int:
        overhead_ns = source.problem.hardware.stream_overhead_ns * (len(set(source.stream)) - 1)
        return self.time_ns(source, range(source.problem.size)) + overhead_ns


class Stretches:
    """Finds the part of the source whose time an edit can change."""

    def __init__(self, source: Source) -> None:
        self._source, steps = source, [0] * (source.problem.size + 1)
        for op in (op for op, stream in enumerate(source.stream) if stream):
            first, last = self._span(op)
            steps[first + 1] += 1
            steps[max(last, first + 1)] -= 1
        self._spanned = list(accumulate(steps))

    def around(self, ops: Iterable[int]) -> range:
        """From what these ops need to what needs them, widened until no side stream is at work across either end."""
        spans = list(map(self._span, ops))
        first, last = min(span[0] for span in spans), max(span[1] for span in spans)
        while self._spanned[first]:
            first -= 1
        while self._spanned[last]:
            last += 1
        return range(first, last + 1)

    def _span(self, op: int) -> tuple[int, int]:
        source = self._source
        first = max((source.position[other] for other in source.before[op]), default=0)
        return first, min((source.position[other] for other in source.problem.after[op]), default=len(source.order) - 1)


def _run(source: Source, ops: list[int], offset: int) -> int:
    problem, hardware = source.problem, source.problem.hardware
    stream, modes = [source.stream[op] for op in ops], [problem.modes[op][source.mode[op]] for op in ops]
    after, pending, waits = _links(source, ops, stream, offset)
    free, ready, now = tuple(problem.pool_sizes), [0] * len(ops), 0
    agenda = [(0, False, at) for at, count in enumerate(pending) if not count]  # (time, is it the end?, op)
    queue: list[tuple[int, int, int]] = []
    while agenda:
        now, ends, at = heapq.heappop(agenda)
        if not ends and modes[at].duration_ns:
            queue.append((now, stream[at], at))
        else:
            free = tuple(map(add, free, modes[at].demand))
            for later, lag_ns in after[at]:
                ready[later] = max(ready[later], now + lag_ns + min(modes[at].duration_ns, problem.gap_ns))
                pending[later] -= 1
                if not pending[later]:
                    heapq.heappush(agenda, (ready[later] + waits[later] * hardware.event_wait_ns, False, later))
        if queue and (not agenda or agenda[0][0] > now):
            for entry in sorted(queue):
                duration_ns, demand, _ = modes[entry[2]]
                if all(map(le, demand, free)):
                    free = tuple(map(sub, free, demand))
                    queue.remove(entry)
                    heapq.heappush(agenda, (now + problem.kernel_ns(duration_ns), True, entry[2]))
    return now


def _links(
    source: Source, ops: list[int], stream: list[int], offset: int
) -> tuple[list[list[tuple[int, int]]], list[int], list[int]]:
    """For each op: those that follow it, with their lags; how many it follows; and how many of those are events."""
    after: list[list[tuple[int, int]]] = [[] for _ in ops]
    pending, waits, latency_ns = [0] * len(ops), [0] * len(ops), source.problem.hardware.event_latency_ns
    last: dict[int, int] = {}
    served: set[tuple[int, int]] = set()
    for at, (op, own) in enumerate(zip(ops, stream, strict=True)):
        records: dict[int, int] = {}
        for other in source.before[op]:
            if (place := source.position[other] - offset) >= 0 and stream[place] != own and (place, own) not in served:
                served.add((place, own))
                records[stream[place]] = max(place, records.get(stream[place], 0))
        for place in records.values():
            after[place].append((at, latency_ns))
        if own in last:
            after[last[own]].append((at, 0))
        waits[at], pending[at], last[own] = len(records), len(records) + (own in last), at
    return after, pending, waits
