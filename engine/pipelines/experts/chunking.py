"""Plans a layer of experts in a given number of chunks, and bounds its makespan."""

import operator
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from streamplan.heuristics.structure.events import reduced_events
from streamplan.heuristics.structure.problem import with_gap_ns
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan, Stream
from streamplan.models.result import Status
from streamplan.pipelines.answer import scored, status_of
from streamplan.pipelines.experts.layer import Layer


class _ChunkStep(NamedTuple):
    name: str
    type: str
    unit: str
    duration_ns: int
    needs: list[str]


class Chunking:
    """The graph and the plan for one count of chunks.

    Every rank takes part in every all-to-all, so a rank that is nowhere slower than another is left out. Each step
    takes its chunks in order. One chunk has nothing to overlap, and runs on one stream with no events.
    """

    def __init__(self, layer: Layer, chunks: int) -> None:
        self.layer, self.chunks = layer, chunks
        self._durations = durations = layer.durations(chunks)
        self._slowest: dict[int, list[int]] = {}
        for rank, own in sorted(enumerate(durations.compute), key=lambda entry: -sum(entry[1])):
            if not any(all(map(operator.le, own, other)) for other in self._slowest.values()):
                self._slowest[rank] = own
        self._links = ("link", "link") if layer.links == 1 else ("dispatch link", "combine link")
        self._steps = list(self._in_order())

    @cached_property
    def busy_ns(self) -> dict[str, int]:
        """The busy time of each link and rank, with the gaps."""
        busy: Counter[str] = Counter()
        for link, own in zip(self._links, (self._durations.dispatch, self._durations.combine), strict=True):
            busy[link] += sum(map(self._on_device, own))
        ranks = {f"rank {at}": sum(map(self._on_device, own)) for at, own in enumerate(self._durations.compute)}
        return {**busy, **ranks}

    @cached_property
    def bound_ns(self) -> int:
        """A lower bound: the longest path, where an edge between streams costs an event, or the busiest unit's work."""
        hardware = self.layer.hardware
        lag_ns, unit = hardware.event_latency_ns + hardware.event_wait_ns, {s.name: self._label(s) for s in self._steps}
        paths: dict[str, int] = {}
        for step in self._steps:
            heads = (paths[other] + lag_ns * (unit[other] != unit[step.name]) for other in step.needs)
            paths[step.name] = max(heads, default=0) + self._on_device(step.duration_ns)
        overhead_ns = hardware.stream_overhead_ns * (len(set(unit.values())) - 1)
        return max(0, max(*paths.values(), *self.busy_ns.values()) - hardware.kernel_gap_ns) + overhead_ns

    @cached_property
    def planned(self) -> tuple[Graph, Plan]:
        graph, plan = self._unscored
        return graph, scored(graph, plan, self.bound_ns, "windows")

    @property
    def fits(self) -> bool:
        """Whether the hardware has the streams and the events. It has for one chunk."""
        plan, hardware = self._unscored[1], self.layer.hardware
        limits = (plan.streams, hardware.max_streams), (plan.events, hardware.max_events)
        return all(most is None or len(used) <= most for used, most in limits)

    @cached_property
    def _unscored(self) -> tuple[Graph, Plan]:
        steps = self._steps
        ops = tuple(Op(step.name, step.duration_ns, type=step.type, stream=self._label(step)) for step in steps)
        edges = tuple(Edge(other, step.name) for step in steps for other in step.needs)
        graph = Graph(ops, edges, self.layer.name, self.layer.hardware)
        labels = list(dict.fromkeys(op.stream for op in ops))
        before = [[graph.index[other] for other in step.needs] for step in steps]
        events = reduced_events(before, range(len(ops)), [labels.index(op.stream) for op in ops])
        plan = Plan(
            tuple(Stream(tuple(op.name for op in ops if op.stream == label)) for label in labels),
            tuple(Event(ops[record].name, ops[wait].name) for record, wait in events),
        )
        return graph, plan

    @property
    def ops(self) -> int:
        return len(self._steps)

    @property
    def makespan_ns(self) -> int:
        result = self.planned[1].result
        assert result is not None and result.makespan_ns is not None
        return result.makespan_ns

    @property
    def status(self) -> Status:
        return status_of(self.makespan_ns, self.bound_ns)

    def _in_order(self) -> Iterator[_ChunkStep]:
        """Yield the steps in issue order.

        On a shared link a dispatch goes before any combine that it may, as no rank can go on without it.
        """
        chunks, durations = self.chunks, self._durations
        ahead = min(chunks, self.layer.in_flight or chunks)

        def step(name: str, kind: str, unit: str, chunk: int, own: list[int], needs: list[str]) -> _ChunkStep:
            return _ChunkStep(f"{name}#{chunk}", kind, unit, own[chunk], needs + [f"{name}#{chunk - 1}"] * (chunk > 0))

        for chunk in range(chunks + ahead):
            if (done := chunk - ahead) >= 0:
                computed = [f"rank{rank}#{done}" for rank in self._slowest]
                yield step("combine", "Combine", self._links[1], done, durations.combine, computed)
            if chunk < chunks:
                room = [f"combine#{done}"] * (done >= 0)
                yield step("dispatch", "Dispatch", self._links[0], chunk, durations.dispatch, room)
                for rank, own in self._slowest.items():
                    yield step(f"rank{rank}", "Experts", f"rank {rank}", chunk, own, [f"dispatch#{chunk}"])

    def _label(self, step: _ChunkStep) -> str:
        return step.unit if self.chunks > 1 else "all"

    def _on_device(self, duration_ns: int) -> int:
        return with_gap_ns(self.layer.hardware, 0, duration_ns)
