"""Loads the compiled kernels, or compiles them, before a clock starts."""

import functools

from streamplan.heuristics.bounds.energetic.piece_bounds import prove
from streamplan.heuristics.budget import Budget
from streamplan.heuristics.streams import search
from streamplan.heuristics.streams.greedy import greedy_solution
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
    for hardware in (Hardware(), Hardware(event_wait_ns=1, overlap_slowdown=0.1)):
        problem = Problem.of(graph, hardware, Request(order=order))
        search.plan(problem, 2, None, Budget(work=2))
        search.plan(problem, 2, one_stream(problem), Budget(work=2))
    prove(problem, 2, None, Budget(work=2))
    times_of(problem, one_stream(problem))
    shared = Hardware(resources={"sm": 1}, shared_pools=["sm"])
    problem = Problem.of(Graph((Op("a", 1, {"sm": 1}),)), shared, Request(capacity="queue"))
    search.plan(problem, 2, None, Budget(work=2))
    times_of(problem, one_stream(problem))
    if order == "fixed":
        warm_up("free")


@functools.cache
def warm_up_decoder() -> None:
    """Load only what `greedy` needs."""
    problem = Problem.of(Graph((Op("a", 1), Op("b", 1))), Hardware(overlap_slowdown=0.1), Request())
    greedy_solution(problem, 2, Budget(work=0)).adopt(one_stream(problem))
