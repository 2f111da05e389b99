"""`search`: local search over op order, streams and core limits, on the compiled decoder."""

from streamplan.heuristics.streams.search.planner import plan

__all__ = ["plan"]
