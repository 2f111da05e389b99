"""Threads for the planners, which release the GIL, while the main thread stays free for progress and Ctrl-C.

They are daemons, so that a solver that will not stop cannot keep the process alive.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator

from streamplan.heuristics.budget import Budget

PATIENCE_S = 3.0
"""How long planners get to hand in their plans after Ctrl-C."""


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker(threading.Thread):
    def __init__(self, task: Callable[[], None]) -> None:
        super().__init__(name="streamplan solver", daemon=True)
        self._task, self.done = task, threading.Event()
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._task()
        except BaseException as error:  # noqa: BLE001 - `finish` raises it in the thread that waits.
            self.error = error
        finally:
            self.done.set()

    def finish(self) -> None:
        self.join()
        if self.error:
            raise self.error


def run_all(tasks: Iterator[Callable[[], None]], workers: int) -> None:
    """Run the tasks, each drawn from the iterator only when a worker is free. This thread is one of the workers."""
    lock = threading.Lock()

    def work() -> None:
        while True:
            with lock:
                task = next(tasks, None)
            if task is None:
                return
            task()

    others = [_Worker(work) for _ in range(workers - 1)]
    work()
    for worker in others:
        worker.finish()


def supervise(task: Callable[[], None], budget: Budget, tick: Callable[[], bool | None]) -> bool:
    """Run the task, calling `tick` ten times a second; if that returns true, the task is left behind.

    Return whether Ctrl-C cut it short.
    """
    worker = _Worker(task)
    try:
        while not worker.done.wait(0.1):
            if tick():
                return False
        worker.finish()
    except KeyboardInterrupt:
        budget.cancel()
        give_up = time.monotonic() + PATIENCE_S
        try:
            while not worker.done.wait(0.05) and time.monotonic() < give_up and not budget.is_paused:
                pass  # A compilation has no plan to hand in, so it is not waited for.
        except KeyboardInterrupt:
            pass  # A second Ctrl-C only ends the wait.
        return True
    finally:
        budget.cancel()
    return False
