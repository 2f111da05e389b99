"""Modulo scheduling: finds a timetable that repeats with a given period, and has the shortest span.

A node starts at `shift * period + phase`. No node is longer than the period, so each resource sees all that can happen
if every node is laid down twice, at its phase and a period later. A wait holds its stream, so it counts as part of the
node. Events that only hand over a pool are left out: the timetable is a proposal, and the simulator scores it.
"""

import math
from collections import defaultdict
from fractions import Fraction

from ortools.sat.python import cp_model

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.periodic.loop import Loop, Timetable
from streamplan.solvers.cpsat.backend.solver import Solution, minimise
from streamplan.solvers.shared.indexed import name_of

MAX_PERIOD_UNITS = 10**7


def timetable_for(loop: Loop, period_ns: Fraction, budget: Budget, max_work: float) -> Timetable | None:
    """Return a timetable whose round takes `period_ns`, or None if there is none or none is found with `max_work`."""
    hardware, held_ns = loop.hardware, loop.held_ns
    divisor_ns = Fraction(
        math.gcd(period_ns.numerator, hardware.event_latency_ns, *held_ns) or 1, period_ns.denominator
    )
    unit_ns = divisor_ns / (len(held_ns) + 1 if 0 in held_ns else 1)  # Room for each node of no time to take a unit.
    unit_ns = max(unit_ns, period_ns / MAX_PERIOD_UNITS)
    lengths = [max(1, math.ceil(ns / unit_ns)) for ns in held_ns]
    rounded = sum(length * unit_ns != ns for length, ns in zip(lengths, held_ns, strict=True))
    period = math.ceil(period_ns / unit_ns) + rounded
    if max(lengths) > period:
        return None
    modulo = ModuloModel(loop, lengths, period, latency=math.ceil(hardware.event_latency_ns / unit_ns))
    found: list[Timetable] = []
    minimise(modulo.model, budget, lambda solution: found.append(modulo.read(solution)), max_work)
    return found[-1] if found else None


class ModuloModel:
    def __init__(self, loop: Loop, lengths: list[int], period: int, latency: int) -> None:
        self.loop, self.lengths, self.period, self.latency = loop, lengths, period, latency
        self.model = model = cp_model.CpModel()
        nodes, max_shift = range(len(lengths)), len(lengths) * (1 + latency // period) + 1
        self.phase = [model.new_int_var(0, period - 1, name_of("phase", node)) for node in nodes]
        self.shift = [model.new_int_var(0, max_shift, name_of("shift", node)) for node in nodes]
        self.start = [self.shift[node] * period + self.phase[node] for node in nodes]
        self.span = model.new_int_var(0, (max_shift + 2) * period, "span")
        self.copies: list[tuple[int, cp_model.IntervalVar]] = []
        """(node, interval): each node at its phase, and a period later."""
        self.add_constraints()

    def add_constraints(self) -> None:
        self.add_dependencies()
        self.add_copies()
        self.add_no_overlap_on_streams()
        self.add_pool_capacities()
        self.add_span()

    def add_dependencies(self) -> None:
        """A node starts after the node that it needs, of `distance` rounds before. Between streams add a latency."""
        for arc in self.loop.edges:
            lag = self.lengths[arc.source] + self.latency * self.loop.crosses(arc)
            self.model.add(self.start[arc.target] + arc.distance * self.period >= self.start[arc.source] + lag)

    def add_copies(self) -> None:
        """Two copies of each node show every overlap, also those across the end of the period."""
        for node, (phase, length) in enumerate(zip(self.phase, self.lengths, strict=True)):
            for copy in (0, 1):
                start, name = phase + copy * self.period, name_of("runs", node, copy)
                self.copies.append((node, self.model.new_fixed_size_interval_var(start, length, name)))

    def add_no_overlap_on_streams(self) -> None:
        """A stream runs one node at a time."""
        streams = defaultdict(list)
        for node, interval in self.copies:
            streams[self.loop.nodes[node].stream].append(interval)
        for intervals in streams.values():
            self.model.add_no_overlap(intervals)

    def add_pool_capacities(self) -> None:
        """Running nodes never exceed a pool. One that takes no time holds nothing."""
        stages = [self.loop.nodes[node].stage for node, _ in self.copies]
        for pool, size in self.loop.scarce.items():
            demands = [stage.demand.get(pool, 0) * bool(stage.duration_ns) for stage in stages]
            self.model.add_cumulative([interval for _, interval in self.copies], demands, size)

    def add_span(self) -> None:
        """The objective is the last end in a round. The source's clock only paces the rounds, so its start counts."""
        for node, start, length in zip(self.loop.nodes, self.start, self.lengths, strict=True):
            self.model.add(self.span >= start + length * (node.stage is not self.loop.clock))
        self.model.minimize(self.span)

    def read(self, solution: Solution) -> Timetable:
        return Timetable(list(map(solution.value, self.start)), self.lengths, self.period)
