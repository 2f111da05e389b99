"""Splitting: the logical streams are a minimum path cover."""

from streamplan.heuristics.structure.path_cover import path_cover
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem


@per_problem
def logical_streams(problem: Problem) -> list[list[int]]:
    """Find a minimum path cover that tends to keep heavy paths whole."""
    heads, tails, weights = problem.heads_ns, problem.tails_ns, problem.least_ns
    after = [sorted(later, key=lambda op: -weights[op] - tails[op]) for later in problem.after]
    return path_cover(after, sorted(range(problem.size), key=lambda op: -heads[op] - weights[op] - tails[op]))
