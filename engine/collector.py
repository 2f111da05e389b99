"""Keeps Python's cycle collector from searching a large graph's millions of live objects again and again."""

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
