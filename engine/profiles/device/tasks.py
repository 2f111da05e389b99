"""Stores a profile's tasks as columns, so that a million rows take only tens of megabytes."""

from array import array
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from streamplan.importers import collectives

CUBE, VECTOR, MIX_CUBE, MIX_VECTOR = "AI_CORE", "AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV"
AI_CPU, COMMUNICATION, CUDA, HOST, UNKNOWN = "AI_CPU", "COMMUNICATION", "CUDA", "CPU", "unknown"
TRANSFER, COPY, FILL = "TRANSFER", "COPY", "FILL"

ASCEND = "Ascend's profiler"
NSIGHT = "Nsight Systems"
ONNX_RUNTIME = "ONNX Runtime"
OWN_SOURCE = "streamplan run"
OWN_RUN, OWN_OP, OWN_TRANSFER = "streamplan.run", "streamplan.op", "streamplan.transfer"
"""The categories of the events that `run --trace` writes."""

ReadProgress = Callable[[float], None]


class TaskKind(NamedTuple):
    """What all runs of one kernel have in common: its name, type, core type and size."""

    name: str
    type: str
    unit: str
    blocks: int = 0
    """0 if the file does not say."""
    mix_blocks: int = 0
    moved_bytes: int = 0
    """Of a copy or a fill."""
    tensors: str = ""
    """The shapes, types and layouts that an Ascend profile lists for it, unparsed: its cells, with a line for each."""

    @property
    def is_collective(self) -> bool:
        """Whether it is a task of the communication library, which names it. It holds no cores."""
        return self.unit == COMMUNICATION or self.name.lower().startswith(("hcom_", "nccl"))

    @property
    def involves_ranks(self) -> bool:
        """Whether it is a collective, or a kernel that contains one. A trace gives a task's path as its type."""
        return self.is_collective or collectives.is_collective(self.type.rpartition("/")[2])

    @property
    def is_sync(self) -> bool:
        """Whether it is a record, a wait, a marker or a plan's transfer, and so no op's work."""
        markers = "EVENT_", "NOTIFY_", "PLACE_HOLDER", "WRITE_VALUE"
        return self.unit == TRANSFER or self.unit.upper().replace(" ", "_").startswith(markers)

    @property
    def awaits_peer(self) -> bool:
        """Whether it is a collective's wait for another rank, during which the device does not count as idle."""
        return self.unit == "NOTIFY WAIT"

    def cores(self) -> dict[str, int]:
        """Return its cores by pool, before any chip limits them. The result is empty if they are not known."""
        pools = {
            CUBE: ("aic", ""),
            VECTOR: ("aiv", ""),
            MIX_CUBE: ("aic", "aiv"),
            MIX_VECTOR: ("aiv", "aic"),
            CUDA: ("sm", ""),
            AI_CPU: ("aicpu", ""),
        }.get(self.unit, ("", ""))
        counts = max(self.blocks, self.unit == AI_CPU), self.mix_blocks
        return {pool: count for pool, count in zip(pools, counts, strict=True) if pool and count and counts[0]}


class TaskPlace(NamedTuple):
    rank: str
    step: str
    """Empty if the file does not say."""
    stream: str


@dataclass
class Tasks:
    source: str = ""
    """What took the profile."""
    chip: str | None = None
    """The device's name, if the files give it."""
    sms: int | None = None
    """A GPU's number of multiprocessors, if the files give it."""
    kinds: list[TaskKind] = field(default_factory=list)
    places: list[TaskPlace] = field(default_factory=list)
    kind: "array[int]" = field(default_factory=lambda: array("q"))
    place: "array[int]" = field(default_factory=lambda: array("q"))
    start_ns: "array[int]" = field(default_factory=lambda: array("q"))
    duration_ns: "array[int]" = field(default_factory=lambda: array("q"))
    core_ns: "array[int]" = field(default_factory=lambda: array("q"))
    """The time that each task's cores counted. It is 0, or the column ends early, where the file does not say."""
    total_us: float = 0.0
    """The sum of the durations as they are written, before each is rounded to a nanosecond."""
    timed: bool = True
    """Whether the start times can be trusted. If not, tasks are still in the order in which they ran."""
    _numbers: dict[Hashable, int] = field(default_factory=dict)
    run_ns: tuple[int, int] | None = None
    """The start and the end of its one step, if the file says more of them than its tasks do."""

    launched_ns: dict[int, int] = field(default_factory=dict)
    """When the host launched each row, where a database says."""
    host_waits: dict[str, list[tuple[str, int, int]]] = field(default_factory=dict)
    """For each rank, the name, start and end of each call in which a database shows the host synchronising."""

    def __len__(self) -> int:
        return len(self.kind)

    def add(self, kind: TaskKind, place: TaskPlace) -> None:
        """Append a task's kind and place. The caller appends its times."""
        if (number := self._numbers.get(kind)) is None:
            number = self._numbers[kind] = len(self.kinds)
            self.kinds.append(kind)
        self.kind.append(number)
        if (number := self._numbers.get(place)) is None:
            number = self._numbers[place] = len(self.places)
            self.places.append(place)
        self.place.append(number)

    def in_order(self) -> Iterator[int]:
        return iter(sorted(range(len(self)), key=self.start_ns.__getitem__) if self.timed else range(len(self)))


def unit_named(text: str) -> str:
    """Normalise the name of a core type, which differs between versions of the profiler."""
    unit = text.strip().upper()
    if unit in ("", "N/A", "#N/A", "NA", "-", "OTHER", "NAN"):
        return UNKNOWN
    return {"HCCL": COMMUNICATION, "AIV": VECTOR, "AIC": CUBE, "AICPU": AI_CPU}.get(unit, unit)
