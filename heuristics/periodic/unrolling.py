"""Unrolls a pipeline into an ordinary graph for a number of items, and a timetable into a plan for that graph."""

import heapq
from collections.abc import Iterable, Iterator
from functools import cached_property

from streamplan.heuristics.periodic.loop import Loop, Timetable
from streamplan.heuristics.structure.events import reduced_events
from streamplan.models.errors import InputError
from streamplan.models.graph import Edge, Graph
from streamplan.models.op import Op
from streamplan.models.plan import Event, Plan, Stream

MAX_UNROLLED_OPS = 250_000


class UnrolledLoop:
    """A loop unrolled for some items.

    The op of stage S for item 7 is `S#7`, and its stream label is the stage's unit.
    """

    def __init__(self, loop: Loop, items: int) -> None:
        if items * (stages := len(loop.nodes) // loop.items) > MAX_UNROLLED_OPS:
            raise InputError(
                f"{items:,} iterations are more than {MAX_UNROLLED_OPS:,} ops; "
                f"give --dim iterations={MAX_UNROLLED_OPS // stages} or fewer, or ask `streamplan pipeline`"
            )
        self.loop = loop
        self.places = [
            (node, turn)
            for turn in range(-(-items // loop.items))
            for node, (stage, offset, _) in enumerate(loop.nodes)
            if turn * loop.items + offset < items - (stage is loop.clock)  # Nothing arrives after the last item.
        ]
        """For each op: its node, and the round that its item belongs to."""
        self._op_at = {place: op for op, place in enumerate(self.places)}

    def item(self, op: int) -> int:
        node, turn = self.places[op]
        return turn * self.loop.items + self.loop.nodes[node].offset

    @cached_property
    def graph(self) -> Graph:
        loop, ops = self.loop, []
        for op, (node, _) in enumerate(self.places):
            stage, _, stream = loop.nodes[node]
            name = f"{stage.name}#{self.item(op)}"
            ops.append(Op(name, stage.duration_ns, stage.demand, type=stage.type or stage.name, stream=stream))
        leaving = [[edge for edge in loop.edges if edge.source == node] for node in range(len(loop.nodes))]
        edges = (
            Edge(ops[op].name, ops[later].name, edge.size_bytes, edge.tensor)
            for op, (node, turn) in enumerate(self.places)
            for edge in leaving[node]
            if (later := self._op_at.get((edge.target, turn + edge.distance))) is not None
        )
        return Graph(tuple(ops), tuple(edges), loop.pipeline.name, loop.hardware)

    def plan(self, timetable: Timetable) -> Plan:
        """The plan that keeps the timetable's order. It stays within the pools whatever the real durations are."""
        graph, places, loop = self.graph, self.places, self.loop
        before: list[list[int]] = [[] for _ in places]
        for source, target, _, _ in graph.dependencies:
            before[target].append(source)
        starts = [timetable.starts[node] + turn * timetable.period for node, turn in places]
        order = sorted(range(len(places)), key=starts.__getitem__)
        for nodes in loop.conflict_sets:
            spans = [(starts[op], timetable.lengths[node], op) for op in order if (node := places[op][0]) in nodes]
            for op, earlier in _precedences(spans):
                before[op] += earlier
        numbers = {stream: at for at, stream in enumerate(dict.fromkeys(loop.nodes[node].stream for node, _ in places))}
        stream = [numbers[loop.nodes[node].stream] for node, _ in places]
        names: list[list[str]] = [[] for _ in numbers]
        for op in order:
            names[stream[op]].append(graph.ops[op].name)
        events = (Event(graph.ops[a].name, graph.ops[b].name) for a, b in reduced_events(before, order, stream))
        return Plan(tuple(Stream(tuple(ops)) for ops in names), tuple(events))


def _precedences(spans: Iterable[tuple[int, int, int]]) -> Iterator[tuple[int, list[int]]]:
    """For each (start, length, op), by start: the ops that ended before it, with no whole op between.

    Competing ops that do not overlap in the timetable thus stay in that order. Any that are then unordered overlap in
    pairs there, so all at one time, when they fitted their pools.
    """
    running: list[tuple[int, int, int]] = []
    ended: list[tuple[int, int, int]] = []
    for start, length, op in spans:
        while running and running[0][0] <= start:
            last = heapq.heappop(running)
            ended = [*(other for other in ended if other[0] > last[1]), last]
        yield op, [other for _, _, other in ended]
        heapq.heappush(running, (start + length, start, op))
