"""The inputs of a roofline estimate: the work of an op, and the peak rates of a device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from immutabledict import immutabledict

from streamplan.models.errors import InputError, listing, quote
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.values import EMPTY, count, positive, settle

BANDWIDTH_POOL = "hbm"
"""On a device that has it, memory-bound ops hold their share of it."""
MEMORY_BOUND = 0.25
"""An op that takes less of the bandwidth than this is taken to disturb no other."""

FAMILY_RANGES = dict.fromkeys(("fixed", "compute", "memory", "room", "unaligned", "link", "step"), (1e-4, 1e4)) | {
    "cached": (0, 1),
    "tiling": (0, 2),
    "sharpness": (0.5, 16),
    "passes": (0, 100),
}
"""The least and the most that each fitted constant may be."""

WorkKind = Literal["matrix", "vector", "communication", "none"]


@dataclass(frozen=True, slots=True)
class Work:
    """An op's size on any hardware. The kind `none` launches no kernel: a reshape, say."""

    kind: WorkKind
    flops: int = 0
    """A multiply-add counts as two."""
    moved_bytes: int = 0
    """Bytes read from and written to memory; for communication, bytes sent."""
    cores: int | None = None
    """The block count, if the kernel is compiled already."""
    pool: str | None = None
    """Where it runs, if the device has that pool and the kind does not say."""
    family: str | None = None
    """Its row in the table of ops, such as `matmul` or `softmax`. An op that no reader knows has `unknown`."""
    dtype: str | None = None
    """The type that sets its rate, such as `bf16` or `int8`."""
    dims: tuple[int, ...] = ()
    """The sizes that its family's row names, or none. A product has (batch, m, n, k)."""
    float_bytes: int = 0
    """The part of `moved_bytes` that has the floating-point type `dtype`, and so changes with the precision."""
    ranks: int | None = None
    """How many ranks take part in a collective, if that is known. Its `moved_bytes` are one rank's input."""
    sent_bytes: int = 0
    """What one rank sends in a collective that is fused into a kernel of another kind."""

    @classmethod
    def total(cls, parts: Sequence["Work"], times: int = 1) -> "Work":
        """Add up kernels. The sum is of the matrix kind if any of them is, and of the heaviest one's family."""
        kinds = {part.kind for part in parts}
        computing = (part for part in parts if part.kind in ("matrix", "vector"))
        main = max(computing, key=lambda one: (one.kind == "matrix", one.flops, one.moved_bytes), default=cls("none"))
        return cls(
            "matrix" if "matrix" in kinds else "vector" if kinds - {"none"} else "none",
            times * sum(part.flops for part in parts),
            times * sum(part.moved_bytes for part in parts),
            max((part.cores for part in parts if part.cores), default=None),
            family=main.family,
            dtype=main.dtype,
            dims=main.dims,
            float_bytes=times * sum(part.float_bytes for part in parts if part.dtype == main.dtype),
            ranks=main.ranks,
            sent_bytes=times * sum(part.sent_bytes for part in parts),
        )

    def __post_init__(self) -> None:
        if self.kind not in get_args(WorkKind):
            raise InputError(f"{quote(self.kind)} is no kind of work; use one of {listing(get_args(WorkKind))}")
        count(self.flops, "flops")
        count(self.moved_bytes, "moved_bytes")
        if self.cores is not None:
            count(self.cores, "the cores of a work", least=1)
        count(self.float_bytes, "float_bytes")
        count(self.sent_bytes, "sent_bytes")
        if self.ranks is not None:
            count(self.ranks, "the ranks of a work", least=1)
        object.__setattr__(self, "dims", tuple(self.dims))
        for size in self.dims:
            count(size, "each of a work's dims")


@dataclass(frozen=True, slots=True)
class FamilyRates:
    """The fitted constants of one family of kernels. The first three multiply the roofline's own figures."""

    fixed: float = 1.0
    """Times the fixed cost of its kind."""
    compute: float = 1.0
    """Times `compute_efficiency`."""
    memory: float = 1.0
    """Times `memory_efficiency`."""
    cached: float = 0.0
    """The share of its bytes that it finds in the cache, if they fit."""
    room: float = 1.0
    """The share of the cache that they must fit in."""
    unaligned: float = 1.0
    """How many times as slow it is on rows that are no multiple of 16 bytes."""
    tiling: float = 1.0
    """The power to which the padding of tiles and waves slows its arithmetic."""
    sharpness: float = 2.0
    """The order of the smooth maximum of its limits: 1 is their sum, and a large one their maximum."""
    spread_ns: int = 0
    """What it costs to start on every core. A kernel pays by the square of its share of them."""
    depth_ns: int = 0
    """The least time of a kernel that sums 4,096 terms into each result. It grows with their square root."""
    tile_ns: int = 0
    """What a core spends on each tile of results, apart from the arithmetic: 16 rows, or 128 by 128 of a product."""
    core_elements: int = 1024
    """It takes one more core for each so many elements of its result."""

    def __post_init__(self) -> None:
        for name in ("fixed", "compute", "memory", "cached", "room", "unaligned", "tiling", "sharpness"):
            _within(getattr(self, name), f"a family's {name}", *FAMILY_RANGES[name])
        for name in ("spread_ns", "depth_ns", "tile_ns"):
            count(getattr(self, name), f"a family's {name}", most=MAX_DURATION_NS)
        count(self.core_elements, "a family's core_elements", least=1)


@dataclass(frozen=True, slots=True)
class CollectiveRates:
    """The fitted constants of one kind of collective."""

    fixed: float = 1.0
    """Times `communication_fixed_ns`."""
    link: float = 1.0
    """The share of the links' bandwidth that it reaches."""
    sharpness: float = 1.0
    """How its latency and its bytes combine: 1 is their sum, and less is dearer at middling sizes."""
    step: float = 1.0
    """What each step round the ring costs, as a multiple of the link's latency."""
    passes: float = 0.0
    """How many times a rank's whole buffer goes through memory, apart from the sending."""

    def __post_init__(self) -> None:
        for name in ("fixed", "link", "sharpness", "step", "passes"):
            _within(getattr(self, name), f"a collective's {name}", *FAMILY_RANGES[name])


@dataclass(frozen=True, slots=True)
class EstimateError:
    """The standard deviations of log(estimated / measured), on measurements that the fit did not see."""

    kernel: float
    family: float
    """Of the total time of one family's kernels in one model."""
    model: float
    """Of a model's total time."""
    cores: float = 0.7
    """Of the cores that a kernel takes, where it does not fill its pool. The default is assumed: a factor of two."""

    def __post_init__(self) -> None:
        for name in ("kernel", "family", "model", "cores"):
            _within(getattr(self, name), f"the roofline's error of a {name}", 0, 10)


def _within(value: float, what: str, least: float, most: float) -> None:
    if not least <= value <= most:
        raise InputError(f"{what} is {value}; give a number from {least:g} to {most:g}")


@dataclass(frozen=True, slots=True)
class Roofline:
    """Peak rates of one whole device, the share of them that kernels reach, and what any kernel costs."""

    matrix_tflops: float
    vector_tflops: float
    memory_gb_s: float
    matrix_pool: str = "aic"
    vector_pool: str = "aiv"
    compute_efficiency: float = 1.0
    memory_efficiency: float = 1.0
    matrix_fixed_ns: int = 0
    vector_fixed_ns: int = 0
    communication_fixed_ns: int = 0
    max_cores_per_op: int | None = None
    """On a CPU a stream is one thread, so 1. On an accelerator a kernel may take its whole pool."""
    precision: str | None = None
    """The floating-point type for which models are usually compiled on this chip."""
    matrix_types: Mapping[str, float] = EMPTY
    """The peak rate of each element type that differs, as a multiple of `matrix_tflops`."""
    vector_types: Mapping[str, float] = EMPTY
    cache_bytes: int | None = None
    cache_gb_s: float | None = None
    """The size and the peak rate of the last-level cache, which counts only if it has both."""
    families: Mapping[str, FamilyRates] = EMPTY
    """By family. `matrix` and `vector` serve the families that have no entry. Without any, the plain roofline holds."""
    collectives: Mapping[str, CollectiveRates] = EMPTY
    """By family. `communication` serves those that have no entry."""
    error: EstimateError | None = None

    def __post_init__(self) -> None:
        for name in ("matrix_tflops", "vector_tflops", "memory_gb_s", "compute_efficiency", "memory_efficiency"):
            positive(getattr(self, name), f"roofline {name}")
        for name in ("matrix_fixed_ns", "vector_fixed_ns", "communication_fixed_ns"):
            count(getattr(self, name), f"roofline {name}", most=MAX_DURATION_NS)
        for name in ("max_cores_per_op", "cache_bytes"):
            if getattr(self, name) is not None:
                count(getattr(self, name), f"roofline {name}", least=1)
        if self.cache_gb_s is not None:
            positive(self.cache_gb_s, "roofline cache_gb_s")
        for dtype, multiple in (*self.matrix_types.items(), *self.vector_types.items()):
            positive(multiple, f"the roofline's rate for {quote(dtype)}")
        tables = ("matrix_types", "vector_types", "families", "collectives")
        settle(self, **{name: immutabledict(getattr(self, name)) for name in tables})


def bandwidth_demand(moved_bytes: int, duration_ns: int, rates: Roofline, pools: Mapping[str, int]) -> dict[str, int]:
    """The part of the memory's usable bandwidth that an op takes while it runs."""
    share = moved_bytes / (duration_ns * rates.memory_gb_s * rates.memory_efficiency) if duration_ns else 0
    size = pools.get(BANDWIDTH_POOL, 0)
    return {BANDWIDTH_POOL: max(1, math.floor(min(1, share) * size))} if size and share >= MEMORY_BOUND else {}
