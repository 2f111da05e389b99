"""Builds kernel-level graphs in half precision, one kernel at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from streamplan.costs.ops import products, vectors
from streamplan.costs.ops.tensors import Tensor
from streamplan.models.costs import Work
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op

ELEMENT_BYTES = 2
MAX_OPS = 1_000_000
Shape = tuple[int, ...]


def half(*shape: int) -> Tensor:
    return Tensor(shape, "fp16")


class Activation(NamedTuple):
    shape: Shape
    source: str | None = None
    """The op that makes it. An input of the graph has none."""
    name: str | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def tensor(self) -> Tensor:
        return half(*self.shape)

    def view(self, *shape: int) -> "Activation":
        """Return the same data in another shape, which costs no kernel."""
        assert math.prod(shape) == self.size
        return self._replace(shape=shape)


class Builder:
    """A graph being built. Each method adds a kernel and returns its output. Sizes are in elements, not bytes."""

    def __init__(self) -> None:
        self._ops: list[Op] = []
        self._edges: list[Edge] = []
        self._prefix = ""

    def graph(self, name: str, meta: object) -> Graph:
        """Return the graph. Its ops have their work, and no durations yet."""
        return Graph(tuple(self._ops), tuple(self._edges), name, meta=meta)

    @contextmanager
    def scope(self, name: str) -> Iterator[None]:
        outer = self._prefix
        self._prefix = f"{outer}{name}/"
        yield
        self._prefix = outer

    def add(
        self,
        name: str,
        op_type: str,
        inputs: Sequence[Activation],
        shape: Shape,
        work: Work | None = None,
        *,
        parameters: int = 0,
        tied: str | None = None,
        state: int = 0,
    ) -> Activation:
        """Add a kernel, whose work by default follows from its type. `tied` names parameters that ops share."""
        name = self._prefix + name
        work = work or vectors.named(op_type, [*(x.tensor for x in inputs), half(parameters)], [half(*shape)])
        self._ops.append(
            Op(
                name,
                0,
                type=op_type,
                weight_bytes=0 if tied else parameters * ELEMENT_BYTES,
                weights={tied: parameters * ELEMENT_BYTES} if tied else {},
                state_bytes=state * ELEMENT_BYTES,
                timing="estimated",
                work=work if all(shape) else Work("none"),
            )
        )
        for tensor in {tensor.name: tensor for tensor in inputs}.values():
            if tensor.source is not None:
                self._edges.append(Edge(tensor.source, name, tensor.size * ELEMENT_BYTES, tensor.name))
        return Activation(shape, name, f"{name}:0")

    def linear(self, name: str, x: Activation, width: int, *, bias: bool = True, tied: str | None = None) -> Activation:
        shape, parameters = (*x.shape[:-1], width), (x.shape[-1] + bias) * width
        work = products.matmul(x.tensor, half(x.shape[-1], width), [half(bias * width)])
        return self.add(name, "MatMul", [x], shape, work, parameters=parameters, tied=tied)

    def matmul(self, name: str, left: Activation, right: Activation, width: int) -> Activation:
        """Add a product of two activations, over the last axis of `left`."""
        shape = (*left.shape[:-1], width)
        inner = left.shape[-1]
        batch = right.size // (inner * width)
        dims = batch, left.size // (batch * inner), width, inner
        work = products.product(dims, left.tensor, right.tensor, [half(*shape)])
        return self.add(name, "MatMul", [left, right], shape, work)

    def each(self, name: str, op_type: str, *inputs: Activation, parameters: int = 0) -> Activation:
        """Add an op whose result has the shape of its first input."""
        return self.add(name, op_type, inputs, inputs[0].shape, parameters=parameters)

    def layer_norm(self, name: str, x: Activation) -> Activation:
        return self.each(name, "LayerNormalization", x, parameters=2 * x.shape[-1])

    def rms_norm(self, name: str, x: Activation) -> Activation:
        return self.each(name, "RMSNormalization", x, parameters=x.shape[-1])

    def embed(self, name: str, ids: Shape, rows: int, width: int, *, tied: str | None = None) -> Activation:
        """Add an embedding lookup, which holds the whole table and reads only the rows that it picks."""
        work = vectors.gather(half(rows, width), [], [half(*ids, width)])
        return self.add(name, "Gather", [], (*ids, width), work, parameters=rows * width, tied=tied)

    def pick(self, name: str, x: Activation) -> Activation:
        """Take one position from each of a batch of sequences."""
        batch, _, width = x.shape
        return self.add(name, "Gather", [x], (batch, width))

    def concat(self, name: str, parts: Sequence[Activation]) -> Activation:
        """Concatenate along the last axis."""
        return self.add(name, "Concat", parts, (*parts[0].shape[:-1], sum(part.shape[-1] for part in parts)))

    def mlp(self, name: str, x: Activation, widths: Sequence[int], last: str | None = "Relu") -> Activation:
        """Add dense layers, with a Relu after each but the last, and `last` after that."""
        with self.scope(name):
            for at, width in enumerate(widths, 1):
                x = self.linear(f"fc{at}", x, width)
                if activation := "Relu" if at < len(widths) else last:
                    x = self.each(f"{activation.lower()}{at}", activation, x)
        return x
