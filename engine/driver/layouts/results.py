"""Holds what a sweep of layouts is asked, and what it finds."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from streamplan.models.layout import Layout
from streamplan.models.plan import Plan


@dataclass(frozen=True, slots=True, kw_only=True)
class Workload:
    """The requests that a model serves, and the limits on their latency."""

    sequence: int
    """The tokens of a prompt."""
    output: int
    """The tokens of an answer."""
    past: int
    """The tokens in a request's cache while it decodes."""
    batches: tuple[int, ...]
    """The numbers of requests in one decode step that are tried, in rising order."""
    max_first_token_ns: int | None = None
    max_token_ns: int | None = None
    reserve_bytes: int = 0
    """Memory on each device that nothing may use."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LayoutRow:
    """The simulated figures of one layout at one batch."""

    layout: Layout
    batch: int
    requests: int
    """Those that decode at once, over all stages and copies."""
    first_token_ns: int
    """The prefill of one prompt on idle devices."""
    token_ns: int
    """Between two tokens of one request, with its share of the prefills of the requests that join."""
    decode_ns: int
    """The same if no request joins."""
    weight_bytes: int
    """On the fullest device."""
    cache_requests: int
    cache_tokens: int
    """With `cache_requests`, what the memory that is left holds, over all copies."""
    missed: str | None = None
    """The limit on latency that it misses, even with the smallest batch."""

    @property
    def tokens_per_s_per_device(self) -> float:
        """Count output tokens only."""
        return self.requests * 1e9 / max(1, self.token_ns) / self.layout.devices


@dataclass(frozen=True, slots=True)
class RefusedLayout:
    layout: Layout
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Layouts:
    """The result of a sweep of layouts."""

    model: str
    hardware: str
    workload: Workload
    rows: tuple[LayoutRow, ...]
    """Each layout that fits, at its largest batch within the limits."""
    refused: tuple[RefusedLayout, ...]
    frontier: tuple[LayoutRow, ...]
    """The layouts and batches that no other beats in both time a token and throughput, the quickest first."""
    best: LayoutRow | None
    """The most throughput a device within the limits."""
    reason: str | None = None
    """Why there is no best."""
    devices_needed: int | None = None
    """The fewest devices that hold the model, if none of the counts does."""
    plan: Plan | None = field(default=None, repr=False, compare=False)
    """The plan of the best layout's decode step."""


def best_of(rows: Iterable[LayoutRow]) -> LayoutRow | None:
    """Pick the most throughput a device within the limits, and then the fewest devices."""
    within = (row for row in rows if not row.missed)
    return min(within, key=lambda row: (-round(row.tokens_per_s_per_device, 6), row.layout.devices), default=None)
