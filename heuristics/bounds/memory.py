"""A lower bound on the makespan of the plans on one device that fit its memory."""

from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.request import Request

MAX_SHARERS = 8


def memory_bound_of(graph: Graph, hardware: Hardware, request: Request, device: int) -> int:
    """The bound for a whole graph on one device. It is 0 if activations are ignored, or all fit at once."""
    memory_bytes = hardware.memory_on(device)
    if memory_bytes is None or request.ignore_activations:
        return 0
    room_bytes = memory_bytes - graph.resident_bytes
    if not 0 < room_bytes < graph.edge_bytes:
        return 0
    return memory_bound_ns(Activations(Problem.of(graph, hardware, request, device), graph), room_bytes)


def memory_bound_ns(activations: Activations, room_bytes: int) -> int:
    """Treat the memory as a pool that each payload holds at least while its source and its longest target run.

    All payloads together need their bytes times their lives. And of those above 1 / (n + 1) of the room, at most n live
    at once, between the earliest start of one and the latest end.
    """
    problem = activations.problem
    durations, heads_ns, tails_ns = problem.least_ns, problem.heads_ns, problem.tails_ns
    lives = []
    for source, size, targets in activations.payloads:
        target = max(targets, key=durations.__getitem__)
        reading_ns = problem.kernel_ns(durations[target])
        tail_ns = max(0, durations[target] - reading_ns + tails_ns[target] - problem.last_gap_ns)
        lives.append((size, durations[source] + reading_ns, heads_ns[source], tail_ns))
    bounds = [-(-sum(size * life_ns for size, life_ns, _, _ in lives) // max(1, room_bytes))]
    for sharers in range(1, MAX_SHARERS + 1):
        if large := [life for life in lives if life[0] * (sharers + 1) > room_bytes]:
            _, lives_ns, heads, tails = zip(*large, strict=True)
            bounds.append(min(heads) + -(-sum(lives_ns) // sharers) + min(tails))
    return max(bounds)
