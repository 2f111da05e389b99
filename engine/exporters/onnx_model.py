"""Exports the ONNX model with the plan on its nodes; for several devices, a model for each stage and a manifest."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx import ModelProto, NodeProto, TypeProto, helper

from streamplan.exporters.onnx_stages import stages_of
from streamplan.exporters.onnx_types import cut_types
from streamplan.exporters.request import Exported, ExportRequest
from streamplan.importers.onnx_model.external import external_tensors, gather_weights, locate, take_in
from streamplan.importers.onnx_model.protos import element_name
from streamplan.importers.onnx_model.split import Boundary, Splitter, open_splitter
from streamplan.models.errors import InputError
from streamplan.models.plan import Plan
from streamplan.transforms.kernel_plans import plan_for_nodes

PREFIX = "streamplan."
MANIFEST = "manifest.json"
MAX_FILE_BYTES = 2**31 - 2**24
"""Protobuf's limit, less room for the fields that hold the weights."""
_Notes = Mapping[str, Mapping[str, Any]]


def export(request: ExportRequest) -> Exported:
    if request.source is None:
        raise InputError("--to onnx needs the model itself; give the .onnx file as the graph")
    splitter = open_splitter(request.source)
    request = replace(request, plan=plan_for_nodes(request.graph, request.plan))
    notes = _notes(request.plan)
    if len({stream.device for stream in request.plan.streams if stream.ops}) > 1:
        return _staged(request, splitter, notes)
    splitter.require_whole(set(splitter.positions(notes)))
    model = _inlined(splitter)
    _annotate(model, request, notes)
    weights = external_tensors(model)
    if not weights or os.path.realpath(request.output.absolute().parent) == os.path.realpath(splitter.folder):
        return model.SerializeToString()
    if model.ByteSize() + sum(locate(weight, splitter.folder)[2] for weight in weights) > MAX_FILE_BYTES:
        if request.output.suffix:
            raise InputError(
                f"{request.output}: with its weights the model is over 2 GB, too large for one file; "
                f"write it beside {splitter.where}, or name a folder, with no suffix"
            )
        return _files(model, "model.onnx", splitter.folder)
    for weight in weights:
        take_in(weight, splitter.folder)
    return model.SerializeToString()


def _notes(plan: Plan) -> _Notes:
    """Collect each op's metadata. An event is known by its position in the plan, since a runtime's ids are reused."""
    notes: dict[str, dict[str, Any]] = defaultdict(dict)
    for number, stream in enumerate(plan.streams):
        for position, op in enumerate(stream.ops):
            notes[op].update(device=stream.device, stream=number, position=position)
    for number, event in enumerate(plan.events):
        notes[event.record].setdefault("records", []).append(number)
        notes[event.wait].setdefault("waits", []).append(number)
    for op, limit in plan.core_limits.items():
        notes[op]["core_limit"] = dict(limit)
    return dict(notes)


def _inlined(splitter: Splitter) -> ModelProto:
    """Copy the model with a node for each op: its functions are inlined, and its nodes named as their ops."""
    source, model = splitter.source, ModelProto()
    model.CopyFrom(source.proto)
    del model.graph.node[:], model.functions[:], model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in source.opsets.items())
    for at, flat in enumerate(source.flat_nodes):
        model.graph.node.append(flat.proto)
        model.graph.node[-1].name = splitter.names[at]
    return model


def _annotate(model: ModelProto, request: ExportRequest, notes: _Notes) -> None:
    for node in model.graph.node:
        _replace_notes(node, notes.get(node.name, {}))
    events = [{"record": event.record, "wait": event.wait, "id": event.id} for event in request.plan.events]
    _replace_notes(model, {"graph_digest": request.graph.digest, "hardware": request.hardware.name, "events": events})


def _replace_notes(holder: ModelProto | NodeProto, notes: Mapping[str, Any]) -> None:
    for at in reversed(range(len(holder.metadata_props))):
        if str(holder.metadata_props[at].key).startswith(PREFIX):
            del holder.metadata_props[at]
    for key, value in notes.items():
        holder.metadata_props.add(key=PREFIX + key, value=json.dumps(value))


def _staged(request: ExportRequest, splitter: Splitter, notes: _Notes) -> dict[str, bytes]:
    stages = stages_of(splitter, request.plan)
    boundaries = [
        # A model must have an output, even if nothing reads it.
        Boundary(inputs, outputs or splitter.source.nodes[stage.nodes[-1]].outputs)
        for stage, (inputs, outputs) in zip(stages, splitter.boundaries([one.nodes for one in stages]), strict=True)
    ]
    types = cut_types(splitter, dict.fromkeys(name for ends in boundaries for name in (*ends.inputs, *ends.outputs)))
    fed = [value.name for value in splitter.source.inputs]
    files: dict[str, bytes] = {}
    entries = []
    makers: dict[str, int] = {}
    for number, (stage, boundary) in enumerate(zip(stages, boundaries, strict=True)):
        model, name = splitter.extract(stage.nodes, boundary, types), f"stage-{number}.onnx"
        model.metadata_props.extend(splitter.source.proto.metadata_props)
        _annotate(model, request, notes)
        files |= _files(model, name, splitter.folder)
        entries.append(
            {
                "file": name,
                "device": stage.device,
                "inputs": [
                    _described(tensor, types) | {"from_stage": makers.get(tensor)} for tensor in boundary.inputs
                ],
                "outputs": [_described(tensor, types) for tensor in boundary.outputs],
                "ops": [splitter.names[at] for at in stage.nodes if splitter.names[at] in notes],
            }
        )
        makers |= {tensor: number for tensor in boundary.outputs if tensor in splitter.maker}
    return files | {MANIFEST: _manifest(request, fed, splitter.outputs, entries)}


def _manifest(request: ExportRequest, inputs: Sequence[str], outputs: Sequence[str], stages: Sequence[object]) -> bytes:
    head = {"format": "streamplan.onnx-stages", "version": 1, "graph_digest": request.graph.digest}
    return (json.dumps(head | {"inputs": inputs, "outputs": outputs, "stages": stages}, indent=2) + "\n").encode()


def _described(name: str, types: Mapping[str, TypeProto]) -> dict[str, Any]:
    declared = types.get(name, TypeProto())
    if not declared.HasField("tensor_type"):
        return {
            "name": name,
            "type": (declared.WhichOneof("value") or "undefined").removesuffix("_type"),
            "shape": None,
        }
    tensor = declared.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in tensor.shape.dim]
    return {"name": name, "type": element_name(tensor.elem_type), "shape": shape if tensor.HasField("shape") else None}


def _files(model: ModelProto, name: str, folder: Path) -> dict[str, bytes]:
    """Serialise the model, and beside it a file of those weights that were external."""
    weights = b"".join(gather_weights(model, folder, f"{name}.data"))
    return {name: model.SerializeToString(), **({f"{name}.data": weights} if weights else {})}
