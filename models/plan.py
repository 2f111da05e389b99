"""A plan: the order, events, transfers and core limits that a runtime can obey. It has no start times."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from immutabledict import immutabledict

from streamplan.models.errors import quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.request import Request
from streamplan.models.result import Result
from streamplan.models.values import EMPTY, count, settle, units


@dataclass(frozen=True, slots=True)
class Stream:
    """Ops that run one after another, in this order."""

    ops: tuple[str, ...]
    device: int = 0

    def __post_init__(self) -> None:
        settle(self, ops=tuple(self.ops), device=count(self.device, "a stream's device"))


@dataclass(frozen=True, slots=True)
class Event:
    """A record and a wait on two streams of one device: `wait` does not start before `record` has finished."""

    record: str
    wait: str
    id: int | None = None
    """The number that a runtime would use."""

    def __str__(self) -> str:
        return f"event {quote(self.record)} -> {quote(self.wait)}"


@dataclass(frozen=True, slots=True)
class Transfer:
    """One send from device `source` to device `target`, with the payloads of these edges."""

    source: int
    target: int
    edges: tuple[tuple[str, str], ...]

    def __post_init__(self) -> None:
        settle(self, edges=tuple((first, second) for first, second in self.edges))


@dataclass(frozen=True, slots=True)
class ReadWith:
    """How the model of a plan was read."""

    graph: str
    """The name of the model's file, or `zoo:NAME`."""
    options: Mapping[str, Any]
    """The arguments of `load_graph` that were given, but for the hardware. Paths are absolute."""

    @property
    def profiles(self) -> tuple[str, ...]:
        return tuple(self.options.get("profile", ()))


class _Drawable:
    """How a notebook shows a plan. Whoever knows its graph sets `_draw`.

    That is no field, so it is not compared, saved or pickled, and a changed copy never has the old picture.
    """

    __slots__ = ("_draw",)
    _draw: Callable[[Any], str]

    def _repr_svg_(self) -> str | None:
        return self._draw(self) if hasattr(self, "_draw") else None


@dataclass(frozen=True, slots=True)
class Plan(_Drawable):
    """The ops of each stream in order, and what synchronises them.

    The fields from `result` on are present in a solved plan, and absent from one written by hand.
    """

    streams: tuple[Stream, ...]
    events: tuple[Event, ...] = ()
    transfers: tuple[Transfer, ...] = ()
    core_limits: Mapping[str, Mapping[str, int]] = EMPTY
    """For an op, the demand of the mode that it runs in."""
    result: Result | None = None
    hardware: Hardware | None = None
    request: Request | None = None
    graph_digest: str | None = None
    graph: Graph | None = field(default=None, compare=False)
    """If the solve fused, split or compressed anything: the graph that the plan is for. It is saved on its own."""
    read_with: ReadWith | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        limits = immutabledict({name: units(limit, "a core limit on") for name, limit in self.core_limits.items()})
        settle(
            self,
            streams=tuple(self.streams),
            events=tuple(self.events),
            transfers=tuple(self.transfers),
            core_limits=limits,
        )

    def __repr__(self) -> str:
        return f"<Plan: {len(self.streams)} streams, {len(self.events)} events, {len(self.transfers)} transfers>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        hint = "" if hasattr(self, "_draw") else " (to draw it, give it its graph: streamplan.drawn(graph, plan))"
        printer.text(f"{self!r}{hint}")
