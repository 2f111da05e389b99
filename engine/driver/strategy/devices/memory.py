"""Mends mappings whose live activations take a device past its memory. The mappers count only weights and state."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product

from streamplan.driver.scoreboard import Scoreboard
from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.streams.memory_orders import plain_orders
from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.problem import Problem
from streamplan.models.checker import Verdict
from streamplan.models.graph import Graph
from streamplan.models.hardware import Device

MAX_REMAPS = 4
MAX_ENUMERATED = 100
MAX_CHECKED_OPS = 6000
"""The descent may simulate plans with this many ops together."""


class MappingRepair:
    """Looks for a mapping near one that overflows: in another order, with fewer weights there, or with ops moved."""

    def __init__(self, board: Scoreboard, graph: Graph, problem: MappingProblem, has_time: Callable[[], bool]) -> None:
        self.board, self.graph, self.problem, self.has_time = board, graph, problem, has_time
        self._orders: list[Sequence[int]] = []

    def mend(self, mapping: Mapping, remap: Callable[[MappingProblem], Mapping | None]) -> Mapping | None:
        """A mapping that fits, if the given one is valid but overflows and one is found. `remap` is a quick mapper."""
        verdict = self._check(mapping)
        if not verdict or not _rank(verdict)[0] or not self.has_time():
            return None
        problem, tried = self.problem, [self._best_order(mapping, verdict)]
        for attempt in range(MAX_REMAPS):
            if not _rank(verdict := tried[-1][1])[0] or not self.has_time():
                break
            problem = _with_room_for(problem, verdict, everywhere=attempt > 0)
            if (again := remap(problem)) is None:
                break
            tried.append(self._best_order(again, self._check(again)))
        mapping, verdict = min(tried, key=lambda entry: _rank(entry[1]))
        if _rank(verdict)[0]:
            are_few = len(self.problem.units) * math.log(len(self.problem.devices)) <= math.log(MAX_ENUMERATED)
            mapping, verdict = self._enumerate(mapping, verdict) if are_few else self._descend(mapping, verdict)
        return None if _rank(verdict)[0] else mapping

    def _check(self, mapping: Mapping) -> Verdict:
        return self.board.check(mapping.to_plan(self.problem), self.graph)

    def _best_order(self, mapping: Mapping, verdict: Verdict) -> tuple[Mapping, Verdict]:
        """The mapping's own order if that fits, or else the best of it and the orders that need little memory."""
        tried = [(mapping, verdict)]
        if _rank(verdict)[0] and self.board.request.order == "free":
            if not self._orders:
                whole = Problem.of(self.graph, self.board.hardware, self.board.request)
                number = {op.name: at for at, op in enumerate(self.problem.ops)}
                self._orders = [
                    [number[whole.names[op]] for op in one] for one in plain_orders(Activations(whole, self.graph))
                ]
            tried += [(other := Mapping(order, mapping.device), self._check(other)) for order in self._orders]
        return min(tried, key=lambda entry: _rank(entry[1]))

    def _enumerate(self, mapping: Mapping, verdict: Verdict) -> tuple[Mapping, Verdict]:
        """Try every mapping, and keep the given one unless another is better."""
        problem = self.problem
        places = product(problem.devices, repeat=len(problem.units))
        every = (Mapping(mapping.order, [place[unit] for unit in problem.unit_of]) for place in places)
        allowed = (one for one in every if problem.fits(one.device) and self.has_time())
        tried = (self._best_order(one, self._check(one)) for one in allowed)
        return min([(mapping, verdict), *tried], key=lambda entry: _rank(entry[1]))

    def _descend(self, mapping: Mapping, verdict: Verdict) -> tuple[Mapping, Verdict]:
        """Take the first move that lowers the excess, again and again."""
        checks = MAX_CHECKED_OPS // max(20, self.problem.size)
        moves = self._moves(mapping)
        while _rank(verdict)[0] and checks and self.has_time() and (moved := next(moves, None)):
            checks -= 1
            if _rank(other := self._check(moved)) < _rank(verdict):
                mapping, verdict, moves = moved, other, self._moves(moved)
        return mapping, verdict

    def _moves(self, mapping: Mapping) -> Iterator[Mapping]:
        """One unit goes to another device, alone or with the units of its successors."""
        problem = self.problem
        for with_successors, unit, device in product((False, True), problem.units, problem.devices):
            later = {problem.unit_of[other] for op in unit for other in problem.after[op] if with_successors}
            moved = {*unit, *(op for other in later for op in problem.units[other])}
            if mapping.device[unit[0]] != device:
                yield Mapping(mapping.order, [device if op in moved else at for op, at in enumerate(mapping.device)])


def _rank(verdict: Verdict) -> tuple[float, int]:
    """The bytes by which the devices overflow, and then the plan's value."""
    excess = sum(use.excess_bytes for use in verdict.usage) if verdict else float("inf")
    return excess, verdict.period_ns or verdict.makespan_ns


def _with_room_for(problem: MappingProblem, verdict: Verdict, everywhere: bool) -> MappingProblem:
    """The problem with the activations that overflowed held back from weights, on their devices or on all."""
    hardware, devices = problem.hardware, dict(problem.hardware.devices)
    over = {use.device: use for use in verdict.usage if use.excess_bytes}
    for device in problem.device_ids if over else ():
        use = over.get(device) or (max(over.values(), key=lambda use: use.excess_bytes) if everywhere else None)
        if use and (room := hardware.memory_on(device)) is not None:
            left = min(room, max(0, use.resident_bytes - use.excess_bytes))
            devices[device] = replace(devices.get(device, Device()), memory_bytes=left)
    return replace(problem, hardware=replace(hardware, devices=devices))
