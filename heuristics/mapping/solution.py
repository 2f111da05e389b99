"""A solution of the greedy mapper and the mapping search. It is the Python side of their kernels."""

from functools import cached_property

import numpy as np

from streamplan.heuristics.kernels.arrays import NEVER, Ints, zeros
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.placing.arrays import LoadState, MappingTimes, Nets
from streamplan.heuristics.mapping.placing.construct import EVICTION_TRIES, construct
from streamplan.heuristics.mapping.placing.latency import anneal_latency
from streamplan.heuristics.mapping.placing.state import BEST, VALUE, MappingState
from streamplan.heuristics.mapping.placing.throughput import anneal_throughput, count_loads
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.tables import ints, links_of, nets_of, op_graph_of, units_of

_VISITS_PER_WORK = 150_000
"""Ops and edges that the timeline passes in a unit of work."""
_STEPS_PER_WORK = 40_000
"""Loads and nets that moves bring up to date in a unit of work."""


class MappingSolution:
    """The present mapping and the best one so far, in the kernels' arrays.

    The problem has at least one op. A value is a makespan or a period, or NEVER for a mapping that does not fit.
    """

    def __init__(self, problem: MappingProblem, seed: int) -> None:
        self.problem, self.for_latency = problem, problem.request.objective == "latency"
        self.graph, self.links = op_graph_of(problem), links_of(problem)
        self.units = units_of(problem, self.graph)
        ops, units, devices = problem.size, len(problem.units), len(problem.devices)
        self.state = MappingState(
            device=zeros(units),
            used_bytes=zeros(devices),
            users=zeros(len(self.units.tied_bytes), devices),
            log=zeros(units + EVICTION_TRIES + 1, 2),
            mark=zeros(units),
            order=zeros(ops),
            position=zeros(ops),
            counters=zeros(6),
            rng=ints([seed % 2**63]),
        )
        self.state.counters[BEST] = NEVER
        self.times = MappingTimes(
            where=zeros(ops),
            finish_ns=zeros(ops),
            ready_ns=zeros(ops),
            free_ns=zeros(devices, devices),
            shared_ns=zeros(devices + len(problem.gates)),
            sent=zeros(len(problem.payloads), devices),
            sends=zeros(len(self.graph.payload), 3),
            head=zeros(ops),
            carried=zeros(len(self.graph.before)),
            packed=zeros(len(problem.payloads)),
        )
        self.best_device, self.best_order, self._saved = zeros(units), ints(range(ops)), zeros(ops, 2)
        self.pass_work = (20 + ops + len(self.graph.payload) * (1 if self.graph.independent else 5)) / _VISITS_PER_WORK
        """What it takes to score a mapping afresh."""

    @cached_property
    def nets(self) -> Nets:
        return nets_of(self.problem)

    @property
    def value_ns(self) -> int:
        return int(self.state.counters[VALUE])

    @property
    def best_ns(self) -> int:
        return int(self.state.counters[BEST])

    def best(self) -> Mapping | None:
        if self.best_ns == NEVER:
            return None
        return Mapping(self.best_order.tolist(), self.best_device[self.units.of].tolist())

    def set(self, order: Ints, device: Ints) -> None:
        """Take these devices for the units, all `allowed`, and score them. Under throughput any order will do."""
        self._place(order, device)
        if not self.for_latency:
            self._count_loads()
        self.anneal(0, 0.0, 0.0)

    def construct(self, order: Ints, packing: Ints, level_ns: float, transfer_weight: float) -> None:
        """Let the units choose devices in that order, starting from a packing of them all, and score the result."""
        self._place(order, packing)
        u, s, times = self.units, self.state, self.times
        coming = np.argsort(np.unique(u.of[order], return_index=True)[1])
        heavy = coming[(u.own_bytes + np.diff(u.tied_at))[coming] > 0]
        times.where[:], times.sent[:], times.free_ns[:], s.mark[:] = -1, -1, 0, 0
        busy_ns, price = zeros(len(u.room_bytes)), np.zeros(len(u.room_bytes))
        construct(
            self.graph, u, self.links, s, times, heavy, busy_ns, price, self.for_latency, level_ns, transfer_weight
        )
        times.sent[:], times.packed[:] = 0, 0
        self.set(order, s.device)

    def anneal(self, work: float, temperature_ns: float, smoothing: float) -> None:
        """Anneal for that much work at one temperature.

        `smoothing`, from 0 to 1, is how much the finishes or loads below the maximum count in the energy.
        """
        if not self.for_latency:
            self._balance(self.state, self.best_device, work, temperature_ns, round(7 - 6 * smoothing))
            return
        moves, s = int(np.ceil(work / self.pass_work)), self.state
        best = self.best_device, self.best_order
        anneal_latency(
            self.graph, self.units, self.links, s, self.times, self._saved, *best, moves, temperature_ns, smoothing
        )
        if self.value_ns < NEVER:  # Sorting by start changes no device's order, and makes neighbours of competing ops.
            start_ns = self.times.finish_ns[s.order] - self.graph.duration_ns[s.order, self.times.where[s.order]]
            self._arrange(s.order[np.argsort(start_ns, kind="stable")])

    def repair(self, device: Ints, work: float) -> bool:
        """Anneal these devices, in place, towards fitting memory and links. Say whether they do."""
        self._place(ints(range(self.problem.size)), device)
        kept_ns, self.state.counters[BEST] = self.best_ns, NEVER
        self._count_loads()
        self._balance(self.state, device.copy(), work, 0.0, 3)
        device[:], self.state.counters[BEST] = self.state.device, kept_ns
        return self.value_ns < NEVER

    def _balance(self, s: MappingState, best: Ints, work: float, temperature_ns: float, squarings: int) -> None:
        steps, saved_ns = int(work * _STEPS_PER_WORK), zeros(self.nets.load_count)
        anneal_throughput(
            self.nets, self.units, self.links, s, self._loads, saved_ns, best, steps, temperature_ns, squarings
        )

    def _count_loads(self) -> None:
        self._loads = LoadState(zeros(self.nets.load_count), zeros(len(self.nets.sender), len(self.problem.devices)))
        count_loads(self.nets, self.units, self.links, self.state, self._loads)

    def _arrange(self, order: Ints) -> None:
        self.state.order[:] = order
        self.state.position[order] = np.arange(len(order))

    def _place(self, order: Ints, device: Ints) -> None:
        u, s = self.units, self.state
        self._arrange(order)
        s.device[:], s.users[:] = device, 0
        np.add.at(s.users, (u.tied, np.repeat(device, np.diff(u.tied_at))), 1)
        s.used_bytes[:] = u.tied_bytes @ (s.users > 0) + u.again_bytes @ np.maximum(0, s.users - 1)
        np.add.at(s.used_bytes, device, u.own_bytes)
