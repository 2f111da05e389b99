"""One round of a pipeline: its nodes, and all that orders them within and between rounds."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import NamedTuple

from streamplan.heuristics.structure.problem import with_gap_ns
from streamplan.models.errors import InputError
from streamplan.models.hardware import Hardware
from streamplan.models.pipeline import Pipeline, Stage
from streamplan.models.topology import invert

MAX_NODES = 512


class LoopNode(NamedTuple):
    stage: Stage
    offset: int
    """Which of a round's items it is for."""
    stream: str
    """Its stream's label."""


class LoopEdge(NamedTuple):
    """A precedence: `target` starts after `source` of `distance` rounds earlier has ended."""

    source: int
    target: int
    distance: int
    size_bytes: int = 0
    tensor: str | None = None


@dataclass(frozen=True, slots=True)
class Timetable:
    """A modulo schedule: a node starts at `starts[node] + round * period`, in any unit of time.

    A plan keeps only the order that it gives.
    """

    starts: Sequence[int]
    lengths: Sequence[int]
    """Each is 1 or more, so that no two nodes can each come first."""
    period: int


class Loop:
    """The loop body of a pipeline, with its nodes in a topological order.

    A round has as many items as it takes for all stages' workers to come round: usually one. Arrivals are one more
    stage, the clock, which lasts from one arrival to the next.
    """

    def __init__(self, pipeline: Pipeline, hardware: Hardware) -> None:
        self.pipeline, self.hardware = pipeline, hardware.as_captured().without_overlap_rules()
        self.items = math.lcm(*(stage.workers for stage in pipeline.stages))
        taken = {name for stage in pipeline.stages for name in (stage.name, stage.unit_name)}
        # A device divides every duration by its speed, but items arrive no sooner for that.
        # The clock is an op too, so its gap is part of the time between arrivals.
        speed, arrival_ns = Fraction(str(hardware.speed_of(0))), pipeline.arrival_ns
        tick_ns = arrival_ns and max(1, int((arrival_ns - hardware.kernel_gap_ns) * speed))
        self.clock = Stage(_unlike("arrivals", taken), tick_ns) if tick_ns else None
        stages = [*(pipeline.stages[at] for at in pipeline.order), *filter(None, [self.clock])]
        if self.items * len(stages) > MAX_NODES:
            raise InputError(
                f"the stages' workers come round only every {self.items} items, which makes more than {MAX_NODES} "
                "ops a round; use numbers of workers that divide each other"
            )
        self.nodes = [
            LoopNode(stage, offset, _unlike(f"{stage.unit_name} {offset % stage.workers}", taken))
            if stage.workers > 1
            else LoopNode(stage, offset, stage.unit_name)
            for offset in range(self.items)
            for stage in stages
        ]
        number = {(node.stage.name, node.offset): at for at, node in enumerate(self.nodes)}
        edges = []
        for source, target, distance, size_bytes, tensor in self._between_stages(stages):
            for offset in range(self.items):
                rounds, later = divmod(offset + distance, self.items)
                edges.append(LoopEdge(number[source, offset], number[target, later], rounds, size_bytes, tensor))
        self.edges = list(dict.fromkeys(edges))

    def _between_stages(self, stages: Sequence[Stage]) -> Iterator[tuple[str, str, int, int, str | None]]:
        pipeline = self.pipeline
        for stage in stages:
            yield stage.name, stage.name, stage.workers, 0, None
        for flow in pipeline.flows:
            yield flow.source, flow.target, flow.distance, flow.size_bytes, None
        for at, buffer in enumerate(pipeline.buffers):
            for reader in buffer.readers:
                yield buffer.writer, reader, 0, buffer.size_bytes, f"buffer {at}"
                yield reader, buffer.writer, buffer.depth, 0, None
        firsts, lasts = (
            [stage.name for stage, others in zip(pipeline.stages, table, strict=True) if not others]
            for table in (pipeline.before, invert(pipeline.before))
        )
        for last, first in product(lasts, firsts) if pipeline.in_flight else ():
            yield last, first, pipeline.in_flight or 0, 0, None
        for first in firsts if self.clock else ():
            yield stages[-1].name, first, 1, 0, None

    def duration_ns(self, node: int) -> int:
        """The node's time, with the gap after it."""
        return with_gap_ns(self.hardware, 0, self.nodes[node].stage.duration_ns)

    def kernel_ns(self, node: int) -> int:
        return self.hardware.duration_on(0, self.nodes[node].stage.duration_ns)

    def crosses(self, edge: LoopEdge) -> bool:
        return self.nodes[edge.source].stream != self.nodes[edge.target].stream

    @cached_property
    def held_ns(self) -> list[int]:
        """How long each node holds its stream: its duration, and a wait for each other stream that it needs."""
        waits = Counter(
            at for at, _ in {(e.target, self.nodes[e.source].stream) for e in self.edges if self.crosses(e)}
        )
        return [self.duration_ns(at) + waits[at] * self.hardware.event_wait_ns for at in range(len(self.nodes))]

    @cached_property
    def scarce(self) -> Mapping[str, int]:
        """The sizes of the pools that are too small for all streams at once."""
        peaks: dict[tuple[str, str], int] = {}
        for stage, _, stream in self.nodes:
            for pool, wanted in stage.demand.items() if stage.duration_ns else ():
                peaks[pool, stream] = max(wanted, peaks.get((pool, stream), 0))
        totals: Counter[str] = Counter()
        for (pool, _), wanted in peaks.items():
            totals[pool] += wanted
        sizes = self.hardware.resources_on(0)
        return {pool: sizes.get(pool, 0) for pool, total in totals.items() if total > sizes.get(pool, 0)}

    @cached_property
    def conflict_sets(self) -> list[set[int]]:
        """The nodes that compete for each stream or scarce pool, unless one stage's own order settles their turns."""
        wanting: dict[tuple[bool, str], set[int]] = defaultdict(set)
        for at, (stage, _, stream) in enumerate(self.nodes):
            wanting[False, stream].add(at)
            for pool in stage.demand if stage.duration_ns else ():
                if pool in self.scarce:
                    wanting[True, pool].add(at)
        places = [(node.stage.name, node.stream) for node in self.nodes]
        return [nodes for nodes in wanting.values() if len({places[at] for at in nodes}) > 1]

    def one_at_a_time(self) -> Timetable:
        """The serial timetable. It is always valid, and orders only nodes that share a conflict set."""
        return Timetable(range(len(self.nodes)), [1] * len(self.nodes), len(self.nodes))


def _unlike(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "'"
    return name
