"""Hand-overs between threads. A gate is shut at rest: one thread releases it, and another takes it, which shuts it."""

import functools
import os
import threading
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

MAX_SPINS = 50_000
"""Some tens of milliseconds. Then the thread sleeps, so that Ctrl-C reaches it and a long wait burns no core."""


class Gate(Protocol):
    def acquire(self) -> object: ...

    def release(self) -> None: ...


def closed_gate(*, spinning: bool = False) -> Gate:
    """Waking a core that went idle can take longer than an op, so a `spinning` waiter keeps its core for a while."""
    lock = threading.Lock()
    lock.acquire()
    return _SpinningGate(lock) if spinning and os.name == "posix" else lock


class _SpinningGate:
    """The lock alone orders the threads. The flag only tells the waiter when to try it."""

    def __init__(self, lock: Gate) -> None:
        self._lock, self._flag, self._spin = lock, np.zeros(1, np.uint8), _compiled_spin()

    def acquire(self) -> object:
        if not self._flag[0]:
            self._spin(self._flag)
        taken = self._lock.acquire()
        self._flag[0] = 0
        return taken

    def release(self) -> None:
        self._lock.release()
        self._flag[0] = 1


@functools.cache
def _compiled_spin() -> Callable[[NDArray[np.uint8]], None]:
    """Compiled, so that it holds no interpreter lock. It yields to any thread that has work for the same core."""
    import numba

    give_way = numba.types.ExternalFunction("sched_yield", numba.int32())

    def watch(flag: NDArray[np.uint8]) -> None:
        for _ in range(MAX_SPINS):
            if flag[0]:
                return
            give_way()

    compiled: Callable[[NDArray[np.uint8]], None] = numba.njit("void(uint8[::1])", nogil=True)(watch)
    return compiled
