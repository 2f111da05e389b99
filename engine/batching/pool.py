"""Runs tasks in worker processes, and turns a hang or a crash into the job's outcome."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from streamplan.batching.messages import STARTED, STARTING, BatchTask, JobOutcome, failure
from streamplan.solvers.shared.child_process import signal_text
from streamplan.system.supervisor import Worker

_MAX_SILENCE_S = 20
"""How long a process that is starting may give no sign of life."""
_MAX_START_UP_S = 900
_CRASHES = {known for known in signal.Signals if known.name in ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE")}


class WorkerPool:
    """Keeps workers between jobs, as starting one costs more than many a job. Any thread may call `run`."""

    def __init__(self) -> None:
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    def run(self, task: BatchTask, is_cancelled: Callable[[], bool]) -> JobOutcome:
        """Return the task's outcome, whatever happens to its worker. After a crash, another takes over its plans."""
        try:
            worker = self._take() or Worker("streamplan.batching.child")
        except OSError as error:
            return failure(f"its process could not be started: {error}", spares_old=True)
        # A worker that hangs would block a large task on its way.
        threading.Thread(target=worker.channel.send, args=(task,), daemon=True).start()
        checkpoint = None
        try:
            for message in _messages(worker, task.timeout_s, is_cancelled):
                if isinstance(message, JobOutcome):
                    self._idle.put(worker)
                    return message
                checkpoint = message
            reason = "it was cancelled"
        except TimeoutError as error:
            reason = str(error)
        except EOFError:
            reason = f"its process {worker.cause_of_death()}"
            reason += "; if so, run fewer --jobs at once" * ("(SIGKILL)" in reason)
        worker.close()
        if checkpoint and -(status := worker.process.returncode) in _CRASHES:
            return self.run(replace(task, crash=(checkpoint, signal_text(status))), is_cancelled)
        return failure(reason)

    def close_idle(self) -> None:
        while worker := self._take():
            worker.close()

    def _take(self) -> Worker | None:
        with contextlib.suppress(queue.Empty):
            while not (worker := self._idle.get_nowait()).is_alive:
                worker.close()
            return worker
        return None


def _messages(worker: Worker, timeout_s: float, is_cancelled: Callable[[], bool]) -> Iterator[JobOutcome | bytes]:
    """Yield a job's checkpoints and its outcome. The timeout counts from the end of the worker's start-up."""
    began = time.monotonic()
    deadline, overrun = began + _MAX_SILENCE_S, "its process hung while starting; run the batch again"
    while not is_cancelled():
        message, now = worker.channel.receive(0.1), time.monotonic()
        if message == STARTING:
            deadline = min(now + _MAX_SILENCE_S, began + _MAX_START_UP_S)
        elif message == STARTED:
            deadline, overrun = now + timeout_s, f"it ran past {timeout_s:g} s and was stopped; raise --job-timeout"
        elif message is not None:
            yield message
        elif now > deadline:
            raise TimeoutError(overrun)
