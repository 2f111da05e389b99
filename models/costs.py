"""The inputs of a roofline estimate: the work of an op, and the peak rates of a device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from streamplan.models.errors import InputError, listing, quote
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.values import count, positive

BANDWIDTH_POOL = "hbm"
"""On a device that has it, memory-bound ops hold their share of it."""
MEMORY_BOUND = 0.25
"""An op that takes less of the bandwidth than this is taken to disturb no other."""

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

    @classmethod
    def total(cls, parts: Sequence["Work"], times: int = 1) -> "Work":
        """Several kernels as one: of the matrix kind if any of them is."""
        kinds = {part.kind for part in parts}
        return cls(
            "matrix" if "matrix" in kinds else "vector" if kinds - {"none"} else "none",
            times * sum(part.flops for part in parts),
            times * sum(part.moved_bytes for part in parts),
            max((part.cores for part in parts if part.cores), default=None),
        )

    def __post_init__(self) -> None:
        if self.kind not in get_args(WorkKind):
            raise InputError(f"{quote(self.kind)} is no kind of work; use one of {listing(get_args(WorkKind))}")
        count(self.flops, "flops")
        count(self.moved_bytes, "moved_bytes")
        if self.cores is not None:
            count(self.cores, "the cores of a work", least=1)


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

    def __post_init__(self) -> None:
        for name in ("matrix_tflops", "vector_tflops", "memory_gb_s", "compute_efficiency", "memory_efficiency"):
            positive(getattr(self, name), f"roofline {name}")
        for name in ("matrix_fixed_ns", "vector_fixed_ns", "communication_fixed_ns"):
            count(getattr(self, name), f"roofline {name}", most=MAX_DURATION_NS)
        if self.max_cores_per_op is not None:
            count(self.max_cores_per_op, "roofline max_cores_per_op", least=1)


def bandwidth_demand(moved_bytes: int, duration_ns: int, rates: Roofline, pools: Mapping[str, int]) -> dict[str, int]:
    """The part of the memory's usable bandwidth that an op takes while it runs."""
    share = moved_bytes / (duration_ns * rates.memory_gb_s * rates.memory_efficiency) if duration_ns else 0
    size = pools.get(BANDWIDTH_POOL, 0)
    return {BANDWIDTH_POOL: max(1, math.floor(min(1, share) * size))} if size and share >= MEMORY_BOUND else {}
