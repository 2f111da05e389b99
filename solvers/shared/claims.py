"""Keeps a solver from claiming what its model cannot prove."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal

Rest = ParamSpec("Rest")


def claims_only_if_exact(
    solve: Callable[Concatenate[Problem, Rest], Proposal],
) -> Callable[Concatenate[Problem, Rest], Proposal]:
    """Drop the bound and the proof of impossibility where the problem only approximates the execution rules."""

    @wraps(solve)
    def guarded(problem: Problem, /, *args: Rest.args, **kwargs: Rest.kwargs) -> Proposal:
        proposal = solve(problem, *args, **kwargs)
        return proposal if problem.is_exact else Proposal(proposal.schedule)

    return guarded
