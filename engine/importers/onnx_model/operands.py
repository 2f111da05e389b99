"""Presents a node's tensors and attributes in the terms of the table of ops."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnx import NodeProto

from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.importers import source


def table_tensor(tensor: source.Tensor | None) -> Tensor | None:
    return Tensor(tensor.shape, dtype_named(tensor.element) or "fp32") if tensor else None


@dataclass(frozen=True, slots=True)
class Operands:
    """A node with its inputs by position. Indexing one that was left out raises LookupError."""

    node: NodeProto
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]

    def __getitem__(self, at: int) -> Tensor:
        if (tensor := self.inputs[at]) is None:
            raise LookupError(f"input {at} is missing")
        return tensor

    def get(self, at: int) -> Tensor | None:
        return self.inputs[at] if at < len(self.inputs) else None

    def without(self, *places: int) -> list[Tensor]:
        """List the inputs that are present, but for those at these places."""
        return [tensor for at, tensor in enumerate(self.inputs) if tensor and at not in places]

    def others(self, *places: int) -> list[Tensor]:
        """List all that the node moves but for the inputs at these places."""
        return [*self.without(*places), *self.outputs]

    def number(self, name: str, default: int = 0) -> int:
        return next((attribute.i for attribute in self.node.attribute if attribute.name == name), default)
