"""What the simulator's two loops share: the times that they find, and the policy that may steer them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Times(NamedTuple):
    """When each task is ready, starts and ends, in ns."""

    ready: Sequence[int]
    start: Sequence[int]
    finish: Sequence[int]
    lost: int = 0
    """The time that ops lost by running on fewer cores than they demand."""


class Policy(Protocol):
    """A scheduler that decides at run time, which no plan can express."""

    @property
    def head_start_ns(self) -> Sequence[int]:
        """Each op's priority, as a time: it queues as if it had been ready this much earlier."""

    def duration_ns(self, op: int, finish_ns: Sequence[int]) -> int:
        """Decide an op's duration when it becomes ready; 0 skips it.

        It is called once for each op. `finish_ns` is still 0 for the tasks that have not begun.
        """
