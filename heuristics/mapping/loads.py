"""Computes what one item costs each device and link under a mapping. The largest of these loads is the period."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.channels import wire_ns

Resource = tuple[int, int]
"""The link (sender, receiver), the device (device, device), or the gate (GATE, its number)."""
GATE = -1


class LoadRule:
    """Computes the loads of a mapping.

    A device is loaded by its ops. A payload that goes over a link without overlap loads the receiver; and the sender
    once, for the slowest such link that it takes. With overlap it loads the sender by a launch, and the link if that is
    exclusive. Its bytes load each gate that they pass.
    """

    def __init__(self, problem: MappingProblem) -> None:
        self.problem, links, unit_of = problem, problem.links, problem.unit_of
        self._is_connected = all(list(row).count(None) == 1 for row in links)
        flows = (
            (unit_of[source], size, sorted({unit_of[op] for op in targets} - {unit_of[source]}))
            for source, size, targets in problem.payloads
        )
        self.flows = [flow for flow in flows if flow[2]]
        """(source unit, bytes, target units) of each payload that leaves its unit."""
        self.flows_at: list[list[int]] = [[] for _ in problem.units]
        """[unit]: the flows that it sends or receives."""
        for flow, (source, _, targets) in enumerate(self.flows):
            for unit in (source, *targets):
                self.flows_at[unit].append(flow)

        @cache
        def transfer_ns(sender: int, receiver: int, size_bytes: int) -> int:
            return link.transfer_ns(size_bytes) if (link := links[sender][receiver]) else 0

        @cache
        def passing_ns(sender: int, receiver: int, size_bytes: int) -> list[tuple[Resource, int]]:
            """List the loads that simply add up, for one payload: on its link, on its gates, and its launch."""
            if (link := links[sender][receiver]) is None:
                return []
            route = problem.routes[sender][receiver]
            loads = [((GATE, gate), wire_ns(size_bytes, problem.gates[gate].bandwidth_gb_s)) for gate in route]
            if link.overlap:
                loads.append(((sender, sender), link.launch_ns))
                loads.append(((sender, receiver), link.exclusive * link.transfer_ns(size_bytes)))
            return [load for load in loads if load[1]]

        self.transfer_ns, self.passing_ns = transfer_ns, passing_ns

    def has_links(self, place: Sequence[int]) -> bool:
        """Whether every payload has a link to each device that needs it, given the device of each unit."""
        links = self.problem.links
        return self._is_connected or all(
            place[source] == place[target] or links[place[source]][place[target]]
            for source, _, targets in self.flows
            for target in targets
        )

    def loads_ns(self, place: Sequence[int]) -> Counter[Resource]:
        """Return every load, given the device of each unit."""
        return self.partial_loads_ns(place, range(len(place)), range(len(self.flows)))

    def partial_loads_ns(self, place: Sequence[int], units: Iterable[int], flows: Iterable[int]) -> Counter[Resource]:
        """Return the loads that just these units and flows cause."""
        links, work_ns, busy_ns = self.problem.links, self.problem.work_ns, dict[int, int]()
        for unit in units:
            device = place[unit]
            busy_ns[device] = busy_ns.get(device, 0) + work_ns[device][unit]
        load_ns = Counter({(device, device): time_ns for device, time_ns in busy_ns.items()})
        for flow in flows:
            source, size, targets = self.flows[flow]
            sender, sending_ns = place[source], 0
            for receiver in {place[unit] for unit in targets} if len(targets) > 1 else (place[targets[0]],):
                if (link := links[sender][receiver]) and not link.overlap:
                    load_ns[receiver, receiver] += (cost_ns := self.transfer_ns(sender, receiver, size))
                    sending_ns = max(sending_ns, cost_ns)
                for resource, cost_ns in self.passing_ns(sender, receiver, size):
                    load_ns[resource] += cost_ns
            if sending_ns:
                load_ns[sender, sender] += sending_ns
        return load_ns
