"""Works out what kind of task a GE node launches, and its FLOPs and memory traffic."""

from streamplan.importers import collectives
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
_PRODUCTS = ("MatMul", "Matmul", "FullyConnection", "Gemm", "GEMM")
_PICKS = ("Gather", "Slice", "Embedding")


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
    engine = _engine(node)
    if node.type in _NO_TASK or node.attributes.get("_no_task") or is_local(node):
        return Work("none")
    written = sum(tensor.size_bytes(open_size) for tensor in node.output_descriptors)
    sizes = [tensor.size_bytes(open_size) for tensor in node.input_descriptors]
    moved = written + sum(min(size, written) if node.type.startswith(_PICKS) else size for size in sizes)
    if is_collective(node) and (collectives.only_communicates(node.type) or "hccl" in engine.lower()):
        return Work("communication", 0, sum(sizes))
    elements = max(
        (tensor.elements(open_size) for tensor in [*node.input_descriptors, *node.output_descriptors]), default=0
    )
    if "aicpu" in engine.lower():
        return Work("vector", elements, moved, cores=1, pool="aicpu")
    blocks = node.attributes.get("tvm_blockdim")
    cores = blocks if isinstance(blocks, int) and blocks > 0 else None
    products = _multiply_adds(node, open_size)
    unit = str(node.attributes.get("_cube_vector_core_type", ""))
    on_vector_cores = unit in _ON_VECTOR_CORES or node.attributes.get("_mix_is_aiv") or "VectorEngine" in engine
    on_cube = not on_vector_cores and (products is not None or unit in _ON_CUBE)
    return Work("matrix" if on_cube else "vector", elements if products is None else 2 * products, moved, cores)


def _multiply_adds(node: GeNode, open_size: int) -> int | None:
    """Count a matrix product's multiply-adds on its unpadded shapes. Return None for any other op."""
    inputs, outputs = node.input_descriptors, node.output_descriptors
    if len(inputs) < 2 or not outputs:
        return None

    def size(tensor: Descriptor) -> int:
        return tensor.elements(open_size, original=True)

    def places(tensor: Descriptor) -> int:
        """Count the tensor's elements in one channel."""
        shape = tensor.origin_shape or tensor.shape
        channels = shape[-1 if tensor.origin_layout.endswith("C") else 1] if len(shape) > 1 else 1
        return size(tensor) // max(1, channels)

    if "Conv" in node.type or node.type == "Deconvolution":
        if "BackpropFilter" in node.type:
            return size(outputs[0]) * places(inputs[-1])
        if "Backprop" in node.type:
            return size(inputs[-2]) * places(inputs[-1])
        return size(inputs[1]) * places(inputs[0] if "Deconv" in node.type or "Transpose" in node.type else outputs[0])
    if any(part in node.type for part in _PRODUCTS):
        shape = inputs[0].origin_shape or inputs[0].shape
        if node.type == "FullyConnection" or len(shape) < 2:
            return size(inputs[1]) * (max(1, shape[0]) if len(shape) > 1 else 1)
        inner = shape[-2 if node.attributes.get("transpose_x1") or node.attributes.get("adj_x1") else -1]
        return size(outputs[0]) * (inner if inner >= 0 else open_size)
    return None
