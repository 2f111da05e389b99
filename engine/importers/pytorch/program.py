"""Describes an exported program as plain data, the same whether it comes from memory or from a `.pt2` file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A tensor's shape and layout. An open dimension has the size of the example."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element_bytes: int

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        return self.elements * self.element_bytes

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
    storages: dict[str, str] = field(default_factory=dict)
    """For those same inputs, a key of their memory. A buffer that is a view of another has that one's key."""
    objects: set[str] = field(default_factory=set)
    """The inputs that are script objects, such as a queue. Any call that takes one may change it."""
    inputs: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    """With `inputs`, how a block's body joins its caller. Only a graph that is read from JSON has the two."""
