"""Applies a Hugging Face `quantization_config` to the weights of a program that was traced without it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from streamplan.costs.ops.tensors import BITS, Shape
from streamplan.importers.pytorch.program import TorchProgram

_TOWERS = ("visual", "vision_tower", "vision_model", "multi_modal_projector")
_BY_METHOD = {"fp8": "fp8", "fbgemm_fp8": "fp8", "mxfp4": "fp4", "eetq": "int8"}
_BY_ALGORITHM = {"FP8": ("fp8", None), "NVFP4": ("fp4", 16)}
_TURNS = ("t", "transpose", "permute")
_PRODUCTS = ("linear", "addmm", "mm", "matmul", "bmm", "_grouped_mm", "grouped_mm_fallback")
_KEPT_WIDE = ("lm_head", "embed", "router", "gate.weight")


class Scheme(NamedTuple):
    dtype: str
    group: int | None
    """How many weights share a scale. By default a row does."""
    skipped: tuple[str, ...]
    scale_bytes: int = 2
    rate: str | None = None
    """The type in which products run, if the activations are narrowed for them too."""

    def narrows(self, name: str) -> bool:
        """Whether a matrix of that name is quantised."""
        is_skipped = any(part and f".{part}." in f".{name}." for part in self.skipped)
        return not is_skipped and not any(part in name for part in _KEPT_WIDE)

    def scales_of(self, shape: Shape) -> int:
        """Return the size of the scales of a matrix, in bytes."""
        return math.prod(shape) // (self.group or shape[-1] or 1) * self.scale_bytes


def scheme_of(config: Any) -> Scheme | None:
    """Read the weights' type, as AWQ, GPTQ, bitsandbytes, compressed-tensors, ModelOpt and fp8 state it."""
    if not isinstance(config, Mapping):
        return None
    method, groups = str(config.get("quant_method")), config.get("config_groups")
    match next(iter(groups.values()), None) if isinstance(groups, Mapping) else None:
        case {"weights": {"num_bits": bits, **own}, **rest}:
            inputs = rest.get("input_activations")
            has_rate = isinstance(inputs, Mapping) and inputs.get("num_bits") == bits
            dtype, group = f"{'fp' if own.get('type') == 'float' else 'int'}{bits}", own.get("group_size")
        case _ if (algorithm := str(config.get("quant_algo"))) in _BY_ALGORITHM:
            (dtype, group), has_rate = _BY_ALGORITHM[algorithm], True
        case _:
            bits = config.get("bits") or (4 if config.get("load_in_4bit") else 8 if config.get("load_in_8bit") else 0)
            dtype, group = _BY_METHOD.get(method, f"int{bits}"), config.get("group_size")
            group, has_rate = 32 if method == "mxfp4" else group, dtype == "fp8"
    lists = [
        config.get(key) for key in ("modules_to_not_convert", "llm_int8_skip_modules", "ignore", "exclude_modules")
    ]
    skipped = tuple(_plain_part(str(name)) for names in lists if isinstance(names, list) for name in names)
    skipped += _TOWERS if method in ("awq", "gptq") else ()
    group = group if isinstance(group, int) and group > 0 else None
    scheme = Scheme(dtype, group, skipped, 1 if dtype == "fp4" else 2, dtype if has_rate else None)
    return scheme if dtype in BITS else None


def _plain_part(pattern: str) -> str:
    """Return the last stretch without wildcards of a pattern such as `re:.*mlp.gate$` or `model.layers.*.self_attn`."""
    parts = (part.strip(".^$") for part in pattern.removeprefix("re:").replace("\\", "").split("*")[::-1])
    return next(filter(None, parts), "")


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
        is_kept = name in looked_up or not scheme.narrows(name)
        if weight in multiplied and info and len(info.shape) > 1 and not is_kept:
            scales = scheme.scales_of(program.tensors[weight].shape)
            program.tensors[value] = replace(info, dtype=scheme.dtype, scale_bytes=scales)
