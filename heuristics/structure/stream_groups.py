"""Groups the ops that constraints tie to streams, and colours the groups with as few streams as it can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, permutations

from streamplan.heuristics.structure.constraints import joined
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, Problem

MAX_COLOURING_STEPS = 300_000
"""Groups looked at, over all counts of streams. Past it, the colouring takes no step back."""


@dataclass(frozen=True)
class StreamGroups:
    """Each group is on one stream. Every op that a constraint on streams names is in one."""

    members: Sequence[Sequence[int]]
    group_of: Mapping[int, int]
    labels: Sequence[int]
    """[group]: the label of one of its ops, or `NO_LABEL`."""
    apart: Sequence[Sequence[int]]
    """[group]: the groups that are on other streams."""
    at_least: int
    """The streams that the labels need, or the largest set of ops that are apart."""

    @property
    def fewest_streams(self) -> int:
        """No plan has fewer."""
        return self._colouring[0]

    @property
    def streams(self) -> Sequence[int]:
        """[group]: a stream, such that all constraints on streams hold unless they contradict each other."""
        return self._colouring[1]

    @cached_property
    def _colouring(self) -> tuple[int, list[int]]:
        search, fewest = _Colouring(self), self.at_least
        for part in joined([group, *others] for group, others in enumerate(self.apart) if others):
            free = [group for group in part if self.labels[group] == NO_LABEL]
            while not search.colour(free, fewest):
                if search.steps > MAX_COLOURING_STEPS:
                    search.first_fit(free)
                    break
                fewest += 1
        return fewest, [max(0, stream) for stream in search.stream]


@per_problem
def stream_groups(problem: Problem) -> StreamGroups:
    numbered = problem.numbered
    members = joined([*numbered.together, *([op] for op in chain.from_iterable(numbered.apart))])
    group_of = {op: group for group, ops in enumerate(members) for op in ops}
    apart: list[set[int]] = [set() for _ in members]
    for ops in numbered.apart:
        for one, other in permutations({group_of[op] for op in ops}, 2):
            apart[one].add(other)
    labels = [max(problem.labels[op] for op in ops) for ops in members]
    at_least = max([1, problem.label_count, *map(len, numbered.apart)])
    return StreamGroups(members, group_of, labels, list(map(sorted, apart)), at_least)


def fewest_streams(problem: Problem) -> int:
    """The streams that the labels and the constraints need."""
    return stream_groups(problem).fewest_streams if problem.constraints else max(1, problem.label_count)


class _Colouring:
    """Backtracking that takes the group with the fewest streams left first (Brélaz's DSATUR)."""

    def __init__(self, groups: StreamGroups) -> None:
        self.apart, self.stream, self.steps = groups.apart, list(groups.labels), 0
        self.labelled = max(groups.labels, default=NO_LABEL)

    def _barred(self, group: int) -> set[int]:
        return {self.stream[other] for other in self.apart[group]} - {NO_LABEL}

    def colour(self, groups: Sequence[int], count: int) -> bool:
        """Give the groups streams below `count`. On failure, or when the steps run out, they are left with none."""
        trail: list[tuple[int, list[int]]] = []
        while len(trail) < len(groups) and self.steps <= MAX_COLOURING_STEPS:
            self.steps += len(groups)
            left = (group for group in groups if self.stream[group] == NO_LABEL)
            group = max(left, key=lambda group: (len(self._barred(group)), len(self.apart[group])))
            highest = max([self.labelled, *(self.stream[done] for done, _ in trail)])  # Those above it are all alike.
            trail.append((group, sorted(set(range(min(count, highest + 2))) - self._barred(group), reverse=True)))
            while trail and not trail[-1][1]:
                self.stream[trail.pop()[0]] = NO_LABEL
            if not trail:
                return False
            self.stream[trail[-1][0]] = trail[-1][1].pop()
        for group, _ in trail if len(trail) < len(groups) else ():
            self.stream[group] = NO_LABEL
        return len(trail) == len(groups)

    def first_fit(self, groups: Sequence[int]) -> None:
        """Give each the lowest stream that is left, breadth first, which needs only two wherever two will do."""
        queue, waiting = list(groups[:1]), set(groups[1:])
        for at in range(len(groups)):
            if at == len(queue):
                queue.append(waiting.pop())
            barred = self._barred(queue[at])
            self.stream[queue[at]] = min(set(range(len(barred) + 1)) - barred)
            queue += (reached := [other for other in self.apart[queue[at]] if other in waiting])
            waiting.difference_update(reached)
