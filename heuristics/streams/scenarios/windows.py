"""Adds the events that keep a schedule's ops from queueing in any of several buckets."""

from collections.abc import Sequence

import numpy as np

from streamplan.heuristics.kernels.arrays import tables_of
from streamplan.heuristics.kernels.queueing import simulate
from streamplan.heuristics.streams.timing import queue_state_of
from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


def without_queueing(buckets: Sequence[Problem], schedule: Schedule) -> Schedule:
    """Have each op that queues wait for the op whose end let it start, until none does in any bucket.

    Each round orders some pair that was unordered, and agrees with a simulated timeline. So it ends, and with no cycle.
    """
    clean, at = 0, 0
    while clean < len(buckets):
        repaired = _repaired(buckets[at], schedule)
        clean, at = (clean + 1, (at + 1) % len(buckets)) if repaired is None else (0, at)
        schedule = repaired or schedule
    return schedule


def _repaired(problem: Problem, schedule: Schedule) -> Schedule | None:
    """The schedule with events for the ops that queue in this bucket, or None if none does.

    An event delays its op, which may settle later conflicts by itself. So only the earlier ones are mended at once.
    """
    tables, state = tables_of(problem), queue_state_of(problem, schedule)
    simulate(tables, state)
    queued = np.flatnonzero(state.start > state.ready)
    pools, freed = tables.pool_bits[tables.mode_at[:-1] + state.mode], state.finish - tables.gap
    earliest = queued[np.argsort(state.start[queued], kind="stable")][: 1 + len(queued) // 4]
    releases = [
        (int(holder), int(op))
        for op in earliest
        for holder in np.flatnonzero((freed == state.start[op]) & (pools & pools[op] != 0))[:1]
    ]
    if not releases:
        return None
    order = state.order[np.argsort(state.start[state.order], kind="stable")].tolist()
    events = reduced_events(problem.before, order, schedule.stream, [*schedule.events, *releases])
    return Schedule(order, schedule.stream, schedule.mode, events)
