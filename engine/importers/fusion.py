"""Marks the ops that one fused kernel covers. They stay in the graph, so that a plan still names every node."""

from collections.abc import Sequence
from dataclasses import replace

from streamplan.models.costs import Work
from streamplan.models.errors import InputError
from streamplan.models.graph import Edge, Graph


def with_fused_kernels(graph: Graph, kernels: Sequence[Sequence[str]]) -> Graph:
    """Give each kernel's work to the last of its ops, and put them all in one group.

    The others take no time, and nothing outside the kernel reads them before the last has run.
    """
    if not kernels:
        return graph
    rank, ops = {graph.ops[at].name: place for place, at in enumerate(graph.order)}, list(graph.ops)
    last_of = {name: max(names, key=rank.__getitem__) for names in kernels for name in names}
    inner: dict[str, dict[object, int]] = {last: {} for last in last_of.values()}
    extra = {(name, last) for name, last in last_of.items() if name != last}
    for edge in graph.edges:
        if (last := last_of.get(edge.source)) and last_of.get(edge.target) == last:
            inner[last][edge.source, edge.tensor] = edge.size_bytes
            extra.discard((edge.source, last))
    for edge in graph.edges:
        if (last := last_of.get(edge.source)) not in (None, edge.source, last_of.get(edge.target)):
            extra.add((str(last), edge.target))
    for names in kernels:
        members, last = [graph.ops[graph.index[name]] for name in names], last_of[names[0]]
        group = next((op.group for op in members if op.group is not None), f"kernel {last}")
        work = Work.total([op.work for op in members if op.work])
        moved = max(0, work.moved_bytes - 2 * sum(inner[last].values()))
        work = replace(work, moved_bytes=moved, float_bytes=work.float_bytes * moved // max(1, work.moved_bytes))
        for op in members:
            op = replace(
                op,
                group=group if op.group is None else op.group,
                work=op.work and (work if op.name == last else Work("none")),
            )
            ops[graph.index[op.name]] = op if op.name == last else replace(op, duration_ns=0, demand={}, modes=())
    extra -= {(edge.source, edge.target) for edge in graph.edges}
    try:
        return replace(graph, ops=tuple(ops), edges=(*graph.edges, *(Edge(*pair) for pair in sorted(extra))))
    except InputError:  # A path leaves a kernel and comes back, so its ops are not really one: keep the edges as given.
        return replace(graph, ops=tuple(ops))
