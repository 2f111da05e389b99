"""`drawn`, which lets a stored plan draw itself in a notebook."""

from dataclasses import replace

from streamplan.api.check import check
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.errors import InvalidPlanError
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.reporting.notebook import stage


def drawn(graph: Graph | FilePath, plan: Plan | FilePath, hardware: Hardware | FilePath | None = None) -> Plan:
    """An equal plan that draws itself in a notebook, as one from `solve` does. Raises `InvalidPlanError`."""
    plan = replace(as_plan(plan))
    graph, hardware = load_planned(plan.graph or graph, plan, hardware)
    if not (verdict := check(graph, plan, hardware, capacity="queue", order="free")):
        raise InvalidPlanError(f"the plan is not valid: {verdict.reason}")
    return stage(plan, graph, hardware)
