"""The interface of whatever runs a batch's tasks, and the default runner, which uses processes on this machine."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from streamplan.batching.messages import BatchTask, JobOutcome
from streamplan.batching.pool import WorkerPool
from streamplan.driver.execution.threads import usable_cores

OnTaskEnd = Callable[[Callable[[], JobOutcome]], None]
"""Is called on any thread when a task has ended, with a function that fetches its outcome."""


class TaskRunner(Protocol):
    threads: int
    """The solver threads of each job."""

    def slots(self) -> int:
        """How many tasks may be out at once. Raises `StreamplanError` if none can run any more."""

    def submit(self, task: BatchTask, report: OnTaskEnd) -> None: ...

    def close(self) -> None:
        """Stop whatever still runs."""


class LocalRunner:
    """Runs tasks on this machine. Cores go to jobs first, which scale better than a solver's threads."""

    def __init__(self, jobs: int | None, task_count: int, workers: int) -> None:
        self._slots = min(jobs or max(1, usable_cores() // workers), task_count)
        self.threads = max(1, usable_cores() // self._slots)
        self._waiters, self._pool, self._closed = ThreadPoolExecutor(self._slots), WorkerPool(), threading.Event()

    def slots(self) -> int:
        return self._slots

    def submit(self, task: BatchTask, report: OnTaskEnd) -> None:
        future = self._waiters.submit(self._pool.run, task, self._closed.is_set)
        future.add_done_callback(lambda ended: report(ended.result))

    def close(self) -> None:
        self._closed.set()
        self._waiters.shutdown(cancel_futures=True)
        self._pool.close_idle()
