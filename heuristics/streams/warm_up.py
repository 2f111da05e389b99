"""Compiles the kernels that most solves need, so that the processes of a batch do not each compile them."""

import functools

from streamplan.heuristics.bounds.energetic.piece_bounds import prove
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import search
from streamplan.heuristics.streams.timing import times_of
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import one_stream
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.request import Order, Request


@functools.cache
def warm_up(order: Order) -> None:
    graph = Graph((Op("a", 1), Op("b", 1), Op("c", 1)))
    problem = Problem.of(graph, Hardware(event_wait_ns=1), Request(order=order))
    search.plan(problem, 2, None, Budget(work=2))
    search.plan(problem, 2, one_stream(problem), Budget(work=2))
    prove(problem, 2, None, Budget(work=2))
    times_of(problem, one_stream(problem))
    if order == "fixed":
        warm_up("free")
