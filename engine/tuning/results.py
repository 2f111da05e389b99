"""The classes that `tune` returns, and the test of whether one timing beats another."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from streamplan.models.graph import Graph
from streamplan.models.plan import Plan

if TYPE_CHECKING:
    from streamplan.running.timing import Timing


@dataclass(frozen=True, slots=True)
class Trial:
    """A plan or a baseline, with its times in the last round that ran it."""

    name: str
    plan: Plan | None = field(default=None, repr=False)
    """None for a runtime's own baseline."""
    is_baseline: bool = False
    predicted_ns: int | None = None
    """Simulated before the plan first ran, with the costs known then."""
    corrected_ns: int | None = None
    """Simulated with the final costs, which were fitted to these very runs."""
    timing: "Timing | None" = None
    failure: str | None = None
    """Why it has no timing."""
    round: int = 1
    """The round that first ran it."""
    predicted_speedup: float | None = None
    """The simulated speed-up over the first trial. It still holds if the whole machine slows down."""

    @property
    def error(self) -> float | None:
        """The relative error of the prediction: predicted / measured - 1."""
        if self.predicted_ns is None or self.timing is None or not self.timing.median_ns:
            return None
        return self.predicted_ns / self.timing.median_ns - 1


@dataclass(frozen=True, slots=True)
class Tuning:
    """The result of `tune`."""

    trials: tuple[Trial, ...]
    winner: Trial
    """The fastest measured. A plan must beat the best baseline by more than the noise."""
    baseline: Trial
    """The fastest of the baselines."""
    graph: Graph
    """The graph with the corrected durations; its `hardware` has the corrected costs."""
    plan: Plan
    """The winner's plan, or the one-stream plan if a runtime's baseline won, with a result for the corrected costs."""
    measured_by: str
    interrupted: bool = False

    @property
    def speedup(self) -> float:
        """How many times as fast as the best baseline the winner was measured to be."""
        assert self.winner.timing is not None and self.baseline.timing is not None
        return self.baseline.timing.median_ns / self.winner.timing.median_ns


def is_clearly_faster(first: "Timing", second: "Timing") -> bool:
    """Whether the 95% intervals of the two medians lie apart. With few samples those are their whole ranges."""
    return _interval(first)[1] < _interval(second)[0]


def _interval(timing: "Timing") -> tuple[int, int]:
    samples = sorted(timing.samples_ns)
    outside = max(0, math.floor(len(samples) / 2 - 0.98 * math.sqrt(len(samples))) - 1)
    return samples[outside], samples[-1 - outside]
