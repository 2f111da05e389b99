"""Limits how long a planner may go on: until a time, or for an amount of work."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

LARGE_OPS = 5000
"""On a larger graph, a few passes over it may take a good part of a time limit."""


class _Clock:
    """Counts the seconds that time limits are charged. It stands still while any thread does start-up work."""

    def __init__(self) -> None:
        self._lock, self._pauses = threading.Lock(), 0
        self._state: tuple[float, float | None] = 0.0, None
        """(the seconds of all past pauses, when the present one began)"""

    def now(self) -> float:
        skipped, stopped_at = self._state
        return (stopped_at or time.monotonic()) - skipped

    @property
    def is_stopped(self) -> bool:
        return self._pauses > 0

    @contextmanager
    def stopped(self) -> Iterator[None]:
        with self._lock:
            self._pauses += 1
            self._state = self._state[0], self._state[1] or time.monotonic()
        try:
            yield
        finally:
            with self._lock:
                self._pauses -= 1
                if not self._pauses:
                    self._state = time.monotonic() - self.now(), None


_CLOCK = _Clock()


@dataclass(eq=False)
class Budget:
    """A limit in `seconds` or in `work`. A unit of work is roughly a millisecond of one core, but is counted."""

    seconds: float | None = None
    work: float | None = None
    seed: int = 0
    workers: int = 1
    target_ns: int = 0
    """A makespan that is known to be unbeatable, so a planner that reaches it can stop."""
    parent: "Budget | None" = None
    faults: list[Warning] | None = None
    """On a solve's whole budget: the crashes and overruns under it, which are warned of when it ends."""
    _began: float = field(default_factory=_CLOCK.now, init=False)
    _spent: float = field(default=0.0, init=False)
    _cancelled: bool = field(default=False, init=False)

    @staticmethod
    def paused() -> AbstractContextManager[None]:
        """Stop the clock of every budget, for start-up work."""
        return _CLOCK.stopped()

    @staticmethod
    def now() -> float:
        """Read the clock that time limits are charged by, in seconds."""
        return _CLOCK.now()

    @property
    def is_paused(self) -> bool:
        return _CLOCK.is_stopped

    @property
    def is_timed(self) -> bool:
        return self.work is None

    @property
    def whole(self) -> "Budget":
        """The budget that this one is a portion of, at any depth."""
        return self.parent.whole if self.parent else self

    def spend(self, work: float) -> None:
        self._spent += work

    def cancel(self) -> None:
        """Make the planners that use this budget, or a portion of it, return what they have. Any thread may call it."""
        self._cancelled = True

    @property
    def cancelled(self) -> bool:
        return self._cancelled or (self.parent is not None and self.parent.cancelled)

    @property
    def used(self) -> float:
        """The share that is gone, from 0 to 1."""
        gone, total = self._spent, self.work
        if total is None:
            gone, total = _CLOCK.now() - self._began, self.seconds
        return min(1.0, gone / total) if total and not self.cancelled else 1.0

    @property
    def exhausted(self) -> bool:
        return self.used >= 1

    def is_late(self, op_count: int) -> bool:
        """Whether time is up on a graph so large that even a method with a fixed course must cut it short."""
        return op_count > LARGE_OPS and self.work is None and self.exhausted

    @property
    def left(self) -> float:
        """What remains, in units of work or in milliseconds."""
        return (1 - self.used) * ((self.seconds or 0) * 1000 if self.work is None else self.work)

    def refund(self, portion: "Budget") -> None:
        """Take back the work that a finished portion did not use."""
        self._spent -= max(0.0, (portion.work or 0) - portion._spent)

    def portion(
        self, amount: float, *, seed: int | None = None, workers: int | None = None, target_ns: int | None = None
    ) -> "Budget":
        """A budget of at most `amount` of what is `left`, which starts now. Work counts as spent here at once.

        It inherits the seed, the workers and the target, unless they are given.
        """
        amount = max(0.0, min(amount, self.left))
        seconds, work = (amount / 1000, None) if self.work is None else (None, amount)
        self.spend(amount)
        seed = self.seed if seed is None else seed
        target_ns = self.target_ns if target_ns is None else target_ns
        return Budget(seconds, work, seed, workers or self.workers, target_ns, parent=self)

    def part(self, share: float) -> "Budget":
        """A portion that is this share of what is left."""
        return self.portion(self.left * share)

    def lend(self, share: float, work: float, charged: float) -> "Budget":
        """A budget for a direct method that `auto` includes, and that usually ends long before its limit.

        Under a time limit it is that `share` of what is left. Under a work limit it is the `work` that the method
        would get alone, so that it gives the very same plans, and only the share `charged` counts as spent here.
        """
        if self.work is None:
            return self.part(share)
        self.spend(self.left * charged)
        return Budget(None, work, self.seed, self.workers, self.target_ns, parent=self)
