"""A tiled kernel: outer loops that are dealt out to the cores, one inner loop, and the buffers between its stages."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from streamplan.pipelines.kernel.core import Core
from streamplan.pipelines.kernel.formula import Formula

When = Literal["first", "each", "last"]
Depths = tuple[int, ...]
"""The number of slots of each buffer."""


class Axis(NamedTuple):
    extent: int
    choices: tuple[int, ...]
    """The tile sizes to try."""


@dataclass(frozen=True, slots=True)
class KernelStage:
    """A stage. It runs in each step of the inner loop, or once a tile, with the first step or the last."""

    name: str
    pipe: str
    when: When
    work: Formula | None
    duration_us: Formula | None
    instructions: Formula
    uncached_bytes: Formula | None


@dataclass(frozen=True, slots=True)
class RingBuffer:
    """A buffer. Each slot goes from user to user, and from the last back to the first."""

    name: str
    memory: str
    size_bytes: Formula
    users: tuple[int, ...]
    choices: tuple[int, ...]
    """The depths to try, ascending."""
    per_tile: bool
    """A slot is held for a whole tile, not for one step."""


@dataclass(frozen=True, slots=True)
class TiledKernel:
    name: str
    core: Core
    values: Mapping[str, int]
    """What formulas know besides the tile."""
    axes: Mapping[str, Axis]
    inner: str
    tasks: tuple[KernelStage, ...]
    """Those of the first step, then of each, then of the last. Every ring's users ascend."""
    rings: tuple[RingBuffer, ...]
