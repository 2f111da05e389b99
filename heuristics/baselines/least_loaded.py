"""The baseline that balances compute alone: the largest unit first, onto the least loaded device that can take it.

It is the greedy mapping in the CANN community's article on GE's automatic subgraph partitioning, and Graham's longest
processing time rule. Here it also keeps groups, pins, memory and missing links, and knows each device's speed.
"""

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.mapping import Mapping, MappingProposal
from streamplan.heuristics.mapping.problem import MappingProblem


def map_devices(problem: MappingProblem, start: Mapping | None, budget: Budget) -> MappingProposal:
    if not all(problem.allowed):
        return MappingProposal()
    cost_ns = problem.work_ns
    load_ns, used_bytes = [0 for _ in problem.devices], [0 for _ in problem.devices]
    held: list[set[int]] = [set() for _ in problem.devices]
    device = [-1] * problem.size

    def takes(own: int, unit: int) -> bool:
        room, ops, links = problem.memory_bytes[own], problem.units[unit], problem.links
        return (
            (room is None or used_bytes[own] + problem.added_bytes(unit, held[own]) <= room)
            and all(device[at] in (-1, own) or links[device[at]][own] for op in ops for at in problem.before[op])
            and all(device[at] in (-1, own) or links[own][device[at]] for op in ops for at in problem.after[op])
        )

    def priority(unit: int) -> tuple[bool, int]:
        """Units with no choice come first, so that the others are balanced around them."""
        return len(problem.allowed[unit]) > 1, -min(cost_ns[own][unit] for own in problem.allowed[unit])

    budget.spend(problem.size / 100)
    for unit in sorted(range(len(problem.units)), key=priority):
        by_load = sorted((load_ns[own] + cost_ns[own][unit], own) for own in problem.allowed[unit])
        if (own := next((own for _, own in by_load if takes(own, unit)), None)) is None:
            return MappingProposal()
        load_ns[own] += cost_ns[own][unit]
        used_bytes[own] += problem.added_bytes(unit, held[own])
        held[own].update(problem.tied_of[unit])
        for op in problem.units[unit]:
            device[op] = own
    return MappingProposal(Mapping(range(problem.size), device))
