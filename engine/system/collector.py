"""Keeps Python's cycle collector out of timed runs, and from searching a large graph again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

MIN_OPS = 5000
"""On smaller graphs the collector costs little."""
THRESHOLD = 5_000_000
"""How many more objects must be made than freed before a collection."""


@contextmanager
def collector_relaxed(op_count: int = MIN_OPS) -> Iterator[None]:
    """Collect almost never inside the block, unless it works on a small graph.

    That takes a third off reading a large graph. Of blocks that overlap, the one that raised the threshold restores it.
    """
    before = gc.get_threshold()
    if op_count < MIN_OPS or not 0 < before[0] < THRESHOLD:
        yield
        return
    gc.set_threshold(THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
