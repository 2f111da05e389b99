"""Infers static shapes for a whole model, by propagating small values as well as shapes."""

from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from onnx import GraphProto, NodeProto, checker, shape_inference

from streamplan.importers.onnx_model import protos
from streamplan.importers.onnx_model.bounds import largest_outputs
from streamplan.importers.onnx_model.fit import contradiction
from streamplan.importers.onnx_model.inference import MAX_VALUE_ELEMENTS, Value, evaluate, infer_outputs, stored_value
from streamplan.importers.onnx_model.work import work_of
from streamplan.importers.source import Tensor, check_shape
from streamplan.models.costs import Work
from streamplan.models.errors import InputError, quote

_OWN_TASK = Work("vector")
"""A branch or a loop is a task, even if its body has none."""


Outputs = Sequence[Tensor | None]
_MALFORMED = (
    shape_inference.InferenceError,
    checker.ValidationError,
    ArithmeticError,
    AttributeError,
    RuntimeError,
    LookupError,
    TypeError,
    ValueError,
)
_NO_LIMIT = 2**31 - 1
"""Exporters write a `while` as a Loop with a trip count of this or more."""


class Declared(NamedTuple):
    """A shape that the model states, with the dimensions that it gives by name and not by size."""

    tensor: Tensor
    named: frozenset[str]


@dataclass
class Doubts:
    """What could not be worked out, by node."""

    unknown_ops: list[str] = field(default_factory=list)
    uncounted_loops: list[str] = field(default_factory=list)
    bounded: list[str] = field(default_factory=list)
    """The nodes whose results' sizes depend on values, and were given their upper bounds."""
    misfits: dict[str, str] = field(default_factory=dict)
    """Tensors that have no shape because their node refused its inputs, with its reason."""
    contradictions: list[tuple[str, str]] = field(default_factory=list)
    """The nodes that cannot run on inputs whose shapes are certain, each with the reason."""
    guessed: set[str] = field(default_factory=set)
    """Tensors whose shapes rest on a guess."""
    taken_as_declared: dict[str, list[Declared]] = field(default_factory=dict)
    """By node, the outputs that only the model's declarations gave."""
    stale_sizes: set[int] = field(default_factory=set)
    """Sizes that the model declares where inference finds others."""


@dataclass
class Shapes:
    """The tensors of one graph, as far as its nodes have been visited."""

    opsets: Mapping[str, int]
    dims: Mapping[str, int]
    tensors: MutableMapping[str, Tensor] = field(default_factory=dict)
    values: MutableMapping[str, Value] = field(default_factory=dict)
    declared: MutableMapping[str, Declared] = field(default_factory=dict)
    doubts: Doubts = field(default_factory=Doubts)
    quantised: dict[str, str] = field(default_factory=dict)
    """For each tensor that is dequantised from another, that one's element type."""

    def enter(self, graph: GraphProto) -> None:
        self.tensors.update(protos.weights_of(graph))
        self.values.update({w.name: value for w in graph.initializer if (value := stored_value(w)) is not None})
        for info in (*graph.value_info, *graph.output):
            if tensor := protos.static_tensor(info, self.dims):
                named = frozenset(dim.dim_param for dim in info.type.tensor_type.shape.dim)
                self.declared[info.name] = Declared(tensor, named)

    def visit(self, node: NodeProto, label: str, seen: Outputs = ()) -> Work | None:
        """Record the node's outputs, and return its work if its inputs are known. `seen` is from a profile."""
        ready = all(name in self.tensors for name in node.input if name)
        outputs, work, refusal = self._infer(node, label, seen) if ready else ((), None, None)
        # After a guess, later nodes may refuse their inputs through no fault of the model's.
        guess = outputs is None or (ready and not outputs and bool(self.doubts.unknown_ops))
        if outputs is None:
            self.doubts.unknown_ops.append(node.op_type)
        like_input = self.tensors.get(node.input[0]) if guess and node.input else None
        if outputs and not outputs[0] and not any(seen) and node.output[0] not in self.declared:
            outputs = self._bounded(node, label) or outputs
        is_certain = self.doubts.guessed.isdisjoint(protos.reads(node))
        if not is_certain:
            self.doubts.guessed.update(node.output)
        for at, name in enumerate(node.output):
            found = (source[at] for source in (outputs or (), seen) if at < len(source))
            if name:
                self._record(name, label, next(filter(None, found), None), like_input)
        if ready and is_certain:
            self._note_contradiction(node, label, refusal)
        results = [self.tensors.get(name) for name in node.output]
        if not ready or not any(results):
            return work
        try:
            if work is None and outputs and all(tensor and tensor.elements <= MAX_VALUE_ELEMENTS for tensor in results):
                values = evaluate(node, self.tensors, self.values, self.opsets)
                self.values.update(zip(node.output, values, strict=False))
            return work or self._work(node, results)
        except _MALFORMED:  # A declared shape can bring a node this far that onnx has not accepted.
            raise InputError(
                f"node {quote(label)} is no well-formed {quote(node.op_type)}; export the model again"
            ) from None

    def _bounded(self, node: NodeProto, label: str) -> Outputs:
        """Size the results of an op such as NonZero: exactly if its inputs are small constants, else at their most."""
        with suppress(*_MALFORMED):
            largest = largest_outputs(node, self.tensors, self.values)
            if largest and (values := evaluate(node, self.tensors, self.values, self.opsets)):
                return [Tensor(tensor.element, value.shape) for tensor, value in zip(largest, values, strict=False)]
            for tensor in largest:
                check_shape(tensor.shape)
            if largest:
                self.doubts.bounded.append(label)
                self.doubts.guessed.update(node.output)
            return largest
        return ()

    def _work(self, node: NodeProto, results: Outputs) -> Work:
        """Count a node's work. Runtimes fuse a DequantizeLinear into the product that reads it."""
        inputs = [self.tensors.get(name) for name in node.input]
        if node.op_type == "DequantizeLinear" and inputs[0]:
            self.quantised[node.output[0]] = inputs[0].element
        elif node.op_type in protos.SAME_DATA and node.input[0] in self.quantised:
            self.quantised[node.output[0]] = self.quantised[node.input[0]]
        work = work_of(node, inputs, results)
        if self.quantised.keys().isdisjoint(node.input) or (work.kind != "matrix" and work.family != "gather"):
            return work
        narrow = [
            tensor and Tensor(self.quantised.get(name, tensor.element), tensor.shape)
            for name, tensor in zip(node.input, inputs, strict=True)
        ]
        return work_of(node, narrow, results)

    def _infer(self, node: NodeProto, label: str, seen: Outputs) -> tuple[Outputs | None, Work | None, str | None]:
        """Return the outputs (None for an unknown op), the work of a branch or a loop, and why onnx refused it."""
        outputs: Outputs | None
        work = None
        try:
            if protos.is_standard(node) and node.op_type in ("If", "Loop", "Scan"):
                outputs, work = self._control_flow(node, label)
                outputs = seen or outputs
            else:
                outputs = infer_outputs(node, self.tensors, self.values, self.opsets)
            for output in filter(None, outputs or ()):
                check_shape(output.shape)
        except _MALFORMED as error:
            reason = " ".join(str(error).split())[:200]
            self.doubts.misfits.update(dict.fromkeys(node.output, reason))
            return (), work, reason if self.dims and "[ShapeInferenceError]" in reason else None
        return outputs, work, None

    def _note_contradiction(self, node: NodeProto, label: str, refusal: str | None) -> None:
        with suppress(*_MALFORMED):
            refusal = refusal or contradiction(node, self.tensors, self.values)
        if refusal:
            self.doubts.contradictions.append((f"node {quote(node.name or label)} ({quote(node.op_type)})", refusal))

    def _record(self, name: str, label: str, found: Tensor | None, guess: Tensor | None) -> None:
        """Give a tensor the shape that was found, or else the declared one, or else the guess."""
        declared = self.declared.get(name)
        if found and declared and name not in self.doubts.guessed:
            sizes = zip(declared.tensor.shape, found.shape, strict=False)
            self.doubts.stale_sizes.update(stated for stated, real in sizes if stated != real)
        elif declared and not found:
            self.doubts.taken_as_declared.setdefault(label, []).append(declared)
        elif guess and not found:
            self.doubts.guessed.add(name)
        if tensor := found or (declared.tensor if declared else guess):
            self.tensors[name] = tensor

    def _branch(self, node: NodeProto, graphs: Sequence[GraphProto], label: str) -> tuple[Outputs, Work]:
        """Return the costliest branch that can run. One that cannot is a fault only if none can."""
        faults, before, possible, branches = self.doubts.contradictions, len(self.doubts.contradictions), [], []
        for graph in graphs:
            count = len(faults)
            branches.append(self._run(node, graph, label, ()))
            possible += branches[-1:] * (len(faults) == count)
        if possible:
            del faults[before:]
        if any(outputs != possible[0][0] for outputs, _ in possible):
            self.doubts.guessed.update(node.output)
        return max(possible or branches, key=lambda branch: (branch[1].flops, branch[1].moved_bytes))

    def _control_flow(self, node: NodeProto, label: str) -> tuple[Outputs, Work]:
        """Infer the outputs and the total work of an If, a Loop or a Scan."""
        given = protos.attributes(node)
        inputs = [self.tensors.get(name) for name in node.input]
        first = self.values.get(node.input[0])
        if node.op_type == "If":
            names = ["then_branch", "else_branch"] if first is None else ["then_branch" if first else "else_branch"]
            return self._branch(node, [given[name] for name in names], label)
        if node.op_type == "Loop":
            trips = None if first is None or first.item() >= _NO_LIMIT else max(0, int(first.item()))
            counters = Tensor("int64", ()), Tensor("bool", ())
            outputs, work = self._run(node, given["body"], label, [*counters, *inputs[2:]])
            self.doubts.guessed.update(node.output)  # It may stop early, and what it carries may grow.
            outputs, carried = outputs[1:], len(inputs) - 2
            if trips is None:
                self.doubts.uncounted_loops.append(label)
        else:
            carried = len(inputs) - given["num_scan_inputs"]
            along = given.get("scan_input_axes", [0] * len(inputs))
            scanned = list(zip(filter(None, inputs[carried:]), along, strict=False))
            trips = scanned[0][0].shape[scanned[0][1]]
            slices = [_slice(*one) for one in scanned]
            outputs, work = self._run(node, given["body"], label, [*inputs[:carried], *slices])
        trips = 1 if trips is None else trips
        axes = given.get("scan_output_axes", [0] * len(outputs))
        stacked = [
            tensor and _stack(tensor, axis, trips) for tensor, axis in zip(outputs[carried:], axes, strict=False)
        ]
        return [*outputs[:carried], *stacked], Work.total([work, _OWN_TASK], trips)

    def _run(self, owner: NodeProto, graph: GraphProto, label: str, inputs: Outputs) -> tuple[Outputs, Work]:
        """Visit a subgraph on these inputs, and return its outputs and its work."""
        inner = replace(self, tensors=ChainMap({}, self.tensors), values=ChainMap({}, self.values), declared={})
        inner.enter(graph)
        inner.tensors.update({info.name: tensor for info, tensor in zip(graph.input, inputs, strict=False) if tensor})
        if not self.doubts.guessed.isdisjoint(owner.input):
            self.doubts.guessed.update(info.name for info in graph.input)
        parts = [inner.visit(node, label) for node in graph.node]
        if any(info.name in self.doubts.guessed for info in graph.output):
            self.doubts.guessed.update(owner.output)
        return [inner.tensors.get(info.name) for info in graph.output], Work.total(
            [_OWN_TASK, *(part for part in parts if part)]
        )


def _slice(tensor: Tensor, axis: int) -> Tensor:
    shape = list(tensor.shape)
    del shape[axis]
    return Tensor(tensor.element, tuple(shape))


def _stack(tensor: Tensor, axis: int, size: int) -> Tensor:
    at = axis % (len(tensor.shape) + 1)
    return Tensor(tensor.element, (*tensor.shape[:at], size, *tensor.shape[at:]))
