"""Estimates the makespan of a mapping without the compiled kernels."""

from collections.abc import Iterable, Sequence

from streamplan.heuristics.mapping.loads import LoadRule


def makespan_ns(rule: LoadRule, place: Sequence[int], order: Iterable[int]) -> int:
    """Run the ops in `order` on their units' devices, and send each payload on its own as its source ends."""
    problem, links, durations = rule.problem, rule.problem.links, rule.problem.duration_ns
    device = [place[unit] for unit in problem.unit_of]
    ready, free = [0] * problem.size, [0] * len(links)
    link_free: dict[tuple[int, int], int] = {}
    for op in order:
        own = device[op]
        free[own] = finish = max(free[own], ready[op]) + durations[own][op]
        for _, size, targets in problem.outputs[op]:
            arrival = {own: finish}
            for target in targets:
                if (other := device[target]) not in arrival:
                    leaves = max(finish, link_free.get((own, other), 0))
                    arrival[other] = leaves + rule.transfer_ns(own, other, size)
                    if (link := links[own][other]) and link.exclusive:
                        link_free[own, other] = arrival[other]
                if arrival[other] > ready[target]:
                    ready[target] = arrival[other]
    return max(free)
