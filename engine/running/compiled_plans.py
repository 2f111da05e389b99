"""Keeps the plans that the `torch.compile` back end has made, for the user to look at."""

from collections import deque
from dataclasses import dataclass, field

from streamplan.models.graph import Graph
from streamplan.models.plan import Plan

MAX_KEPT = 1000


@dataclass(frozen=True, slots=True)
class CompiledPlan:
    """One captured graph, and the plan by which it runs."""

    kind: str
    """`inference`, `forward` or `backward`."""
    device: str
    graph: Graph = field(repr=False)
    plan: Plan
    speedup: float
    """Over one stream, simulated from estimated durations."""
    reason: str | None
    """Why it keeps one stream, if it does."""


_MADE: deque[CompiledPlan] = deque(maxlen=MAX_KEPT)


def remember(compiled: CompiledPlan) -> None:
    _MADE.append(compiled)


def compiled_plans(*, clear: bool = False) -> list[CompiledPlan]:
    """List the last 1,000 plans of `torch.compile(..., backend="streamplan")`, oldest first. `clear` forgets them."""
    made = list(_MADE)
    if clear:
        _MADE.clear()
    return made
