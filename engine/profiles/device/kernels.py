"""Finds the nodes that each kernel of a compiled graph stands for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from streamplan.models.graph import Graph
from streamplan.profiles.device.generated import KernelEdges, clears_memory, conversion_type, gaps_of
from streamplan.profiles.device.join import KernelMatch
from streamplan.profiles.device.names import NameIndex, unnumbered
from streamplan.profiles.device.tasks import TaskKind
from streamplan.profiles.device.typical import ProfileStep, TimedTask


@dataclass
class CompiledKernel:
    tasks: list[TimedTask]
    """Its runs within one step: several, if it is in a loop."""
    stream: str
    nodes: tuple[str, ...]
    """In the graph's order. A kernel that the compiler generated has none."""

    @property
    def kind(self) -> TaskKind:
        return self.tasks[0].kind

    @property
    def is_auxiliary(self) -> bool:
        """Whether it only converts a tensor or clears memory."""
        return bool(conversion_type(self.kind.name)) or clears_memory(self.kind)

    @property
    def duration_ns(self) -> int:
        return sum(duration_ns for _, duration_ns in self.tasks)


def kernels_of(graph: Graph, step: ProfileStep) -> list[CompiledKernel]:
    """List a step's kernels in the order of their starts."""
    names, rank = NameIndex(graph.index), {graph.ops[at].name: place for place, at in enumerate(graph.order)}
    named = _nodes_named(graph, names, {kind.name for kind, _ in step.kernels})
    known = [kind.name for kind, _ in step.kernels if named[kind.name]]
    is_one_step = len(set(known)) == len(known)  # Within one step, MemSet may come again and again.
    match = KernelMatch(graph, replace(step, delimited=step.delimited or is_one_step))
    found_for = [(task, own if task.kind.is_collective else named[task.kind.name]) for task, own in match.in_order]
    claimed = {node for _, nodes in found_for for node in nodes}
    neighbours, scopes = defaultdict(set), defaultdict(list)
    for edge in graph.edges:
        neighbours[edge.source].add(edge.target)
        neighbours[edge.target].add(edge.source)
    for op in graph.ops:
        if str(op.group).startswith("kernel "):
            scopes[op.group].append(op.name)
    kernels: dict[object, CompiledKernel] = {}
    for at, (task, found) in enumerate(found_for):
        name, nodes = task.kind.name, set(found)
        if name not in graph.index and not conversion_type(name):
            plain = names.unwrapped(name)
            parts = [part for part in names.parts_of(plain) if part not in claimed]
            nodes = nodes or {part for part in parts[:1] if plain.startswith(part)}
            if not nodes.issuperset(parts):
                nodes |= _connected(nodes, neighbours, claimed).intersection(parts)
        nodes.update([other for node in nodes for other in scopes.get(graph.ops[graph.index[node]].group, ())])
        own = tuple(sorted(nodes, key=rank.__getitem__))
        kernel = CompiledKernel([], step.streams.get(name, ""), own)
        kernels.setdefault((name, own) if own else at, kernel).tasks.append(task)
    _pair_renumbered(graph, list(kernels.values()))
    return list(kernels.values())


def _nodes_named(graph: Graph, names: NameIndex, kernels: set[str]) -> dict[str, list[str]]:
    """Find the nodes that each kernel's name surely gives."""
    alike = defaultdict(list)
    for name in graph.index.keys() - kernels:
        alike[unnumbered(name)].append(name)

    def nodes_of(kernel: str) -> list[str]:
        if kernel in graph.index or conversion_type(kernel):
            return [kernel] * (kernel in graph.index)
        same = alike[unnumbered(kernel)]
        return same if len(same) == 1 else names.ops_of(names.unwrapped(kernel))

    return {kernel: nodes_of(kernel) for kernel in kernels}


def _connected(nodes: set[str], neighbours: Mapping[str, set[str]], claimed: set[str]) -> set[str]:
    """Return what the nodes are joined to by way of nodes that no kernel has claimed."""
    found, waiting = set(nodes), list(nodes)
    while waiting:
        new = neighbours[waiting.pop()] - claimed - found
        found |= new
        waiting += new
    return found


def matched_share(kernels: Sequence[CompiledKernel]) -> float:
    """Return the share of time in kernels with nodes. Conversions say nothing of whose profile it is."""
    informative = [k for k in kernels if k.nodes or not k.is_auxiliary]
    total_ns = sum(kernel.duration_ns for kernel in informative)
    return sum(kernel.duration_ns for kernel in informative if kernel.nodes) / total_ns if total_ns else 0


def _pair_renumbered(graph: Graph, kernels: Sequence[CompiledKernel]) -> None:
    """Pair conversions by their place if the graph has them under other numbers, as another compilation gives."""
    spare = dict.fromkeys(graph.ops[at].name for at in graph.order if conversion_type(graph.ops[at].name))
    conversions = {str(at): kernel for at, kernel in enumerate(kernels) if conversion_type(kernel.kind.name)}
    if not spare:
        return
    others = {node: kernel.kind for kernel in kernels for node in kernel.nodes if node not in spare}
    edges = KernelEdges(graph.edges, others)
    around = {name: (edges.producers(name), edges.consumers(name)) for name in spare}
    position = {node: at for at, kernel in enumerate(kernels) for node in kernel.nodes}

    def may_run_at(name: str, at: str) -> bool:
        producers, consumers = ([position[node] for node in side] for side in around[name])
        return max(producers, default=-1) < int(at) < min(consumers, default=len(kernels))

    if all(kernel.kind.name in spare and may_run_at(kernel.kind.name, at) for at, kernel in conversions.items()):
        return
    streams = {str(at): kernel.stream for at, kernel in enumerate(kernels) if kernel.nodes or str(at) in conversions}
    for gap in gaps_of(streams, conversions.__contains__):
        previous, following = (kernels[int(at)].nodes if at else () for at in (gap.previous, gap.following))
        for at in gap.kernels:
            stem = conversion_type(conversions[at].kind.name)
            touches = {
                name: (not around[name][0].isdisjoint(previous)) + (not around[name][1].isdisjoint(following))
                for name in spare
                if conversion_type(name) == stem and may_run_at(name, at)
            }
            conversions[at].nodes = (max(touches, key=touches.__getitem__),) if touches else ()
            for name in conversions[at].nodes:
                del spare[name]
