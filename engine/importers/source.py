"""Defines what an importer returns: a source that can build a graph, and whose nodes a profile is matched to."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from streamplan.models.costs import Work
from streamplan.models.errors import InputError, quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_WHOLE, within

Shape = tuple[int, ...]
MAX_RANK = 64
"""NumPy's limit too."""


def check_shape(shape: Sequence[object], least: int = 0) -> None:
    """Refuse what no tensor has, before anything is computed from it."""
    within(len(shape), MAX_RANK, "dimensions in one tensor", "export the model again")
    if not all(isinstance(size, int) and least <= size <= MAX_WHOLE for size in shape):
        raise InputError("a tensor has a size that is no whole number from 0 to 2^63; export the model again")


def checked_work(work: Work, op: str) -> Work:
    """Refuse work that is too large for a graph file, so that whatever is read can be saved."""
    if max(work.flops, work.moved_bytes, work.sent_bytes, *work.dims) > MAX_WHOLE:
        raise InputError(f"op {quote(op)} has too much work to plan; check its shapes")
    return work


@dataclass(frozen=True, slots=True)
class Tensor:
    """A static shape, and an element type by ONNX's name for it in lower case: `float`, `int64`."""

    element: str
    shape: Shape

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, slots=True)
class Kernel:
    """One node's typical run, as a profiler saw it."""

    name: str
    type: str
    duration_ns: int
    index: int | None = None
    """The runtime's own number for the node."""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()


@dataclass(frozen=True, slots=True)
class Node:
    """A model's node, with the fields by which a profile's kernel can be matched to it."""

    name: str
    """Empty if it has none, and not always unique."""
    type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    index: int | None = None
    """The number that a runtime gives it, where that can be known."""
    function: str | None = None
    """The function out of whose body it was copied."""
    depth: int = 0
    """How many function calls it lay within."""
    foldable: bool = False
    """It depends only on weights and shapes, so a runtime need not run it."""


class GraphSource(Protocol):
    @property
    def nodes(self) -> Sequence[Node]:
        """The nodes, in a topological order."""

    @property
    def saved_by_runtime(self) -> bool:
        """Whether a runtime saved the file after optimising it, so that `index` may differ from the profile's."""

    def graph(self, dims: Mapping[str, int], kernels: Mapping[int, Kernel] | None) -> Graph:
        """Build ops with their `work` and no demands.

        They are `measured` if `kernels`, by position in `nodes`, is given. Otherwise they are `estimated`, and still to
        be priced.
        """


class WholeSource(ABC):
    """A source with no nodes to match, as ONNX Runtime never runs it. A device profile is joined to its graph."""

    nodes: Sequence[Node] = ()
    saved_by_runtime = False
    chip: str | None = None
    """The chip that the file was compiled for, as its vendor names it."""

    @abstractmethod
    def build(self, dims: Mapping[str, int]) -> Graph: ...

    def as_profiled(self) -> "WholeSource":
        """Return the source whose ops a profile is joined to."""
        return self

    def graph(self, dims: Mapping[str, int], kernels: Mapping[int, Kernel] | None) -> Graph:
        return self.build(dims)


class GivenSource(WholeSource):
    """A file that states its durations."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def build(self, dims: Mapping[str, int]) -> Graph:
        if dims:
            raise InputError("it has its durations already, so --dim cannot apply; leave it out")
        return self._graph


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The options that decide the meaning of a table's columns or a drawing's attributes."""

    duration_from: str | None = None
    """The column or attribute that the user named for durations."""
    pools: Collection[str] = ()
    """The pools of the hardware that the user chose."""
    preset: Callable[[str], Hardware] | None = None
    """Looks up hardware that the file only names."""

    def __post_init__(self) -> None:
        if self.duration_from is not None and not (isinstance(self.duration_from, str) and self.duration_from.strip()):
            raise InputError(f"--duration-from is {quote(self.duration_from)}; give the name of a column or attribute")


@dataclass(frozen=True)
class AttributeSource(WholeSource):
    """A table or a drawing, whose ops are still to be made from its columns or attributes."""

    read: Callable[[ReadOptions], Graph]
    options: ReadOptions = ReadOptions()

    def build(self, dims: Mapping[str, int]) -> Graph:
        return GivenSource(self.read(self.options)).build(dims)
