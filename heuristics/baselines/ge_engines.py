"""GE's streams by engine: what it does by default, and under `cv`, which gives some vector kernels their own engine.

Source: hicann/ge, compiler/graph/partition/engine_partitioner.cc and graph/build/stream/logical_stream_allocator.cc.
"""

from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum

from streamplan.heuristics.baselines.ge_clusters import clusters_of
from streamplan.heuristics.baselines.ge_units import bridged, place_instant_ops
from streamplan.heuristics.structure.dag import Neighbours
from streamplan.heuristics.structure.events import with_data_events
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Schedule
from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.models.topology import invert


class Engine(IntEnum):
    """GE's engines. A node that can join the streams of several takes the first."""

    AI_CORE = 0
    VECTOR = 1
    HCCL = 2
    AI_CPU = 3
    LOCAL = 4


_ATTACHED = (Engine.AI_CPU, Engine.LOCAL)
"""Their nodes run on a predecessor's stream where they can."""


def by_engine(problem: Problem, graph: Graph, cv: bool) -> Schedule:
    """Give each label and each engine a stream, as GE does. Cube and vector kernels share one unless `cv` is set."""
    kept, before = bridged(problem, with_labelled=True)
    after, ops = invert(before), [graph.ops[graph.index[problem.names[op]]] for op in kept]
    labels, engines = [problem.labels[op] for op in kept], [_engine_of(op) for op in ops]
    for node in _beside_cube(ops, before, after) if cv else ():
        engines[node] = Engine.VECTOR
    own = [problem.label_count + e if label == NO_LABEL else label for e, label in zip(engines, labels, strict=True)]
    if any(engine in _ATTACHED for engine in engines):
        own = _attached(own, engines, labels, before)
    for node, engine in enumerate(engines):
        around = {own[other] for other in (*before[node], *after[node])}
        if engine is Engine.LOCAL and labels[node] == NO_LABEL and after[node] and len(around) == 1:
            own[node] = around.pop()
    _move_back_lone_nodes(own, problem.label_count, before, after)
    stream = list(problem.labels)
    for op, chosen in zip(kept, own, strict=True):
        stream[op] = chosen
    place_instant_ops(problem, stream, min(own, default=0))
    return with_data_events(problem, range(problem.size), stream)


def _engine_of(op: Op) -> Engine:
    if not op.duration_ns:
        return Engine.LOCAL
    if "hccl" in op.demand or op.collective:
        return Engine.AI_CORE if "aic" in op.demand else Engine.HCCL
    return Engine.AI_CPU if "aicpu" in op.demand else Engine.AI_CORE


def _beside_cube(ops: Sequence[Op], before: Neighbours, after: Neighbours) -> list[int]:
    """Return the vector kernels that do not follow the last cube kernel before them, or do not lead to the next."""
    nodes = range(len(ops))
    cube = [op.duration_ns > 0 and (op.exclusive or "aic" in op.demand) for op in ops]
    vector = [n for n in nodes if "aiv" in ops[n].demand and not cube[n] and _engine_of(ops[n]) is Engine.AI_CORE]

    def linked_to_nearest_cube(order: range, neighbours: Neighbours) -> set[int]:
        linked_to: dict[int, int] = {}
        nearest = None
        for node in order:
            if cube[node]:
                linked_to[node] = nearest = node
            elif nearest is not None and any(linked_to.get(other) == nearest for other in neighbours[node]):
                linked_to[node] = nearest
        return set(linked_to)

    last_cube = max((node for node in nodes if cube[node]), default=-1)
    follows, leads = linked_to_nearest_cube(nodes, before), linked_to_nearest_cube(nodes[::-1], after)
    return [node for node in vector if node not in follows or (node < last_cube and node not in leads)]


def _attached(own: Sequence[int], engines: Sequence[Engine], labels: Sequence[int], before: Neighbours) -> list[int]:
    """Move each cluster of an attached engine to the stream of a predecessor that its own engine does not continue."""
    cluster_of, parents_of = clusters_of(list(zip(engines, labels, strict=True)), before)
    continued = Counter(
        parent for cluster, parents in parents_of.items() for parent in parents if engines[parent] is engines[cluster]
    )
    stream = list(own)
    for cluster, parents in parents_of.items():
        if engines[cluster] in _ATTACHED and labels[cluster] == NO_LABEL:
            open_to_it = [
                (engines[parent], parent)
                for parent in parents
                if engines[parent] is not Engine.HCCL
                and labels[parent] == NO_LABEL
                and continued[parent] == (engines[parent] is engines[cluster])
            ]
            if open_to_it:
                stream[cluster] = stream[min(open_to_it)[1]]
    return [stream[cluster] for cluster in cluster_of]


def _move_back_lone_nodes(stream: list[int], label_count: int, before: Neighbours, after: Neighbours) -> None:
    """Move a node with no neighbour on its stream to one that runs nothing between the node's input and its user."""
    members: defaultdict[int, list[int]] = defaultdict(list)
    for node, own in enumerate(stream):
        members[own].append(node)
    for node, own in enumerate(stream):
        last_input = {stream[other]: other for other in before[node]}
        first_user = {stream[other]: other for other in reversed(after[node])}
        if own < label_count or own in last_input or own in first_user:
            continue
        for other in sorted(last_input.keys() & first_user.keys()):
            line = members[other]
            if other >= label_count and line[bisect_right(line, last_input[other])] == first_user[other]:
                members[stream[node]].remove(node)
                insort(line, node)
                stream[node] = other
