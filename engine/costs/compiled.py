"""Turns the work of a model's ops into that of the kernels that a compiler makes: in its precision, and fused."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from streamplan.costs.ops.tensors import FLOAT_BITS
from streamplan.models.costs import Roofline, Work
from streamplan.models.graph import Dependency, Graph
from streamplan.models.op import Op

MAX_FUSED_OPS = 16
_HEADS = frozenset({"matmul", "batched_matmul", "conv", "depthwise_conv", "elementwise", "activation", "cast"})
_FOLLOWERS = frozenset({"elementwise", "activation", "cast"})
_NOTHING = Work("none")


def is_priced(op: Op) -> bool:
    """Whether the roofline model gives the op its duration."""
    return op.timing == "estimated" and op.work is not None


def is_wide_float(dtype: str) -> bool:
    """Whether a choice of precision changes the type."""
    return FLOAT_BITS.get(dtype, 0) >= 16


def compiled_work(graph: Graph, rates: Roofline | None) -> list[Work | None]:
    """Return each op's work as it will run, or None for an op that is not priced.

    A fused kernel's work goes to its first op. The others read nothing else, so they follow it at no cost.
    """
    works = [op.work if is_priced(op) else None for op in graph.ops]
    if rates is None:
        return works
    if graph.compilation.fuses(rates):
        for members, saved_bytes in fused_kernels(graph):
            head, *rest = (work for at in members if (work := works[at]))
            works[members[0]] = _fused(head, rest, saved_bytes)
            for at in members[1:]:
                works[at] = _NOTHING
    return [work and _lowered(work, graph, rates) for work in works]


def _fused(head: Work, rest: Sequence[Work], saved_bytes: int) -> Work:
    total = Work.total([head, *rest])
    moved_bytes = max(head.moved_bytes, total.moved_bytes - saved_bytes) if saved_bytes else head.moved_bytes
    float_bytes = min(moved_bytes, head.float_bytes + moved_bytes - head.moved_bytes) if head.float_bytes else 0
    flops = head.flops if head.kind == "matrix" else total.flops  # An epilogue hides behind the product.
    return replace(head, flops=flops, moved_bytes=moved_bytes, float_bytes=float_bytes)


def _lowered(work: Work, graph: Graph, rates: Roofline) -> Work:
    """Change the work's floating-point type. What a model has quantised stays so."""
    if work.dtype is None or not is_wide_float(work.dtype):
        return work
    if (dtype := graph.compilation.dtype_for(work.dtype, rates)) == work.dtype or dtype not in FLOAT_BITS:
        return work
    if FLOAT_BITS[dtype] < 16 and work.kind != "matrix":
        dtype = "fp16"  # Only products run in eight bits.
    float_bytes = work.float_bytes * FLOAT_BITS[dtype] // FLOAT_BITS[work.dtype]
    moved_bytes = max(0, work.moved_bytes - work.float_bytes) + float_bytes
    return replace(work, dtype=dtype, moved_bytes=moved_bytes, float_bytes=float_bytes)


def fused_kernels(graph: Graph) -> Iterator[tuple[list[int], int]]:
    """Yield the ops of each fused kernel, and the bytes that then no longer pass through memory.

    A product, a convolution or an element-wise op takes in the element-wise ops and batch normalisations that read
    only its results, as long as the kernel has one result.
    """
    finder, taken = _KernelFinder(graph), set[int]()
    for head in graph.order:
        if head not in taken and _family(graph.ops[head]) in _HEADS and len(members := finder.grow(head)) > 1:
            taken.update(members)
            inner = [edge for member in members[:-1] for edge in finder.leaving[member]]
            written = {edge.payload: edge.size_bytes for edge in inner}
            yield members, sum(written.values()) + sum(edge.size_bytes for edge in inner)


class _KernelFinder:
    def __init__(self, graph: Graph) -> None:
        self.ops, self.rank = graph.ops, {op: place for place, op in enumerate(graph.order)}
        self.leaving, self.sources = defaultdict[int, list[Dependency]](list), defaultdict[int, set[int]](set)
        for edge in graph.dependencies:
            self.leaving[edge.source].append(edge)
            self.sources[edge.target].add(edge.source)
        self.constant: set[int] = set()
        """The ops whose results are there before any kernel runs."""
        for at in graph.order:
            if (work := graph.ops[at].work) and work.kind == "none" and self.sources[at] <= self.constant:
                self.constant.add(at)

    def grow(self, head: int) -> list[int]:
        """Return the longest run of ops from `head` of which only the last is read outside."""
        members, length, frontier = list[int](), 1, [(self.rank[head], head)]
        while frontier and len(members) < MAX_FUSED_OPS:
            members.append(heapq.heappop(frontier)[1])
            if all(edge.target in members for member in members[:-1] for edge in self.leaving[member]):
                length = len(members)
            for later in {edge.target for edge in self.leaving[members[-1]]}:
                outside = self.sources[later].difference(members)
                if outside <= self.constant and _follows(self.ops[later], self.ops[head]):
                    heapq.heappush(frontier, (self.rank[later], later))
        return members[:length]


def _family(op: Op) -> str | None:
    return op.work.family if op.work and is_priced(op) and op.work.kind != "none" and not op.collective else None


def _follows(op: Op, head: Op) -> bool:
    folds = _family(op) == "norm" and "batchnorm" in (op.type or "").lower().replace("_", "") and not op.backward
    return (folds or _family(op) in _FOLLOWERS) and (op.stream, op.device) == (head.stream, head.device)
