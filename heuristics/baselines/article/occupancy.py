"""Tracks when each physical stream is busy, on the timeline of a chip with streams and cores to spare."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.heuristics.baselines.article.logical import logical_streams
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, Problem

WINDOWS_PER_OP = 4
"""A window is this part of the mean duration, so all ops together cover a few windows each."""


class Footprint(NamedTuple):
    ops: Sequence[int]
    weight_ns: int
    windows: NDArray[np.int64]
    busy_ns: NDArray[np.float64]
    """In each of `windows`."""


class Footprints(NamedTuple):
    window_ns: int
    window_count: int
    labelled: list[Footprint]
    paths: list[Footprint]
    """The unlabelled ops of each logical stream, heaviest first."""


class Occupancy:
    """Each stream's busy time in each window. It starts with the labelled ops in place: label n is stream n."""

    def __init__(self, problem: Problem, streams: int) -> None:
        self._window_ns, window_count, labelled, self.paths = _footprints(problem)
        self._busy_ns = np.zeros((window_count, streams), np.float32)
        self.total_ns, self.stream = [0] * streams, [NO_LABEL] * problem.size
        for label, footprint in enumerate(labelled):
            self.place(footprint, label)

    def overlaps_ns(self, path: Footprint) -> list[float]:
        """For each stream, how long its ops would run at the same time as the path's."""
        return list((path.busy_ns @ self._busy_ns[path.windows] / self._window_ns).tolist())

    def place(self, path: Footprint, stream: int) -> None:
        self._busy_ns[path.windows, stream] += path.busy_ns
        self.total_ns[stream] += path.weight_ns
        for op in path.ops:
            self.stream[op] = stream


@per_problem
def _footprints(problem: Problem) -> Footprints:
    heads, weights = problem.heads_ns, problem.least_ns
    window_ns = max(1, sum(weights) // (WINDOWS_PER_OP * max(1, problem.size)))

    def windows_of(op: int) -> range:
        first = heads[op] // window_ns
        return range(first, max(first + 1, (heads[op] + weights[op]) // window_ns))

    def footprints(groups: Sequence[Sequence[int]]) -> Iterator[Footprint]:
        for ops in filter(None, groups):
            busy: dict[int, float] = {}
            for op in ops:
                for window in (windows := windows_of(op)):
                    busy[window] = busy.get(window, 0) + weights[op] / len(windows)
            yield Footprint(ops, sum(weights[op] for op in ops), np.array([*busy]), np.array([*busy.values()]))

    labelled: list[list[int]] = [[] for _ in range(problem.label_count)]
    for op, label in enumerate(problem.labels):
        if label != NO_LABEL:
            labelled[label].append(op)
    paths = [[op for op in path if problem.labels[op] == NO_LABEL] for path in logical_streams(problem)]
    count = max((windows_of(op).stop for op in range(problem.size)), default=0)
    heaviest_first = sorted(footprints(paths), key=lambda path: -path.weight_ns)
    return Footprints(window_ns, count, list(footprints(labelled)), heaviest_first)
