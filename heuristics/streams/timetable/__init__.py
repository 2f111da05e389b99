"""The search for when events are free. Any timetable is then a plan, so streams and events can be left until last."""

from streamplan.heuristics.streams.timetable.evolution import evolve, is_free

__all__ = ["evolve", "is_free"]
