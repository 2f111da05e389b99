"""Describes an exported program as plain data, the same whether it comes from memory or from a `.pt2` file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from streamplan.costs.ops.tensors import BITS, Tensor

Guess = Literal["bound", "unbounded"] | None
VALUE = ...
"""Stands in `Call.written` for a tensor or a computed number."""


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A tensor's shape and layout. An open dimension has the size of the example."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: str
    guess: Guess = None
    """Set if a size depends on values. It then has its upper bound, or 1 if there is none."""
    scale_bytes: int = 0
    """The size of the scales that are stored with quantised weights."""

    @property
    def tensor(self) -> Tensor:
        touched = self.size_bytes * 8 // BITS[self.dtype] if self.scale_bytes else None
        return Tensor(self.shape, self.dtype, touched).strided(self.strides)

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return Tensor(self.shape, self.dtype).size_bytes + self.scale_bytes

    @property
    def is_transposed(self) -> bool:
        """Whether the elements of its last axis lie apart."""
        return bool(self.strides) and self.shape[-1] > 1 and self.strides[-1] > 1

    @property
    def is_contiguous(self) -> bool:
        dense = (math.prod(self.shape[at + 1 :]) for at in range(len(self.shape)))
        return all(
            size == 1 or stride == step for size, stride, step in zip(self.shape, self.strides, dense, strict=False)
        )


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    target: str
    """Such as `aten.linear.default`."""
    scope: str
    """The path of the module that made it."""
    arguments: Mapping[str, Sequence[str]]
    """By the argument's name, the values in it: tensors, and numbers that other calls compute."""
    switches: Mapping[str, bool]
    outputs: Sequence[str]
    bodies: Sequence["TorchProgram"] = ()
    wraps: str = ""
    """The operator that a higher-order call such as `auto_functionalized` is given to run."""
    written: Mapping[str, object] = field(default_factory=dict)
    """Every argument by its name: numbers, flags, texts and lists, with `VALUE` in place of each of `arguments`."""

    @property
    def operator(self) -> str:
        return self.wraps or self.target

    @property
    def kind(self) -> str:
        """Such as `linear`."""
        return self.target.split(".")[1] if "." in self.target else self.target

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(value for values in self.arguments.values() for value in values))


@dataclass
class TorchProgram:
    calls: list[Call] = field(default_factory=list)
    tensors: dict[str, TensorInfo] = field(default_factory=dict)
    weights: dict[str, str] = field(default_factory=dict)
    """For each input that is a parameter or a buffer, its name in the model. Tied ones have the same."""
    stored: dict[str, str] = field(default_factory=dict)
    """Each name of a parameter or a buffer, with the one that `weights` has for it."""
    no_split: list[str] = field(default_factory=list)
    """The modules that the model wants on one device."""
    storages: dict[str, str] = field(default_factory=dict)
    """For the inputs in `weights`, a key of their memory. A buffer that is a view of another has that one's key."""
    objects: set[str] = field(default_factory=set)
    """The inputs that are script objects, such as a queue. Any call that takes one may change it."""
    inputs: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    """With `inputs`, how a block's body joins its caller. Only a graph that is read from JSON has the two."""
