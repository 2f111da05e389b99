"""A plan: the order, events, transfers and core limits that a runtime can obey. It has no start times."""

from collections.abc import Callable, Mapping
from dataclasses import InitVar, dataclass, field
from typing import Any, NamedTuple

from immutabledict import immutabledict

from streamplan.models.errors import quote
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware
from streamplan.models.layout import Layout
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


class Scene(NamedTuple):
    """What a plan needs to draw itself in a notebook: its graph, its hardware, and a function that makes SVG."""

    graph: Graph
    hardware: Hardware
    svg: Callable[[Mapping[str, tuple["Plan", "Scene"]]], str]


class _WithScene:
    """Holds a plan's scene outside its fields, so that it is never compared, saved, pickled or copied by `replace`."""

    __slots__ = ("_scene",)
    _scene: Scene


@dataclass(frozen=True, slots=True)
class Plan(_WithScene):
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
    scene: InitVar[Scene | None] = None
    """With one, the plan draws itself in a notebook. A changed copy has none, so it never shows the old picture."""
    layout: Layout | None = None
    """With one, each stream is the first rank of a stage, and stands for the ranks that share it and for its copies."""

    def __post_init__(self, scene: Scene | None) -> None:
        if scene:
            settle(self, _scene=scene)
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
        hint = "" if hasattr(self, "_scene") else " (to draw it, give it its graph: streamplan.drawn(graph, plan))"
        printer.text(f"{self!r}{hint}")

    def _repr_svg_(self) -> str | None:
        return notebook_svg({"": self})


def notebook_svg(plans: Mapping[str, Plan | None]) -> str | None:
    """Draw the plans that have a scene on one time axis, each under its name or else its graph's."""
    shown = {name: (plan, plan._scene) for name, plan in plans.items() if plan and hasattr(plan, "_scene")}
    return next((scene.svg(shown) for _, scene in shown.values()), None)
