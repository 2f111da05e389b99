"""Times any schedule with the planners' own compiled code. Users see only the simulator's times."""

from typing import NamedTuple

import numpy as np

from streamplan.heuristics.kernels.arrays import NEVER, tables_of
from streamplan.heuristics.kernels.queueing import QueueState, new_queue_state, simulate
from streamplan.heuristics.kernels.sharing import simulate_sharing
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


class Times(NamedTuple):
    """The makespan is in real time. The others are by the device's own clock, before any slow-down."""

    start_ns: list[int]
    makespan_ns: int
    queued_ns: int


def times_of(problem: Problem, schedule: Schedule, may_share: bool = True) -> Times | None:
    """Time a schedule, or return None if it deadlocks.

    It is not checked otherwise. The cost grows as ops times streams. Without `may_share`, an op waits for its whole
    demand of a shared pool too, as in the solvers' models.
    """
    tables, state = tables_of(problem), queue_state_of(problem, schedule)
    if (makespan_ns := (simulate_sharing if tables.shares and may_share else simulate)(tables, state)) == NEVER:
        return None
    queued_ns = state.finish - state.ready - tables.duration[tables.mode_at[:-1] + state.mode]
    return Times(state.start.tolist(), makespan_ns, int(queued_ns.sum()))


def queue_state_of(problem: Problem, schedule: Schedule) -> QueueState:
    """The schedule as the compiled simulators take it."""
    events = sorted(set(schedule.events), key=lambda event: event[1])
    numbers, stream = np.unique(np.array(schedule.stream, np.int64), return_inverse=True)
    state = new_queue_state(tables_of(problem), len(numbers), len(events))
    state.order[:], state.stream[:], state.mode[:] = schedule.order, stream, schedule.mode
    state.waits[:] = [record for record, _ in events]
    counts = np.bincount(np.array([wait for _, wait in events], np.int64), minlength=problem.size)
    state.waits_at[1:] = np.cumsum(counts)
    return state


def schedule_in(state: QueueState) -> Schedule:
    """The inverse of `queue_state_of`."""
    waiting = np.repeat(np.arange(len(state.order)), np.diff(state.waits_at)).tolist()
    events = list(zip(state.waits.tolist(), waiting, strict=False))
    return Schedule(state.order.tolist(), state.stream.tolist(), state.mode.tolist(), events)
