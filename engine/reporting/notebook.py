"""Makes plans that draw themselves in a notebook."""

from collections.abc import Mapping
from dataclasses import replace

from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan, Scene
from streamplan.transforms.sharding.ranks import as_laid_out


def drawable(plan: Plan, graph: Graph, hardware: Hardware) -> Plan:
    """Return an equal plan that knows its graph and hardware, and so can draw itself."""
    return replace(plan, scene=Scene(plan.graph or as_laid_out(graph, hardware, plan), hardware, _svg))


def _svg(plans: Mapping[str, tuple[Plan, Scene]]) -> str:
    from streamplan.analysis.playback import Playback
    from streamplan.reporting.pictures import picture

    playbacks = {name: Playback(scene.graph, scene.hardware, plan) for name, (plan, scene) in plans.items()}
    return picture(playbacks, "svg").decode()
