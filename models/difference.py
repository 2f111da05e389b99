"""Why one plan of a comparison is slower than another."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Block:
    """A stretch of the graph, and what the slower plan loses in it."""

    name: str
    lost_ns: int
    lag_ns: int
    """How much later the slower plan has finished this block and all before it."""
    last_op: str
    """The op of the block that the slower plan ends last."""
    late_op: str | None
    """The op that the slower plan holds back the most on the way to `last_op`, beyond what the faster plan does."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """The simulated time by which `method` is behind `against`: in makespan, or under throughput in period."""

    method: str
    against: str
    behind_ns: int
    terms_ns: Mapping[str, int]
    """By cause. They add up to `behind_ns`."""
    blocks: tuple[Block, ...] = ()
    """By place. With the term `stream_overhead`, they add up to `behind_ns`. Periods and unequal graphs have none."""
