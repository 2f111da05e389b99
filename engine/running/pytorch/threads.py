"""Sets how many threads PyTorch gives one op.

With OpenMP the number belongs to the calling thread, but setting it also sets the number that new threads start with,
and empties oneDNN's caches. So a stream's thread sets it once, and puts back what new threads get.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_SETTING = threading.Lock()


class _Restorers(threading.local):
    open = 0


_RESTORERS = _Restorers()


@contextmanager
def thread_count_restored() -> Iterator[None]:
    """Restore this thread's count at the end. Until then, runs on it may leave the count as they set it."""
    before = torch.get_num_threads()
    _RESTORERS.open += 1
    try:
        yield
    finally:
        _RESTORERS.open -= 1
        set_thread_count(before)


def will_be_restored() -> bool:
    return _RESTORERS.open > 0


def set_thread_count(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


@contextmanager
def threads(count: int) -> Iterator[None]:
    with thread_count_restored():
        set_thread_count(count)
        yield


def keep_one_thread() -> None:
    """Set the count to one for the rest of the calling thread's life, and keep the default of new threads."""
    with _SETTING:
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        restoring = threading.Thread(target=torch.set_num_threads, args=(before,))
        restoring.start()
        restoring.join()
