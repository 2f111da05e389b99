"""Keeps Python's cycle collector out of timed runs, and from searching a large graph again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

FEWEST_OPS = 5000
"""On smaller graphs the collector costs little."""
THRESHOLD = 5_000_000
"""New objects between two collections."""


@contextmanager
def collector_relaxed(op_count: int) -> Iterator[None]:
    """Collect rarely inside. Of solves that overlap, the one that raised the threshold puts it back."""
    before = gc.get_threshold()
    if op_count < FEWEST_OPS or not 0 < before[0] < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Do not collect inside. That keeps pauses out of a timed run, and takes a third off reading a large graph."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
