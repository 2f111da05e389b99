"""Chooses which sets of the hardware's devices to try for a given number of them."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations

from streamplan.heuristics.mapping.problem import MappingProblem


def most_choices(problem: MappingProblem) -> int:
    """How many sets of devices to try for one count: three, and up to twenty for a small graph."""
    return max(3, 240 // max(12, problem.size))


def device_choices(problem: MappingProblem, count: int) -> tuple[list[tuple[int, ...]], bool]:
    """The most promising sets of that many devices, and whether every other set is like one of them."""
    ids, hardware = problem.device_ids, problem.hardware
    pinned = {op.device for op in problem.ops}
    speed = hardware.speed_of
    fixed = [device for device in ids if device in pinned]
    classes = [[ids[at] for at in kind] for kind in problem.symmetry_classes if ids[kind[0]] not in pinned]

    def room(device: int) -> float:
        return float("inf") if (size := hardware.memory_on(device)) is None else size

    def link_rank(chosen: Sequence[int]) -> tuple[float, int]:
        links = [link for ends in permutations(chosen, 2) if (link := hardware.link_between(*ends))]
        return -sum(link.bandwidth_gb_s or 0 for link in links), sum(link.fixed_ns for link in links)

    classes.sort(key=lambda kind: (-speed(kind[0]), -room(kind[0])))
    sets = [tuple(sorted(fixed + some)) for some in islice(_draws(classes, min(count, len(ids)) - len(fixed)), 500)]
    if len(sets) > 1:
        sets.sort(key=lambda chosen: (-sum(map(speed, chosen)), link_rank(chosen), chosen))
    most = most_choices(problem)
    if len(sets) <= most:
        return sets, True
    roomiest = max(sets, key=lambda chosen: sum(map(room, chosen)))
    return list(dict.fromkeys([*sets[: most - 1], roomiest])), False


def _draws(classes: Sequence[Sequence[int]], count: int) -> Iterator[list[int]]:
    """Every way to take `count` devices, where only how many come from each class matters."""
    pending = [(0, count, list[int]())]
    while pending:
        at, wanted, taken = pending.pop()
        if wanted == 0:
            yield taken
        elif 0 < wanted <= sum(map(len, classes[at:])):
            kind = classes[at]
            pending += [(at + 1, wanted - some, [*taken, *kind[:some]]) for some in range(min(wanted, len(kind)) + 1)]
