"""Turns a valid plan into the steps of each stream: launches, events and transfers."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from streamplan.heuristics.structure.event_ids import with_event_ids
from streamplan.models.graph import Graph
from streamplan.models.plan import Event, Plan
from streamplan.models.topology import invert, lowest_first_order


@dataclass(frozen=True, slots=True)
class Receive:
    """Block until a transfer has arrived. Each stream that needs it has one, before the first op that does."""

    transfer: int
    """A position in `plan.transfers`."""
    peer: int
    """The device that sends."""


@dataclass(frozen=True, slots=True)
class EventWait:
    """Block until the event is recorded, and consume that record. Ids are counted on each device, and are reused."""

    event: int
    after: str
    """The op whose end it waits for."""


@dataclass(frozen=True, slots=True)
class Launch:
    op: str
    core_limit: Mapping[str, int] | None = None
    """None if the op runs as it would with no limit."""


@dataclass(frozen=True, slots=True)
class EventRecord:
    event: int
    before: str
    """The op that waits for it."""


@dataclass(frozen=True, slots=True)
class Send:
    """This stream's share of a transfer is ready; the stream goes on.

    The transfer starts once `shares` streams have come this far, and the earlier ones in its direction have started.
    """

    transfer: int
    peer: int
    """The device that receives."""
    shares: int = 1


StreamStep = Receive | EventWait | Launch | EventRecord | Send


@dataclass(frozen=True, slots=True)
class StreamProgram:
    stream: int
    """A position in `plan.streams`."""
    device: int
    steps: tuple[StreamStep, ...]
    """For each op in turn: its receives, its waits, its launch, its records, its sends."""


def programs(graph: Graph, plan: Plan) -> tuple[StreamProgram, ...]:
    """List the steps of each stream that has ops."""
    place = {op: (number, at) for number, stream in enumerate(plan.streams) for at, op in enumerate(stream.ops)}
    before: dict[str, list[StreamStep]] = defaultdict(list)
    after: dict[str, list[StreamStep]] = defaultdict(list)
    for number, transfer in enumerate(plan.transfers):
        producers = sorted({source for source, _ in transfer.edges}, key=place.__getitem__)
        consumers = sorted({target for _, target in transfer.edges}, key=place.__getitem__, reverse=True)
        for op in {place[op][0]: op for op in consumers}.values():
            before[op].append(Receive(number, transfer.source))
        for op in (last := {place[op][0]: op for op in producers}).values():
            after[op].append(Send(number, transfer.target, len(last)))
    records: dict[str, list[StreamStep]] = defaultdict(list)
    for event in numbered_events(plan):
        assert event.id is not None
        before[event.wait].append(EventWait(event.id, event.record))
        records[event.record].append(EventRecord(event.id, event.wait))
    limits = real_limits(graph, plan)

    def steps(op: str) -> tuple[StreamStep, ...]:
        return *before.get(op, ()), Launch(op, limits.get(op)), *records.get(op, ()), *after.get(op, ())

    return tuple(
        StreamProgram(number, stream.device, tuple(step for op in stream.ops for step in steps(op)))
        for number, stream in enumerate(plan.streams)
        if stream.ops
    )


def real_limits(graph: Graph, plan: Plan) -> dict[str, Mapping[str, int]]:
    """Return the plan's core limits, without those that only repeat what the op takes anyway."""
    return {
        name: limit
        for name, limit in plan.core_limits.items()
        if any(limit == mode.demand for mode in graph.ops[graph.index[name]].modes)
    }


def numbered_events(plan: Plan) -> tuple[Event, ...]:
    """List each event once, with the plan's own ids if all have one and their reuse is safe, else with new ones."""
    distinct: dict[tuple[str, str], Event] = {}
    for event in plan.events:
        distinct.setdefault((event.record, event.wait), event)
    plan = replace(plan, events=tuple(distinct.values()))
    assigned = with_event_ids(plan).events
    return plan.events if assigned != plan.events and _ids_are_safe(plan) else assigned


def _ids_are_safe(plan: Plan) -> bool:
    """Whether, at any durations, each wait is over before the next record and the next wait of its id."""
    if any(event.id is None for event in plan.events):
        return False
    number = {op: at for at, op in enumerate(op for stream in plan.streams for op in stream.ops)}
    device = [stream.device for stream in plan.streams for _ in stream.ops]
    firsts = {number[stream.ops[0]] for stream in plan.streams if stream.ops}
    before = [[] if op in firsts else [op - 1] for op in range(len(number))]
    uses: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for event in plan.events:
        before[number[event.wait]].append(number[event.record])
        uses[device[number[event.wait]], event.id].append((number[event.wait], number[event.record]))
    reused = [pairs for pairs in uses.values() if len(pairs) > 1]
    bit = {wait: at for at, wait in enumerate({wait for pairs in reused for wait, _ in pairs})}
    rank: dict[int, int] = {}
    begun = [0] * len(number)  # for each op, the waiting ops that have begun once it has
    for op in lowest_first_order(before, invert(before)):
        rank[op] = len(rank)
        begun[op] = 1 << bit[op] if op in bit else 0
        for earlier in before[op]:
            begun[op] |= begun[earlier]
    return all(
        wait not in firsts and (begun[record] & begun[wait - 1]) >> bit[old_wait] & 1
        for pairs in reused
        for (old_wait, _), (wait, record) in pairwise(sorted(pairs, key=lambda pair: rank[pair[0]]))
    )
