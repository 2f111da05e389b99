"""Finds the types of the tensors at which a model is cut. A dimension that is open in the model stays open."""

import contextlib
from collections.abc import Collection, Iterator

from onnx import TypeProto, checker, helper, shape_inference

from streamplan.importers.onnx_model.dims import axes_of, input_tensors
from streamplan.importers.onnx_model.protos import element_number, named_type
from streamplan.importers.onnx_model.shapes import Shapes
from streamplan.importers.onnx_model.split import Boundary, Splitter
from streamplan.models.errors import InputError, quote
from streamplan.system import extras

_Found = Iterator[tuple[str, TypeProto]]
_TRIAL_SIZE = 2


def cut_types(splitter: Splitter, names: Collection[str]) -> dict[str, TypeProto]:
    """Take each type from the first source that knows its rank, or else from one that knows its element type."""
    types: dict[str, TypeProto] = {}
    for source in (_declared, _inferred, _propagated, _from_runtime):
        lacking = {name for name in names if _detail(types.get(name)) < 2}
        for name, found in source(splitter) if lacking else ():
            if name in lacking and _detail(found) > _detail(types.get(name)):
                types[name] = found
    for name in names:
        if name not in types and name not in splitter.outputs:
            raise InputError(
                f"{splitter.where}: the type of tensor {quote(name)}, which passes between devices, is unknown; "
                f"declare it in the model's value_info, or {extras.install_advice('run')}"
            )
    return types


def _detail(found: TypeProto | None) -> int:
    """Rate a type: 0 if it is unknown, 1 if only its element type is known, 2 if its rank is too."""
    if found is None or found.WhichOneof("value") is None:
        return 0
    if not found.HasField("tensor_type"):
        return 2
    return 1 + found.tensor_type.HasField("shape") if found.tensor_type.elem_type else 0


def _declared(splitter: Splitter) -> _Found:
    yield from ((value.name, value.type) for value in (*splitter.source.inputs, *splitter.source.proto.graph.output))


def _inferred(splitter: Splitter) -> _Found:
    """Yield onnx's inferred types, then the model's `value_info` without sizes, which are often of one old input."""
    whole = splitter.extract(range(len(splitter.names)), _ends(splitter, ()), dict(_declared(splitter)))
    with contextlib.suppress(shape_inference.InferenceError, checker.ValidationError):
        yield from ((value.name, value.type) for value in shape_inference.infer_shapes(whole).graph.value_info)
    for value in splitter.source.proto.graph.value_info:
        noted = value.type.tensor_type
        if noted.HasField("shape"):
            yield value.name, helper.make_tensor_type_proto(noted.elem_type, [None] * len(noted.shape.dim))
        else:
            yield value.name, value.type


def _propagated(splitter: Splitter) -> _Found:
    """Yield ranks, found by propagating trial sizes up to the first op whose outputs would be a guess."""
    source = splitter.source
    dims = {axis: _TRIAL_SIZE for value in source.inputs for axis in axes_of(value) if isinstance(axis, str)}
    shapes = Shapes(source.opsets, dims)
    shapes.enter(source.proto.graph)
    shapes.tensors.update(input_tensors(source.inputs, dims))
    for flat in source.flat_nodes:
        shapes.visit(flat.proto, flat.label)
        if shapes.doubts.unknown_ops:
            return
        for name in flat.proto.output:
            if tensor := shapes.tensors.get(name):
                yield name, helper.make_tensor_type_proto(element_number(tensor.element), [None] * len(tensor.shape))


def _from_runtime(splitter: Splitter) -> _Found:
    """Ask ONNX Runtime, if installed, which knows its own ops. It reports an unknown rank as it does a scalar."""
    whole = splitter.extract((), _ends(splitter, splitter.maker), dict(_declared(splitter)))
    try:
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(splitter.folder))
        session = ort.InferenceSession(whole.SerializeToString(), options, ["CPUExecutionProvider"])
    except Exception:  # noqa: BLE001 (its errors have no base class; a tensor that is left untyped is reported)
        return
    yield from ((value.name, named_type(value.type, value.shape or None)) for value in session.get_outputs())


def _ends(splitter: Splitter, outputs: Collection[str]) -> Boundary:
    return Boundary(tuple(value.name for value in splitter.source.inputs), tuple(outputs))
