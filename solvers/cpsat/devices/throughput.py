"""The model of throughput. It minimises the largest of the loads that the free units can change.

Its load expressions state `LoadRule` as constraints, so the model of the whole problem is exact.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property

from ortools.sat.python.cp_model import IntVar

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.loads import LoadRule, Resource
from streamplan.solvers.cpsat.backend.model import TooLargeError
from streamplan.solvers.cpsat.devices.assignment import Assignment
from streamplan.solvers.cpsat.devices.model import MAX_OBJECTIVE, Condition, Terms, negated, weighted_sum
from streamplan.solvers.shared.indexed import name_of


class ThroughputModel:
    def __init__(
        self,
        rule: LoadRule,
        place: Sequence[int],
        choices: Sequence[Sequence[int]] | None,
        budget: Budget,
        bound_ns: int,
        max_steps: int,
        horizon_ns: int = 0,
    ) -> None:
        """The model holds all mappings among the `choices` that are no worse than `place`. None is the whole problem.

        The period is rounded up to at most `max_steps` steps, which stops gains of a nanosecond at a time. With
        `horizon_ns`, it also holds the worse mappings up to that period.
        """
        self.rule, self.place, self._bound_ns, self._max_steps = rule, place, bound_ns, max_steps
        self._horizon_ns = horizon_ns
        self._present_ns = rule.loads_ns(place)
        self.assignment = Assignment(rule.problem, budget, choices)
        self.model, self.on_device = self.assignment.model, self.assignment.on_device
        self.load_ns: dict[Resource, Terms] = defaultdict(list)
        """[resource]: its load, as a linear expression."""
        self.add_constraints(is_whole=choices is None)

    @cached_property
    def period(self) -> IntVar:
        """The objective, in steps of `step_ns`."""
        high = -(-self._peak // self._step)
        return self.model.new_int_var(min(high, self._bound_ns // self.step_ns), high, "period")

    def add_constraints(self, is_whole: bool) -> None:
        free_units = [unit for unit, on in enumerate(self.on_device) if len(on) > 1]
        free_flows = sorted({flow for unit in free_units for flow in self.rule.flows_at[unit]})
        self.assignment.add_memory_limits()
        self.assignment.forbid_missing_links()
        self.add_compute_loads(free_units)
        for flow in free_flows:
            costs_ns = self._staging_costs_ns(flow)
            self.add_passing_loads(flow)
            self.add_receiver_loads(flow, costs_ns)
            self.add_sender_loads(flow, costs_ns)
        self.add_constant_loads(free_units, free_flows)
        if is_whole:
            self.assignment.break_device_symmetry()
        loads = self._scale_loads()
        self.add_period(loads)
        self.add_total_load([terms for (sender, receiver), terms in loads.items() if sender == receiver])

    def add_compute_loads(self, units: list[int]) -> None:
        """A unit loads its device with its ops' time there."""
        for unit in units:
            for device, here in self.on_device[unit].items():
                self.load_ns[device, device].append((self.rule.problem.work_ns[device][unit], here))

    def add_passing_loads(self, flow: int) -> None:
        """A payload loads the link, the gates and the sender's launches once for each device that it goes to."""
        for sender, receiver in self._possible_links(flow):
            if loads := self.rule.passing_ns(sender, receiver, self.rule.flows[flow][1]):
                crosses = self._crosses(name_of("crosses", flow, sender, receiver), flow, [sender], [receiver])
                for resource, cost_ns in loads:
                    self.load_ns[resource].append((cost_ns, crosses))

    def add_receiver_loads(self, flow: int, costs_ns: dict[Resource, int]) -> None:
        """Without overlap, a payload loads each device that receives it, by the cost of the link from its sender."""
        for receiver in sorted({receiver for _, receiver in costs_ns}):
            levels = _levels({a: cost_ns for (a, b), cost_ns in costs_ns.items() if b == receiver})
            for level, (rise_ns, senders) in enumerate(levels):
                receives = self._crosses(name_of("receives", flow, receiver, level), flow, senders, [receiver])
                self.load_ns[receiver, receiver].append((rise_ns, receives))

    def add_sender_loads(self, flow: int, costs_ns: dict[Resource, int]) -> None:
        """Without overlap, a payload loads its sender once, by the slowest link that it takes."""
        for sender in self.on_device[self.rule.flows[flow][0]]:
            levels = _levels({b: cost_ns for (a, b), cost_ns in costs_ns.items() if a == sender})
            for level, (rise_ns, receivers) in enumerate(levels):
                sends = self._crosses(name_of("sends", flow, sender, level), flow, [sender], receivers)
                self.load_ns[sender, sender].append((rise_ns, sends))

    def add_constant_loads(self, free_units: list[int], free_flows: list[int]) -> None:
        """The units that stay put, and the payloads among them, load what they load now."""
        movable_ns = self.rule.partial_loads_ns(self.place, free_units, free_flows)
        for resource, load_ns in (self._present_ns - movable_ns).items():
            self.load_ns[resource].append((load_ns, True))

    def add_period(self, loads: dict[Resource, Terms]) -> None:
        """The period is at least each load."""
        self.model.minimize(self.period)
        for terms in loads.values():
            self.model.add(weighted_sum(terms) <= self._step * self.period)

    def add_total_load(self, device_loads: list[Terms]) -> None:
        """Redundant: the sum of the devices' rows, in which a free unit costs at least its least wherever it goes."""
        if not device_loads:
            return
        weight_of: dict[int, int] = defaultdict(int)
        condition_of: dict[int, Condition] = {}
        for weight, condition in (term for terms in device_loads for term in terms):
            weight_of[id(condition)] += weight
            condition_of[id(condition)] = condition
        certain = 0
        for on in self.on_device:
            if len(on) > 1 and (least := min(weight_of.get(id(here), 0) for here in on.values())):
                certain += least
                for here in on.values():
                    weight_of[id(here)] -= least
        total = weighted_sum([(certain, True), *((weight, condition_of[key]) for key, weight in weight_of.items())])
        self.model.add(total <= len(device_loads) * self._step * self.period)

    def proved_ns(self, steps: int) -> int:
        """Return the bound on the period that follows if it takes at least so many steps."""
        return max(self._fixed_ns, (steps - 1) * self.step_ns + self.unit_ns)

    def _scale_loads(self) -> dict[Resource, Terms]:
        """Choose `unit_ns` and `step_ns`, and return the loads that can change, in units. Huge terms are clipped."""
        loads = {key: terms for key, terms in self.load_ns.items() if any(not isinstance(c, bool) for _, c in terms)}
        self._fixed_ns = max((load for key, load in self._present_ns.items() if key not in loads), default=0)
        self.unit_ns = unit_ns = math.gcd(*(weight for terms in loads.values() for weight, _ in terms)) or 1
        self._peak = peak = max([self._horizon_ns, *(self._present_ns[key] for key in loads)]) // unit_ns
        if peak >= MAX_OBJECTIVE:
            raise TooLargeError
        self._step = peak // self._max_steps + 1
        self.step_ns = self._step * unit_ns
        return {key: [(min(ns // unit_ns, 2 * peak + 1), c) for ns, c in terms] for key, terms in loads.items()}

    def _possible_links(self, flow: int) -> list[Resource]:
        source, _, targets = self.rule.flows[flow]
        receivers = sorted({device for unit in targets for device in self.on_device[unit]})
        return [(sender, receiver) for sender in self.on_device[source] for receiver in receivers]

    def _staging_costs_ns(self, flow: int) -> dict[Resource, int]:
        """Return a payload's time on each link without overlap that it may cross."""
        return {
            (sender, receiver): cost_ns
            for sender, receiver in self._possible_links(flow)
            if (link := self.rule.problem.links[sender][receiver])
            and not link.overlap
            and (cost_ns := self.rule.transfer_ns(sender, receiver, self.rule.flows[flow][1]))
        }

    def _crosses(self, name: str, flow: int, senders: Collection[int], receivers: Collection[int]) -> Condition:
        """Return a condition that is true if a payload goes from one of the senders to one of the receivers."""
        source, _, targets = self.rule.flows[flow]
        not_sent = self._on_none_of(source, senders)
        return self.model.true_unless(name, ([*not_sent, *self._on_none_of(unit, receivers)] for unit in targets))

    def _on_none_of(self, unit: int, devices: Collection[int]) -> list[Condition]:
        """Return a clause that says that the unit is on none of these devices."""
        inside = [here for device, here in self.on_device[unit].items() if device in devices]
        if len(inside) <= 1:
            return [negated(inside[0]) if inside else True]
        return [here for device, here in self.on_device[unit].items() if device not in devices]


def _levels(cost_of: dict[int, int]) -> list[tuple[int, set[int]]]:
    """Write the largest of some devices' costs as a sum: list each rise, with the devices that cost that much."""
    levels = sorted(set(cost_of.values()))
    return [
        (level - below, {device for device, cost in cost_of.items() if cost >= level})
        for below, level in zip([0, *levels], levels, strict=False)
    ]
