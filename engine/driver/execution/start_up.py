"""Loads the planners while the clock stands still, since a time limit does not cover start-up."""

import importlib
import pkgutil

from streamplan.driver.methods import MAPPERS, METHODS
from streamplan.heuristics.budget import Budget
from streamplan.models.request import Request


def load_planners(method: str) -> None:
    """Import the planners. A kernel is compiled at its first call, so a solve waits only for those that it needs."""
    with Budget.paused():
        for module in ("bounds.energetic.piece_bounds", "streams.search", "streams.timing"):
            importlib.import_module(f"streamplan.heuristics.{module}")
        if method in METHODS and isinstance(path := METHODS[method].planner, str):
            pkgutil.resolve_name(path)


def load_mappers(request: Request) -> None:
    with Budget.paused():
        from streamplan.heuristics.mapping.warm_up import warm_up

        warm_up(request.objective)
        if request.method in MAPPERS:
            MAPPERS[request.method].load()
