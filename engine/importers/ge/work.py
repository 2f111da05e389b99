"""Works out what kind of task a GE node launches, and counts its work."""

from collections.abc import Sequence
from dataclasses import replace

from streamplan.costs.ops.collectives import collective, collective_named
from streamplan.costs.ops.families import UNKNOWN
from streamplan.costs.ops.tensors import dtype_named
from streamplan.costs.ops.vectors import vector
from streamplan.importers import collectives
from streamplan.importers.ascend import work as ascend
from streamplan.importers.ascend.calls import Call, Operand
from streamplan.importers.ge.nodes import Descriptor, GeNode
from streamplan.models.costs import Work

SOURCES = frozenset({"Data", "AippData", "RefData", "PlaceHolder", "Variable", "Const", "Constant", "FileConstant"})
WEIGHTS = frozenset({"Const", "Constant", "FileConstant", "Variable"})
_LOCAL = SOURCES | {
    *("NoOp", "ControlTrigger", "PhonyConcat", "PhonySplit"),
    *("Reshape", "ExpandDims", "Squeeze", "SqueezeV2", "Unsqueeze", "UnsqueezeV2", "FlattenV2", "ReFormat", "Bitcast"),
    *("Shape", "ShapeN", "Rank", "Size"),
}
_NO_TASK = _LOCAL | {"NetOutput", "End", "PartitionedCall", "StreamActive", "StreamSwitch", "LabelSet", "LabelGotoEx"}
_ON_VECTOR_CORES, _ON_CUBE = ("VectorCore", "AIV", "MIX_AIV"), ("AiCore", "AIC", "MIX_AIC", "MIX")
"""Values of `_cube_vector_core_type`. A node says `AiCore` or `VectorCore` until its kernel is compiled."""


def is_weight(node: GeNode) -> bool:
    return node.type in WEIGHTS or (node.type == "PlaceHolder" and str(node.attributes.get("parentOpType")) in WEIGHTS)


def is_collective(node: GeNode) -> bool:
    """Whether the node communicates with other ranks. GE's own `Send` and `Recv` are the ends of an event."""
    by_type = collectives.is_collective(node.type) and node.type not in ("Send", "Recv")
    return by_type or "hccl" in _engine(node).lower()


def is_local(node: GeNode) -> bool:
    """Whether GE's local engine has the node, which launches no task. The type decides if no engine is named."""
    engine = _engine(node).strip()
    return "GE_LOCAL" in engine if engine else node.type in _LOCAL


def _engine(node: GeNode) -> str:
    return f"{node.attributes.get('_ge_attr_op_kernel_lib_name', '')} {node.attributes.get('_ge_attr_engine_name', '')}"


def work_of(node: GeNode, open_size: int) -> Work:
    """Count a node's work by its type and tensors, and move it to the cores that GE has chosen for it."""
    engine = _engine(node)
    if node.type in _NO_TASK or node.attributes.get("_no_task") or is_local(node):
        return Work("none")
    unit = str(node.attributes.get("_cube_vector_core_type", ""))
    groups = node.attributes.get("groups")
    call = Call(
        node.type,
        _operands(node.input_descriptors, open_size, ascend.is_product(node.type)),
        _operands(node.output_descriptors, open_size, ascend.is_product(node.type)),
        on_cube=unit in _ON_CUBE,
        groups=groups if isinstance(groups, int) else 1,
    )
    if "hccl" in engine.lower():
        return collective(collective_named(node.type), call.inputs or call.outputs, _ranks(node))
    call = call if call.inputs or call.outputs else call._replace(outputs=[Operand(())])
    work = ascend.work_of(call) or vector(UNKNOWN, call.inputs, call.outputs)
    if work.kind == "communication":
        return replace(work, ranks=_ranks(node))
    if "aicpu" in engine.lower():
        return ascend.on_ai_cpu(work)
    blocks = node.attributes.get("tvm_blockdim")
    on_vector_cores = unit in _ON_VECTOR_CORES or node.attributes.get("_mix_is_aiv") or "VectorEngine" in engine
    on_cube = not on_vector_cores and (work.kind == "matrix" or unit in _ON_CUBE)
    cores = blocks if isinstance(blocks, int) and blocks > 0 else None
    return replace(work, kind="matrix" if on_cube else "vector", cores=cores)


def _ranks(node: GeNode) -> int | None:
    size = node.attributes.get("rank_size")
    return size if isinstance(size, int) and size > 0 else None


def _operands(tensors: Sequence[Descriptor], open_size: int, original: bool) -> list[Operand]:
    """Describe a node's tensors. A product is counted on its `original` shapes, without the device's padding."""
    operands = []
    for tensor in tensors:
        is_original = original and bool(tensor.origin_shape)
        shape = tuple(
            size if size >= 0 else open_size for size in (tensor.origin_shape if is_original else tensor.shape)
        )
        if (dtype := dtype_named(tensor.dtype)) and all(shape):
            operands.append(Operand(shape, dtype, layout=tensor.origin_layout if is_original else tensor.layout))
    return operands
