"""Converts nanoseconds to the small floating-point numbers that a MILP solver can handle, and back."""

import math
from collections.abc import Iterable

MAX_UNITS = 20_000
"""No time in a model is larger, so a binary that is off by the tolerance of 1e-6 moves a big-M row very little."""

MARGIN = 1e-6
"""The share of the horizon that a solver's bound may be wrong by."""


def integer_bound(bound: float) -> int:
    """Round a solver's bound on an objective that is a small whole number of 0 or more."""
    return math.ceil(bound - 0.05) if 0 < bound < math.inf else 0


class Scale:
    """Called with a time in ns, it returns that time in the model's units."""

    def __init__(self, times_ns: Iterable[int], horizon_ns: int) -> None:
        """Every objective value of interest is a sum of `times_ns`, and at most `horizon_ns`."""
        times = {time for time in times_ns if time}
        self.grain_ns = math.gcd(*times) or 1
        self.is_integral = horizon_ns <= MAX_UNITS * self.grain_ns
        """Whether a unit is `grain_ns`, the times' common divisor. Otherwise it is larger, and times are fractions."""
        self.unit_ns = self.grain_ns if self.is_integral else horizon_ns / MAX_UNITS
        self.margin_ns = 0.05 * self.grain_ns if self.is_integral else MARGIN * horizon_ns
        self.proves_bounds = min(times, default=math.inf) > self.margin_ns
        """Whether every time is longer than the solver's tolerances."""

    def __call__(self, time_ns: float) -> float:
        return time_ns / self.unit_ns

    def limit(self, time_ns: int) -> float:
        """Return an upper limit that admits this time despite the tolerances."""
        return self(time_ns if self.is_integral else time_ns + self.margin_ns)

    def bound_ns(self, bound: float) -> int:
        """Return the bound in ns that a solver's bound proves, or 0."""
        if not self.proves_bounds or not 0 < bound < math.inf:
            return 0
        return max(0, math.ceil((bound * self.unit_ns - self.margin_ns) / self.grain_ns)) * self.grain_ns


class RelaxingScale(Scale):
    """Counts a time below the solver's tolerances as 0, and clips one far beyond the horizon.

    Both only relax a mapping model, so its bound is valid whatever the times are.
    """

    def __init__(self, times_ns: Iterable[int], horizon_ns: int) -> None:
        super().__init__(times_ns, horizon_ns)
        self.proves_bounds, self.max_ns = True, 2 * horizon_ns + self.grain_ns

    def __call__(self, time_ns: float) -> float:
        return min(time_ns, self.max_ns) / self.unit_ns if time_ns > self.margin_ns else 0.0
