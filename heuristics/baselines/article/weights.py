"""The article's two views of a problem: by its structure alone before the first run, and weighted by a profile."""

from dataclasses import replace

from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import OpMode, Problem
from streamplan.models.hardware import Hardware

NOMINAL_OP_NS, NOMINAL_WAIT_NS = 20, 1
"""Only the ratio matters. An event costs a little, so that of two equal plans the one with fewer wins."""


@per_problem
def structure_only(problem: Problem) -> Problem:
    """The problem in which every op weighs the same and holds no cores."""
    hardware = Hardware(event_wait_ns=NOMINAL_WAIT_NS, max_events=problem.hardware.max_events)
    modes = [[OpMode(NOMINAL_OP_NS, (), None)]] * problem.size
    return replace(problem, modes=modes, pools=(), pool_sizes=(), hardware=hardware, capacity="queue", launches=())


@per_problem
def profile_weighted(problem: Problem) -> Problem:
    """The problem with its durations and demands, but no core limits, which the article does not know."""
    return replace(problem, modes=[modes[:1] for modes in problem.modes])
