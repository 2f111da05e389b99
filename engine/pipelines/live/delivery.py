"""Hands results to the user's callback, on a thread of its own, so that a slow callback delays no stage."""

import threading
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from streamplan.models.errors import warn
from streamplan.models.values import counted
from streamplan.pipelines.live.stages_file import StagesFile

OnResult = Callable[[str, int, Any], object]
"""Gets a feed's name, the frame's number in that feed, and its result."""
MAX_BACKLOG, MAX_BACKLOG_BYTES = 1024, 256 * 10**6
_STUCK_S, _HURRIED_S = 2, 0.5


class Delivery:
    def __init__(self, stages: StagesFile, on_result: OnResult, on_error: Callable[[BaseException], object]) -> None:
        self._stages, self._on_result, self._on_error = stages, on_result, on_error
        self._backlog: SimpleQueue[tuple[str, int, Mapping[str, bytes]] | None] = SimpleQueue()
        self._put = self._put_bytes = self._taken = self._taken_bytes = 0  # Each has one writer, so needs no lock.
        self._is_abandoned = self._has_raised = False
        self._thread = threading.Thread(target=self._deliver, name="streamplan results", daemon=True)
        self._thread.start()

    @property
    def is_full(self) -> bool:
        return self._put - self._taken >= MAX_BACKLOG or self._put_bytes - self._taken_bytes >= MAX_BACKLOG_BYTES

    def put(self, feed: str, number: int, results: Mapping[str, bytes]) -> None:
        """Queue the pickled results of a frame's last stages."""
        self._put += 1
        self._put_bytes += sum(map(len, results.values()))
        self._backlog.put((feed, number, results))

    def close(self, *, waits: bool) -> None:
        """Deliver the backlog for a moment, and with `waits` for as long as the callback goes on returning."""
        self._backlog.put(None)
        taken = None
        try:
            self._thread.join(_HURRIED_S)
            while waits and self._thread.is_alive() and taken != (taken := self._taken):
                self._thread.join(_STUCK_S)
        finally:
            self._is_abandoned = True
        if (lost := self._put - self._taken) and not self._has_raised:
            warn(f"{counted(lost, 'result')} never reached the callback, which was still busy when the run ended")

    def _deliver(self) -> None:
        try:
            while (item := self._backlog.get()) and not self._is_abandoned:
                feed, number, pickles = item
                self._taken += 1
                self._taken_bytes += sum(map(len, pickles.values()))
                results = {stage: self._stages.unpickle(data) for stage, data in pickles.items()}
                self._on_result(feed, number, results if len(results) > 1 else results.popitem()[1])
        except BaseException as error:  # noqa: BLE001 (the run ends, and raises it again)
            self._has_raised = True
            self._on_error(error)
