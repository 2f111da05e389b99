"""Describes one recorded run of a model as plain data."""

from dataclasses import dataclass
from typing import NamedTuple

from streamplan.costs.ops.tensors import Tensor
from streamplan.models.costs import Work


class Use(NamedTuple):
    """A tensor that a step reads or writes. A view has the source of its base."""

    source: int | str
    """The number of a value, or the name of a weight."""
    tensor: Tensor
    offset: int
    whole: int
    """With `offset`, where a view begins in its base, and how many elements the base has."""


@dataclass(frozen=True, slots=True)
class Step:
    """A call that launches a kernel."""

    scope: str
    """The path of the module that made it."""
    type: str
    inputs: tuple[Use, ...]
    outputs: tuple[Use, ...]
    work: Work
    state_bytes: int = 0
    is_whole: bool = False
    """It is a runtime's kernel already, and is fused with nothing."""
    overwrites: tuple[int | str, ...] = ()
    """The sources that it changes in place."""


class NotServedError(Exception):
    """The model cannot be priced as a serving runtime runs it. The message says why, as a clause."""
