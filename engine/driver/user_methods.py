"""Adapts the methods that users register from Python to the planner signature."""

from collections.abc import Callable, Iterable

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.structure.given import schedule_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Planner, Proposal, Schedule
from streamplan.models.errors import InvalidPlanError, MethodUnavailableError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan, Stream

UserPlanner = Callable[[Graph, Hardware, int], Plan | Iterable[Iterable[str]]]
"""(graph, hardware, cap on streams) to the op names of each stream in order, or to a whole plan."""


def as_planner(name: str, function: UserPlanner, graph: Graph) -> Planner:
    """Wrap a user's function. The events that its streams lack are added, for their data and for the capacity rule."""

    def plan(problem: Problem, cap: int, start: Schedule | None, budget: Budget) -> Proposal:
        from streamplan.heuristics.streams.event_placer import place_events

        answer = function(graph, problem.hardware, cap)
        try:
            schedule = schedule_of(problem, answer if isinstance(answer, Plan) else _as_plan(answer))
        except InvalidPlanError as error:
            raise MethodUnavailableError(f"the answer of {name} for {cap} streams cannot be used: {error}") from None
        if isinstance(answer, Plan) or problem.capacity == "queue":
            return Proposal(schedule)
        return place_events(problem, schedule, budget.portion(min(budget.left, 20)))

    return plan


def _as_plan(answer: object) -> Plan:
    streams = list(answer) if isinstance(answer, Iterable) else [None]
    if any(isinstance(ops, str) or not isinstance(ops, Iterable) for ops in streams):
        raise InvalidPlanError("it is neither a Plan nor a list of op names for each stream")
    return Plan(tuple(Stream(tuple(ops or ())) for ops in streams))
