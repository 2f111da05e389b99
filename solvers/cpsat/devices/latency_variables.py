"""The variables of the CP-SAT models of latency on several devices. The constraints call them `v`."""

import math
from collections import defaultdict
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from ortools.sat.python.cp_model import IntervalVar, IntVar, LinearExpr

from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.devices.assignment import Assignment
from streamplan.solvers.cpsat.devices.model import MAX_OBJECTIVE, Condition, negated
from streamplan.solvers.shared.indexed import Indexed, name_of
from streamplan.solvers.shared.order import Pair, heads_and_tails
from streamplan.solvers.shared.transfers import Traffic, bytes_per_ns


class LinkDetail(Enum):
    """What a model knows of exclusive links. Each has the constraints of those before it."""

    DELAYS = 1
    """No transfer waits for another. This is exact where no link is exclusive."""
    SHARED_BYTES = 2
    """The bytes of two payloads do not overlap on a link."""
    TRANSFERS = 3
    """The transfers are decisions. This is exact, unless sends wait for launches or at gates."""


class TransferVariables(NamedTuple):
    """The variables of a pair of ops whose data may cross between devices."""

    leaves: IntVar
    arrives: IntVar
    """The times of the transfer that the pair leads, if it leads one."""
    joins: dict[Pair, IntVar]
    """[leader]: the pair travels in the transfer of that pair, which is itself or an earlier one."""


class LatencyVariables:
    """Times are in units of `unit_ns`, which divides every time in the model."""

    def __init__(self, assignment: Assignment, traffic: Traffic, detail: LinkDetail, horizon_ns: int) -> None:
        self.assignment, self.traffic, self.detail = assignment, traffic, detail
        self.problem, self.model = problem, model = assignment.problem, assignment.model
        self.ops = range(problem.size)
        self.links = {(a, b): link for a, row in enumerate(problem.links) for b, link in enumerate(row) if link}
        self.exclusive_links = [ends for ends, link in self.links.items() if link.exclusive]
        self.open_pairs = [(a, b) for a, b in traffic.payloads if problem.unit_of[a] != problem.unit_of[b]]
        """The pairs of ops with an edge that may cross between devices."""
        self.unit_ns = self._common_divisor_ns()
        self.horizon = horizon = horizon_ns // self.unit_ns
        if horizon * (problem.size + len(traffic.payloads)) >= MAX_OBJECTIVE * 64 or horizon >= MAX_OBJECTIVE:
            raise TooLargeError

        self.on_device = [assignment.on_device[unit] for unit in problem.unit_of]
        """[op][device]"""
        self.duration = [{at: self.units(problem.duration_ns[at][op]) for at in self.on_device[op]} for op in self.ops]
        """[op][device], a constant."""
        self.min_duration = [min(row.values()) for row in self.duration]
        self.head, self.tail = heads_and_tails(problem, self.min_duration)
        self.makespan = model.new_int_var(0, horizon, "makespan")
        self.start = [model.new_int_var(0, horizon, name_of("start", op)) for op in self.ops]
        self.end = [self._new_end(op) for op in self.ops]
        self.same_device = Indexed("same_device", self._new_same_device)
        """[lower unit, higher unit]. `together` takes two ops."""
        self.idle_before: Indexed[int, IntVar] = model.integers("idle_before", horizon)
        self.idle_after: Indexed[int, IntVar] = model.integers("idle_after", horizon)
        """[device]: the time before its first op, and after its last."""

        # From SHARED_BYTES on.
        self.bytes_leave: Indexed[Pair, IntVar] = model.integers("bytes_leave", horizon)
        """[payload, receiver]: when its bytes take the link."""
        self.byte_intervals: dict[Pair, list[IntervalVar]] = defaultdict(list)
        """[sender, receiver]: an optional interval for each payload."""
        self.gate_intervals: dict[int, list[tuple[IntervalVar, Fraction]]] = defaultdict(list)
        """[gate]: an optional interval for each payload and link, with its bytes a ns."""

        # Only with TRANSFERS.
        self.transfer = Indexed("transfer", self._new_transfer)
        """[source op, target op]"""
        self.transfer_time: Indexed[Pair, IntVar] = model.integers("transfer_time", horizon)
        """[leader]"""
        self.transfer_intervals: dict[Pair, list[IntervalVar]] = defaultdict(list)
        """[sender, receiver]: an optional interval for each leader."""

    def units(self, time_ns: int) -> int:
        return min(time_ns // self.unit_ns, self.horizon + 1)

    def together(self, first: int, second: int) -> Condition:
        """Return the condition that two ops share a device."""
        low, high = sorted((self.problem.unit_of[first], self.problem.unit_of[second]))
        return True if low == high else self.same_device[low, high]

    def has_one_duration(self, op: int) -> bool:
        return len(set(self.duration[op].values())) == 1

    def _new_end(self, op: int) -> LinearExpr:
        if self.has_one_duration(op):
            return self.start[op] + self.min_duration[op]
        return self.model.new_int_var(0, self.horizon, name_of("end", op))

    def _new_same_device(self, name: str, units: Pair) -> IntVar:
        """It is true if both units are on some device, and false if just one is."""
        same = self.model.new_bool_var(name)
        for device in self.problem.devices:
            here, there = (self.assignment.is_on(unit, device) for unit in units)
            self.model.add_clause(negated(here), negated(there), same)
            self.model.add_clause(negated(here), there, ~same)
            self.model.add_clause(here, negated(there), ~same)
        return same

    def _new_transfer(self, _: str, pair: Pair) -> TransferVariables:
        """Two pairs cannot share a transfer if one's source is the other's target."""
        earlier = self.open_pairs[: self.open_pairs.index(pair) + 1]
        leaders = [leader for leader in earlier if pair[0] != leader[1] and pair[1] != leader[0]]
        return TransferVariables(
            self.model.new_int_var(0, self.horizon, name_of("leaves", *pair)),
            self.model.new_int_var(0, self.horizon, name_of("arrives", *pair)),
            {leader: self.model.new_bool_var(name_of("joins", *pair, *leader)) for leader in leaders},
        )

    def _common_divisor_ns(self) -> int:
        if self.detail is LinkDetail.TRANSFERS:
            return 1
        kinds = set(self.links.values())
        times = {self.traffic.transfer_ns(link, [pair]) for link in kinds for pair in self.traffic.payloads}
        for link in kinds:
            if link.exclusive and self.detail is LinkDetail.SHARED_BYTES:
                times |= {link.fixed_ns, link.latency_ns}
                times |= {size // bytes_per_ns(link) for _, size, _ in self.problem.payloads}
        return math.gcd(*times.union(*self.problem.duration_ns)) or 1
