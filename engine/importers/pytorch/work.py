"""Gives the work of one call of an exported program, by the ATen spellings of the table of ops."""

from collections.abc import Iterator
from dataclasses import replace

from streamplan.costs.ops.families import VIEW
from streamplan.costs.ops.tensors import BITS, FLOAT_BITS, Tensor
from streamplan.costs.ops.vectors import vector
from streamplan.importers import collectives
from streamplan.importers.aten.call import Argument
from streamplan.importers.aten.work import aten_work
from streamplan.importers.pytorch.effects import effects_of, is_operator, parameters_of
from streamplan.importers.pytorch.program import VALUE, Call, TensorInfo, TorchProgram
from streamplan.models.costs import Work


def is_collective(call: Call) -> bool:
    """Whether it communicates with other ranks, itself or in a body."""
    inner = (one for body in call.bodies for one in body.calls)
    return collectives.is_collective(call.operator) or any(map(is_collective, inner))


def is_custom(call: Call) -> bool:
    """Whether it calls an operator from outside PyTorch, which may launch anything."""
    return is_operator(call.operator) and not call.operator.startswith(("aten.", "prims.", "_c10d", "profiler."))


def work_of(call: Call, program: TorchProgram) -> Work:
    if call.bodies and call.kind != "flex_attention":
        arms = [Work.total([work_of(inner, body) for inner in body.calls]) for body in call.bodies]
        return Work.total([max(arms, key=lambda work: work.flops + work.moved_bytes)], _trips(call, program))
    inputs = [program.tensors[name] for names in call.arguments.values() for name in names if name in program.tensors]
    results = [program.tensors[name] for name in call.outputs if name in program.tensors]
    outputs, arguments = [result.tensor for result in results], _arguments(call, program)
    if collectives.only_communicates(call.operator):
        return aten_work(call.operator, arguments, outputs)
    if not outputs and not is_custom(call) and not (inputs and effects_of(call).writes):
        return Work("none")
    if outputs and _is_view(call, inputs, results):
        return VIEW
    if call.kind in ("contiguous", "clone", "reshape", "reshape_as", "flatten") and inputs and outputs:
        return vector("transpose" if inputs[0].is_transposed else "copy", [inputs[0].tensor], outputs)
    return _under_autocast(aten_work(call.operator, arguments, outputs), outputs)


def _trips(call: Call, program: TorchProgram) -> int:
    """Count how often a body runs: once for each slice of what a `map` or a `scan` goes through, else once."""
    values = call.arguments.get({"map_impl": "1", "scan": "2"}.get(call.kind, ""))
    sliced = program.tensors.get(values[0]) if values else None
    return sliced.shape[0] if sliced and sliced.shape else 1


def _under_autocast(work: Work, outputs: list[Tensor]) -> Work:
    """Give a product the rate of its result's type if that is narrower, as autocast converts its operands first."""
    dtype = outputs[0].dtype if outputs else ""
    if work.kind == "matrix" and dtype in FLOAT_BITS and BITS[dtype] < FLOAT_BITS.get(work.dtype or "", 0):
        return replace(work, dtype=dtype, float_bytes=outputs[0].size_bytes)
    return work


def _arguments(call: Call, program: TorchProgram) -> list[Argument]:
    """List the call's arguments in the order of its schema, or as they were given if this process has none."""

    def filled(written: object, values: Iterator[str]) -> Argument:
        if written is VALUE:
            return info.tensor if (info := program.tensors.get(next(values, ""))) else None
        if isinstance(written, list | tuple):
            return [filled(item, values) for item in written]
        return written if isinstance(written, int | float | str) else None

    given = dict.fromkeys(call.arguments, VALUE) | dict(call.written)
    names = list(given) if call.wraps else parameters_of(call.operator) or list(call.written or given)
    return [filled(given.get(name), iter(call.arguments.get(name, ()))) for name in names]


def _is_view(call: Call, inputs: list[TensorInfo], outputs: list[TensorInfo]) -> bool:
    """Whether the call launches no kernel. Some calls return their input if they can, and copy it if not."""
    effects = effects_of(call)
    if not inputs or not effects.shares or effects.writes or effects.is_random or not call.target.startswith("aten."):
        return call.kind == "wait_tensor"
    if call.kind in ("contiguous", "reshape", "reshape_as", "flatten"):
        return inputs[0].is_contiguous or not outputs[0].is_contiguous
    return call.kind != "einsum" and (call.kind not in ("to", "type_as") or inputs[0].dtype == outputs[0].dtype)
