"""IOS's dynamic programme over one part of a block. A set of units is a bit mask."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.dag import levels
from streamplan.heuristics.structure.problem import Problem

MAX_GROUP_UNITS = 3
TRANSITIONS_PER_WORK, TIMED_OPS_PER_WORK = 1000, 200

Units = Sequence[Sequence[int]]
"""Runs of ops that stay together, in a topological order."""

IosStage = list[list[int]]
"""Groups of ops, the longest first. Each group runs on a stream of its own."""


class Staging(NamedTuple):
    latency_ns: int
    stages: list[IosStage]


class StageProgram:
    def __init__(self, problem: Problem, units: Units) -> None:
        self.problem, self.units = problem, units
        unit_of = {op: at for at, unit in enumerate(units) for op in unit}
        before = [[unit_of[other] for other in problem.before[unit[0]] if other in unit_of] for unit in units]
        self.width = max(Counter(levels(before)).values())
        """A number of units that are known to be independent."""
        self._onward = [1 << at for at in range(len(units))]
        for at in reversed(range(len(units))):
            for other in before[at]:
                self._onward[other] |= self._onward[at]

    def solve(self, most_groups: int, most_transitions: int, budget: Budget) -> Staging | None:
        """The quickest stages, found by taking off one last stage after another. None if a limit comes first."""
        sizes = range(1, min(most_groups, self.width) + 1)
        if sum(math.comb(self.width, size) << (self.width - size) for size in sizes) > most_transitions:
            return None
        count = len(self.units)
        # For each size, the sets that are left: the time of the stages after them, and the groups of the next one.
        left: list[dict[int, tuple[int, tuple[int, ...]]]] = [{} for _ in range(count + 1)]
        left[count][(1 << count) - 1] = (0, ())
        latency: dict[int, int] = {}
        for states in left[:0:-1]:
            for state, (later_ns, _) in states.items():
                endings = self._endings(state, most_groups, most_transitions)
                most_transitions -= len(endings)
                budget.spend((len(endings) + count) / TRANSITIONS_PER_WORK)
                for taken, groups in endings:
                    if taken not in latency:
                        if most_transitions < 0 or budget.exhausted:
                            return None
                        stage = self._stage(groups)
                        latency[taken] = stage_latency_ns(self.problem, stage)
                        budget.spend(sum(map(len, stage)) / TIMED_OPS_PER_WORK)
                    rest, total_ns = state ^ taken, later_ns + latency[taken]
                    known = left[rest.bit_count()]
                    if rest not in known or total_ns < known[rest][0]:
                        known[rest] = total_ns, groups
                if most_transitions < 0 or budget.exhausted:
                    return None
        state, stages = 0, []
        while groups := left[state.bit_count()][state][1]:
            stages.append(self._stage(groups))
            state |= sum(groups)
        return Staging(left[0][0][0], stages)

    def _endings(self, state: int, most_groups: int, most: int) -> list[tuple[int, tuple[int, ...]]]:
        """Each last stage that the pruning allows: disjoint groups, each a unit with all that follows it."""
        endings: list[tuple[int, tuple[int, ...]]] = [(0, ())]
        for at, onward in enumerate(self._onward):
            if state >> at & 1 and (group := onward & state).bit_count() <= MAX_GROUP_UNITS:
                endings += [
                    (taken | group, (*groups, group))
                    for taken, groups in endings
                    if not taken & group and len(groups) < most_groups
                ]
                if len(endings) > most + 1:
                    break
        return endings[1:]

    def _stage(self, groups: Sequence[int]) -> IosStage:
        stage = []
        for group in groups:
            ops: list[int] = []
            while group:
                ops += self.units[(group & -group).bit_length() - 1]
                group &= group - 1
            stage.append(ops)
        modes = self.problem.modes
        return sorted(stage, key=lambda ops: -sum([modes[op][0].duration_ns for op in ops]))


def stage_latency_ns(problem: Problem, stage: IosStage) -> int:
    """Estimate a stage's time as a fork, groups that queue for cores, and a join. IOS measures it instead."""
    hardware, free = problem.hardware, list(problem.pool_sizes)
    ready = [(problem.hand_over_ns if stream else 0, stream, 0) for stream in range(len(stage))]
    running: list[tuple[int, int, int]] = []
    now_ns = end_ns = 0
    while ready or running:
        waiting, soonest_ns = [], math.inf
        for entry in sorted(ready):
            since_ns, stream, at = entry
            duration_ns, demand, _ = problem.modes[stage[stream][at]][0]
            if since_ns <= now_ns and all(map(int.__le__, demand, free)):
                free = list(map(int.__sub__, free, demand))
                running.append((now_ns + problem.kernel_ns(duration_ns), stream, at))
            else:
                waiting.append(entry)
                soonest_ns = min(soonest_ns, since_ns) if since_ns > now_ns else soonest_ns
        now_ns, ready = int(min(min(running)[0], soonest_ns) if running else soonest_ns), waiting
        for entry in [entry for entry in running if entry[0] == now_ns]:
            running.remove(entry)
            _, stream, at = entry
            duration_ns, demand, _ = problem.modes[stage[stream][at]][0]
            free, released_ns = list(map(int.__add__, free, demand)), now_ns + min(duration_ns, problem.gap_ns)
            if at + 1 < len(stage[stream]):
                ready.append((released_ns, stream, at + 1))
            else:
                end_ns = max(end_ns, released_ns + (hardware.event_latency_ns if stream else 0))
    return end_ns + hardware.event_wait_ns * (len(stage) - 1)
