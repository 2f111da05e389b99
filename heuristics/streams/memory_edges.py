"""Adds edges to a problem so that its plans fit the memory, whatever their streams and the real durations.

A list schedule decides in which order the ops take memory. Each op then gets edges from the ops that must have finished
for there to be room for its outputs and those of all ops before it. At any time in any plan, take the started op that
is latest in that order: all that lives was counted for it, so it fits.
"""

import heapq
from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.problem import Problem

LOOK_AHEAD = 16
"""How many of the ready ops are tried at each step, by priority."""
MAX_EDGES_PER_OP = 32
_UNCHECKED = -(2**62)


def with_memory_edges(
    activations: Activations, room_bytes: int, safe_order: Sequence[int], streams: int, depth_first: bool
) -> Problem | None:
    """The problem with the extra edges, numbered in an order that fits. None if it would take too many edges.

    None too if the host cannot launch the ops in that order.
    `safe_order` must fit. The list schedule follows it if `depth_first`, and else the longest path to the end.
    """
    problem, tails_ns = activations.problem, activations.problem.tails_ns
    by_path = sorted(safe_order, key=lambda op: -tails_ns[op] - problem.least_ns[op])
    schedule = _ListSchedule(activations, room_bytes, safe_order, safe_order if depth_first else by_path)
    schedule.run(streams)
    edges = _ordering_edges(activations, room_bytes, schedule)
    order = list(schedule.started)
    return None if edges is None or problem.launchable(order) != order else problem.with_edges(order, edges)


class _Banker:
    """The banker's algorithm: an op may start only if the rest could still run one at a time in the safe order."""

    def __init__(self, activations: Activations, room_bytes: int, order: Sequence[int]) -> None:
        self.activations, self.room_bytes, self.order = activations, room_bytes, order
        self.position = {op: at for at, op in enumerate(order)}
        self.readers = [sorted(self.position[op] for op in payload.targets) for payload in activations.payloads]
        """The positions of each payload's targets that have not started."""
        durations = activations.problem.least_ns
        levels = zip(order, activations.levels(order), strict=True)
        self.level = np.array([level if durations[op] else _UNCHECKED for op, level in levels], np.int64)
        self.is_started = [False] * (len(order) + 1)
        self.first = 0
        """The first position whose op has not started. It always may."""

    def admit(self, op: int) -> bool:
        at, first, inputs = self.position[op], self.first, self.activations.inputs[op]
        level = self.level[first:at] + self.activations.written_bytes[op]
        for payload in inputs:
            if (readers := self.readers[payload])[-1] == at:
                freed_from = readers[-2] + 1 - first if len(readers) > 1 else 0
                level[freed_from:] -= self.activations.payloads[payload].size_bytes
        if level.max(initial=0) > self.room_bytes:
            return False
        self.level[first:at], self.level[at], self.is_started[at] = level, _UNCHECKED, True
        for payload in inputs:
            del self.readers[payload][bisect_left(self.readers[payload], at)]
        while self.is_started[self.first]:
            self.first += 1
        return True


class _ListSchedule:
    """Starts each ready op once a stream, its cores and its memory are free. Events are taken to cost nothing."""

    def __init__(
        self, activations: Activations, room_bytes: int, safe_order: Sequence[int], priority: Sequence[int]
    ) -> None:
        self.activations, self.problem = activations, activations.problem
        self.banker, self.free_bytes = _Banker(activations, room_bytes, safe_order), room_bytes
        self.priority, self.rank = priority, {op: at for at, op in enumerate(priority)}
        self.pending = [len(earlier) for earlier in self.problem.before]
        self.ready = sorted(self.rank[op] for op, count in enumerate(self.pending) if not count)
        self.readers = [len(payload.targets) for payload in activations.payloads]
        self.free_units = list(self.problem.pool_sizes)
        self.running: list[tuple[int, int]] = []
        self.started: dict[int, int] = {}
        """The ops in the order of their starts, each with how many had finished by then."""
        self.finished: list[int] = []
        self.freed_bytes = [0]
        """What the first 0, 1, 2, ... ops to finish have freed together."""

    def run(self, streams: int) -> None:
        now_ns = 0
        while len(self.finished) < self.problem.size:
            while len(self.running) < streams and (op := self._next_op()) is not None:
                del self.ready[bisect_left(self.ready, self.rank[op])]
                self.started[op] = len(self.finished)
                self.free_bytes -= self.activations.written_bytes[op]
                self.free_units = [free - held for free, held in zip(self.free_units, self._demand(op), strict=True)]
                heapq.heappush(self.running, (now_ns + self.problem.least_ns[op], op))
            now_ns, op = heapq.heappop(self.running)
            self._finish(op)

    def _demand(self, op: int) -> Sequence[int]:
        return self.problem.modes[op][self.problem.fastest[op]].demand

    def _next_op(self) -> int | None:
        if not self.ready:
            return None
        safest = self.banker.order[self.banker.first]
        for op in (*(self.priority[rank] for rank in self.ready[:LOOK_AHEAD]), safest):
            has_cores = all(held <= free for free, held in zip(self.free_units, self._demand(op), strict=True))
            has_room = has_cores and self.activations.written_bytes[op] <= self.free_bytes
            if not self.pending[op] and (has_room or (op == safest and not self.running)) and self.banker.admit(op):
                return op
        return None

    def _finish(self, op: int) -> None:
        freed = 0
        for payload in self.activations.inputs[op]:
            self.readers[payload] -= 1
            freed += 0 if self.readers[payload] else self.activations.payloads[payload].size_bytes
        self.free_bytes += freed
        self.freed_bytes.append(self.freed_bytes[-1] + freed)
        self.finished.append(op)
        self.free_units = [free + held for free, held in zip(self.free_units, self._demand(op), strict=True)]
        for later in self.problem.after[op]:
            self.pending[later] -= 1
            if not self.pending[later]:
                insort(self.ready, self.rank[later])


def _ordering_edges(activations: Activations, room_bytes: int, schedule: _ListSchedule) -> list[tuple[int, int]] | None:
    """Put each op that writes behind the shortest prefix of the order of finishing that frees enough for it."""
    problem, edges = activations.problem, list[tuple[int, int]]()
    prefix, written_bytes = 0, 0
    frontier: dict[int, int] = {}  # the prefix's ops that none of it follows, with their places in it
    follows = [0] * problem.size  # the length of the prefix that each op is known to come after
    for op, finished in schedule.started.items():
        follows[op] = max((follows[other] for other in problem.before[op]), default=0)
        written_bytes += activations.written_bytes[op]
        while prefix < finished and written_bytes - schedule.freed_bytes[prefix] > room_bytes:
            for other in problem.before[schedule.finished[prefix]]:
                frontier.pop(other, None)
            frontier[schedule.finished[prefix]] = prefix
            prefix += 1
        if activations.written_bytes[op] and follows[op] < prefix:
            for other, place in reversed(frontier.items()):
                if place < follows[op]:
                    break
                edges.append((other, op))
            follows[op] = prefix
        if len(edges) > MAX_EDGES_PER_OP * problem.size:
            return None
    return edges
