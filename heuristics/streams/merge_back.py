"""Removes the streams that a plan can do without at no cost in time."""

from collections import Counter

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams.solution import StreamSolution
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Schedule


def merge_back(problem: Problem, schedule: Schedule, makespan_ns: int, budget: Budget) -> Schedule:
    """Deal the ops of one stream out to the others, lightest first, for as long as the plan gets no slower."""
    while not budget.exhausted and schedule.stream_count > max(1, problem.label_count):
        load: Counter[int] = Counter()
        for op, stream in enumerate(schedule.stream):
            load[stream] += problem.least_ns[op]
        labelled = {stream for stream, label in zip(schedule.stream, problem.labels, strict=True) if label != NO_LABEL}
        solution = StreamSolution(problem, schedule.stream_count - 1, budget)
        for stream in sorted(load.keys() - labelled, key=load.__getitem__):
            solution.adopt(schedule, dissolve=stream)
            if solution.score[:2] <= (0, makespan_ns):
                schedule, makespan_ns = solution.schedule(), solution.score[1]
                break
            if budget.exhausted:
                break
        else:
            break
    return schedule
