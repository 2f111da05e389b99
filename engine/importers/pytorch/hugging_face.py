"""Reads a Hugging Face `config.json`. The model is built on the meta device, so it needs no memory or weights."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from streamplan.formats.json_text import parse_json
from streamplan.importers.pytorch.library import cause, require
from streamplan.importers.pytorch.ops import ProgramSource
from streamplan.importers.pytorch.program import TorchProgram
from streamplan.importers.pytorch.quantised import quantise, scheme_of
from streamplan.importers.source import WholeSource
from streamplan.models.errors import InputError, StreamplanWarning, quote, suggestion
from streamplan.models.graph import Graph
from streamplan.models.limits import check_nesting
from streamplan.models.values import count

if TYPE_CHECKING:
    import torch

DIMS = {"batch": 1, "sequence": 128}
_ALIASES = {"batch_size": "batch", "seq": "sequence", "sequence_length": "sequence"}
_MAX_COUNTS = {r"(^|_)(layers?|experts|depths?|blocks)$": 1024, r"^num_labels$": 10**6}
"""transformers makes an object for each of these."""
_NAMES_CODE = re.compile(r"^_|auto_map|implementation|quantization|custom_pipelines|kernel(s|_config)$")


def read(data: bytes, where: str) -> "ConfigSource":
    document = parse_json(data, where)
    if not isinstance(document, dict) or not isinstance(document.get("model_type"), str):
        raise InputError('it has no "model_type" at its top; give the model\'s own config.json')
    return ConfigSource(_plain(document), document.get("quantization_config"))


def _plain(document: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Check the sizes, and drop the keys that could make transformers fetch or run anything but its own code."""
    check_nesting(depth)
    for key, value in document.items():
        for most in (most for pattern, most in _MAX_COUNTS.items() if re.search(pattern, key)):
            for size in value if isinstance(value, list) else [value]:
                if isinstance(size, int) and size > 0:
                    count(size, quote(key), most=most)
    return {
        key: _plain(value, depth + 1) if isinstance(value, dict) else value
        for key, value in document.items()
        if not _NAMES_CODE.search(key)
    }


class ConfigSource(WholeSource):
    def __init__(self, document: dict[str, Any], quantisation: object = None) -> None:
        self.document, self.name, self.quantisation = document, document["model_type"], quantisation

    def build(self, dims: Mapping[str, int]) -> Graph:
        sizes = DIMS | {_ALIASES.get(name, name): size for name, size in dims.items()}
        if unknown := next((name for name in sizes if name not in DIMS), None):
            raise InputError(
                f"it has no dimension {quote(unknown)}; {suggestion(unknown, DIMS, 'set batch or sequence')}"
            )
        with warnings.catch_warnings(action="ignore"):
            model, inputs = self.example(sizes["batch"], sizes["sequence"])
            from streamplan.importers.pytorch.exported import export, program_of

            exported = export(model, (), inputs)
        program = program_of(exported, model)
        _mark_causal(program, model)
        if scheme := scheme_of(self.quantisation):
            quantise(program, scheme)
        elif self.quantisation:
            doubt = "its quantization_config is of a kind that is not known here, so weights count in fp16"
            warnings.warn(f"{self.name}: {doubt}", StreamplanWarning, stacklevel=2)
        return ProgramSource(program, self.name).build({})

    def example(self, batch: int, sequence: int) -> tuple["torch.nn.Module", dict[str, "torch.Tensor"]]:
        """Build the model, and its example inputs by name."""
        require("torch")
        import torch

        transformers = require("transformers")
        if self.name not in transformers.CONFIG_MAPPING:
            raise InputError(f"transformers has no model type {quote(self.name)}; load it yourself, and use from_torch")
        try:
            config = transformers.CONFIG_MAPPING[self.name].from_dict(self.document | {"use_cache": False})
            own = getattr(transformers, str((config.architectures or [""])[0]), None)
            with torch.device("meta"):
                is_model = isinstance(own, type) and issubclass(own, transformers.PreTrainedModel)
                model = (
                    own(config)
                    if own and is_model
                    else transformers.AutoModel.from_config(config, trust_remote_code=False)
                )
            return model.to(torch.float16).eval(), _inputs(model, batch, sequence)
        except InputError:
            raise
        except Exception as error:  # noqa: BLE001 (transformers and torch raise any type of error at a bad value)
            raise InputError(f"transformers cannot build this model ({cause(error)}); check the file") from None


def _mark_causal(program: TorchProgram, model: "torch.nn.Module") -> None:
    """Mark the attention of causal layers. When traced they are given a mask, whose values a graph does not hold."""
    causal = {name for name, layer in model.named_modules() if getattr(layer, "is_causal", None) is True}
    program.calls = [
        replace(call, written={**call.written, "is_causal": True})
        if call.scope in causal and call.kind == "scaled_dot_product_attention"
        else call
        for call in program.calls
    ]


def _inputs(model: Any, batch: int, sequence: int) -> dict[str, "torch.Tensor"]:
    import torch

    config = model.config
    if hasattr(model, "text_model") and hasattr(model, "vision_model"):  # Two towers, as in CLIP.
        length = min(sequence, config.text_config.max_position_embeddings) if sequence == DIMS["sequence"] else sequence
        text = torch.zeros(batch, length, dtype=torch.long, device="meta")
        return {"input_ids": text, "pixel_values": _image(config.vision_config, batch)}
    if model.main_input_name == "input_ids":
        names = ["input_ids", *["decoder_input_ids"] * bool(config.is_encoder_decoder)]
        return {name: torch.zeros(batch, sequence, dtype=torch.long, device="meta") for name in names}
    if model.main_input_name == "pixel_values":
        return {"pixel_values": _image(config, batch)}
    raise InputError(f"its input is {quote(model.main_input_name)}, which has no default; use streamplan.from_torch")


def _image(config: Any, batch: int) -> "torch.Tensor":
    import torch

    side = getattr(config, "image_size", 224)
    shape = batch, getattr(config, "num_channels", 3), *((side, side) if isinstance(side, int) else side)
    return torch.zeros(shape, dtype=torch.float16, device="meta")
