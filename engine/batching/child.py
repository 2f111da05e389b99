"""The program of a batch's worker: it solves each task that it receives, and sends back the outcome."""

import faulthandler
import os
import threading
from pathlib import Path

from streamplan.batching.messages import STARTED, STARTING, BatchTask
from streamplan.driver.execution.recovery import Recovery
from streamplan.system.supervisor import Channel

_LAST_RESORT_S = 10


def main(batch: Channel) -> None:
    while True:
        task: BatchTask = batch.receive()
        ready = threading.Event()
        heartbeat = threading.Thread(target=_beat, args=(batch, ready), daemon=True)
        heartbeat.start()
        from streamplan.batching import solving

        solving.prepare(task)
        ready.set()
        heartbeat.join()
        batch.send(STARTED)
        # This timer needs no GIL, so it ends even a process that is too stuck to notice the batch's death.
        faulthandler.dump_traceback_later(task.timeout_s + _LAST_RESORT_S, exit=True)
        recovery = Recovery(None, *task.crash) if task.crash else Recovery(batch.send)
        outcome = solving.solve_task(task, Path(os.environ["TMPDIR"], "job"), recovery)
        faulthandler.cancel_dump_traceback_later()
        batch.send(outcome)


def _beat(batch: Channel, ready: threading.Event) -> None:
    while not ready.wait(0.25):
        batch.send(STARTING)
