"""The scenarios that one schedule must serve, and its mean makespan over them. This compiles nothing of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamplan.heuristics.kernels.arrays import Floats, Ints, tables_of
from streamplan.heuristics.kernels.queueing import simulate
from streamplan.heuristics.kernels.sharing import simulate_sharing
from streamplan.heuristics.streams.timing import queue_state_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

OPS_PER_WORK = 12_000
"""How many ops the compiled simulator times in one unit of a budget's work."""
CALL_OPS = 300
"""A call from Python costs about as much as that many."""


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Weighted buckets of one problem, each perhaps under noise. All number their ops, modes and pools alike."""

    problem: Problem
    """What the decoder plans for: the only bucket, or the buckets' mean durations with their largest demands."""
    buckets: Sequence[Problem]
    weights: Sequence[float]
    """They add up to 1."""
    noise: float

    @classmethod
    def noisy(cls, problem: Problem, noise: float) -> "Scenarios":
        return cls(problem, (problem,), (1.0,), noise)

    def factors(self, rng: np.random.Generator, samples: int) -> Floats:
        """Draw a log-normal factor of mean 1 for each [sample, op]. Without noise there is one sample.

        Each odd sample mirrors the one before it, which takes most of the error out of a mean.
        """
        if not self.noise:
            return np.ones((1, self.problem.size))
        sigma, normal = math.sqrt(math.log1p(self.noise**2)), rng.standard_normal((-(-samples // 2), self.problem.size))
        mirrored = np.stack((normal, -normal), axis=1).reshape(2 * len(normal), self.problem.size)[:samples]
        return np.exp(sigma * mirrored - sigma**2 / 2)

    def mean_ns(self, schedule: Schedule, factors: Floats) -> float:
        """The schedule's weighted mean makespan under these factors, with ops queueing where cores are short."""
        state, total = queue_state_of(self.problem, schedule), 0.0
        for bucket, weight in zip(self.buckets, self.weights, strict=True):
            tables = tables_of(bucket)
            rows, run = tables.mode_at[:-1] + state.mode, simulate_sharing if tables.shares else simulate
            drawn = tables._replace(duration=tables.duration.copy())
            for durations in scaled(tables.duration[rows], tables.gap, factors):
                drawn.duration[rows] = durations
                total += weight * run(drawn, state)
        return total / len(factors)

    def work_of(self, samples: int) -> float:
        """What `mean_ns` costs of a budget."""
        return (samples * len(self.buckets) * (self.problem.size + CALL_OPS) + 8 * self.problem.size) / OPS_PER_WORK


def scaled(duration: Ints, gap: int, factors: Floats) -> Ints:
    """The durations with their kernels' parts multiplied. The gap after a kernel is not noisy."""
    return np.where(duration > 0, gap + np.maximum(1, np.rint((duration - gap) * factors)), 0).astype(np.int64)
