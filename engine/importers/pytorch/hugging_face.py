"""Reads a Hugging Face `config.json`. The model is built on the meta device, so it needs no memory or weights."""

import copy
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamplan.formats.content import read_bytes
from streamplan.formats.json_text import parse_json
from streamplan.importers.pytorch.library import cause, require
from streamplan.importers.pytorch.ops import ProgramSource
from streamplan.importers.pytorch.program import TorchProgram
from streamplan.importers.pytorch.quantised import quantise, scheme_of
from streamplan.importers.pytorch.steps import NotServedError
from streamplan.importers.source import WholeSource
from streamplan.models.errors import InputError, quote, suggestion, warn
from streamplan.models.graph import Graph
from streamplan.models.limits import check_nesting
from streamplan.models.values import count

if TYPE_CHECKING:
    import torch

    from streamplan.importers.pytorch.decoder import Decoder

MAX_SIZE = 2**31
DIMS = {"batch": 1, "sequence": 128}
_ALIASES = {"batch_size": "batch", "seq": "sequence", "sequence_length": "sequence", "past_sequence_length": "past"}
_MAX_COUNTS = {r"(^|_)(layers?|experts|depths?|blocks)$": 1024, r"^num_labels$": 10**6}
"""transformers makes an object for each of these."""
_NAMES_CODE = re.compile(r"^_|auto_map|implementation|quantization|custom_pipelines|kernel(s|_config)$")


def read(data: bytes, where: str) -> "ConfigSource":
    document = parse_json(data, where)
    if not isinstance(document, dict) or not isinstance(document.get("model_type"), str):
        raise InputError('it has no "model_type" at its top; give the model\'s own config.json')
    return ConfigSource(_plain(document), _quantisation(document, Path(where).parent / "hf_quant_config.json"))


def _quantisation(document: dict[str, Any], beside: Path) -> object:
    """Find the quantisation in the config, in its text model's, or in the file that ModelOpt saves beside it."""
    for part in (document, document.get("text_config")):
        if isinstance(part, dict) and (stated := part.get("quantization_config")):
            return stated
    saved = parse_json(read_bytes(beside), str(beside)) if os.path.isfile(beside) else None
    return saved.get("quantization") if isinstance(saved, dict) else None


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
    """Builds a decoder as a serving runtime runs it, and any other model as torch.export traces it."""

    def __init__(self, document: dict[str, Any], quantisation: object = None, *, is_eager: bool = False) -> None:
        self.document, self.name, self.quantisation = document, document["model_type"], quantisation
        self.is_eager = is_eager
        """Whether even a decoder keeps each ATen call as an op, to match a profile of transformers' own code."""

    def as_profiled(self) -> "ConfigSource":
        return ConfigSource(self.document, self.quantisation, is_eager=True)

    def build(self, dims: Mapping[str, int]) -> Graph:
        sizes = _sizes(dims)
        if self.quantisation and not scheme_of(self.quantisation):
            warn(f"{self.name}: its quantization_config is of a kind that is not known here, so no weight is narrowed")
        if self.is_eager and "past" in sizes:
            raise InputError("a profile cannot be joined to a step with a cache; leave out --dim past, or the profile")
        if not self.is_eager:
            try:
                return self._decoder.graph(sizes["batch"], sizes["sequence"], sizes.get("past"))
            except NotServedError as error:
                if "past" in sizes:
                    raise InputError(f"--dim past cannot apply, because {error}; leave it out") from None
        return self._exported(sizes["batch"], sizes["sequence"])

    def _exported(self, batch: int, sequence: int) -> Graph:
        with warnings.catch_warnings(action="ignore"):
            model, inputs = self.example(batch, sequence)
            from streamplan.importers.pytorch.exported import export, program_of

            exported = export(model, (), inputs)
        program = program_of(exported, model)
        _mark_causal(program, model)
        if scheme := scheme_of(self.quantisation):
            quantise(program, scheme)
        return ProgramSource(program, self.name).build({})

    def example(self, batch: int, sequence: int) -> tuple["torch.nn.Module", dict[str, "torch.Tensor"]]:
        """Build the model, and its example inputs by name."""
        model = self._model()
        with _building():
            return model, _inputs(model, batch, sequence)

    @cached_property
    def _decoder(self) -> "Decoder":
        if self._head_class is None:
            raise NotServedError(f"{quote(self.name)} is no decoder-only language model, and so has no cache here")
        from streamplan.importers.pytorch.decoder import Decoder

        return Decoder(self._model(), self.name, scheme_of(self.quantisation))

    @cached_property
    def _config(self) -> Any:
        require("torch")
        transformers = require("transformers")
        known = transformers.CONFIG_MAPPING
        kind = known[self.name] if self.name in known else getattr(self._stated_class, "config_class", None)
        if kind is None:
            raise InputError(f"transformers has no model type {quote(self.name)}; load it yourself, and use from_torch")
        with _building():
            config = kind.from_dict(copy.deepcopy(self.document) | {"model_type": kind.model_type})
            config.use_cache = config.get_text_config().use_cache = False
        return config

    @cached_property
    def _stated_class(self) -> Any:
        """The class that `architectures` names, if transformers ships it."""
        transformers = require("transformers")
        with _building():
            own = getattr(transformers, str((self.document.get("architectures") or [""])[0]), None)
        return own if isinstance(own, type) and issubclass(own, transformers.PreTrainedModel) else None

    @cached_property
    def _head_class(self) -> Any:
        """The class that generates text with this config, if it is a decoder's."""
        config, transformers = self._config, require("transformers")
        if config.is_encoder_decoder or type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            return None
        kinds = transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING, transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        with _building():
            return next((classes[type(config)] for classes in kinds if type(config) in classes), None)

    def _model(self) -> "torch.nn.Module":
        config, transformers = copy.deepcopy(self._config), require("transformers")
        import torch

        with _building(), torch.device("meta"):
            bare = partial(transformers.AutoModel.from_config, trust_remote_code=False)
            own = self._stated_class or self._head_class or bare
            stated = (config.dtype or config.get_text_config().dtype) if self._head_class else None
            dtype = stated if stated in (torch.bfloat16, torch.float32) else torch.float16
            model: torch.nn.Module = own(config).to(dtype).eval()
        return model


@contextmanager
def _building() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 (transformers and torch raise any type of error at a bad value)
        raise InputError(f"transformers cannot build this model ({cause(error)}); check the file") from None


def _sizes(dims: Mapping[str, int]) -> dict[str, int]:
    given, known = {_ALIASES.get(name, name): size for name, size in dims.items()}, [*DIMS, "past"]
    for name, size in given.items():
        if name not in known:
            advice = suggestion(name, known, "set batch, sequence or past")
            raise InputError(f"it has no dimension {quote(name)}; {advice}")
        count(size, f"the dimension {name}", least=0 if name == "past" else 1, most=MAX_SIZE)
    return DIMS | ({"sequence": 1} if "past" in given else {}) | given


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
