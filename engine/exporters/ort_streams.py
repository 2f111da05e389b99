"""The `ort-streams` export: the partition file that gives each node of an ONNX model a stream in ONNX Runtime.

ONNX Runtime looks nodes up after it has optimised the graph. It refuses a file that lacks a node, and ignores names
that it does not have, so the file also names the nodes that each level of optimisation makes on this machine.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from onnx import NodeProto

from streamplan.exporters.request import Exported, ExportRequest
from streamplan.importers.onnx_model.protos import reads, subgraphs
from streamplan.importers.onnx_model.split import Splitter, open_splitter
from streamplan.models.errors import InputError, quote, warn
from streamplan.models.plan import Plan
from streamplan.system import extras
from streamplan.transforms.kernel_plans import plan_for_nodes

_LEVELS = ("DISABLE_ALL", "ENABLE_BASIC", "ENABLE_EXTENDED", "ENABLE_ALL")
_CPU = "0"
_FATAL_ONLY = 4


def export(request: ExportRequest) -> Exported:
    if request.source is None:
        raise InputError("--to ort-streams needs the model itself; give the .onnx file as the graph")
    splitter = open_splitter(request.source)
    made_on = _tensor_streams(splitter, plan_for_nodes(request.graph, request.plan))
    own = splitter.source.proto.graph.node
    if twice := [name for name, times in Counter(node.name for node in own).items() if name and times > 1]:
        raise InputError(
            f"{splitter.where}: two nodes are named {quote(twice[0])}, which ONNX Runtime refuses; "
            "`export --to onnx` writes the model with distinct names"
        )
    stream_of: dict[str, int] = {}
    for nodes in (own, *_optimised(request.source)):
        for name, stream in _node_streams(nodes, made_on):
            stream_of.setdefault(name, stream)
    streams = [[name for name, at in stream_of.items() if at == stream] for stream in sorted(set(stream_of.values()))]
    return json.dumps({"type": "DeviceBasedPartitioner", "streams": streams, "devices": [_CPU] * len(streams)}).encode()


def _tensor_streams(splitter: Splitter, plan: Plan) -> dict[str, int]:
    """Give each tensor the stream that makes it. A node that is no op goes with its first reader."""
    planned = {at: number for number, stream in enumerate(plan.streams) for at in splitter.positions(stream.ops)}
    splitter.require_whole(planned)
    made_on: dict[str, int] = {}
    read_on: dict[str, int] = {}
    for at, node in reversed(list(enumerate(splitter.source.nodes))):
        stream = planned.get(at, next((read_on[name] for name in node.outputs if name in read_on), 0))
        made_on |= dict.fromkeys(node.outputs, stream)
        read_on |= dict.fromkeys(node.inputs, stream)
    return made_on


def _node_streams(nodes: Iterable[NodeProto], made_on: dict[str, int]) -> Iterator[tuple[str, int]]:
    """Yield each node's name in ONNX Runtime, and its stream. A node with no name has its type and a count.

    A node that the optimiser made goes where the tensor that it replaces was made, or else follows an input.
    """
    known, unnamed = dict(made_on), Counter[str]()
    for node in (node for node in nodes if node.op_type != "Constant"):
        tensors = (*node.output, node.name.removesuffix("_nchwc"), *reads(node))
        stream = next((known[name] for name in tensors if name in known), 0)
        known |= dict.fromkeys(filter(None, node.output), stream)
        yield node.name or f"{node.op_type}{unnamed[node.op_type]}", stream
        unnamed[node.op_type] += not node.name
        for body in subgraphs(node):
            yield from ((name, stream) for name, _ in _node_streams(body.node, {}))


def _optimised(model: Path) -> Iterator[Iterable[NodeProto]]:
    """Yield the model's nodes after each level of ONNX Runtime's optimisation."""
    extras.require("onnxruntime", "run", "--to ort-streams")
    import onnxruntime as ort

    for level in _LEVELS:
        with tempfile.TemporaryDirectory() as folder:
            options = ort.SessionOptions()
            options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, f"ORT_{level}")
            options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
            options.optimized_model_filepath = saved = str(Path(folder, "model.onnx"))
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
            try:
                ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
            except Exception:  # noqa: BLE001 (its errors have no base class of their own)
                warn(f"{model}: ONNX Runtime cannot load it here at ORT_{level}, so use the file with ORT_DISABLE_ALL")
                return
            yield onnx.load(saved, load_external_data=False).graph.node
