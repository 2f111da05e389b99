"""`single`: the graph order on one stream, as a runtime does unasked. Further labels still get their streams."""

from streamplan.heuristics.baselines.labels import with_labels
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Proposal, Schedule


def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
    return Proposal(with_data_events(problem, range(problem.size), with_labels(problem, [0] * problem.size)))
