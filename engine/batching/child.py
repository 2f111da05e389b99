"""The program of a job process: it answers the tasks on its input, and ends when that closes."""

import contextlib
import faulthandler
import os
import pickle
import queue
import shutil
import sys
import threading
import traceback
from pathlib import Path

import psutil

from streamplan.batching.messages import STARTED, STARTING, Task
from streamplan.driver.execution.recovery import Recovery

_LAST_RESORT_S = 10


def main(scratch: str) -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Solvers print.
    tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(tasks, scratch), daemon=True).start()

    sending = threading.Lock()

    def send(message: object) -> None:
        with sending, contextlib.suppress(OSError):  # The batch is gone, which the listener deals with.
            pickle.dump(message, answers)
            answers.flush()

    def beat(ready: threading.Event) -> None:
        while not ready.wait(0.25):
            send(STARTING)

    try:
        while True:
            task, ready = tasks.get(), threading.Event()
            heart = threading.Thread(target=beat, args=(ready,), daemon=True)
            heart.start()
            from streamplan.batching import solving

            solving.prepare(task)
            ready.set()
            heart.join()
            send(STARTED)
            # This timer needs no GIL, so it ends even a process that is too stuck to notice the batch's death.
            faulthandler.dump_traceback_later(task.timeout_s + _LAST_RESORT_S, exit=True)
            recovery = Recovery(None, *task.left) if task.left else Recovery(send)
            outcome = solving.solve_task(task, Path(scratch, "job"), recovery)
            faulthandler.cancel_dump_traceback_later()
            send(outcome)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
        os._exit(1)


def _listen(tasks: queue.SimpleQueue[Task], scratch: str) -> None:
    """The input closes however the batch ends, so neither this process nor a solver's program outlives it."""
    try:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), os.fdopen(0, "rb") as given:
            while True:
                tasks.put(pickle.load(given))
        for program in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                program.kill()
        shutil.rmtree(scratch, ignore_errors=True)
    finally:
        os._exit(1)
