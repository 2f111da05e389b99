"""Describes one call of an ATen operator, as an exported graph or a profiler's trace records it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from streamplan.costs.ops.tensors import Shape, Tensor
from streamplan.models.costs import Work

Argument = Tensor | float | str | Sequence["Argument"] | None
"""A tensor, a number, a flag, a text or a list of them; None if it was left out or is not known."""


def tensors_in(arguments: Iterable[Argument]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list | tuple):
            yield from tensors_in(argument)


@dataclass(frozen=True, slots=True)
class AtenCall:
    """A call whose arguments have the names that its `Spelling` gives them. A misfit raises LookupError."""

    name: str
    arguments: Mapping[str, Argument]
    outputs: Sequence[Tensor] = ()

    def __getitem__(self, name: str) -> Tensor:
        if (tensor := self.get(name)) is None:
            raise LookupError(f"{name} is no tensor")
        return tensor

    def get(self, name: str) -> Tensor | None:
        given = self.arguments.get(name)
        return given if isinstance(given, Tensor) else None

    def tensors(self, *names: str) -> list[Tensor]:
        """List the tensors in these arguments, or with no names in all."""
        return list(tensors_in(map(self.arguments.get, names or self.arguments)))

    def numbers(self, name: str) -> list[int]:
        given = self.arguments.get(name)
        items = given if isinstance(given, list | tuple) else [given]
        return [int(item) for item in items if isinstance(item, int | float)]

    def number(self, name: str, default: int = 0) -> int:
        return next(iter(self.numbers(name)), default)

    def per_axis(self, name: str, axes: int, default: int) -> list[int]:
        """Read an argument that has one number for each axis, or one for all."""
        given = self.numbers(name) or [default]
        return given * axes if len(given) == 1 else given

    def result(self, shape: Shape, dtype: str) -> Tensor:
        """Return the first result, which has this shape and type if it was not recorded."""
        return self.outputs[0] if self.outputs else Tensor(shape, dtype)


Counter = Callable[[AtenCall], Work]
Spelling = tuple[str, str, Counter]
"""Operators' names, the names of their leading arguments by position, and what counts their work."""
