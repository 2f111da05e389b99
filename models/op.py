"""One kernel of a graph, and the modes in which it can run."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from streamplan.models.costs import Work
from streamplan.models.errors import InputError, quote
from streamplan.models.limits import MAX_DURATION_NS, MAX_WHOLE
from streamplan.models.values import EMPTY, count, counts, settle, units

Timing = Literal["given", "measured", "estimated"]
LimitRule = Literal["cap", "ignore"]


@dataclass(frozen=True, slots=True)
class Mode:
    """A duration, and the units of each pool that are held for it."""

    duration_ns: int
    demand: Mapping[str, int] = EMPTY
    estimated: bool = False
    """It was guessed from the op's own duration, not measured or given."""

    def __post_init__(self) -> None:
        settle(
            self,
            duration_ns=count(self.duration_ns, "a mode's duration in ns", most=MAX_DURATION_NS),
            demand=units(self.demand, "a mode's demand for"),
        )


@dataclass(frozen=True, slots=True)
class Op:
    """One kernel. The fields are those of the graph file, with nanoseconds for microseconds."""

    name: str
    duration_ns: int
    demand: Mapping[str, int] = EMPTY
    modes: tuple[Mode, ...] = ()
    """Its other modes, each under a core limit."""
    type: str | None = None
    stream: str | int | None = None
    """A user's label: on a device, one label is one stream and two labels are two."""
    device: int | None = None
    group: str | int | None = None
    weight_bytes: int = 0
    state_bytes: int = 0
    weights: Mapping[str, int] = EMPTY
    """Tied parameters: each name counts once on every device that uses it."""
    exclusive: bool = False
    backward: bool = False
    collective: bool = False
    timing: Timing = "given"
    origin: str | None = None
    """Where the op came from in the file that was imported."""
    work: Work | None = None
    meta: Any = field(default=None, hash=False)
    streamless: bool = False
    """The runtime has its result before the run begins, as with an input or a constant. See `Graph.streamless`."""
    limit_rule: LimitRule | None = None
    """Whether a core limit that is no mode's demand caps the op's cores or is ignored. With None it is not valid."""
    launch_ns: int | None = None
    """The host's time from its previous launch, or wait, to the end of this launch. None is the hardware's."""
    sync: bool = False
    """The host launches nothing more until this op has ended."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"an op is named {self.name!r}; give it a string")
        try:
            self._normalise()
        except InputError as error:
            raise InputError(f"op {quote(self.name)}: {error}") from None

    def _normalise(self) -> None:
        settle(
            self,
            duration_ns=count(self.duration_ns, "its duration in ns", most=MAX_DURATION_NS),
            demand=units(self.demand, "its demand for"),
            modes=tuple(self.modes),
            weight_bytes=count(self.weight_bytes, "weight_bytes", most=MAX_WHOLE),
            state_bytes=count(self.state_bytes, "state_bytes", most=MAX_WHOLE),
            weights=counts(self.weights, "the size of weight", MAX_WHOLE),
        )
        if self.device is not None:
            settle(self, device=count(self.device, "its device"))
        if self.launch_ns is not None:
            settle(self, launch_ns=count(self.launch_ns, "its launch in ns", most=MAX_DURATION_NS))
        if self.modes and self.exclusive:
            raise InputError("it is exclusive and has modes; remove one of the two")
        if self.limit_rule is not None and self.limit_rule not in get_args(LimitRule):
            raise InputError(f'its limit_rule is {self.limit_rule!r}; use "cap" or "ignore", or leave it out')
        if self.modes and self.limit_rule == "ignore":
            raise InputError("it ignores core limits and has modes; remove one of the two")
        if self.exclusive and self.limit_rule == "cap":
            raise InputError('it is exclusive and has the limit_rule "cap"; remove one of the two')
        if self.modes and len({self.demand, *(mode.demand for mode in self.modes)}) <= len(self.modes):
            raise InputError("two of its modes have the same demand, or one has the op's own; keep one for each limit")

    def modes_on(self, resources: Mapping[str, int]) -> list[tuple[int, Mapping[str, int]]]:
        """Each mode's (duration in ns, demand) on a device with these pools. The first has no core limit."""
        demand = {pool: size for pool, size in resources.items() if size} if self.exclusive else self.demand
        modes = [(self.duration_ns, demand)]
        for mode in self.modes:
            modes.append((mode.duration_ns, mode.demand))
        return modes


def resident_bytes(ops: Iterable[Op]) -> int:
    """The weights and state that these ops keep on a device that they share."""
    own = 0
    tied: dict[str, int] = {}
    for op in ops:
        own += op.weight_bytes + op.state_bytes
        if op.weights:
            tied.update(op.weights)
    return own + sum(tied.values())
