"""Runs each segment of an ONNX model in a session of its own.

What depends only on weights and shapes is folded into each segment that reads it, whether or not it is an op of the
plan. So no weight crosses a cut, and ONNX Runtime can pack it as it would in the whole model.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from onnx import ModelProto, TensorProto, TypeProto, numpy_helper
from onnxruntime import InferenceSession, SessionOptions

from streamplan.importers.onnx_model.protos import is_random, is_standard, named_type
from streamplan.importers.onnx_model.split import Boundary, Splitter
from streamplan.running.backend import Kernel, Signature, Tensors
from streamplan.running.ort import sessions

_IN_NUMPY = {
    f"tensor({element})"
    for element in ("float", "float16", "double", "bool", "string", "int8", "int16", "int32", "int64", "uint8")
}


class SegmentSessions:
    def __init__(self, splitter: Splitter, inputs: Tensors, level: sessions.Level) -> None:
        self.splitter = splitter
        self.level = level
        self._inputs = inputs

    def signatures(self, segments: Sequence[Sequence[str]]) -> list[Signature]:
        parts = [self.splitter.positions(ops) for ops in segments]
        self.splitter.require_whole({at for part in parts for at in part})
        _, sizes = self._probed
        return [Signature(*one) for one in self.splitter.boundaries([self._running(part) for part in parts], sizes)]

    def kernel(self, ops: Sequence[str], signature: Signature) -> Kernel:
        if not signature.outputs:
            return lambda _: ()
        nodes = self._running(self.splitter.positions(ops))
        part = self.splitter.extract(nodes, Boundary(signature.inputs, signature.outputs), *self._probed)
        return sessions.caller(
            self.open(part, sessions.segment_options(self.level)), signature.inputs, signature.outputs
        )

    def whole(self) -> ModelProto:
        """Extract the whole model as one segment."""
        nodes = self._running(range(len(self.splitter.names)))
        return self.splitter.extract(nodes, Boundary(tuple(self._inputs), self.splitter.outputs), *self._probed)

    def open(self, part: ModelProto, options: SessionOptions) -> InferenceSession:
        return sessions.open_session(part, self.splitter.folder, options, self.splitter.where)

    def _running(self, positions: Iterable[int]) -> list[int]:
        return [at for at in positions if not self.splitter.source.nodes[at].foldable or at in self._varying]

    @cached_property
    def _varying(self) -> set[int]:
        """Find the random nodes and all that depend on them. Their shapes too may differ from run to run."""
        source, maker = self.splitter.source, self.splitter.maker
        varying: set[int] = set()
        for at, (flat, node) in enumerate(zip(source.flat_nodes, source.nodes, strict=True)):
            if is_random(flat.proto) or any(maker.get(name) in varying for name in node.inputs):
                varying.add(at)
        return varying

    @cached_property
    def _probed(self) -> tuple[dict[str, TypeProto], dict[str, TensorProto]]:
        """Run once, to learn each tensor's type and the results of Shape and Size. No inference gets them all."""
        splitter, source = self.splitter, self.splitter.source
        made = tuple(name for name in splitter.maker if name not in source.constants)
        declared = {value.name: value.type for value in source.inputs}
        outputs = tuple(dict.fromkeys((*made, *splitter.outputs)))
        model = splitter.extract((), Boundary(tuple(declared), outputs), declared)
        options = sessions.options("DISABLE_ALL")
        options.enable_cpu_mem_arena = False
        session = self.open(model, options)
        kinds = {value.name: value.type for value in (*session.get_inputs(), *session.get_outputs())}
        fetched = [name for name in outputs if kinds[name] in _IN_NUMPY]
        arrays = {**self._inputs, **(sessions.run_once(session, self._inputs, fetched) if fetched else {})}
        types = {}
        for name, kind in kinds.items():
            steady = isinstance(arrays.get(name), np.ndarray) and splitter.maker.get(name) not in self._varying
            types[name] = named_type(kind, arrays[name].shape if steady else None)
        measuring = (
            s.proto for s in source.flat_nodes if s.proto.op_type in ("Shape", "Size") and is_standard(s.proto)
        )
        names = (node.output[0] for node in measuring if node.output[0] in arrays)
        return types, {name: numpy_helper.from_array(arrays[name], name) for name in names}
