"""Hands results to the user's callback, on a thread of its own, so that a slow callback delays no stage."""

import pickle
import threading
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import Any

from streamplan.models.errors import warn
from streamplan.models.values import counted

OnResult = Callable[[str, int, Any], object]
"""Gets a feed's name, the frame's number in that feed, and its result."""
MAX_BACKLOG = 1024
_STUCK_S = 2


class Delivery:
    def __init__(self, on_result: OnResult, on_error: Callable[[BaseException], object]) -> None:
        self._on_result, self._on_error = on_result, on_error
        self._backlog: SimpleQueue[tuple[str, int, Mapping[str, bytes]] | None] = SimpleQueue()
        self._is_abandoned = False
        self.thread = threading.Thread(target=self._deliver, name="streamplan results", daemon=True)
        self.thread.start()

    @property
    def is_full(self) -> bool:
        return self._backlog.qsize() >= MAX_BACKLOG

    def put(self, feed: str, number: int, results: Mapping[str, bytes]) -> None:
        """Queue the pickled results of a frame's last stages."""
        self._backlog.put((feed, number, results))

    def close(self, *, waits: bool) -> None:
        """Deliver the backlog for as long as the callback goes on returning."""
        self._backlog.put(None)
        left = None
        try:
            while waits and self.thread.is_alive() and left != (left := self._backlog.qsize()):
                self.thread.join(_STUCK_S)
        finally:
            self._is_abandoned = True
        if self.thread.is_alive() and (lost := self._backlog.qsize() - 1) > 0:
            warn(f"{counted(lost, 'result')} never reached the callback, which was still busy when the run ended")

    def _deliver(self) -> None:
        try:
            while (item := self._backlog.get()) and not self._is_abandoned:
                feed, number, pickles = item
                results = {stage: pickle.loads(data) for stage, data in pickles.items()}
                self._on_result(feed, number, results if len(results) > 1 else results.popitem()[1])
        except BaseException as error:  # noqa: BLE001 (the run ends, and raises it again)
            self._on_error(error)
