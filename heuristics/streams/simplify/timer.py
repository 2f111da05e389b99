"""Times one schedule again and again, with small changes in between."""

from collections.abc import Iterator
from contextlib import contextmanager

from streamplan.heuristics.kernels.arrays import tables_of
from streamplan.heuristics.kernels.queueing import simulate
from streamplan.heuristics.kernels.sharing import simulate_sharing
from streamplan.heuristics.streams.timing import queue_state_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule


class Timer:
    def __init__(self, problem: Problem, schedule: Schedule) -> None:
        self.tables, self.state = tables_of(problem), queue_state_of(problem, schedule)
        self.streams = schedule.stream_count

    def run(self) -> int:
        """Return the makespan, which is `NEVER` after a deadlock."""
        return (simulate_sharing if self.tables.shares else simulate)(self.tables, self.state)

    @property
    def queued_ns(self) -> int:
        """Of the last run."""
        tables, state = self.tables, self.state
        return int((state.finish - state.ready - tables.duration[tables.mode_at[:-1] + state.mode]).sum())

    @contextmanager
    def without(self, record: int, wait: int) -> Iterator[None]:
        """Leave this event out inside the block."""
        waits, waits_at = self.state.waits, self.state.waits_at
        at = int(waits_at[wait]) + waits[waits_at[wait] : waits_at[wait + 1]].tolist().index(record)
        saved = waits.copy()
        waits[at:-1] = saved[at + 1 :]
        waits_at[wait + 1 :] -= 1
        yield
        waits[:] = saved
        waits_at[wait + 1 :] += 1
