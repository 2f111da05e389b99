"""Unrolls several micro-batches into one ordinary graph, and an order of them into an ordinary plan."""

from dataclasses import replace
from functools import cached_property

from streamplan.models.errors import InputError
from streamplan.models.execution import Execution
from streamplan.models.graph import Edge, Graph
from streamplan.models.plan import Event, Plan, Stream, Transfer
from streamplan.pipelines.micro_batches.orders import MicroBatchOrder


class Copies:
    """A graph repeated for each micro-batch.

    The op `qk` of micro-batch 7 is `qk#7`. Only micro-batch 0 has the weights and the state.
    """

    def __init__(self, one: Execution, count: int) -> None:
        for constraint in one.placement.graph.constraints:
            if constraint.kind in ("order", "no_overlap", "deadline"):
                raise InputError(f"micro-batches overlap, so they cannot keep {constraint}; remove it from the graph")
        self._one, self.count = one, count
        self.hardware = replace(one.placement.hardware, max_events=None)  # The limit is for one run of the plan.

    @cached_property
    def graph(self) -> Graph:
        """The repeated graph.

        Collectives are ordered by plain edges, as one chain through all devices would forbid any overlap.
        """
        graph, batches = self._one.placement.graph, range(self.count)
        first = [replace(op, collective=False) for op in graph.ops]
        later = [replace(op, weight_bytes=0, state_bytes=0) for op in first]
        chain = [Edge(graph.ops[a].name, graph.ops[b].name) for a, b, _, _ in graph.dependencies[len(graph.edges) :]]
        ops = (replace(op, name=f"{op.name}#{at}") for at in batches for op in (later if at else first))
        edges = (
            Edge(f"{edge.source}#{at}", f"{edge.target}#{at}", edge.size_bytes, edge.tensor)
            for at in batches
            for edge in (*graph.edges, *chain)
        )
        kept = (
            replace(one, ops=tuple(f"{name}#{at}" for name in one.ops)) for at in batches for one in graph.constraints
        )
        return replace(graph, ops=tuple(ops), edges=tuple(edges), hardware=self.hardware, constraints=tuple(kept))

    def plan(self, order: MicroBatchOrder) -> tuple[Plan, list[tuple[int, int]]]:
        """Build the plan for an order. Also return, for each of its tasks, the task of the given plan and the round."""
        placement, ops, batches = self._one.placement, self._one.op_count, range(self.count)
        given, stream_of = placement.plan, placement.stream_of
        places = [(op, at + order.shifts[op]) for at in batches for op in range(ops)]
        names: list[list[str]] = [[] for _ in given.streams]
        events = [Event(f"{event.record}#{at}", f"{event.wait}#{at}") for at in batches for event in given.events]
        transfers = []
        last_collective: dict[int, tuple[str, int, int]] = {}
        for task, at in order.copies(self.count):
            if task >= ops:
                sent = given.transfers[task - ops]
                pairs = tuple((f"{source}#{at}", f"{target}#{at}") for source, target in sent.edges)
                transfers.append(Transfer(sent.source, sent.target, pairs))
                places.append((task, at + order.shifts[task]))
                continue
            op, stream, device = placement.graph.ops[task], stream_of[task], placement.device_of[task]
            names[stream].append(name := f"{op.name}#{at}")
            if op.collective:  # A device issues its collectives one at a time, and in one order.
                other, its_stream, its_batch = last_collective.get(device, (name, stream, at))
                if its_stream != stream and its_batch != at:
                    events.append(Event(other, name))
                last_collective[device] = name, stream, at
        streams = tuple(Stream(tuple(own), stream.device) for own, stream in zip(names, given.streams, strict=True))
        limits = {f"{name}#{at}": limit for at in batches for name, limit in given.core_limits.items()}
        return Plan(streams, tuple(events), tuple(transfers), limits), places
