"""Builds the graph of a language model's prefill or decode step. Importing this module loads torch and transformers."""

import inspect
import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import torch
import transformers

from streamplan.costs.ops.tensors import BITS, Tensor
from streamplan.costs.ops.vectors import scatter
from streamplan.importers.pytorch.kernels import Modules, Role, edges_of, kernels_of, ops_of, with_packed_products
from streamplan.importers.pytorch.library import cause
from streamplan.importers.pytorch.quantised import Scheme
from streamplan.importers.pytorch.recorder import Recorder, tensors_in
from streamplan.importers.pytorch.served import WINDOWS, ServedKernels, recurrent_state, window_of
from streamplan.importers.pytorch.steps import NotServedError, Step
from streamplan.models.costs import Work
from streamplan.models.errors import quote, warn
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op

_ATTENTION = "streamplan"
"""The name under which transformers finds the stand-in. It makes no masks for a name that it does not know."""
_IMAGE_SIDE = 448
"""In pixels, for a vision tower that takes any size."""


def _attend(module: Any, query: Any, key: Any, value: Any, *_: object, **__: object) -> tuple[torch.Tensor, None]:
    return module.served_attention(query, key, value), None


transformers.AttentionInterface.register(_ATTENTION, _attend)


class Decoder:
    """Takes over a model on the meta device, and gives its graph for any sizes."""

    def __init__(self, model: Any, name: str, scheme: Scheme | None, *, copies_layers: bool = True) -> None:
        self.model, self.name, self.scheme, self.config = model, name, scheme, model.config.get_text_config()
        _check_layers(model, self.config)
        self.by_path: dict[str, Any] = dict(model.named_modules())
        narrowed = dict(_narrowed(model, scheme)) if scheme else {}
        named = [*model.named_parameters(), *model.named_buffers()]
        sizes = {name: narrowed[name].touched_bytes if name in narrowed else one.nbytes for name, one in named}
        self.modules = Modules({path: _role(module) for path, module in self.by_path.items()}, sizes)
        self.recorder = Recorder(model, narrowed)
        self.served = ServedKernels(self.recorder)
        self.recorder.replacements["scaled_dot_product_attention"] = self._own_attention
        self._image: list[torch.Tensor] = []
        model.get_input_embeddings().register_forward_hook(self._merge_image)
        for path, module in self.by_path.items():
            self._stand_in(module)
            if copies_layers and isinstance(module, transformers.GradientCheckpointingLayer):
                self.recorder.repeat(module, path, self._kind(path, module))

    def _stand_in(self, module: Any) -> None:
        kind = type(module).__name__
        if isinstance(module, transformers.PreTrainedModel) and module._can_set_attn_implementation():
            module.config._attn_implementation_internal = _ATTENTION
        if recurrent_state(module):
            module.forward = partial(self.served.recurrence, module)
        elif "Attention" in kind or hasattr(module, "is_causal"):
            module.served_attention = partial(self.served.attention, module, self.config)
        elif "Rotary" in kind:
            module.forward = partial(self._from_table, module.forward)
        elif hasattr(module, "is_concatenated"):
            module.forward = partial(self.served.experts, module)
        elif kind == "Llama4TextMoe":
            module.forward = partial(self._routed, module)

    def _from_table(self, forward: Callable[..., object], *args: object, **kwargs: object) -> object:
        """Give the angles of a rotation at no cost: a runtime computes them once, when it loads the model."""
        with self.recorder.muted():
            return forward(*args, **kwargs)

    def _routed(self, module: Any, hidden: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Run only the chosen experts of a block whose own code runs them all."""
        hidden = hidden.flatten(0, -2)
        scores, logits = module.router(hidden)
        chosen = scores[:, : module.top_k]
        self.recorder.scopes.append(f"{self.recorder.scopes[-1]}.experts")
        routed = self.served.experts(module.experts, hidden, chosen, chosen)
        self.recorder.scopes.pop()
        return module.shared_expert(hidden) + routed, logits

    def _own_attention(self, query: Any, key: Any, value: Any, *_: object, **__: object) -> torch.Tensor:
        """Stand in where a model calls PyTorch's attention itself. It may have copied its KV heads by then."""
        module = self.by_path[self.recorder.scopes[-1]]
        heads = getattr(module, "num_kv_heads", None) or query.shape[1] // getattr(module, "num_key_value_groups", 1)
        if getattr(module, "new_decoder_architecture", False):
            heads = self.config.num_kv_heads
        return self.served.attention(module, self.config, query, key[:, :heads], value[:, :heads]).transpose(1, 2)

    def _kind(self, path: str, layer: Any) -> Hashable:
        """Describe all that may make a layer's steps differ from another's."""
        parts: list[tuple[object, ...]] = []
        for name, module in layer.named_modules():
            settings: dict[str, Any] = {
                key: value for key, value in vars(module).items() if isinstance(value, int | str | None)
            }
            index = settings.pop("layer_idx", None)
            window = window_of(self.config, index) if getattr(module, "is_causal", False) is True else None
            parts.append((name, type(module), window, tuple(settings.items())))
        for name, tensor in [*layer.named_parameters(), *layer.named_buffers()]:
            parts.append((name, tensor.shape, self.modules.weight_bytes.get(f"{path}.{name}", path)))
        return tuple(parts)

    def graph(self, batch: int, sequence: int, past: int | None) -> Graph:
        """Build a step of `sequence` new tokens. With a `past` it holds a cache, and scores only the last token."""
        self.served.past = past
        try:
            with warnings.catch_warnings(action="ignore"), self.recorder.recording(), _as_traced():
                doubt = self._see_image(batch) if not past else None
                tokens = torch.empty(batch, sequence, dtype=torch.long, device="meta")
                given = {self.recorder.use(tokens).source}
                result = self.model(input_ids=tokens, use_cache=False, **self._last_only(past))
                results = {self.recorder.use(one).source for one in tensors_in(result[0])}
        except Exception as error:  # noqa: BLE001 (the model's code may raise anything)
            raise NotServedError(f"its step cannot be followed without weights ({cause(error)})") from None
        kernels = kernels_of(self.recorder.steps, results, self.modules)
        kernels = [self._at_rate(step) for step in (kernels if past is None else with_packed_products(kernels))]
        if not any(self._is_cached(step) for step in kernels):
            raise NotServedError(f"{quote(self.name)} has no causal attention of a kind that is known here")
        if doubt:
            warn(f"{self.name}: {doubt}")
        ops = ops_of(kernels, self.modules)
        names = [op.name for op in ops]
        readers = [
            name for name, step in zip(names, kernels, strict=True) if given & {use.source for use in step.inputs}
        ]
        idle = list(self._idle(ops))
        edges = [*(Edge(op.name, names[0]) for op in idle), *edges_of(kernels, names)]
        return Graph((*idle, *ops), tuple(edges), name=self.name, meta=self._notes(readers), model_format="PyTorch")

    def _is_cached(self, step: Step) -> bool:
        is_causal = getattr(self.by_path.get(step.scope), "is_causal", False) is True
        return step.type == "linear_attention" or (step.work.family == "attention" and is_causal)

    def _last_only(self, past: int | None) -> dict[str, int]:
        takes_it = "logits_to_keep" in inspect.signature(self.model.forward).parameters
        return {"logits_to_keep": 1} if takes_it and past is not None else {}

    def _see_image(self, batch: int) -> str | None:
        """Run the vision tower on an image for each sequence, if there is one. Return a warning if that fails."""
        self._image = []
        if (vision := getattr(self.model.config, "vision_config", None)) is None:
            return None
        try:
            owner = self.model if hasattr(self.model, "get_image_features") else self.model.base_model
            with self.recorder.muted():
                inputs = _image_inputs(self.model.config, vision, batch, self.model.dtype)
            seen = owner.get_image_features(**inputs)
            self._image = tensors_in([seen.pooler_output, seen.get("deepstack_features")])
        except Exception:  # noqa: BLE001 (the model's code may raise anything)
            self.recorder.scopes[1:] = []
            return "its vision tower cannot run without a real image, so its weights count but its time does not"
        return None

    def _merge_image(self, module: object, inputs: object, text: torch.Tensor) -> torch.Tensor:
        """Write the image's features over the embeddings of its tokens."""
        image, self._image = self._image, []
        if not image:
            return text
        work = scatter([self.recorder.use(one).tensor for one in image])
        self.recorder.scopes.append(next(path for path, one in self.by_path.items() if one is module))
        merged = self.recorder.kernel("masked_scatter", [text, *image], text.shape, work)
        self.recorder.scopes.pop()
        return merged

    def _at_rate(self, step: Step) -> Step:
        rate = self.scheme and self.scheme.rate
        if rate and step.work.kind == "matrix" and any(use.source in self.recorder.narrowed for use in step.inputs):
            return replace(step, work=replace(step.work, dtype=rate, float_bytes=0))
        return step

    def _idle(self, ops: Sequence[Op]) -> Iterator[Op]:
        """Yield ops that hold the parameters which this step does not read, such as a vision tower's in decoding."""
        used, by_part = {name for op in ops for name in op.weights}, defaultdict[str, dict[str, int]](dict)
        running = {name[:at] for name in used for at, letter in enumerate(name) if letter == "."}
        for name, _ in self.model.named_parameters():
            if name not in used:
                paths = (name[:at] for at, letter in enumerate(name) if letter == ".")
                part = next((path for path in paths if path not in running), name.rpartition(".")[0])
                by_part[part][name] = self.modules.weight_bytes[name]
        for part, weights in by_part.items():
            name = f"{part}/resident".lstrip("/")
            yield Op(name, 0, type="resident", weights=weights, timing="estimated", work=Work("none", family="shape"))

    def _notes(self, readers: list[str]) -> dict[str, object]:
        """Keep what a device map needs to know beyond the ops and edges."""
        model, first_name = self.model, dict[int, str]()
        named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
        stored = {name: first_name.setdefault(id(tensor), name) for name, tensor in named}
        classes = {name for one in self.by_path.values() for name in getattr(one, "_no_split_modules", None) or ()}
        no_split = [path for path, one in self.by_path.items() if type(one).__name__ in classes]
        return {"modules": {"tensors": stored, "no_split": no_split, "input_readers": readers}}


def _as_traced() -> AbstractContextManager[object]:
    """Make transformers skip the checks that read a tensor's values, as it does under torch.export."""
    return mock.patch.object(torch.compiler, "is_compiling", lambda: True)


def _check_layers(model: Any, config: Any) -> None:
    """Refuse layers whose state is of a kind that has no stand-in."""
    is_recurrent = any(map(recurrent_state, model.modules()))
    known = ["full_attention", "moe", "mlp", *WINDOWS, *["linear_attention"] * is_recurrent]
    other = next((kind for kind in getattr(config, "layer_types", None) or () if kind not in known), None)
    if other or (getattr(model, "_is_stateful", False) and not is_recurrent) or getattr(config, "index_topk", None):
        kind = f"{quote(other)} layers" if other else "recurrent or sparse layers"
        raise NotServedError(f"the state of its {kind} is not modelled")


def _role(module: torch.nn.Module) -> Role:
    kind = type(module).__name__
    if "Norm" in kind or "Attention" in kind:
        return "norm" if "Norm" in kind else "attention"
    return "other" if module._modules or module._parameters else "function"


def _narrowed(model: torch.nn.Module, scheme: Scheme) -> Iterator[tuple[str, Tensor]]:
    """Yield the quantised matrices. Their scales count among the elements that are touched."""
    kinds = torch.nn.Linear, transformers.Conv1D
    for name, weight in model.named_parameters():
        path = name.rpartition(".")[0]
        is_matrix = isinstance(model.get_submodule(path), kinds) if weight.dim() == 2 else "experts" in path
        if is_matrix and weight.dim() > 1 and scheme.narrows(name):
            shape = tuple(weight.shape)
            yield name, Tensor(shape, scheme.dtype, weight.numel() + scheme.scales_of(shape) * 8 // BITS[scheme.dtype])


def _image_inputs(config: Any, vision: Any, batch: int, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    if frames := getattr(vision, "temporal_patch_size", None):  # It takes a list of patches, and their grid.
        side = _IMAGE_SIDE // vision.patch_size
        shape: tuple[int, ...] = batch * side * side, 3 * frames * vision.patch_size**2
        grid = {"image_grid_thw": torch.tensor([[1, side, side]] * batch)}
    else:
        side = getattr(vision, "image_size", _IMAGE_SIDE)
        shape, grid = (batch, getattr(vision, "num_channels", 3), side, side), {}
        is_tiled = hasattr(config, "image_grid_pinpoints")
        if is_tiled or vision.model_type == "pixtral":
            grid = {"image_sizes": torch.tensor([[side, side]] * batch)}
        if is_tiled:  # The whole image, and the tiles of the smallest grid.
            tiles = min(height * width for height, width in config.image_grid_pinpoints) // side**2
            shape = batch, 1 + tiles, *shape[1:]
    return {"pixel_values": torch.empty(shape, dtype=dtype, device="meta"), **grid}
