"""Finds the shapes that a model declares and that disagree with `--dim`.

A model whose inputs were opened after its export still declares the sizes of that export. Such a declaration does no
harm where inference gives the shape, but after an unknown op it is all that there is.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx import ValueInfoProto

from streamplan.importers.onnx_model.dims import axes_of
from streamplan.importers.onnx_model.flatten import FlatNode
from streamplan.importers.onnx_model.protos import reads
from streamplan.importers.onnx_model.shapes import Shapes
from streamplan.models.errors import quote


class SuspectShape(NamedTuple):
    """A declared shape that was used, and that does not follow a dimension on which its tensor depends."""

    message: str
    is_stale: bool
    """It has a size that inference has disproved for another tensor."""


def suspect_shapes(
    flat_nodes: Sequence[FlatNode], inputs: Sequence[ValueInfoProto], shapes: Shapes
) -> Iterator[SuspectShape]:
    depends = {value.name: {dim for dim in shapes.dims if dim in axes_of(value)} for value in inputs}
    for flat in flat_nodes:
        axes = set[str]().union(*(depends.get(name, ()) for name in reads(flat.proto)))
        depends.update(dict.fromkeys(flat.proto.output, axes))
        for tensor, named in shapes.doubts.taken_as_declared.get(flat.label, ()):
            is_stale = not shapes.doubts.stale_sizes.isdisjoint(tensor.shape)
            if any(
                tensor.shape == shapes.tensors[name].shape for name in flat.proto.input[:1] if name in shapes.tensors
            ):
                continue
            for dim, size in shapes.dims.items():
                # A fixed first axis of the given size is taken for that dimension.
                if dim in axes and dim not in named and tensor.shape and tensor.shape[0] != size:
                    yield SuspectShape(
                        f"node {quote(flat.label)} ({quote(flat.proto.op_type)}) declares the output shape "
                        f"{list(tensor.shape)}, which does not follow --dim {quote(dim)}",
                        is_stale,
                    )
