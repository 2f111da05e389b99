"""Applies a Hugging Face `quantization_config` to the weights of a program that was traced without it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from streamplan.costs.ops.tensors import BITS
from streamplan.importers.pytorch.program import TorchProgram

_SCALE_BYTES = 2
_BY_METHOD = {"fp8": "fp8", "fbgemm_fp8": "fp8", "mxfp4": "fp4", "eetq": "int8"}
_TURNS = ("t", "transpose", "permute")
_PRODUCTS = ("linear", "addmm", "mm", "matmul", "bmm", "_grouped_mm", "grouped_mm_fallback")
_KEPT_WIDE = ("lm_head", "embed", "router", "gate.weight")


class Scheme(NamedTuple):
    dtype: str
    group: int | None
    """How many weights share a scale. By default a row does."""
    skipped: tuple[str, ...]


def scheme_of(config: Any) -> Scheme | None:
    """Read the weights' type, as AWQ, GPTQ, bitsandbytes, compressed-tensors and the fp8 methods state it."""
    if not isinstance(config, Mapping):
        return None
    match config.get("config_groups"):
        case {"group_0": {"weights": {"num_bits": bits, **own}}}:
            dtype, group = f"{'fp' if own.get('type') == 'float' else 'int'}{bits}", own.get("group_size")
        case _:
            bits = config.get("bits") or (4 if config.get("load_in_4bit") else 8 if config.get("load_in_8bit") else 0)
            dtype, group = _BY_METHOD.get(str(config.get("quant_method")), f"int{bits}"), config.get("group_size")
    lists = [config.get(key) for key in ("modules_to_not_convert", "llm_int8_skip_modules", "ignore")]
    skipped = tuple(str(name).rpartition("*")[2] for names in lists if isinstance(names, list) for name in names)
    return Scheme(dtype, group if isinstance(group, int) and group > 0 else None, skipped) if dtype in BITS else None


def quantise(program: TorchProgram, scheme: Scheme) -> None:
    """Narrow the matrices that products read, but for the head's, the embeddings' and the routers'."""
    stored = {value: value for value in program.weights}
    for call in program.calls:
        if call.kind in _TURNS and call.inputs and call.inputs[0] in stored:
            stored.update(dict.fromkeys(call.outputs, stored[call.inputs[0]]))
    multiplied = {
        stored[value] for call in program.calls if call.kind in _PRODUCTS for value in call.inputs if value in stored
    }
    looked_up = {program.weights.get(call.inputs[0]) for call in program.calls if call.kind == "embedding"}
    for value, weight in stored.items():
        name, info = program.weights[weight], program.tensors.get(value)
        is_kept = name in looked_up or any(part and part in name for part in (*_KEPT_WIDE, *scheme.skipped))
        if weight in multiplied and info and len(info.shape) > 1 and not is_kept:
            scales = info.elements // (scheme.group or program.tensors[weight].shape[-1] or 1)
            program.tensors[value] = replace(info, dtype=scheme.dtype, scale_bytes=scales * _SCALE_BYTES)
