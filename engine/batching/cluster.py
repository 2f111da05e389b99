"""Runs tasks on a Dask cluster. A Dask worker hands each to a job process, so a hang or a crash spares the worker."""

import contextlib
import logging
import threading
import time
import warnings
from functools import partial
from typing import Any

from streamplan.batching.messages import BatchTask, JobOutcome, failure, version
from streamplan.batching.pool import WorkerPool
from streamplan.batching.runners import OnTaskEnd
from streamplan.models.errors import InputError, StreamplanError, quote
from streamplan.system import extras

CONNECT_S = 10
MAX_WAIT_S = 120
_IDLE_S = 5
_CLIENT_LOG = logging.getLogger("distributed.client")
_POOL = WorkerPool()
_TIMER: list[threading.Timer] = []
_TIMER_LOCK = threading.Lock()


class ClusterRunner:
    """Submits tasks to a Dask scheduler. Dask raises errors of many kinds, so any of them counts as its failure."""

    threads = 1
    """A Dask thread stands for one core."""

    def __init__(self, address: str, jobs: int | None) -> None:
        distributed = extras.require("distributed", "cluster", "--scheduler")
        self._where, self._jobs = f"the Dask scheduler {quote(address)}", jobs
        self._futures: set[Any] = set()
        self._slots, self._asked_at, self._had_workers_at = 0, float("-inf"), time.monotonic()
        connect: Any = distributed.Client
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Dask lists every library whose version differs.
                self._client = connect(address, timeout=CONNECT_S, set_as_default=False)
        except Exception as error:  # noqa: BLE001
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"cannot reach {self._where} ({cause}); give the address that it printed") from None
        try:
            self._require_same_version()
        except BaseException:
            self.close()
            raise
        _CLIENT_LOG.addFilter(_never)  # It would print what our own errors say.

    def _require_same_version(self) -> None:
        for worker, theirs in self._client.run(version, on_error="return").items():
            if theirs != version():
                has = f"has streamplan {theirs}" if isinstance(theirs, str) else "cannot import streamplan"
                raise InputError(f"the Dask worker {worker} {has}; install {version()} there, with this Python version")

    def slots(self) -> int:
        if (now := time.monotonic()) > self._asked_at + 1:
            try:
                threads = sum(self._client.nthreads().values()) if self._client.status == "running" else None
            except Exception:  # noqa: BLE001
                threads = None
            if threads is None:
                raise self._lost()
            if threads:
                self._had_workers_at = now
            elif now > self._had_workers_at + MAX_WAIT_S:
                raise StreamplanError(f"{self._where} had no worker for {MAX_WAIT_S} s; start one with `dask worker`")
            self._slots, self._asked_at = self._jobs or 2 * threads, now
        return self._slots

    def submit(self, task: BatchTask, report: OnTaskEnd) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Dask warns of large tasks.
                future = self._client.submit(partial(_run, task, version()), pure=False)
        except Exception:  # noqa: BLE001
            raise self._lost() from None
        self._futures.add(future)
        future.add_done_callback(lambda _: report(partial(self._outcome, future)))

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._client.close(timeout=CONNECT_S)
        _CLIENT_LOG.removeFilter(_never)

    def _outcome(self, future: Any) -> JobOutcome:
        try:
            outcome: JobOutcome = future.result(timeout=MAX_WAIT_S)
        except Exception as error:  # noqa: BLE001
            if self._client.status != "running":
                raise self._lost() from None
            return failure(f"Dask could not run it: {type(error).__name__}: {error}")
        finally:
            self._futures.discard(future)
            future.release()
        return outcome

    def _lost(self) -> StreamplanError:
        return StreamplanError(f"{self._where} was lost; finished jobs are kept, so run the batch again")


def _never(_: logging.LogRecord) -> bool:
    return False


def _run(task: BatchTask, wanted: str) -> JobOutcome:
    """Run a task on this Dask worker, which may have joined after the versions were compared."""
    from distributed import get_worker

    if version() != wanted:
        return failure(f"its Dask worker has streamplan {version()}; install {wanted} there")
    worker: Any = get_worker()
    state = worker.state.tasks[worker.get_current_task()]
    outcome = _POOL.run(task, lambda: bool(state.state == "cancelled"))
    _close_idle_later()
    return outcome


def _close_idle_later() -> None:
    """End the job processes a while after this Dask worker's last job."""
    with _TIMER_LOCK:
        if _TIMER:
            _TIMER.pop().cancel()
        _TIMER.append(timer := threading.Timer(_IDLE_S, _POOL.close_idle))
        timer.daemon = True
        timer.start()
