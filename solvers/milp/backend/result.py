"""The answer of a MILP solver, whichever it is."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Values = Mapping[str, float]
"""The value of each variable, by its name."""


class MilpResult(NamedTuple):
    solutions: Sequence[Values] = ()
    """The best comes last."""
    bound: float = -math.inf
    """No solution has a lower objective, but for the solver's tolerances."""
    optimal: bool = False
    infeasible: bool = False
