"""Repeated work: a small graph of stages that every item passes through."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from streamplan.models.errors import InputError, listing, quote, suggestion
from streamplan.models.hardware import Hardware
from streamplan.models.limits import MAX_DURATION_NS
from streamplan.models.topology import find_cycle, invert, lowest_first_order
from streamplan.models.values import EMPTY, count, counts, settle, show_bytes, units

MAX_STAGES, MAX_DISTANCE, MAX_WORKERS, MAX_ITERATIONS = 256, 64, 16, 10**12
FREE_EVENTS = Hardware("free events")
"""For a pipeline that names no hardware."""


@dataclass(frozen=True, slots=True)
class Stage:
    """One stage of a pipeline. It takes its items in order, `workers` at a time."""

    name: str
    duration_ns: int
    unit: str | None = None
    """The stream that runs it. Stages of one unit take turns. None is a unit of its own, with its name."""
    demand: Mapping[str, int] = EMPTY
    workers: int = 1
    type: str | None = None

    def __post_init__(self) -> None:
        this = f"stage {quote(self.name)}"
        count(self.duration_ns, f"the duration of {this} in ns", most=MAX_DURATION_NS)
        count(self.workers, f"the number of workers of {this}", 1, MAX_WORKERS)
        settle(self, demand=units(self.demand, f"the demand of {this} for"))

    @property
    def unit_name(self) -> str:
        return self.name if self.unit is None else self.unit


@dataclass(frozen=True, slots=True)
class Flow:
    """An edge between stages: `target` needs what `source` made `distance` items earlier."""

    source: str
    target: str
    distance: int = 0
    size_bytes: int = 0

    def __post_init__(self) -> None:
        this = f"the edge {quote(self.source)} -> {quote(self.target)}"
        count(self.distance, f"the distance of {this}", most=MAX_DISTANCE)
        count(self.size_bytes, f"the size of {this}")


@dataclass(frozen=True, slots=True)
class Buffer:
    """A buffer of `depth` slots. An item takes one when `writer` starts, and frees it when all `readers` have ended."""

    writer: str
    readers: tuple[str, ...]
    depth: int = 2
    size_bytes: int = 0
    """Of one slot."""
    memory: str | None = None

    def __post_init__(self) -> None:
        settle(self, readers=tuple(self.readers))
        if not self.readers:
            raise InputError(f"the buffer of {quote(self.writer)} has no reader; name the stage that it goes to")
        count(self.depth, f"the depth of the buffer of {quote(self.writer)}", 1, MAX_DISTANCE)
        count(self.size_bytes, f"the size of the buffer of {quote(self.writer)}")


@dataclass(frozen=True)
class Pipeline:
    """The stages that every item passes through, with their dependencies and buffers."""

    stages: tuple[Stage, ...]
    flows: tuple[Flow, ...] = ()
    buffers: tuple[Buffer, ...] = ()
    """Each is also a flow from its writer to its readers."""
    iterations: int = 100
    in_flight: int | None = None
    """The most items that may have begun and not ended."""
    arrival_ns: int | None = None
    """Item i arrives at i times this. None: all are there from the start."""
    deadline_ns: int | None = None
    """For each item, from its arrival, or else from its first start."""
    memories: Mapping[str, int] = EMPTY
    """The bytes of each memory that buffers name."""
    name: str = "pipeline"
    hardware: Hardware | None = None

    def __post_init__(self) -> None:
        settle(self, stages=tuple(self.stages), flows=tuple(self.flows), buffers=tuple(self.buffers))
        settle(self, memories=counts(self.memories, "the size of memory"))
        count(len(self.stages), "the number of stages", 1, MAX_STAGES)
        count(self.iterations, "the number of iterations", 1, MAX_ITERATIONS)
        for value, what, most in (
            (self.in_flight, "in_flight", MAX_DISTANCE),
            (self.arrival_ns, "the time between arrivals in ns", MAX_DURATION_NS),
            (self.deadline_ns, "the deadline in ns", MAX_DURATION_NS),
        ):
            if value is not None:
                count(value, what, 1, most)
        self._check_names()
        if len(self.order) < len(self.stages):
            cycle = [self.stages[at].name for at in find_cycle(self.before, self.order)]
            raise InputError(f'the stages form a cycle, {listing(cycle, " -> ")}; give one of its edges a "distance"')

    @cached_property
    def index(self) -> Mapping[str, int]:
        return {stage.name: at for at, stage in enumerate(self.stages)}

    @cached_property
    def before(self) -> list[list[int]]:
        """Each stage's predecessors within one item."""
        before: list[list[int]] = [[] for _ in self.stages]
        for source, target, distance in self._ends():
            if not distance:
                before[self.index[target]].append(self.index[source])
        return before

    @cached_property
    def order(self) -> list[int]:
        return lowest_first_order(self.before, invert(self.before))

    def with_depth(self, depth: int) -> "Pipeline":
        return replace(self, buffers=tuple(replace(buffer, depth=depth) for buffer in self.buffers))

    def overflow(self) -> str | None:
        """The first memory that its buffers do not fit in, in words."""
        used: Counter[str | None] = Counter()
        for buffer in self.buffers:
            used[buffer.memory] += buffer.depth * buffer.size_bytes
        for memory, size in self.memories.items():
            if used[memory] > size:
                return f"the buffers take {show_bytes(used[memory])} of {quote(memory)}, which has {show_bytes(size)}"
        return None

    def _ends(self) -> list[tuple[str, str, int]]:
        buffered = [(buffer.writer, reader, 0) for buffer in self.buffers for reader in buffer.readers]
        return [(flow.source, flow.target, flow.distance) for flow in self.flows] + buffered

    def _check_names(self) -> None:
        sharing = Counter(stage.unit_name for stage in self.stages)
        for at, stage in enumerate(self.stages):
            if self.index[stage.name] != at:
                raise InputError(f"two stages are named {quote(stage.name)}; give each its own name")
            if stage.workers > 1 and sharing[stage.unit_name] > 1:
                raise InputError(
                    f"stage {quote(stage.name)} has several workers and shares its unit; "
                    "give it a unit of its own, and let the stages share a pool"
                )
        for source, target, _ in self._ends():
            for name in (source, target):
                if name not in self.index:
                    advice = suggestion(str(name), self.index, f"add it, or use one of {listing(list(self.index))}")
                    raise InputError(
                        f"{quote(source)} -> {quote(target)} names the unknown stage {quote(name)}; {advice}"
                    )
        for buffer in self.buffers:
            if buffer.memory is not None and buffer.memory not in self.memories:
                advice = suggestion(buffer.memory, self.memories, 'give its size in "memories"')
                raise InputError(
                    f"the buffer of {quote(buffer.writer)} is in {quote(buffer.memory)}, which is unknown; {advice}"
                )
