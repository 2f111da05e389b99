"""Passes deadlines back along the edges, and tells whether a timed schedule keeps its problem's constraints."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.hardware import SLOWDOWN_SCALE


@per_problem
def latest_ends_ns(problem: Problem) -> Mapping[int, int]:
    """By when each op's kernel must have ended, for its own deadline and those of the ops that follow it."""
    latest = dict(problem.numbered.due_ns)
    for op in range(max(latest, default=0), 0, -1):
        if op in latest:
            start_ns = latest[op] - problem.kernel_ns(problem.least_ns[op])
            for other in problem.before[op]:
                own_ns = start_ns - problem.gap_ns * bool(problem.least_ns[other])
                latest[other] = min(own_ns, latest.get(other, own_ns))
    return latest


def kernel_ends_ns(problem: Problem, schedule: Schedule, start_ns: Sequence[int]) -> list[int]:
    modes = (row[mode] for row, mode in zip(problem.modes, schedule.mode, strict=True))
    return [start + problem.kernel_ns(mode.duration_ns) for start, mode in zip(start_ns, modes, strict=True)]


def keeps_constraints(problem: Problem, schedule: Schedule, start_ns: Sequence[int]) -> bool:
    """Say whether a schedule that orders every edge, and starts its ops at these times, keeps all constraints."""
    numbered, stream, end_ns = problem.numbered, schedule.stream, kernel_ends_ns(problem, schedule, start_ns)
    in_turn = (
        sorted((op for op in ops if end_ns[op] > start_ns[op]), key=start_ns.__getitem__) for ops in numbered.exclusive
    )
    successive = [pair for ops in in_turn for pair in pairwise(ops)]
    return (
        all(len({stream[op] for op in ops}) == 1 for ops in numbered.together)
        and all(len({stream[op] for op in ops}) == len(ops) for ops in numbered.apart)
        and all(end_ns[first] <= start_ns[second] for first, second in successive)
        and _orders(schedule, [*numbered.ordered, *(successive if problem.capacity == "strict" else ())])
        and not missed_deadlines(problem, schedule, start_ns)
    )


def missed_deadlines(problem: Problem, schedule: Schedule, start_ns: Sequence[int]) -> list[tuple[int, int]]:
    """List the ops that end too late, each with its end on the device's own clock less its real lateness."""
    end_ns, due_ns = kernel_ends_ns(problem, schedule, start_ns), problem.numbered.due_ns
    lateness = ((op, _slowed_ns(problem, start_ns, end_ns, end_ns[op]) - by_ns) for op, by_ns in due_ns.items())
    return [(op, end_ns[op] - late_ns) for op, late_ns in lateness if late_ns > 0]


def _orders(schedule: Schedule, pairs: Sequence[tuple[int, int]]) -> bool:
    bit = {first: 1 << at for at, (first, _) in enumerate(pairs)}
    waits: dict[int, list[int]] = {}
    for record, wait in schedule.events:
        waits.setdefault(wait, []).append(record)
    earlier: dict[int, int] = {}
    on_stream: dict[int, int] = {}
    for op in schedule.order if pairs else ():
        known = on_stream.get(schedule.stream[op], 0) | bit.get(op, 0)
        for record in waits.get(op, ()):
            known |= earlier[record]
        earlier[op] = on_stream[schedule.stream[op]] = known
    return all(earlier[second] & bit[first] for first, second in pairs)


def _slowed_ns(problem: Problem, start_ns: Sequence[int], end_ns: Sequence[int], time_ns: int) -> int:
    """Turn a time of the device's own clock into real time: add the slow-down of all that overlapped until then."""
    if not problem.hardware.scaled_slowdown:
        return time_ns
    starts, ends = np.sort(np.minimum(start_ns, time_ns)), np.sort(np.minimum(end_ns, time_ns))
    covered_ns = int(np.maximum(0, ends[:-1] - starts[1:]).sum())
    return time_ns + covered_ns * problem.hardware.scaled_slowdown // SLOWDOWN_SCALE
