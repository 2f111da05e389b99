"""Finds any mapping that fits, or says which limits rule all of them out."""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import listing
from streamplan.models.op import resident_bytes
from streamplan.models.values import show_bytes
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.backend.solver import minimise
from streamplan.solvers.cpsat.devices.assignment import Assignment
from streamplan.solvers.shared.claims import no_mapping_keeps_apart


def any_mapping(problem: MappingProblem, budget: Budget) -> MappingProposal:
    for ops, allowed in zip(problem.units, problem.allowed, strict=True):
        if not allowed:
            names = listing([problem.ops[op].name for op in ops], most=5)
            return MappingProposal(impossible=f"no device meets the pins and demands of {names}; loosen one of them")
    device, infeasible = _solve(problem, budget, memory=True, links=True)
    if infeasible:
        return MappingProposal(impossible=_why_impossible(problem, budget))
    return MappingProposal(None if device is None else Mapping(range(problem.size), device))


def _solve(problem: MappingProblem, budget: Budget, memory: bool, links: bool) -> tuple[list[int] | None, bool]:
    """Return devices for the ops within these limits, and whether it is proved that there are none."""
    try:
        assignment = Assignment(problem, budget)
        if memory:
            assignment.add_memory_limits()
        if links:
            assignment.forbid_missing_links()
        assignment.break_device_symmetry()
    except TooLargeError:
        return None, False
    found: list[list[int]] = []
    result = minimise(assignment.model, budget, lambda solution: found.append(assignment.read(solution)))
    return (found[-1] if found else None), result.infeasible


def _why_impossible(problem: MappingProblem, budget: Budget) -> str:
    if problem.apart:
        return no_mapping_keeps_apart(len(problem.devices))
    if _solve(problem, budget, memory=False, links=True)[1]:
        return "pins, groups and demands put an edge between two devices that have no link; add one or drop a pin"
    weights = f"the {show_bytes(resident_bytes(problem.ops))} of weights and state"
    complete = all(problem.links[a][b] for a in problem.devices for b in problem.devices if a != b)
    if complete or _solve(problem, budget, memory=True, links=False)[1]:
        return (
            f"no split of {weights} that keeps pins, groups and demands fits the devices' memory; add memory or devices"
        )
    return f"no split of {weights} both fits the devices' memory and uses only links that exist; add memory or a link"
