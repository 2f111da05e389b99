"""The dynamic programme: the estimated time of each part on each number of streams, and the choices behind it.

Parts in series add up. Among parallel parts, longest first, each either takes some streams for itself or runs on all
of them before the rest; at any point the rest may instead be packed whole onto single streams. That is O(K^2) choices
for each of at most 2K parts, so the work is polynomial however wide the graph is.
"""

import heapq
from collections.abc import Sequence

from streamplan.heuristics.streams.dp.parts import Part
from streamplan.heuristics.structure.problem import Problem

PACK, FIRST = 0, -1
"""Choices beside "take this many streams": pack the rest, or run on all streams before the rest."""


class Allocation:
    """The DP's table of times and choices for all parts, filled from the leaves up."""

    def __init__(self, problem: Problem, parts: Sequence[Part], most_streams: int) -> None:
        self.problem, self.parts, self.counts = problem, parts, range(1, most_streams + 1)
        self.side_ns = 2 * problem.hand_over_ns
        """What a branch on another stream pays to fork and to join."""
        self.time: list[list[int]] = [[] for _ in parts]
        """[part][streams]"""
        self.choices: dict[int, list[list[tuple[int, int]]]] = {}
        """[parallel part][child][streams]: (how many of them to use, the choice)"""
        area: list[list[int]] = [[] for _ in parts]
        for at in reversed(range(len(parts))):
            part = parts[at]
            modes = [problem.modes[op][problem.fastest[op]] for op in part.ops]
            own = [[problem.kernel_ns(ns) * units for units in demand] for ns, demand, _ in modes]
            rows = [area[child] for child in part.children] or own
            area[at] = list(map(sum, zip(*rows, strict=True)))
            if not part.children:
                self.time[at] = [sum(mode.duration_ns for mode in modes)] * (most_streams + 1)
            elif part.parallel:
                full_ns = max(
                    (used // size for used, size in zip(area[at], problem.pool_sizes, strict=True)), default=0
                )
                self.time[at] = self._side_by_side(at, full_ns)
            else:
                self.time[at] = list(map(sum, zip(*(self.time[child] for child in part.children), strict=True)))

    def _side_by_side(self, at: int, full_ns: int) -> list[int]:
        """The time of a parallel part on each number of streams; at least `full_ns`, which its fullest pool needs."""
        children = self.parts[at].children
        children.sort(key=lambda child: -self.time[child][1])
        lengths = [self.time[child][1] for child in children]
        rest: list[int] = []
        table = self.choices[at] = []
        for first in reversed(range(min(len(children), 2 * len(self.counts)))):
            own, row, picks = self.time[children[first]], [0], [(0, PACK)]
            for count in self.counts:
                options = [(self._packed_ns(lengths[first:], count), PACK)]
                if first == len(children) - 1 or rest:
                    options.append((own[count] + (rest[count] if rest else 0), FIRST))
                if rest:
                    options += [(max(own[some], rest[count - some] + self.side_ns), some) for some in range(1, count)]
                best_ns, choice = min(options)
                best_ns = max(best_ns, full_ns if first == 0 else 0)
                gains = count == 1 or best_ns < row[-1]
                row.append(best_ns if gains else row[-1])
                picks.append((count, choice) if gains else picks[-1])
            rest = row
            table.insert(0, picks)
        return rest

    def _packed_ns(self, lengths: Sequence[int], count: int) -> int:
        if len(lengths) > 64 + 4 * count:
            return max(lengths[0], (sum(lengths) + self.side_ns * (count - 1)) // count)
        streams = self._pack(lengths, count)
        loads = {stream: self.side_ns if stream else 0 for stream in streams}
        for stream, length in zip(streams, lengths, strict=True):
            loads[stream] += length
        return max(loads.values()) + self.problem.hardware.event_wait_ns * max(0, len(loads) - 2)

    def _pack(self, lengths: Sequence[int], count: int) -> list[int]:
        """Give each length a stream by the longest-processing-time rule: the stream that is free first."""
        free, streams = [(self.side_ns if stream else 0, stream) for stream in range(count)], []
        for length in lengths:
            streams.append(free[0][1])
            heapq.heapreplace(free, (free[0][0] + length, free[0][1]))
        return streams

    def streams(self, count: int) -> tuple[list[int], list[int]]:
        """Trace the best choices for that many streams back into (an order of the ops, each op's stream)."""
        order, stream = [], [0] * self.problem.size
        pending = [(0, 0, count)]  # (part, its first stream, how many it has)
        while pending:
            at, base, count = pending.pop()
            part = self.parts[at]
            for op in part.ops:
                order.append(op)
                stream[op] = base
            shares = self._shares(at, base, count) if part.parallel else [(c, base, count) for c in part.children]
            pending += reversed(shares)
        return order, stream

    def _shares(self, at: int, base: int, count: int) -> list[tuple[int, int, int]]:
        children = self.parts[at].children
        shares: list[tuple[int, int, int]] = []
        for first, picks in enumerate(self.choices[at]):
            count, choice = picks[count]
            if choice == PACK:
                packed = self._pack([self.time[child][1] for child in children[first:]], count)
                return shares + [(child, base + own, 1) for child, own in zip(children[first:], packed, strict=True)]
            shares.append((children[first], base, count if choice == FIRST else choice))
            if choice != FIRST:
                base, count = base + choice, count - choice
        return shares
