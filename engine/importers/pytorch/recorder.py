"""Records the ATen calls of a model on the meta device. Importing this module loads torch.

Of the layers that are alike, only the first is run. The steps of the others are copied from it.
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from streamplan.costs.ops.tensors import Tensor, dtype_named
from streamplan.costs.ops.vectors import vector
from streamplan.importers.aten.call import Argument
from streamplan.importers.aten.work import aten_work
from streamplan.importers.pytorch.steps import Step, Use
from streamplan.models.costs import Work

_READS_A_VALUE = ("item", "is_nonzero", "_local_scalar_dense")
_COPIES = ("contiguous", "clone", "reshape", "reshape_as", "flatten")


class _Template(NamedTuple):
    path: str
    steps: list[Step]
    given: list[int | str]
    result: object
    sources: list[int | str]
    """Those of the tensors in `result`."""


def tensors_in(tree: object) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


class Recorder(TorchDispatchMode):
    """Lists the steps of a model. `narrowed` has the weights that are stored in another type than the model's."""

    def __init__(self, model: torch.nn.Module, narrowed: Mapping[str, Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.narrowed = narrowed
        self.steps: list[Step] = []
        self.scopes = [""]
        self.replacements: dict[str, Callable[..., torch.Tensor]] = {}
        """By an operator's name, the function that is called in its place."""
        named = [*model.named_parameters(), *model.named_buffers()]
        self._weights = {_storage(tensor): (name, tensor) for name, tensor in named[::-1]}
        self._values: dict[int, tuple[int | str, torch.Tensor]] = {}
        """By storage, its source. The tensor is kept so that no other takes its address."""
        self._templates: dict[Hashable, _Template] = {}
        self._numbers, self._is_muted = itertools.count(), False
        for path, module in model.named_modules():
            module.register_forward_pre_hook(partial(self._enter, path))
            module.register_forward_hook(self._leave)

    def _enter(self, path: str, *_: object) -> None:
        self.scopes.append(path)

    def _leave(self, *_: object) -> None:
        self.scopes.pop()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Begin a new list of steps. Inference mode keeps calls such as `linear` from being decomposed."""
        self.steps, self.scopes, self._values, self._templates = [], [""], dict(self._weights), {}
        with torch.inference_mode(), self:
            yield

    @contextmanager
    def muted(self) -> Iterator[None]:
        before, self._is_muted = self._is_muted, True
        try:
            yield
        finally:
            self._is_muted = before

    def use(self, tensor: torch.Tensor) -> Use:
        source, _ = self._values.setdefault(_storage(tensor), (next(self._numbers), tensor))
        own = Tensor(tuple(tensor.shape), dtype_named(str(tensor.dtype)) or "int8").strided(tensor.stride())
        if isinstance(source, str) and (stored := self.narrowed.get(source)):
            own = Tensor(own.shape, stored.dtype, (stored.touched or 0) * own.elements // stored.elements)
        return Use(source, own, int(tensor.storage_offset()), tensor.untyped_storage().nbytes() // tensor.itemsize)

    def _written(self, tensor: torch.Tensor) -> Use:
        self._values[_storage(tensor)] = next(self._numbers), tensor
        return self.use(tensor)

    def kernel(
        self, name: str, inputs: Sequence[torch.Tensor], shape: Sequence[int], work: Work, state_bytes: int = 0
    ) -> torch.Tensor:
        """Add a step that is priced already, and return its result, which has the type of its first input."""
        with self.muted():
            result = inputs[0].new_empty(tuple(shape))
        uses = tuple(map(self.use, inputs))
        self.steps.append(Step(self.scopes[-1], name, uses, (self._written(result),), work, state_bytes, is_whole=True))
        return result

    def __torch_dispatch__(self, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        if len({one.is_meta for one in tensors_in((args, kwargs)) if one.dim()}) > 1:  # An image's grid has values.
            args, kwargs = tree_map_only(torch.Tensor, lambda one: one.to("meta"), (args, kwargs))
        if self._is_muted:
            return False if name in _READS_A_VALUE and args[0].is_meta else func(*args, **kwargs)
        if name in self.replacements:
            return self.replacements[name](*args, **kwargs)
        result = func(*args, **kwargs)
        inputs, outputs = tensors_in((args, kwargs)), [one for one in tensors_in(result) if one.is_meta]
        storages = {_storage(one) for one in inputs}
        writes = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        if outputs and (writes or any(_storage(one) not in storages for one in outputs)):
            given = dict(zip((one.name for one in func._schema.arguments), args, strict=False)) | kwargs
            arguments = [self._argument(given.get(one.name)) for one in func._schema.arguments]
            read = tuple(map(self.use, inputs))
            changed = tuple(self.use(one).source for one in outputs if _storage(one) in storages)
            written = tuple(map(self._written, outputs))
            results = [one.tensor for one in written]
            work = vector("copy", results, results) if name in _COPIES else aten_work(str(func), arguments, results)
            self.steps.append(Step(self.scopes[-1], str(func), read, written, work, overwrites=changed))
        return result

    def _argument(self, value: object) -> Argument:
        if isinstance(value, torch.Tensor):
            return self.use(value).tensor
        if isinstance(value, list | tuple):
            return [self._argument(item) for item in value]
        return value if isinstance(value, int | float | str) else None

    def repeat(self, layer: torch.nn.Module, path: str, kind: Hashable) -> None:
        """Let the layer copy the steps of an earlier one of that kind, if their inputs are alike."""
        layer.forward = partial(self._run_or_copy, layer.forward, path, kind)

    def _run_or_copy(self, forward: Callable[..., object], path: str, kind: Hashable, *args: Any, **kwargs: Any) -> Any:
        leaves = tree_leaves((args, kwargs))
        uses = [self.use(one) for one in tensors_in(leaves)]
        given = [use.source for use in uses]
        plain = tuple(leaf for leaf in leaves if isinstance(leaf, bool | str | None))
        key = kind, plain, tuple(use.tensor for use in uses), tuple(map(given.index, given))
        if key in self._templates:
            return self._copy(self._templates[key], path, given)
        start = len(self.steps)
        result = forward(*args, **kwargs)
        steps = self.steps[start:]
        if not any(source in given for step in steps for source in step.overwrites):
            sources = [self.use(one).source for one in tensors_in(result)]
            self._templates[key] = _Template(path, steps, given, result, sources)
        return result

    def _copy(self, template: _Template, path: str, given: Sequence[int | str]) -> object:
        new = dict(zip(template.given, given, strict=True))

        def moved(source: int | str) -> int | str:
            if isinstance(source, str) and source.startswith(f"{template.path}."):
                return path + source.removeprefix(template.path)
            return new.get(source, source)

        for step in template.steps:
            new.update((use.source, next(self._numbers)) for use in step.outputs)
            inputs, outputs = (
                tuple(Use(moved(use.source), *use[1:]) for use in uses) for uses in (step.inputs, step.outputs)
            )
            scope, overwrites = path + step.scope.removeprefix(template.path), tuple(map(moved, step.overwrites))
            self.steps.append(replace(step, scope=scope, inputs=inputs, outputs=outputs, overwrites=overwrites))
        with self.muted():
            result = tree_map_only(torch.Tensor, lambda one: one.new_empty(one.shape), template.result)
        for tensor, source in zip(tensors_in(result), template.sources, strict=True):
            self._values[_storage(tensor)] = moved(source), tensor
        return result
