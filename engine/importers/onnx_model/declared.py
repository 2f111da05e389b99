"""Holds the shapes that a model declares against `--dim`.

A model whose inputs were opened after its export still declares the sizes of that export. Such a declaration does no
harm where inference gives the shape, but after an unknown op it is all that there is.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx import ValueInfoProto

from streamplan.importers.onnx_model.dims import axes_of
from streamplan.importers.onnx_model.flatten import Step
from streamplan.importers.onnx_model.protos import reads
from streamplan.importers.onnx_model.shapes import Shapes
from streamplan.models.errors import quote


class Unfollowed(NamedTuple):
    """A declared shape that was used, and that does not follow a dimension on which its tensor depends."""

    message: str
    is_stale: bool
    """It has a size that inference has disproved for another tensor."""


def unfollowed(steps: Sequence[Step], inputs: Sequence[ValueInfoProto], shapes: Shapes) -> Iterator[Unfollowed]:
    depends = {value.name: {dim for dim in shapes.dims if dim in axes_of(value)} for value in inputs}
    for step in steps:
        axes = set[str]().union(*(depends.get(name, ()) for name in reads(step.proto)))
        depends.update(dict.fromkeys(step.proto.output, axes))
        for tensor, named in shapes.doubts.taken_as_declared.get(step.label, ()):
            is_stale = not shapes.doubts.stale_sizes.isdisjoint(tensor.shape)
            if any(
                tensor.shape == shapes.tensors[name].shape for name in step.proto.input[:1] if name in shapes.tensors
            ):
                continue
            for dim, size in shapes.dims.items():
                # A fixed first axis of the given size is taken for that dimension.
                if dim in axes and dim not in named and tensor.shape and tensor.shape[0] != size:
                    yield Unfollowed(
                        f"node {quote(step.label)} ({quote(step.proto.op_type)}) declares the output shape "
                        f"{list(tensor.shape)}, which does not follow --dim {quote(dim)}",
                        is_stale,
                    )
