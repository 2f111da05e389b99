"""Keeps a solver from claiming what its model cannot prove."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal
from streamplan.models.values import counted

Rest = ParamSpec("Rest")
NO_EVENTS_KEEP_CONSTRAINTS = "on these streams, every choice of events breaks a constraint"


def breaks_constraints(cap: int) -> str:
    """The reason to give when a model with a user's constraints has no solution."""
    return f"every plan on at most {counted(cap, 'stream')} breaks a constraint"


def no_mapping_keeps_apart(devices: int) -> str:
    return f"no mapping onto {counted(devices, 'device')} keeps the constraints beside the pins, memory and links"


def claims_only_if_exact(
    solve: Callable[Concatenate[Problem, Rest], Proposal],
) -> Callable[Concatenate[Problem, Rest], Proposal]:
    """Drop the bound and the proof of impossibility where the problem only approximates the execution rules."""

    @wraps(solve)
    def guarded(problem: Problem, /, *args: Rest.args, **kwargs: Rest.kwargs) -> Proposal:
        proposal = solve(problem, *args, **kwargs)
        return proposal if problem.is_exact else Proposal(proposal.schedule)

    return guarded
