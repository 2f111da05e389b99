"""Finds any mapping that fits, or names the limits that together rule all of them out."""

from dataclasses import replace

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.errors import quote
from streamplan.models.hardware import Link
from streamplan.solvers.milp.backend.result import MilpResult
from streamplan.solvers.milp.backend.scale import RelaxingScale
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.milp.devices.formulation import Formulation
from streamplan.solvers.shared.claims import no_mapping_keeps_apart
from streamplan.solvers.shared.mapping_incumbent import MappingIncumbent

_FIXES = {
    "pins": "drop a pin",
    "groups": "split a group",
    "demands": "lower a demand",
    "the missing links": "add a link",
    "memory": "add memory",
}


def find_any_mapping(incumbent: MappingIncumbent, budget: Budget) -> MilpResult:
    """Solve the assignment alone, with a constant objective."""
    assignment = Assignment(incumbent.problem)
    assignment.model.minimise(assignment.model.real("no_objective", 0, 1))
    formulation = Formulation(assignment, RelaxingScale((), 0), assignment.start_values, assignment.read_mappings)
    return formulation.solve(incumbent, budget)


def unit_without_device(problem: MappingProblem) -> str | None:
    """Name a unit whose pins and demands leave it no device, if there is one."""
    for ops, allowed in zip(problem.units, problem.allowed, strict=True):
        if not allowed:
            op = problem.ops[ops[0]]
            what = f"op {quote(op.name)}" if len(ops) == 1 else f"group {quote(op.group)}"
            return f"no device suits the pins and the demands of {what}; loosen one of them"
    return None


def why_impossible(problem: MappingProblem, budget: Budget) -> str:
    """Name the limits that leave no mapping. Each is dropped in turn, and stays dropped if there is still none."""
    if problem.apart:
        return no_mapping_keeps_apart(len(problem.devices))
    needed = []
    for name in _FIXES:
        relaxed = _without(problem, name)
        if relaxed is None:
            continue
        if find_any_mapping(MappingIncumbent(relaxed), budget).infeasible:
            problem = relaxed
        else:
            needed.append(name)
    limits = " and ".join(filter(None, [", ".join(needed[:-1]), *needed[-1:]]))
    count = len(problem.devices)
    return f"no mapping onto {count} device{'s' * (count != 1)} satisfies {limits}; " + " or ".join(
        _FIXES[name] for name in needed
    )


def _without(problem: MappingProblem, limit: str) -> MappingProblem | None:
    """Return the problem without a limit, or None if it has no such limit."""
    ops, hardware = problem.ops, problem.hardware
    if limit == "pins" and any(op.device is not None for op in ops):
        return replace(problem, ops=[replace(op, device=None) for op in ops])
    if limit == "groups" and len(problem.units) < problem.size:
        return replace(problem, units=[[op] for op in range(problem.size)])
    if limit == "demands" and any(None in modes for modes in problem.modes):
        return replace(problem, ops=[replace(op, demand={}, modes=()) for op in ops])
    if limit == "the missing links" and any(list(links).count(None) > 1 for links in problem.links):
        return replace(problem, hardware=replace(hardware, link=Link(1), links={}))
    if limit == "memory" and any(room is not None for room in problem.memory_bytes):
        return replace(problem, ops=[replace(op, weight_bytes=0, state_bytes=0, weights={}) for op in ops])
    return None
