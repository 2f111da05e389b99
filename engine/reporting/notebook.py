"""Plans and comparisons that draw themselves in a notebook."""

from dataclasses import dataclass

from streamplan.driver.comparison import Comparison
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan
from streamplan.models.values import settle


@dataclass(frozen=True, slots=True)
class Scene:
    """What a plan was made for, and does not hold itself."""

    graph: Graph
    hardware: Hardware

    def __call__(self, plan: Plan) -> str:
        return _svg({self.graph.name: (self, plan)})


def stage(plan: Plan, graph: Graph, hardware: Hardware) -> Plan:
    """Let this very object draw itself."""
    settle(plan, _draw=Scene(plan.graph or graph, hardware))
    return plan


def comparison_svg(comparison: Comparison) -> str | None:
    """The rows whose plans can draw themselves, on one axis."""
    scenes = ((row.method, getattr(row.plan, "_draw", None), row.plan) for row in comparison.methods)
    staged = {method: (scene, plan) for method, scene, plan in scenes if scene and plan}
    return _svg(staged) if staged else None


def _svg(plans: dict[str, tuple[Scene, Plan]]) -> str:
    from streamplan.analysis.playback import Playback
    from streamplan.reporting.pictures import picture

    playbacks = {name: Playback(scene.graph, scene.hardware, plan) for name, (scene, plan) in plans.items()}
    return picture(playbacks, "svg").decode()


Comparison._repr_svg_ = comparison_svg  # type: ignore[attr-defined]  # Its own layer lies below all drawing.
