"""Cuts a model into smaller models. Each costs time in proportion to its own size, not the whole model's."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, TensorProto, TypeProto, helper

from streamplan.formats.content import read_bytes
from streamplan.importers.onnx_model.external import check_weights
from streamplan.importers.onnx_model.model import OnnxSource, parse
from streamplan.importers.onnx_model.ops import op_names
from streamplan.models.errors import InputError, quote, suggestion
from streamplan.models.values import EMPTY

WEIGHTS_NEED_NOT_BE_INPUTS = 4
"""The first IR version in which that is so."""


class Boundary(NamedTuple):
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Splitter:
    """Extracts sets of a model's nodes as models of their own.

    A node is known by its position in `source.flat_nodes`. One that is in no part is copied into each that needs it.
    """

    def __init__(self, model: ModelProto, where: str, folder: Path, weight_files: Collection[Path] = ()) -> None:
        self.source = OnnxSource(model, where)
        self.where = where
        self.folder = folder
        """Where its external weights are."""
        self.weight_files = weight_files
        self.names = op_names(self.source.flat_nodes, self.source.nodes)
        self.maker = {name: at for at, node in enumerate(self.source.nodes) for name in node.outputs}
        self.outputs = tuple(dict.fromkeys(value.name for value in model.graph.output))
        self._positions = {name: at for at, name in self.names.items()}
        self._fed = {value.name for value in self.source.inputs}
        self._dense = {weight.name: weight for weight in model.graph.initializer}
        self._sparse = {weight.values.name: weight for weight in model.graph.sparse_initializer}
        for name in self.outputs:
            if name not in self.maker and name not in self._fed and name not in self.source.constants:
                raise InputError(f"nothing makes its output {quote(name)}; export the model again")

    def __reduce__(self) -> tuple[type["Splitter"], tuple[ModelProto, str, Path]]:
        return Splitter, (self.source.proto, self.where, self.folder)

    def positions(self, ops: Iterable[str]) -> list[int]:
        try:
            return [self._positions[name] for name in ops]
        except KeyError as error:
            advice = suggestion(error.args[0], self._positions, "give the model that was planned")
            raise InputError(f"{self.where} has no node for the op {quote(error.args[0])}; {advice}") from None

    def require_whole(self, positions: Collection[int]) -> None:
        """Refuse a plan that leaves out a node, unless that depends on weights and shapes alone."""
        for at, node in enumerate(self.source.nodes):
            if not node.foldable and at not in positions:
                name = quote(self.names[at])
                raise InputError(f"{self.where}: its node {name} is not in the plan; give the model that was planned")

    def boundaries(self, parts: Sequence[Sequence[int]], known: Collection[str] = ()) -> list[Boundary]:
        """Find what each part takes and gives, if the `known` tensors will be given as values.

        The last part also gives the model's outputs that no part makes.
        """
        all_nodes = self.source.nodes
        home = {name: part for part, nodes in enumerate(parts) for at in nodes for name in all_nodes[at].outputs}
        gives: list[dict[str, None]] = [{} for _ in parts]
        for name in self.outputs:
            gives[home.get(name, -1)][name] = None
        takes = []
        for part, nodes in enumerate(parts):
            _, leaves = self._closure(nodes, gives[part], lambda name: name in home or name in known)
            takes.append(tuple(name for name in leaves if name in home or name in self._fed))
            for name in takes[-1]:
                if name in home:
                    gives[home[name]][name] = None
        return [Boundary(taken, tuple(given)) for taken, given in zip(takes, gives, strict=True)]

    def extract(
        self,
        nodes: Sequence[int],
        boundary: Boundary,
        types: Mapping[str, TypeProto],
        values: Mapping[str, TensorProto] = EMPTY,
    ) -> ModelProto:
        """Make a model of those nodes, named as their ops. `types` has its inputs. External weights stay external."""
        taken = set(boundary.inputs)
        members, leaves = self._closure(nodes, boundary.outputs, lambda name: name in taken or name in values)
        part = ModelProto(ir_version=max(self.source.proto.ir_version, WEIGHTS_NEED_NOT_BE_INPUTS))
        part.opset_import.extend(helper.make_opsetid(*opset) for opset in self.source.opsets.items())
        graph = part.graph
        graph.name = self.source.proto.graph.name or "part"
        for at in sorted(members):
            graph.node.append(self.source.flat_nodes[at].proto)
            graph.node[-1].name = self.names[at]
        for name in leaves:
            if name in self._sparse:
                graph.sparse_initializer.append(self._sparse[name])
            elif name not in taken:
                graph.initializer.append(values[name] if name in values else self._dense[name])
        for listed, names in ((graph.input, boundary.inputs), (graph.output, boundary.outputs)):
            for name in names:
                listed.add(name=name, type=types.get(name))
        return part

    def _closure(
        self, nodes: Sequence[int], wanted: Iterable[str], is_given: Callable[[str], bool]
    ) -> tuple[set[int], list[str]]:
        """Add the nodes that these need copies of, and list the tensors that they all read and none makes."""
        members = set(nodes)
        leaves: dict[str, None] = {}
        pending = [*(name for at in nodes for name in self.source.nodes[at].inputs), *wanted]
        for name in pending:
            at = self.maker.get(name)
            if at in members:
                continue
            if at is None or is_given(name):
                leaves[name] = None
            else:
                members.add(at)
                pending.extend(self.source.nodes[at].inputs)
        return members, list(leaves)


def open_splitter(path: str | os.PathLike[str]) -> Splitter:
    """Open a model file, and check that its external weights are all there."""
    where, data, folder = os.fspath(path), read_bytes(path), Path(path).absolute().parent
    try:
        if not data.startswith(b"\x08"):
            raise InputError("it is no ONNX model; give the .onnx file")
        model = parse(data)
        files = check_weights(model, folder)
        return Splitter(model, where, folder, files)
    except UnicodeDecodeError:
        raise InputError(f"{where}: it has a name that is not UTF-8; copy or export the model again") from None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
