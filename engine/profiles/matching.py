"""Matches the kernels of ONNX Runtime's profile to a model's nodes, one to one."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamplan.importers.source import GraphSource, Kernel, Node

_TOKEN = re.compile(r"_token_\d+")
_FUSION = re.compile(r"(.+?)(?:/\w+Fusion/?)+(?:_token_\d+)?")
_BLOCKED = re.compile(r"(.+?)(_bn|_mul)?_nchwc(?:_token_\d+)?")
_MAX_FUSED_NODES = 64
_FUSES_INTO_CONV = {"BatchNormalization", "Add", "Sum", "Mul", "Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid"}


@dataclass
class Matching:
    kernels: dict[int, Kernel] = field(default_factory=dict)
    """By position of the node."""
    strays: list[Kernel] = field(default_factory=list)
    """Kernels with no node."""
    clashes: list[tuple[Node, Kernel]] = field(default_factory=list)
    """Strays that have the name of a node of another type."""


def match(source: GraphSource, kernels: Sequence[Kernel]) -> Matching:
    nodes = source.nodes
    if source.saved_by_runtime and (in_order := _by_order(nodes, kernels)):
        return Matching(in_order)
    matching = Matching()
    _by_name(nodes, kernels, matching, numbered=not source.saved_by_runtime)
    _by_function(nodes, matching)
    _by_derived_name(nodes, matching)
    return matching


def _by_order(nodes: Sequence[Node], kernels: Sequence[Kernel]) -> dict[int, Kernel]:
    """Pair kernels and nodes by their order, in a model that the runtime saved.

    It saves a graph that it left alone as it was, and one that it changed in the order of its run. The second has lost
    the numbers that unnamed nodes are profiled under. Any change leaves a gap in those numbers.
    """
    running = [at for at, node in enumerate(nodes) if node.type != "Constant"]
    if len(running) != len(kernels):
        return {}
    by_number = sorted(kernels, key=lambda kernel: kernel.index or 0)
    for order in (by_number, kernels) if by_number[-1].index == len(kernels) - 1 else (kernels,):
        pairs = dict(zip(running, order, strict=True))
        if all(k.type == nodes[at].type and k.name == (nodes[at].name or _numbered(k)) for at, k in pairs.items()):
            return pairs
    return {}


def _numbered(node: Node | Kernel) -> str:
    return f"{node.type}_{node.index}"


def _by_name(nodes: Sequence[Node], kernels: Sequence[Kernel], matching: Matching, numbered: bool) -> None:
    named: dict[tuple[str, int | None], int] = {}
    for at, node in enumerate(nodes):
        if node.index is not None and (node.name or numbered):
            named[node.name or _numbered(node), node.index] = at
            if node.name:
                named.setdefault((node.name, None), at)
    for kernel in kernels:
        found = named.get((kernel.name, kernel.index), named.get((kernel.name, None)))
        if found is not None and found not in matching.kernels and _is_kind(kernel, nodes[found]):
            matching.kernels[found] = kernel
            continue
        matching.strays.append(kernel)
        if found is not None and not _is_kind(kernel, nodes[found]):
            matching.clashes.append((nodes[found], kernel))


def _is_kind(kernel: Kernel, node: Node) -> bool:
    """Whether the kernel's type fits the node's. An optimiser keeps the name when it turns Conv into FusedConv."""
    return kernel.type in (node.type, f"Fused{node.type}", f"NhwcFused{node.type}", f"QLinear{node.type}") or (
        node.type == "MatMul" and kernel.type in ("Gemm", "FusedGemm")
    )


def _by_function(nodes: Sequence[Node], matching: Matching) -> None:
    """Match the kernels of inlined functions.

    The runtime inlines level by level and call by call, and numbers the new nodes as it goes.
    """
    copies: dict[tuple[str, str], list[int]] = defaultdict(list)
    for at in sorted((at for at, node in enumerate(nodes) if node.function), key=lambda at: nodes[at].depth):
        node = nodes[at]
        copies[f"_inlfunc_{node.function}_{node.name}" if node.name else "", node.type].append(at)
    ran: dict[tuple[str, str], list[Kernel]] = defaultdict(list)
    for kernel in sorted(matching.strays, key=lambda kernel: kernel.index or 0):
        ran["" if kernel.name == _numbered(kernel) else _TOKEN.sub("", kernel.name), kernel.type].append(kernel)
    placed: set[Kernel] = set()
    for key, positions in copies.items():
        if len(positions) == len(ran[key]):
            matching.kernels.update(zip(positions, ran[key], strict=True))
            placed.update(ran[key])
    matching.strays = [kernel for kernel in matching.strays if kernel not in placed]


def _by_derived_name(nodes: Sequence[Node], matching: Matching) -> None:
    """Match fused kernels, called `NODE/SomeFusion/`, and those in a blocked layout, called `TENSOR_nchwc`."""
    named = {node.name: at for at, node in enumerate(nodes) if node.function is None}
    maker = {tensor: at for at, node in enumerate(nodes) for tensor in node.outputs}
    strays = []
    for kernel in matching.strays:
        found = None
        if fusion := _FUSION.fullmatch(kernel.name):
            found = named.get(fusion[1])
        elif blocked := _BLOCKED.fullmatch(kernel.name):
            found = maker.get(blocked[1])
            if found is not None and kernel.type == "Conv" and not blocked[2]:
                found = _head_of_chain(nodes, maker, found)
            if found is not None and not _may_be_blocked(kernel, nodes[found]):
                found = None
        if found is None or found in matching.kernels:
            strays.append(kernel)
        else:
            matching.kernels[found] = kernel
    matching.strays = strays


def _head_of_chain(nodes: Sequence[Node], maker: Mapping[str, int], at: int) -> int:
    """Walk back to the convolution that heads a fused chain. The kernel is named for the chain's last tensor."""
    for _ in range(_MAX_FUSED_NODES):
        feeds = [maker[name] for name in nodes[at].inputs if name in maker and not nodes[maker[name]].foldable]
        if nodes[at].type not in _FUSES_INTO_CONV or len(feeds) != 1:
            break
        at = feeds[0]
    return at


def _may_be_blocked(kernel: Kernel, node: Node) -> bool:
    """Whether the kernel can be the node in a blocked layout, where a normalisation or scaling is a Conv."""
    as_conv = kernel.type == "Conv" and node.type in ("FusedConv", "BatchNormalization", "Mul")
    return as_conv or kernel.type == node.type or (kernel.type, node.type) == ("Upsample", "Resize")
