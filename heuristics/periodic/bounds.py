"""Lower bounds on a pipeline's period and makespan: the busiest unit or pool, and the longest cycle."""

import math
from collections import defaultdict
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamplan.heuristics.periodic.loop import Loop
from streamplan.heuristics.periodic.recurrence import NEVER, Arc, Recurrence


class Load(NamedTuple):
    name: str
    is_pool: bool
    busy_ns: Fraction
    """For each item, if all of it that could be used at once were."""
    stages: frozenset[str]


class LoopBounds:
    """The bounds of one loop.

    An edge between two units costs an event's latency and one wait, even where other events imply it.
    """

    def __init__(self, loop: Loop) -> None:
        self._loop, hardware = loop, loop.hardware
        self._lag_ns = hardware.event_latency_ns + hardware.event_wait_ns
        arcs = (
            Arc(
                edge.source,
                edge.target,
                edge.distance,
                loop.duration_ns(edge.target) + self._lag_ns * loop.crosses(edge),
            )
            for edge in loop.edges
        )
        self._paths = Recurrence(len(loop.nodes), arcs)
        self.cycle = self._paths.longest_cycle
        self.cycle_ns = self.cycle.period_ns / loop.items
        self.period_ns = max(self.cycle_ns, *(load.busy_ns for load in self.loads))

    @cached_property
    def loads(self) -> list[Load]:
        """The time that one item takes of each unit and each pool.

        Of the stages that want d units of a pool or more, only size // d run at once. A gap holds a unit, but no pool.
        """
        loop = self._loop
        durations = {node.stage: loop.duration_ns(at) for at, node in enumerate(loop.nodes)}
        units: dict[str, dict[str, Fraction]] = defaultdict(dict)
        pools: dict[str, list[tuple[str, int, int]]] = defaultdict(list)
        for stage in loop.pipeline.stages:
            units[stage.unit_name][stage.name] = Fraction(durations[stage], stage.workers)
            for pool, wanted in stage.demand.items() if stage.duration_ns else ():
                pools[pool].append((stage.name, durations[stage] - loop.hardware.kernel_gap_ns, wanted))
        loads = [Load(unit, False, sum(own.values(), Fraction()), frozenset(own)) for unit, own in units.items()]
        for pool, users in pools.items():
            size = loop.hardware.resources_on(0)[pool]
            cardinalities = (Fraction(sum(ns for _, ns, own in users if own >= d), size // d) for _, _, d in users)
            busy_ns = max(Fraction(sum(ns * wanted for _, ns, wanted in users), size), *cardinalities)
            loads.append(Load(pool, True, busy_ns, frozenset(name for name, _, _ in users)))
        return loads

    def makespan_ns(self, items: int) -> int:
        """The bound for that many items: the longest path, or a unit's or pool's work plus the least head and tail."""
        loop, paths = self._loop, self._paths
        durations = np.array([loop.duration_ns(node) for node in range(len(loop.nodes))], np.int64)
        last_turn, last_offset = divmod(items - 1, loop.items)
        history = [np.full_like(durations, NEVER)] * paths.reach
        for _ in range(min(last_turn + 1, paths.reach + 1)):
            history.append(paths.step(history, floor=durations))
        heads = history[paths.reach] - durations
        last = paths.advance(history, max(0, last_turn - paths.reach))[-1]
        real = [(at, node) for at, node in enumerate(loop.nodes) if node.stage is not loop.clock]
        ends = [int(last[at]) for at, node in real if node.offset <= last_offset]
        tails, gap_ns = self._tails(), loop.hardware.kernel_gap_ns
        for load in self.loads:
            own = [at for at, node in real if node.stage.name in load.stages]
            busy_ns = math.ceil(items * load.busy_ns) + gap_ns * load.is_pool
            ends.append(int(heads[own].min()) + busy_ns + min(tails[at] for at in own))
        followed = {a for a, b, rounds, *_ in loop.edges if not rounds and loop.nodes[a].offset == loop.nodes[b].offset}
        last_gap_ns = gap_ns * any(node.stage.duration_ns for at, node in real if at not in followed)
        streams = {node.stream for node in loop.nodes if node.offset < items - (node.stage is loop.clock)}
        return max(ends) - last_gap_ns + loop.hardware.stream_overhead_ns * (len(streams) - 1)

    def _tails(self) -> list[int]:
        """The longest path from each node's end to the end of its own item."""
        nodes, tails = self._loop.nodes, [0] * len(self._loop.nodes)
        for node in reversed(range(len(nodes))):
            for source, _, distance, weight_ns in self._paths.into[node]:
                if not distance and nodes[source].offset == nodes[node].offset:
                    tails[source] = max(tails[source], weight_ns + tails[node])
        return tails
