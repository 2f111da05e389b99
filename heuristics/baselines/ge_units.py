"""Covers a graph with paths as GE does before it merges them. GE calls them units, and sets some ops aside.

Source: hicann/ge, compiler/graph/build/dag/dag_stream_allocator.cc and dag_stream_divide.h.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from streamplan.heuristics.structure.dag import levels
from streamplan.heuristics.structure.path_cover import path_cover
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.models.topology import invert

MAX_BRIDGED = 64
"""An op that is set aside passes on only its latest inputs, or its bridges would number fan-in times fan-out."""


@dataclass(frozen=True, slots=True)
class Unit:
    number: int
    ops: Sequence[int]
    levels: Sequence[int]
    """Of each op; they rise along the path."""
    solo: Sequence[bool]
    """Whether each op is alone on its level."""
    links: Counter[int]
    """The edges shared with each other unit."""


@per_problem
def units_of(problem: Problem) -> list[Unit]:
    kept, before = bridged(problem, with_labelled=False)
    # GE tries a node's successors in the order in which they were linked to it, which a graph does not record.
    level, paths = levels(before), path_cover([later[::-1] for later in invert(before)])
    width = Counter(level)
    unit_of = {node: number for number, path in enumerate(paths) for node in path}
    links: list[Counter[int]] = [Counter() for _ in paths]
    for node, earlier in enumerate(before):
        for other in earlier:
            if unit_of[other] != unit_of[node]:
                links[unit_of[node]][unit_of[other]] += 1
                links[unit_of[other]][unit_of[node]] += 1
    return [
        Unit(
            number,
            [kept[node] for node in path],
            [level[node] for node in path],
            [width[level[node]] == 1 for node in path],
            links[number],
        )
        for number, path in enumerate(paths)
    ]


def bridged(problem: Problem, with_labelled: bool) -> tuple[list[int], list[list[int]]]:
    """Return the ops that are nodes with a stream in GE, and their predecessors among each other, across the rest."""
    kept: list[int] = []
    before: list[list[int]] = []
    stands_for: list[list[int]] = []
    for op, earlier in enumerate(problem.before):
        inputs = sorted({node for other in earlier for node in stands_for[other]})
        is_node = problem.modes[op][0].duration_ns or problem.names[op] in problem.taskless
        if is_node and (with_labelled or problem.labels[op] == NO_LABEL):
            stands_for.append([len(kept)])
            kept.append(op)
            before.append(inputs)
        else:
            stands_for.append(inputs[-MAX_BRIDGED:])
    return kept, before


def place_instant_ops(problem: Problem, stream: list[int], otherwise: int) -> None:
    """Give each op that GE leaves without a stream its latest input's, or else its first user's. A plan needs one."""
    for op, earlier in enumerate(problem.before):
        if stream[op] == NO_LABEL:
            stream[op] = next((stream[other] for other in earlier[::-1] if stream[other] != NO_LABEL), NO_LABEL)
    for op in reversed(range(problem.size)):
        if stream[op] == NO_LABEL:
            stream[op] = stream[problem.after[op][0]] if problem.after[op] else otherwise
