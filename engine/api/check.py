"""`check`, which validates and simulates a plan. It loads no planner, so it starts quickly."""

import warnings

from streamplan.costs.modes import was_solved_for
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.checker import Verdict, check_plan
from streamplan.models.errors import InvalidPlanError, StreamplanWarning, quote
from streamplan.models.fit import require_fit
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.request import Capacity, Objective, Order, Request


def check(
    graph: Graph | FilePath,
    plan: Plan | FilePath,
    hardware: Hardware | FilePath | None = None,
    *,
    capacity: Capacity | None = None,
    order: Order | None = None,
    objective: Objective | None = None,
) -> Verdict:
    """Check a plan and simulate it. What is left out is taken from the plan's own record of how it was solved.

    A plan with no such record has promised nothing: its ops may queue, and its order is free.
    """
    plan = as_plan(plan)
    graph, hardware = load_planned(graph, plan, hardware)
    require_fit(graph, hardware)
    warn_if_for_another_graph(graph, plan)
    promised = plan.request or Request(capacity="queue")
    asked = Request(capacity=capacity or promised.capacity, objective=objective or promised.objective)
    order = Request(order=order or promised.order).order
    return check_plan(
        graph, hardware, plan, capacity=asked.capacity, order=order, objective=asked.objective, with_usage=True
    )


def warn_if_for_another_graph(graph: Graph, plan: Plan) -> None:
    if not was_solved_for(plan, graph):
        message = (
            f"the plan was solved for another graph than {quote(graph.name)}, or for other durations; "
            "if it is the same model, give the --profile and --dim that it was solved with"
        )
        if plan.request and plan.request.may_derive:
            message += ", or the graph file that solve wrote beside it"
        warnings.warn(message, StreamplanWarning, stacklevel=3)


def require_runnable(graph: Graph, plan: Plan, hardware: Hardware) -> Verdict:
    """Simulate a plan, or raise `InvalidPlanError`. A plan that only breaks its recorded capacity or order passes."""
    if not (verdict := check(graph, plan, hardware, capacity="queue", order="free")):
        raise InvalidPlanError(f"the plan is not valid: {verdict.reason}")
    return verdict
