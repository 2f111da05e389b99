"""The relaxation: modes, streams and free start times, with no events.

An edge between two streams costs at least one latency and one wait, whichever events order it, and running ops never
exceed a pool. So every plan is a solution at its simulated makespan. A solution is only a proposal until it is decoded.
"""

from streamplan.solvers.milp.streams import constraints, user_constraints
from streamplan.solvers.milp.streams.variables import StreamVariables
from streamplan.solvers.shared.order import Pair, edges_of


def add_relaxed_constraints(v: StreamVariables, break_symmetry: bool) -> None:
    shared = {(a, b): sorted(v.on_stream[a].keys() & v.on_stream[b].keys()) for a, b in v.given.unordered()}
    constraints.add_stream_use(v)
    constraints.add_makespan(v)
    constraints.add_load_bounds(v)
    add_precedences(v)
    constraints.add_disjunctions(v, (pair for pair, streams in shared.items() if streams or v.compete(*pair)))
    add_no_overlap_on_streams(v, shared)
    if v.problem.order == "fixed":
        add_graph_order(v)
    for pool in v.scarce_pools:
        constraints.add_resource_flow(v, pool, v.ends_before)
    user_constraints.add_user_constraints(v)
    if break_symmetry:
        constraints.break_stream_symmetry(v)


def add_precedences(v: StreamVariables) -> None:
    """Ops keep the given order and their launches, and an edge between two streams takes one latency and one wait."""
    for first, second in v.given.covers:
        constraints.add_sequence(v, first, second, 1)
    for op in range(len(v.problem.launches)):
        v.model.add(v.start[op] >= v.launched[op])
    if (lag := v.scale(v.problem.hand_over_ns)) or v.gap:
        for first, second in edges_of(v.problem):
            v.model.add(v.start[second] >= v.end[first] + lag * (1 - v.together(first, second)))


def add_no_overlap_on_streams(v: StreamVariables, shared_streams: dict[Pair, list[int]]) -> None:
    """Of two ops on one stream, one ends before the other starts. Under fixed order it is the lower."""
    for (a, b), streams in shared_streams.items():
        for stream in streams:
            backward = 0 if v.problem.order == "fixed" else v.ends_before[b, a]
            v.model.add(v.ends_before[a, b] + backward >= v.on_stream[a][stream] + v.on_stream[b][stream] - 1)


def add_graph_order(v: StreamVariables) -> None:
    """Under fixed order, two ops that the given order puts against the graph order cannot share a stream."""
    for op in v.ops:
        for lower in range(op):
            if v.given.has(op, lower):
                v.model.add(v.together(op, lower) <= 0)
