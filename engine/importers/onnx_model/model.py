"""Reads an ONNX model, and makes its graph for given dimensions or a profile."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto

from streamplan.importers.onnx_model import protos
from streamplan.importers.onnx_model.declared import suspect_shapes
from streamplan.importers.onnx_model.dims import bind_dims, input_tensors, require_closed
from streamplan.importers.onnx_model.flatten import flatten
from streamplan.importers.onnx_model.ops import ops_and_edges
from streamplan.importers.onnx_model.shapes import Shapes
from streamplan.importers.source import Kernel, Node, Tensor
from streamplan.models.compilation import Compilation
from streamplan.models.costs import Work
from streamplan.models.errors import InputError, StreamplanWarning, listing, quote
from streamplan.models.graph import Graph

_USE_PROFILE = "run it once in ONNX Runtime with profiling on, and give that file with --profile"


def read(data: bytes, where: str) -> "OnnxSource":
    try:
        return OnnxSource(parse(data), where)
    except UnicodeDecodeError:
        raise InputError("it has a name that is not UTF-8; copy or export the model again") from None


def parse(data: bytes) -> ModelProto:
    model = ModelProto()
    bytes(len(data))  # protobuf would report a lack of memory as damage. This raises MemoryError, and writes nothing.
    try:
        model.ParseFromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise InputError("it starts like an ONNX model but is cut short or damaged; copy or export it again") from None
    if not model.graph.node or not model.opset_import:
        raise InputError("it starts like an ONNX model but has no nodes or no opset; copy or export it again")
    return model


class OnnxSource:
    def __init__(self, model: ModelProto, where: str) -> None:
        self.proto = model
        self._where = where
        self.flat_nodes = flatten(model)
        self.constants = set(protos.weights_of(model.graph))
        self.inputs = [value for value in model.graph.input if value.name not in self.constants]
        imports = [*(opset for function in model.functions for opset in function.opset_import), *model.opset_import]
        self.opsets = {"" if opset.domain == "ai.onnx" else opset.domain: opset.version for opset in imports}
        self.saved_by_runtime = "com.microsoft.nchwc" in self.opsets  # ONNX Runtime imports it in what it saves.
        self.nodes = self._classify()

    def graph(self, dims: Mapping[str, int], kernels: Mapping[int, Kernel] | None) -> Graph:
        ran = {at: kernel for at, kernel in (kernels or {}).items() if self._ran_as_written(at, kernel)}
        seen = self._seen_inputs(ran)
        shapes = Shapes(self.opsets, bind_dims(self.inputs, dims, seen))
        if kernels is None:
            require_closed(self.inputs, shapes.dims)
        shapes.enter(self.proto.graph)
        shapes.tensors.update(seen | input_tensors(self.inputs, shapes.dims))
        works = [
            shapes.visit(flat.proto, flat.label, self._seen_outputs(at, ran[at]) if at in ran else ())
            for at, flat in enumerate(self.flat_nodes)
        ]
        if kernels is None:
            self._require_fit(shapes)
            self._require_shapes(shapes, works)
            self._report_guesses(shapes)
        else:
            self._require_same_sizes(shapes, works, ran)
        ops, edges = ops_and_edges(self.flat_nodes, self.nodes, works, shapes.tensors, self.constants, kernels)
        name = PurePath(self._where).name.removesuffix(".gz").removesuffix(".onnx")
        return Graph(tuple(ops), tuple(edges), name, model_format="ONNX", compilation=Compilation(graph_compiler=True))

    def _classify(self) -> list[Node]:
        """Find what depends only on weights, and what depends only on weights and shapes."""
        static = set(self.constants)
        nodes = []
        for flat in self.flat_nodes:
            proto = flat.proto
            inputs, outputs = tuple(protos.reads(proto)), tuple(filter(None, proto.output))
            if not all(isinstance(text, str) for text in (proto.name, proto.op_type, proto.domain, *inputs, *outputs)):
                raise InputError(f"node {flat.path[0]} has a name that is not UTF-8; copy or export the model again")
            # A custom op may have a state, or be random.
            is_known = protos.is_standard(proto) or proto.domain.startswith("com.microsoft")
            pure = is_known and not protos.is_random(proto) and not protos.is_collective(proto)
            foldable = pure and (proto.op_type in ("Shape", "Size") or static.issuperset(inputs))
            if foldable:
                static.update(outputs)
            if pure and self.constants.issuperset(inputs):
                self.constants.update(outputs)
            depth = len(flat.path) - 1
            nodes.append(Node(proto.name, proto.op_type, inputs, outputs, flat.index, flat.function, depth, foldable))
        return nodes

    def _ran_as_written(self, at: int, kernel: Kernel) -> bool:
        """Whether the kernel's tensors are the node's, and not those of a fusion or of another layout."""
        node = self.nodes[at]
        renamed = bool(node.name) and node.function is None and kernel.name != node.name
        return kernel.type.removeprefix("Fused") == node.type.removeprefix("Fused") and not renamed

    def _seen_inputs(self, ran: Mapping[int, Kernel]) -> dict[str, Tensor]:
        """Take the model's input shapes from a profile.

        A profile leaves out weights that were packed, so past a kernel's first input its list may be shifted.
        """
        wanted = {value.name for value in self.inputs}
        seen: dict[str, Tensor] = {}
        for at, kernel in ran.items():
            names = [name for name in self.flat_nodes[at].proto.input if name]
            pairs = zip(names if len(names) == len(kernel.inputs) else names[:1], kernel.inputs, strict=False)
            seen |= {name: tensor for name, tensor in pairs if name in wanted}
        return seen

    def _seen_outputs(self, at: int, kernel: Kernel) -> list[Tensor | None]:
        if len(kernel.outputs) != len(self.nodes[at].outputs):
            return []
        listed = iter(kernel.outputs)
        return [next(listed) if name else None for name in self.flat_nodes[at].proto.output]

    def _require_fit(self, shapes: Shapes) -> None:
        """Refuse sizes at which the model cannot run, or which its declared shapes would override."""
        doubtful = list(suspect_shapes(self.flat_nodes, self.inputs, shapes))
        fix = "check --dim, or export the model with these dimensions dynamic" if shapes.dims else "export it again"
        if shapes.doubts.contradictions:
            culprit, reason = shapes.doubts.contradictions[0]
            raise InputError(f"{culprit} does not accept its inputs: {reason}; {fix}")
        if stale := next((one for one in doubtful if one.is_stale), None):
            raise InputError(f"{stale.message}, as the model's shapes were recorded at other sizes; {fix}")
        if doubtful:
            self._warn(f"{doubtful[0].message}; that shape is used")

    def _require_shapes(self, shapes: Shapes, works: Sequence[Work | None]) -> None:
        needed = {name for node in self.nodes for name in node.inputs}
        for flat, node, work in zip(self.flat_nodes, self.nodes, works, strict=True):
            lacking = [name for name in node.outputs if name not in shapes.tensors and (name in needed or not work)]
            if not lacking:
                continue
            culprit = f"node {quote(flat.label)} ({quote(node.type)})"
            if reason := shapes.doubts.misfits.get(lacking[0]):
                raise InputError(f"{culprit} does not accept its inputs: {reason}; check --dim, or give --profile")
            raise InputError(
                f"the output shape of {culprit} depends on values that the model file lacks; {_USE_PROFILE}"
            )

    def _report_guesses(self, shapes: Shapes) -> None:
        unknown, loops = shapes.doubts.unknown_ops, shapes.doubts.uncounted_loops
        types = listing(sorted(set(unknown)))
        if len(unknown) > max(5, sum(not node.foldable for node in self.nodes) // 4):
            raise InputError(f"{len(unknown)} nodes are of unknown types ({types}), too many to guess; {_USE_PROFILE}")
        if unknown:
            self._warn(f"where unknown op types ({types}) declare no output shape, it is taken from their first input")
        if bounded := list(dict.fromkeys(shapes.doubts.bounded)):
            self._warn(
                f"the size of the result of {listing(bounded, most=4)} depends on values, so it and what follows are "
                "priced at its upper bound"
            )
        if loops:
            self._warn(f"the trip count of {listing(list(dict.fromkeys(loops)))} is unknown, so one trip is priced")

    def _require_same_sizes(self, shapes: Shapes, works: Sequence[Work | None], ran: Mapping[int, Kernel]) -> None:
        """Refuse another model's profile. Those of one family share names, and differ in their products' sizes."""
        compared = [
            (at, tensor, kernel.outputs[0])
            for at, kernel in ran.items()
            if kernel.outputs and (work := works[at]) and work.kind == "matrix" and self.nodes[at].outputs
            if (tensor := shapes.tensors.get(self.nodes[at].outputs[0]))
        ]
        differing = [(at, ours, theirs) for at, ours, theirs in compared if ours.elements != theirs.elements]
        if len(differing) > len(compared) // 10 and not shapes.doubts.unknown_ops:
            at, ours, theirs = differing[0]
            raise InputError(
                f"node {quote(self.flat_nodes[at].label)} makes a tensor of shape {list(ours.shape)}, but "
                f"{list(theirs.shape)} in the profile, which is of another model; profile this one"
            )

    def _warn(self, doubt: str) -> None:
        warnings.warn(f"{self._where}: {doubt}; --profile gives measured times", StreamplanWarning, stacklevel=2)
