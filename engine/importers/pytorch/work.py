"""Estimates the arithmetic and the memory traffic of one PyTorch call."""

import math

from streamplan.importers import collectives
from streamplan.importers.pytorch.effects import effects_of, is_operator
from streamplan.importers.pytorch.program import Call, TensorInfo, TorchProgram
from streamplan.models.costs import Work

_PICKS = ("embedding", "index", "gather", "index_select", "take")
_ALLOCATIONS = ("empty", "new_empty", "sym_", "_assert")
_FLOPS_EACH = (("batch_norm", 2), ("norm", 8), ("softmax", 5), ("gelu", 8), ("silu", 5), ("tanh", 4), ("sigmoid", 4))


def is_collective(call: Call) -> bool:
    """Whether it communicates with other ranks, itself or in a body."""
    inner = (one for body in call.bodies for one in body.calls)
    return collectives.is_collective(call.operator) or any(map(is_collective, inner))


def is_custom(call: Call) -> bool:
    """Whether it calls an operator from outside PyTorch, which may launch anything."""
    return is_operator(call.operator) and not call.operator.startswith(("aten.", "_c10d", "profiler."))


def work_of(call: Call, program: TorchProgram) -> Work:
    if call.bodies:
        arms = [Work.total([work_of(inner, body) for inner in body.calls]) for body in call.bodies]
        return max(arms, key=lambda work: work.flops + work.moved_bytes)
    inputs = [program.tensors[name] for names in call.arguments.values() for name in names if name in program.tensors]
    outputs = [program.tensors[name] for name in call.outputs if name in program.tensors]
    if collectives.only_communicates(call.operator):
        return Work("communication", 0, sum(value.size_bytes for value in inputs))
    if not outputs and (is_custom(call) or (inputs and effects_of(call).writes)):  # Its results are in its arguments.
        return Work("vector", sum(value.elements for value in inputs), sum(value.size_bytes for value in inputs))
    if not outputs or (call.kind.startswith(_ALLOCATIONS) and not is_custom(call)) or _is_view(call, inputs, outputs):
        return Work("none")
    written = sum(value.size_bytes for value in outputs)
    read = sum(min(value.size_bytes, written) if call.kind in _PICKS else value.size_bytes for value in inputs)
    try:
        if (products := _multiply_adds(call, inputs, outputs[0])) is not None:
            return Work("matrix", 2 * products, read + written)
    except IndexError:  # An operator that only shares a name with the one meant.
        pass
    each = next((flops for part, flops in _FLOPS_EACH if part in call.kind), 1)
    elements = max(value.elements for value in (outputs if call.kind in _PICKS else [*inputs, *outputs]))
    return Work("vector", each * elements, read + written)


def _is_view(call: Call, inputs: list[TensorInfo], outputs: list[TensorInfo]) -> bool:
    """Whether the call launches no kernel. Some calls return their input if they can, and copy it if not."""
    effects = effects_of(call)
    if not inputs or not effects.shares or effects.writes or effects.is_random or not call.target.startswith("aten."):
        return call.kind == "wait_tensor"
    if call.kind in ("contiguous", "reshape", "reshape_as", "flatten"):
        return inputs[0].is_contiguous or not outputs[0].is_contiguous
    return call.kind != "einsum" and (
        call.kind not in ("to", "type_as") or inputs[0].element_bytes == outputs[0].element_bytes
    )


def _multiply_adds(call: Call, inputs: list[TensorInfo], result: TensorInfo) -> int | None:
    """Count the multiply-adds of a matrix product, or return None for any other call."""
    kind = call.kind.rstrip("_")
    if kind in ("linear", "mm", "bmm", "matmul", "mv", "dot"):
        return result.elements * inputs[0].shape[-1]
    if kind in ("addmm", "baddbmm", "addmv"):
        return result.elements * inputs[1].shape[-1]
    if "conv" in kind and len(inputs) > 1 and len(inputs[1].shape) > 2:
        transposed = "transpose" in kind or call.switches.get("transposed")
        return (inputs[0] if transposed else result).elements * math.prod(inputs[1].shape[1:])
    if "scaled_dot_product" in kind:
        return (inputs[0].elements + result.elements) * inputs[1].shape[-2]
    if kind == "einsum" and len(inputs) == 2:  # taken for a batched product over the result's last two dimensions
        batch = max(1, math.prod(result.shape[:-2]))
        return max(result.elements, math.isqrt(inputs[0].elements * inputs[1].elements * result.elements // batch))
    return None
