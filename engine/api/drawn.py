"""`drawn`, which lets a stored plan draw itself in a notebook."""

from streamplan.api.check import require_runnable
from streamplan.loading.recall import as_plan, load_planned
from streamplan.loading.sources import FilePath
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.reporting.notebook import drawable


def drawn(graph: Graph | FilePath, plan: Plan | FilePath, hardware: Hardware | FilePath | None = None) -> Plan:
    """Return an equal plan that draws itself in a notebook, as one from `solve` does. Raises `InvalidPlanError`."""
    plan = as_plan(plan)
    graph, hardware = load_planned(plan.graph or graph, plan, hardware)
    require_runnable(graph, plan, hardware)
    return drawable(plan, graph, hardware)
