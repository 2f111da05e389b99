"""Turns nodes and their shapes into ops, edges and weights."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from streamplan.importers.onnx_model.flatten import FlatNode
from streamplan.importers.onnx_model.protos import SAME_DATA, inner_weight_bytes, is_collective, size_bytes
from streamplan.importers.source import Kernel, Node, Tensor, checked_work
from streamplan.models.costs import Work
from streamplan.models.graph import Edge
from streamplan.models.op import Op


def ops_and_edges(
    flat_nodes: Sequence[FlatNode],
    nodes: Sequence[Node],
    works: Sequence[Work | None],
    tensors: Mapping[str, Tensor],
    constants: Collection[str],
    kernels: Mapping[int, Kernel] | None,
) -> tuple[list[Op], list[Edge]]:
    kept = _kept(nodes, constants, kernels)
    names = op_names(flat_nodes, nodes)
    maker = {tensor: at for at in kept for tensor in nodes[at].outputs}
    stored = _stored(nodes, constants)
    held = {
        at: dict.fromkeys(
            part
            for name in nodes[at].inputs
            if name in constants and name not in maker
            for part in stored.get(name, [name])
        )
        for at in kept
    }
    holders = Counter(name for weights in held.values() for name in weights)
    ops, edges = [], []
    for at in kept:
        sizes = {name: size_bytes(tensors.get(name)) for name in held[at]}
        tied = {name: size for name, size in sizes.items() if holders[name] > 1}
        work = Work("none") if kernels is not None and at not in kernels else works[at]
        ops.append(
            Op(
                names[at],
                kernels[at].duration_ns if kernels and at in kernels else 0,
                type=nodes[at].type,
                weight_bytes=sum(sizes.values()) - sum(tied.values()) + inner_weight_bytes(flat_nodes[at].proto),
                weights=tied,
                collective=is_collective(flat_nodes[at].proto),
                timing="estimated" if kernels is None else "measured",
                origin="node " + ".".join(map(str, flat_nodes[at].path)),
                work=work and checked_work(work, names[at]),
            )
        )
        edges += [
            Edge(names[maker[name]], names[at], size_bytes(tensors.get(name)), name)
            for name in nodes[at].inputs
            if name in maker
        ]
    return ops, edges


def _stored(nodes: Sequence[Node], constants: Collection[str]) -> dict[str, list[str]]:
    """For each constant that is a view of a weight, or is dequantised from one, name what is really stored."""
    stored: dict[str, list[str]] = {}
    for node in nodes:
        parts = node.inputs if node.type == "DequantizeLinear" else node.inputs[: node.type in SAME_DATA]
        if parts and node.outputs and node.outputs[0] in constants:
            stored[node.outputs[0]] = [*stored.get(parts[0], parts[:1]), *parts[1:3]][:3]
    return stored


def op_names(flat_nodes: Sequence[FlatNode], nodes: Sequence[Node]) -> dict[int, str]:
    """Name each node's op, by position. Foldable nodes take their names last, so that a profile renames no op."""
    order = sorted(range(len(flat_nodes)), key=lambda at: nodes[at].foldable)
    return dict(zip(order, _unique([flat_nodes[at].label for at in order]), strict=True))


def _kept(nodes: Sequence[Node], constants: Collection[str], kernels: Mapping[int, Kernel] | None) -> list[int]:
    """Choose the nodes that become ops: those that cannot be folded, or with a profile all that ran or link such."""
    if kernels is None:
        return [at for at, node in enumerate(nodes) if not node.foldable]
    kept: list[int] = []
    made: set[str] = set()
    for at, node in enumerate(nodes):
        if at in kernels or not made.isdisjoint(node.inputs) or any(name not in constants for name in node.outputs):
            kept.append(at)
            made.update(node.outputs)
    return kept


def _unique(labels: Sequence[str]) -> list[str]:
    """Make labels distinct. The second node of a name is `name#2`, or the next such name that no other node has."""
    taken = set(labels)
    used: Counter[str] = Counter()
    names = []
    for label in labels:
        used[label] += 1
        while used[label] > 1 and f"{label}#{used[label]}" in taken:
            used[label] += 1
        names.append(label if used[label] == 1 else f"{label}#{used[label]}")
    return names
