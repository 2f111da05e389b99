"""The times that the simulator's two loops find."""

from collections.abc import Sequence
from typing import NamedTuple


class Times(NamedTuple):
    """When each task is ready, starts and ends, in ns."""

    ready: Sequence[int]
    start: Sequence[int]
    finish: Sequence[int]
    lost: int = 0
    """The time that ops lost by running on fewer cores than they demand."""
