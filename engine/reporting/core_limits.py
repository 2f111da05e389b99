"""Tells which of a plan's core limits have a known duration, which an estimated one, and which no effect."""

from streamplan.costs.describe import BASES, estimate_basis
from streamplan.models.core_limits import selected_modes
from streamplan.models.errors import listing
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.plan import Plan

_OUTCOMES = {
    "known": "with a given or measured duration",
    "estimated_from_duration": f"estimated from {BASES['duration']}",
    "estimated_from_modes": f"estimated from {BASES['modes']}",
    "estimated": "estimated in the graph file",
    "within": "already within the limit",
    "ignored": "ignored by the kernel",
}


def limit_outcomes(graph: Graph, hardware: Hardware, plan: Plan) -> dict[str, list[str]]:
    """The ops that a valid plan limits, by what the limit does to them. Outcomes with no op are left out."""
    found: dict[str, list[str]] = {outcome: [] for outcome in _OUTCOMES}
    for name, mode in selected_modes(graph, hardware, plan).items():
        op = graph.ops[graph.index[name]]
        if mode is None:
            outcome = "ignored" if op.limit_rule == "ignore" and op.duration_ns else "within"
        elif mode.estimated:
            outcome = f"estimated_from_{basis}" if (basis := estimate_basis(op)) else "estimated"
        else:
            outcome = "known"
        found[outcome].append(name)
    return {outcome: names for outcome, names in found.items() if names}


def limit_lines(outcomes: dict[str, list[str]]) -> list[str]:
    """One line that counts each outcome and names the ops that ignore their limit; none if nothing is limited."""
    parts = [
        f"{len(names)} {_OUTCOMES[outcome]}" + (f" ({listing(names, most=4)})" if outcome == "ignored" else "")
        for outcome, names in outcomes.items()
    ]
    return [f"Core limits: {'; '.join(parts)}."] if parts else []
