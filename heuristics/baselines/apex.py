"""`apex`: the path with the most ops on the default stream, and every other op on the side streams in turn.

Source: NVIDIA/apex, apex/contrib/torchsched/inductor/scheduler.py, `schedule_multi_cuda_streams`.
"""

from collections.abc import Sequence
from itertools import cycle

from streamplan.heuristics.baselines.labels import open_streams
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.dag import levels
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    streams, critical = open_streams(problem, cap), _longest_path(problem)
    sides = cycle(streams[1:] or streams)
    stream: list[int] = []
    for op, (label, earlier) in enumerate(zip(problem.labels, problem.before, strict=True)):
        if label != NO_LABEL:
            stream.append(label)
        elif op in critical:
            stream.append(streams[0])
        elif len(earlier) == 1 and not problem.modes[op][0].duration_ns:  # like `getitem`, it launches nothing
            stream.append(stream[earlier[0]])
        else:
            stream.append(next(sides))
    return Proposal(with_data_events(problem, range(problem.size), stream))


@per_problem
def _longest_path(problem: Problem) -> set[int]:
    level, path = levels(problem.before), set()
    choices: Sequence[int] = range(problem.size)
    while (op := max(choices, key=level.__getitem__, default=None)) is not None:
        path.add(op)
        choices = problem.before[op]
    return path
