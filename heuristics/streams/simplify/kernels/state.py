"""The arrays of the search for few events."""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.kernels.arrays import QUEUE, Ints, SmallInts, flattened, tables_of, zeros
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem


class Ops(NamedTuple):
    """The part of `Tables` that this search reads, for pools that pack into one word, and each op's successors."""

    before_at: Ints
    before: Ints
    after_at: Ints
    after: Ints
    mode_at: Ints
    duration: Ints
    packed: Ints
    label: Ints
    awaited: Ints
    launch_lag: Ints
    headroom: int
    guard: int
    labels: int
    gap: int
    latency: int
    wait: int
    queues: bool


class Genes(NamedTuple):
    """What the search changes."""

    order: Ints
    """Each stream runs its ops in this order, which is topological."""
    position: Ints
    stream: Ints
    mode: Ints
    hold: Ints
    """[op]: one more op that it waits for, or -1."""
    carrier: Ints
    """[stream of the old schedule]: the stream that runs its ops beyond the horizon."""


class Run(NamedTuple):
    """The times and events of the ops that have started. Tables by op have one more row, for the "op" -1."""

    started: Ints
    """The ops, in the order of their starts."""
    rank: Ints
    """The inverse of `started`."""
    start: Ints
    finish: Ints
    """[op]: -1 until it has started."""
    row: Ints
    """[op]: the mode that it runs in, as a row of the tables."""
    previous: Ints
    following: Ints
    """[op]: its neighbours on its stream."""
    clock: SmallInts
    """[op, stream]: the rank of the last op there that this one is, or is known to follow."""
    waits: SmallInts
    wait_count: Ints
    streams: Ints
    """[field, stream], with the fields below."""


SETTLED, TAIL, HEAD, READY, DUE, MISSING, HELD, UNTIL = range(8)
"""Of a stream: its last op before the window; its last op that has started, and its next; when that is ready, and when
it is tried next; the op that must start before that is known; and the cores that the tail holds, and until when."""


@per_problem
def ops_of(problem: Problem) -> Ops:
    t = tables_of(problem)
    arrays = t.mode_at, t.duration, t.packed[:, 0].copy(), t.label, t.awaited, t.launch_lag
    numbers = int(t.headroom[0]), int(t.guard[0]), t.labels, t.gap, t.latency, t.wait
    return Ops(t.before_at, t.before, *flattened(problem.after), *arrays, *numbers, t.capacity == QUEUE)


def new_run(size: int, streams: int) -> Run:
    rows = size + 1
    by_op = [zeros(rows) for _ in range(7)]
    clock, waits = np.full((rows, streams), -1, np.int32), np.zeros((rows, streams), np.int32)
    return Run._make([*by_op, clock, waits, zeros(rows), zeros(8, streams)])
