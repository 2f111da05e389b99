"""GE's partition of a graph into clusters: connected nodes of one kind, merged as long as no cycle comes of it.

Source: hicann/ge, compiler/graph/partition/engine_partitioner.cc.
"""

from collections.abc import Hashable, Sequence
from functools import partial
from graphlib import TopologicalSorter

from streamplan.heuristics.structure.dag import Neighbours, find_root


def clusters_of(kinds: Sequence[Hashable], before: Neighbours) -> tuple[list[int], dict[int, set[int]]]:
    """Return each node's cluster, and each cluster's predecessors, in topological order. A member names a cluster."""
    merged_into = list(range(len(kinds)))
    parents: dict[int, set[int]] = {}
    children: dict[int, set[int]] = {}
    find = partial(find_root, merged_into)

    def has_second_path(source: int, target: int) -> bool:
        stack = list(children[source] - {target}) if len(parents[target]) > 1 else []
        seen = set(stack)
        while stack and target not in seen:
            stack += (new := children[stack.pop()] - seen)
            seen |= new
        return target in seen

    def merge(source: int, target: int) -> None:
        children[source].remove(target)
        parents[target].remove(source)
        gone, stays = sorted((target, source), key=lambda cluster: len(parents[cluster]) + len(children[cluster]))
        merged_into[gone] = stays
        for near, far in ((parents, children), (children, parents)):
            for other in near.pop(gone):
                far[other].remove(gone)
                far[other].add(stays)
                near[stays].add(other)

    for node, earlier in enumerate(before):
        parents[node], children[node] = {find(other) for other in earlier}, set()
        for parent in parents[node]:
            children[parent].add(node)
        for parent in sorted(parents[node], key=lambda cluster: (len(children[cluster]), cluster)):
            if kinds[parent] == kinds[node] and not has_second_path(parent, find(node)):
                merge(parent, find(node))
    order = TopologicalSorter(parents).static_order()
    return [find(node) for node in range(len(kinds))], {cluster: parents[cluster] for cluster in order}
