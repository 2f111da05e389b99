"""`dp`: splits a graph into series and parallel parts, and deals streams out to them by dynamic programming."""

from streamplan.heuristics.streams.dp.planner import plan

__all__ = ["plan"]
