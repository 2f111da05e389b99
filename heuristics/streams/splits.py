"""Divides the cores between the branches of each block, so that the branches end together.

Such a split pays only once every op of every branch is limited, so local search does not find it one op at a time.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.kernels.arrays import AUTO, Ints, Tables, tables_of
from streamplan.heuristics.structure.blocks import blocks
from streamplan.heuristics.structure.problem import Problem

STREAM_COUNTS = (2, 3, 4, 8)
"""The numbers of streams that a block's branches are dealt to."""
MAX_LEVELS = 144
"""The shares of the device that a stream may get."""
MAX_OPS = 20_000
"""The table of modes has a row of this length for each level."""


class _Split(NamedTuple):
    time_ns: int
    rows: Ints
    """Each op's mode, as a row of the tables."""
    leaders: list[int]


def splits(problem: Problem, order: Ints, paths: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Yield genes for modes and streams, with more and more streams.

    Each block takes its best split so far, if any pays.

    `order` is the order in which ops will be placed, and `paths` gives each op's predecessor on its branch.
    """
    if not problem.pools or problem.size > MAX_OPS:
        return
    tables = tables_of(problem)
    first, by_level, position = tables.mode_at[:-1], _modes_by_level(tables), np.argsort(order)
    rows, leaders = first + np.array(problem.fastest), paths.copy()
    forks = [np.array(sorted(block, key=position.__getitem__)) for block in blocks(problem) if len(block) > 1]
    branches = [_branches(ops, paths, tables.duration[rows[ops]]) for ops in forks]
    best_ns = [_unsplit_ns(tables, rows[ops]) for ops in forks]
    for count in STREAM_COUNTS:
        changed = False
        for at, (ops, (branch, work_ns)) in enumerate(zip(forks, branches, strict=True)):
            if len(work_ns) > max((fewer for fewer in STREAM_COUNTS if fewer < count), default=1):
                split = _split(problem, tables, by_level[:, ops], ops, _assign_streams(work_ns, count)[branch])
                if split and split.time_ns < best_ns[at]:
                    best_ns[at], rows[ops], leaders[ops], changed = split.time_ns, split.rows, split.leaders, True
        if changed:
            yield rows - first, leaders.copy()


def _modes_by_level(tables: Tables) -> Ints:
    """[level, op]: the op's quickest mode within that share of every pool, or else its narrowest. The last is all."""
    levels = min(MAX_LEVELS, max(1, int(tables.pool_size.max())))
    needed = (-(-tables.demand * levels // np.maximum(1, tables.pool_size))).max(axis=1)
    by_time, by_width = np.argsort(tables.duration, kind="stable"), np.lexsort((tables.duration, needed))
    row_of = np.concatenate((by_time, by_width))
    quick, narrow = np.argsort(by_time), np.argsort(by_width) + len(needed)
    keys = (np.where(needed <= level, quick, narrow) for level in range(1, levels + 1))
    return np.array([row_of[np.minimum.reduceat(key, tables.mode_at[:-1])] for key in keys])


def _branches(ops: Ints, paths: Ints, durations: Ints) -> tuple[Ints, list[int]]:
    """Each op's branch within its block, and the time of each branch."""
    branch_of: dict[int, int] = {}
    work_ns: list[int] = []
    for op, leader, duration_ns in zip(ops.tolist(), paths[ops].tolist(), durations.tolist(), strict=True):
        branch_of[op] = branch_of.get(leader, len(work_ns))
        if branch_of[op] == len(work_ns):
            work_ns.append(0)
        work_ns[branch_of[op]] += duration_ns
    return np.array(list(branch_of.values())), work_ns


def _assign_streams(work_ns: Sequence[int], count: int) -> Ints:
    """Each branch's stream: the longest goes first, to the stream that has the least work."""
    loads, stream_of = [0] * count, np.zeros(len(work_ns), np.int64)
    for branch in sorted(range(len(work_ns)), key=lambda branch: -work_ns[branch]):
        stream_of[branch] = stream = loads.index(min(loads))
        loads[stream] += work_ns[branch]
    return stream_of


def _unsplit_ns(tables: Tables, rows: Ints) -> int:
    """About the time of ops in these modes: what the busiest pool needs, if an op that takes over half takes it all."""
    shares = tables.demand[rows] / np.maximum(1, tables.pool_size)
    return int((tables.duration[rows] @ np.where(shares > 0.5, 1, shares)).max())


def _split(problem: Problem, tables: Tables, by_level: Ints, ops: Ints, stream_of: Ints) -> _Split | None:
    """The block with one cap for each stream, or None if the streams cannot run side by side."""
    used, stream_of = np.unique(stream_of, return_inverse=True)
    streams = [by_level[:, stream_of == stream] for stream in range(len(used))]
    times = np.array([tables.duration[rows].sum(axis=1) for rows in streams])
    held = np.array([tables.demand[rows].max(axis=1) for rows in streams])
    if (levels := _levels(times, held, tables.pool_size)) is None:
        return None
    rows = by_level[levels[stream_of], np.arange(len(ops))]
    finish_ns, last, leaders = {AUTO: 0}, [AUTO] * len(streams), []
    for op, stream, duration_ns in zip(ops.tolist(), stream_of.tolist(), tables.duration[rows].tolist(), strict=True):
        finish_ns[op] = duration_ns + max(finish_ns.get(other, 0) for other in (last[stream], *problem.before[op]))
        leaders.append(last[stream])
        last[stream] = op
    return _Split(max(finish_ns.values()) + problem.hand_over_ns, rows, leaders)


def _levels(times: Ints, held: Ints, sizes: Ints) -> Ints | None:
    """Each stream's level, such that the streams fit the pools together and the slowest is as quick as can be.

    `times` is by [stream, level] and `held` by [stream, level, pool]. What is left over goes to the streams in turn.
    """
    streams, targets = np.arange(len(times)), np.unique(times[times >= times.min(axis=1).max()])
    least = (times <= targets[:, None, None]).argmax(axis=2)
    fits = (held[streams, least].sum(axis=1) <= sizes).all(axis=1)
    if not fits.any():
        return None
    levels: Ints = least[fits.argmax()]
    for stream in streams:
        room = sizes - held[streams, levels].sum(axis=0) + held[stream, levels[stream]]
        levels[stream] = np.flatnonzero((held[stream] <= room).all(axis=1))[-1]
    return levels
