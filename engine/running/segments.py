"""Cuts a plan's streams into segments: the longest runs of ops with no event or transfer inside."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from streamplan.models.errors import InvalidPlanError, quote
from streamplan.models.plan import Plan
from streamplan.models.topology import invert, lowest_first_order


@dataclass(frozen=True, slots=True)
class Segment:
    """Ops of one stream that run as one call."""

    stream: int
    """A position in `plan.streams`."""
    device: int
    ops: tuple[str, ...]
    waits: tuple[int, ...] = ()
    """The segments of other streams that must finish first."""
    receives: tuple[int, ...] = ()
    """The positions in `plan.transfers` that must arrive first."""
    sends: tuple[int, ...] = ()
    """The transfers that wait for it."""


class Segmentation:
    """Cuts each stream before its waits and receives and after its records and sends, in an order that can run.

    A hand-over that the rest of the plan implies makes no cut, so ops are ordered exactly as the plan orders them.
    Below, the nodes are the ops and then the transfers, and the chains are the streams and the channels.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._names = [op for stream in plan.streams for op in stream.ops]
        self._node = {name: at for at, name in enumerate(self._names)}
        if len(self._node) < len(self._names):
            twice = next(name for at, name in enumerate(self._names) if self._node[name] != at)
            raise InvalidPlanError(f"op {quote(twice)} is in the plan twice")
        self._chain = [number for number, stream in enumerate(plan.streams) for _ in stream.ops]
        streams = [[self._node[op] for op in stream.ops] for stream in plan.streams]
        needs = self._needs()
        channels = self._channels(needs, streams)
        self.channels = tuple(tuple(node - len(self._names) for node in channel) for channel in channels)
        """The transfers that share a connection, in the order of sending."""
        self._chain += [0] * len(plan.transfers)
        for number, channel in enumerate(channels, len(streams)):
            for node in channel:
                self._chain[node] = number
        order = _order(needs, [*streams, *channels])
        self._rank = {node: at for at, node in enumerate(order)}
        self._clocks: dict[int, list[int]] = {}
        self.segment_of: dict[str, int] = {}
        self.segments = self._cut(order, self._without_implied(needs, order, len(streams) + len(channels)))

    def precedes(self, first: int, second: int) -> bool:
        """Whether one segment has always finished when another starts."""
        last, start = self._node[self.segments[first].ops[-1]], self._node[self.segments[second].ops[0]]
        return first != second and self._clocks[start][self._chain[last]] >= self._rank[last]

    def _find(self, name: str) -> int:
        if name not in self._node:
            raise InvalidPlanError(f"an event or a transfer names the op {quote(name)}, which is on no stream")
        return self._node[name]

    def _needs(self) -> list[set[int]]:
        """List for each node the nodes that it waits for, through events and transfers."""
        needs: list[set[int]] = [set() for _ in range(len(self._names) + len(self._plan.transfers))]
        for event in self._plan.events:
            record, wait = self._find(event.record), self._find(event.wait)
            if len({self._plan.streams[self._chain[end]].device for end in (record, wait)}) > 1:
                raise InvalidPlanError(f"{event} joins two devices, which only a transfer can")
            needs[wait].add(record)
        for node, transfer in enumerate(self._plan.transfers, len(self._names)):
            for producer, consumer in transfer.edges:
                needs[node].add(self._find(producer))
                needs[self._find(consumer)].add(node)
        return needs

    def _channels(self, needs: Sequence[set[int]], streams: Sequence[Sequence[int]]) -> list[list[int]]:
        """Group the transfers into channels.

        An exclusive link is one channel, in the plan's order. Another has one for each set of sending streams.
        """
        if len(order := _order(needs, streams)) < len(needs):
            raise InvalidPlanError("the plan's streams, events and transfers wait for each other in a cycle")
        rank = {node: at for at, node in enumerate(order)}
        hardware = self._plan.hardware
        listed: dict[Hashable, list[int]] = {}
        free: dict[Hashable, list[int]] = {}
        for node, transfer in enumerate(self._plan.transfers, len(self._names)):
            ends = transfer.source, transfer.target
            link = hardware.link_between(*ends) if hardware else None
            if link is None or link.exclusive:
                listed.setdefault(ends, []).append(node)
            else:
                free.setdefault((ends, frozenset(self._chain[op] for op in needs[node])), []).append(node)
        if len(ordered := _order(needs, [*streams, *listed.values()])) == len(needs):
            rank, kept = {node: at for at, node in enumerate(ordered)}, list(listed.values())
        else:  # The plan is for links on which transfers do not take turns.
            free, kept = free | listed, []
        return [*kept, *(sorted(channel, key=rank.__getitem__) for channel in free.values())]

    def _without_implied(self, needs: Sequence[set[int]], order: Sequence[int], chains: int) -> list[list[int]]:
        """Drop the waits that others imply, by vector clocks.

        A node's clock holds, for each chain, the rank of the last node that is known to finish no later than it.
        """
        latest = [[-1] * chains for _ in range(chains)]
        kept: list[list[int]] = [[] for _ in needs]
        for node in order:
            clock = latest[self._chain[node]].copy()
            for other in sorted(needs[node], key=self._rank.__getitem__, reverse=True):
                if clock[self._chain[other]] < self._rank[other]:
                    kept[node].insert(0, other)
                    clock = list(map(max, clock, self._clocks[other]))
            clock[self._chain[node]] = self._rank[node]
            latest[self._chain[node]] = self._clocks[node] = clock
        return kept

    def _cut(self, order: Sequence[int], needs: Sequence[Sequence[int]]) -> tuple[Segment, ...]:
        ops, awaited_by = len(self._names), invert(needs)
        runs: list[list[int]] = []
        growing: dict[int, int] = {}
        for node in (node for node in order if node < ops):
            stream = self._chain[node]
            if needs[node] or stream not in growing:
                growing[stream] = len(runs)
                runs.append([])
            runs[growing[stream]].append(node)
            self.segment_of[self._names[node]] = growing.pop(stream) if awaited_by[node] else growing[stream]
        return tuple(
            Segment(
                stream=self._chain[run[0]],
                device=self._plan.streams[self._chain[run[0]]].device,
                ops=tuple(self._names[node] for node in run),
                waits=tuple(self.segment_of[self._names[node]] for node in needs[run[0]] if node < ops),
                receives=tuple(node - ops for node in needs[run[0]] if node >= ops),
                sends=tuple(node - ops for node in awaited_by[run[-1]] if node >= ops),
            )
            for run in runs
        )


def _order(needs: Sequence[set[int]], chains: Sequence[Sequence[int]]) -> list[int]:
    """Sort the nodes topologically. The result lacks the nodes on and after a cycle."""
    before = [list(some) for some in needs]
    for chain in chains:
        for first, second in pairwise(chain):
            before[second].append(first)
    return list(lowest_first_order(before, invert(before)))
