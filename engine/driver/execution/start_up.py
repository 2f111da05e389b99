"""Imports and compiles the planners while the clock stands still, since a time limit does not cover start-up."""

import pkgutil

from streamplan.driver.methods import MAPPERS, METHODS
from streamplan.heuristics.budget import Budget
from streamplan.models.request import Order, Request


def load_planners(method: str, order: Order) -> None:
    with Budget.paused():
        from streamplan.heuristics.streams.warm_up import warm_up, warm_up_decoder

        if (method, order) == ("greedy", "free"):
            warm_up_decoder()
        else:
            warm_up(order)
        if method in METHODS and isinstance(path := METHODS[method].planner, str):
            pkgutil.resolve_name(path)


def load_mappers(request: Request) -> None:
    with Budget.paused():
        from streamplan.heuristics.mapping.warm_up import warm_up

        warm_up(request.objective)
        if request.method in MAPPERS:
            MAPPERS[request.method].load()
