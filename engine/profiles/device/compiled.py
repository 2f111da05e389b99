"""Turns a model's graph into the kernels that GE compiled it to, as a profile of the static graph lists them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from streamplan.importers.fusion import with_fused_kernels
from streamplan.models.costs import Work
from streamplan.models.errors import InputError, listing, warn
from streamplan.models.ge_stages import is_at_stream_pass
from streamplan.models.graph import Edge, Graph
from streamplan.models.hardware import Hardware
from streamplan.models.op import Op
from streamplan.models.topology import invert
from streamplan.models.values import show_us
from streamplan.profiles.device.generated import GENERATED, KernelEdges, clears_memory, conversion_type, gaps_of
from streamplan.profiles.device.join import MIN_MATCHED_SHARE, measured_on, measured_op
from streamplan.profiles.device.kernels import CompiledKernel, kernels_of, matched_share
from streamplan.profiles.device.tasks import ASCEND
from streamplan.profiles.device.typical import ProfileStep, TimedTask


@dataclass(frozen=True)
class _Profiles:
    """The first profile's kernels, by the names of their ops. The other profiles add runs under other core limits."""

    kernels: Mapping[str, CompiledKernel]
    runs: Mapping[str, Sequence[Sequence[TimedTask]]]
    hardware: Hardware


def compiled_graph(graph: Graph, steps: Mapping[str, ProfileStep], hardware: Hardware) -> Graph | None:
    """Return the graph with one op for each kernel, or None unless the profiles are of this graph, compiled by GE."""
    if any(step.source != ASCEND for step in steps.values()):
        return None
    found = [kernels_of(graph, step) for step in steps.values()]
    first, share = found[0], min(map(matched_share, found))
    timed = {node for kernel in first for node in kernel.nodes}
    is_model = graph.ge_stage is not None or any(op.work for op in graph.ops)
    shows_compiler = any(len(k.nodes) > 1 or (not k.nodes and conversion_type(k.kind.name)) for k in first)
    covers_all = all(timed.issuperset(kernel.nodes) for kernels in found for kernel in kernels)
    if share < MIN_MATCHED_SHARE or not covers_all or not (is_model or shows_compiler):
        return None
    where, keeps_nodes = next(iter(steps)), is_at_stream_pass(graph.ge_stage or "")
    try:
        if keeps_nodes:
            result = _on_nodes(graph, found, hardware)
        else:
            named = _named(graph, first)
            result = _merged(graph, _Profiles(named, _runs(named, found), hardware))
    except InputError:
        warn(f"{where}: its kernels ran against the graph's edges, so the ops stay the graph's nodes")
        return None
    _warn_of_strays(first, keeps_nodes, where)
    _warn_of_missing(graph, result, timed, where)
    return replace(result, hardware=hardware, measured_on=measured_on(steps, share))


def _named(graph: Graph, kernels: Sequence[CompiledKernel]) -> dict[str, CompiledKernel]:
    """Name each op after its kernel, unless that is all of one node."""
    uses, named = Counter(node for kernel in kernels for node in kernel.nodes), dict[str, CompiledKernel]()
    repeats = Counter[str]()
    for kernel in kernels:
        is_node = len(kernel.nodes) == 1 and uses[kernel.nodes[0]] == 1
        name = stem = kernel.nodes[0] if is_node else kernel.kind.name
        while name in named or (name in graph.index and name not in kernel.nodes):
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        named[name] = kernel
    return named


def _runs(
    named: Mapping[str, CompiledKernel], found: Sequence[Sequence[CompiledKernel]]
) -> dict[str, list[Sequence[TimedTask]]]:
    """Pair the profiles' kernels by their nodes, and generated ones by type and order, as their numbers change."""

    def key(kernel: CompiledKernel) -> tuple[str, ...]:
        return kernel.nodes or ("", kernel.kind.name.rstrip("0123456789_"))

    names, runs = defaultdict(list), defaultdict[str, list[Sequence[TimedTask]]](list)
    for name, kernel in named.items():
        names[key(kernel)].append(name)
    for kernels in found:
        alike = defaultdict(list)
        for kernel in kernels:
            alike[key(kernel)].append(kernel)
        for shared, own in alike.items():
            if len(own) == len(names[shared]):
                for name, kernel in zip(names[shared], own, strict=True):
                    runs[name].append(kernel.tasks)
    return runs


def _on_nodes(graph: Graph, found: Sequence[Sequence[CompiledKernel]], hardware: Hardware) -> Graph:
    """Time the nodes of a compiled dump. They are kernels already, and a stream pass needs just those."""
    runs = defaultdict[str, list[Sequence[TimedTask]]](list)
    for kernels in found:
        named = {str(at): kernel for at, kernel in enumerate(kernels)}
        tasks = defaultdict[str, list[TimedTask]](list)
        for kernel in kernels:
            if kernel.nodes:
                tasks[kernel.nodes[-1]] += kernel.tasks
        strays = {at for at, kernel in named.items() if not kernel.nodes}
        for gap in gaps_of({at: kernel.stream for at, kernel in named.items()}, strays.__contains__):
            host = named[gap.following or gap.previous or ""].nodes[-1]
            tasks[host] += [task for at in gap.kernels for task in named[at].tasks]
        for name, own in tasks.items():
            runs[name].append(own)
    fused = [k.nodes for k in found[0] if len(k.nodes) > 1 and graph.ops[graph.index[k.nodes[0]]].group is None]
    graph, unseen = with_fused_kernels(graph, fused), _unseen(graph, found[0])
    ops = [
        measured_op(op, runs[op.name], hardware)
        if op.name in runs
        else op
        if op.name in unseen
        else _without_kernel(op)
        for op in graph.ops
    ]
    collectives = dict.fromkeys(k.nodes[-1] for k in found[0] if k.nodes and k.kind.involves_ranks)
    order = [Edge(*pair) for pair in pairwise(collectives)]
    return replace(graph, ops=tuple(ops), edges=tuple(dict.fromkeys([*graph.edges, *order])))


def _merged(graph: Graph, profiles: _Profiles) -> Graph:
    names = list(profiles.kernels)
    for constraint in graph.constraints[:1]:
        fix = "convert the graph with this profile, and constrain the kernels there"
        raise InputError(f"the profile replaces the ops by its kernels, so it cannot keep {constraint}; {fix}")
    kernels_at = defaultdict[str, list[int]](list)
    for at, kernel in enumerate(profiles.kernels.values()):
        for node in kernel.nodes:
            kernels_at[node].append(at)
    kernels = list(profiles.kernels.values())
    unseen, latest = _unseen(graph, kernels), _absorb(graph, kernels_at, kernels)
    members = defaultdict[int, list[Op]](list)
    placed = []
    for op in (graph.ops[at] for at in graph.order):
        for kernel_at in kernels_at.get(op.name, ()):
            members[kernel_at].append(op)
        if op.name not in kernels_at:
            placed.append((latest[op.name] + 0.5, op if op.name in unseen else _without_kernel(op)))
    for at, name in enumerate(names):
        own = [op for op in members[at] if kernels_at[op.name][0] == at]
        placed.append((at, _kernel_op(name, members[at], own, profiles)))
    edges = [Edge(names[first], names[second]) for own in kernels_at.values() for first, second in pairwise(own)]
    for edge in graph.edges:
        source, target = _ends(edge, kernels_at, latest, names)
        if source != target:
            tensor = edge.tensor and (
                edge.tensor if len(kernels_at.get(edge.source, ())) < 2 else f"{edge.tensor}@{source}"
            )
            edges.append(Edge(source, target, edge.size_bytes, tensor))
    placed_edges = KernelEdges(edges, {name: kernel.kind for name, kernel in profiles.kernels.items()})
    streams = {name: kernel.stream for name, kernel in profiles.kernels.items()}
    placed_edges.place(gaps_of(streams, lambda name: not profiles.kernels[name].nodes))
    collectives = [name for name, kernel in profiles.kernels.items() if kernel.kind.involves_ranks]
    edges = list(dict.fromkeys([*placed_edges.edges, *(Edge(*pair) for pair in pairwise(collectives))]))
    return replace(graph, ops=tuple(op for _, op in sorted(placed, key=lambda pair: pair[0])), edges=tuple(edges))


def _absorb(graph: Graph, kernels_at: dict[str, list[int]], kernels: Sequence[CompiledKernel]) -> dict[str, int]:
    """Put the nodes that lie between two nodes of a kernel into it. Return the last kernel at or before each node."""
    before = graph.edge_predecessors()
    after, latest, earliest = invert(before), [-1] * len(before), [len(kernels)] * len(before)
    for at in graph.order:
        latest[at] = max(kernels_at.get(graph.ops[at].name) or [latest[other] for other in before[at]], default=-1)
    for at in reversed(graph.order):
        own = kernels_at.get(graph.ops[at].name) or [earliest[other] for other in after[at]]
        earliest[at] = min(own, default=len(kernels))
    for at, op in enumerate(graph.ops):
        if op.name not in kernels_at and latest[at] >= earliest[at] and len(kernels[earliest[at]].nodes) > 1:
            kernels_at[op.name] = [earliest[at]]
    return {op.name: latest[at] for at, op in enumerate(graph.ops)}


def _ends(
    edge: Edge, kernels_at: Mapping[str, list[int]], latest: Mapping[str, int], names: Sequence[str]
) -> tuple[str, str]:
    """Find the ops at an edge's ends. Of a node's several kernels, those count that ran in the edge's direction."""
    makers, readers = kernels_at.get(edge.source), kernels_at.get(edge.target)
    if not readers:
        return names[makers[-1]] if makers else edge.source, edge.target
    ready = makers[0] if makers else latest[edge.source]
    reader = next((at for at in readers if at >= ready), readers[-1])
    if not makers:
        return edge.source, names[reader]
    return names[max((at for at in makers if at <= reader), default=makers[0])], names[reader]


def _kernel_op(name: str, members: Sequence[Op], own: Sequence[Op], profiles: _Profiles) -> Op:
    """Make one op of a kernel's nodes. A node with several kernels is the first one's `own`."""
    kind, op = profiles.kernels[name].kind, max(members, key=lambda op: op.duration_ns, default=Op(name, 0))
    if [member.name for member in members] != [name] or not own:
        works = [member.work for member in members if member.work]
        heaviest = max(works, key=lambda work: work.moved_bytes, default=None)
        groups = (m.group for m in members if m.group is not None and not str(m.group).startswith("kernel "))
        op = replace(
            op,
            name=name,
            stream=next((member.stream for member in members if member.stream is not None), None),
            device=next((member.device for member in members if member.device is not None), None),
            group=next(groups, None),
            weight_bytes=sum(member.weight_bytes for member in own),
            state_bytes=sum(member.state_bytes for member in own),
            weights={weight: size for member in members for weight, size in member.weights.items()},
            exclusive=any(member.exclusive for member in members),
            collective=any(member.collective for member in members),
            modes=(),
            streamless=False,
            origin=op.origin if members else GENERATED,
            # What the nodes hand to each other stays on the chip.
            work=heaviest and replace(Work.total(works), moved_bytes=heaviest.moved_bytes),
            meta=(op.meta if isinstance(op.meta, dict) else {}) | {"nodes": [member.name for member in own]},
        )
    op = replace(op, type=op.type if op.collective and op.type else kind.type or op.type)
    return measured_op(op, profiles.runs[name], profiles.hardware)


def _without_kernel(op: Op) -> Op:
    return replace(
        op, duration_ns=0, demand={}, modes=(), exclusive=False, timing="measured", work=op.work and Work("none")
    )


def _unseen(graph: Graph, kernels: Sequence[CompiledKernel]) -> set[str]:
    """Find the nodes that have no kernel because the profile is incomplete, and so are not free.

    Those are collectives, and all before the first kernels or after the last if a matrix product is among them
    and no kernel at that end of the profile could be it.
    """
    before, timed = graph.edge_predecessors(), {node for kernel in kernels for node in kernel.nodes}
    informative = [kernel for kernel in kernels if kernel.nodes or not kernel.is_auxiliary]
    unseen = {op.name for op in graph.ops if op.collective and op.name not in timed}
    for order, neighbours, end in ((graph.order, before, 0), (graph.order[::-1], invert(before), -1)):
        outside: set[int] = set()
        for at in order:
            if graph.ops[at].name not in timed and outside.issuperset(neighbours[at]):
                outside.add(at)
        if informative[end].nodes and any(_is_matrix(graph.ops[at]) for at in outside):
            unseen.update(graph.ops[at].name for at in outside)
    return unseen


def _warn_of_strays(kernels: Sequence[CompiledKernel], keeps_nodes: bool, where: str) -> None:
    """Warn of kernels with no node. Conversions are expected, except with a compiled dump, which lists them."""
    strays = [k for k in kernels if not k.nodes and not (clears_memory(k.kind) if keeps_nodes else k.is_auxiliary)]
    if strays:
        names = listing([kernel.kind.name for kernel in sorted(strays, key=lambda k: -k.duration_ns)], most=3)
        fate = "count as part of the op beside them" if keeps_nodes else "stay between the kernels that ran around them"
        warn(f"{where}: kernels of {show_us(sum(k.duration_ns for k in strays))} fit no node, and {fate}: {names}")


def _warn_of_missing(graph: Graph, result: Graph, named: Collection[str], where: str) -> None:
    if kept := [op.name for op in result.ops if op.duration_ns and op.timing != "measured"]:
        warn(f"{where}: it seems incomplete, so {len(kept)} ops keep the durations they had: {listing(kept, most=3)}")
    timed = {op.name for op in result.ops if op.duration_ns}
    if lost := [op.name for op in graph.ops if _is_matrix(op) and op.name not in named and op.name not in timed]:
        warn(f"{where}: no kernel is named after {listing(lost, most=3)}, so their work counts as other kernels'")


def _is_matrix(op: Op) -> bool:
    return bool(op.duration_ns and op.work and op.work.kind == "matrix")
