"""Gates are binary semaphores between threads: one thread releases a gate, and another acquires and so closes it."""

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
    """Make a closed gate. A `spinning` waiter busy-waits first, since waking an idle core can outlast an op."""
    lock = threading.Lock()
    lock.acquire()
    return _SpinningGate(lock) if spinning and os.name == "posix" else lock


class _SpinningGate:
    """A gate whose waiter spins on a flag before it blocks. The lock alone orders the threads."""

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
    """Compile the spin loop, so that it holds no GIL. It yields to any thread that has work for the same core."""
    import numba

    sched_yield = numba.types.ExternalFunction("sched_yield", numba.int32())

    def spin(flag: NDArray[np.uint8]) -> None:
        for _ in range(MAX_SPINS):
            if flag[0]:
                return
            sched_yield()

    compiled: Callable[[NDArray[np.uint8]], None] = numba.njit("void(uint8[::1])", nogil=True)(spin)
    return compiled
