"""Numbers interchangeable streams and devices in one way only, so that no model holds mirror images of a plan."""

from collections.abc import Iterable, Sequence

from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.structure.problem import NO_LABEL, Problem


def stream_choices(problem: Problem, cap: int) -> list[Sequence[int]]:
    """List the streams that each op may take.

    Labelled streams come first. The others are numbered by their lowest op, so op i can take only i + 1 of them.
    """
    return [
        range(min(cap, problem.size, problem.label_count + op + 1)) if label == NO_LABEL else [label]
        for op, label in enumerate(problem.labels)
    ]


def canonical_streams(problem: Problem, stream: Sequence[int]) -> list[int]:
    """Renumber the ops' streams as `stream_choices` does."""
    number = {stream[op]: label for op, label in enumerate(problem.labels) if label != NO_LABEL}
    return [number.setdefault(own, len(number)) for own in stream]


def canonical_devices(problem: MappingProblem, device: Sequence[int], ranked_units: Iterable[int]) -> list[int]:
    """Return each unit's device, with twin devices swapped so that `ranked_units` take them into use in turn."""
    place = [device[ops[0]] for ops in problem.units]
    first_use = list(dict.fromkeys([*(place[unit] for unit in ranked_units), *problem.devices]))
    number = {
        old: new
        for alike in problem.symmetry_classes
        for old, new in zip(sorted(alike, key=first_use.index), alike, strict=True)
    }
    return [number[own] for own in place]
