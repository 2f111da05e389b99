"""Counts the parameters and FLOPs of a generated graph, by which architectures are usually compared."""

from streamplan.catalog.zoo.builder import ELEMENT_BYTES
from streamplan.models.graph import Graph
from streamplan.models.op import resident_bytes


def parameters(graph: Graph) -> int:
    """Count the parameters, with tied ones counted once."""
    return (resident_bytes(graph.ops) - sum(op.state_bytes for op in graph.ops)) // ELEMENT_BYTES


def matrix_flops(graph: Graph) -> int:
    """Count the FLOPs of matrix products and convolutions. A multiply-add counts as two."""
    return sum(op.work.flops for op in graph.ops if op.work and op.work.kind == "matrix")
