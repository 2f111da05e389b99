"""The model of throughput. Its objective is the period itself: the largest load of any device or link.

Its load expressions state `LoadRule` as constraints, so the model of the whole problem is exact.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from streamplan.heuristics.mapping.loads import LoadRule, Resource
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.channels import wire_ns
from streamplan.models.hardware import Link
from streamplan.solvers.milp.backend.model import Term, is_constant, is_zero, total
from streamplan.solvers.milp.backend.scale import RelaxingScale
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.milp.devices.formulation import Formulation
from streamplan.solvers.shared.indexed import name_of


class Bundle(NamedTuple):
    """All payloads from one unit to the same other units. They cross the same links, so they share their variables."""

    number: int
    source: int
    targets: tuple[int, ...]
    cost_ns: dict[Link, int]
    """Their time on each kind of link."""
    sizes: Sequence[int]


def bundles_of(rule: LoadRule) -> list[Bundle]:
    sizes = defaultdict(list)
    for source, size, targets in rule.flows:
        sizes[source, tuple(targets)].append(size)
    kinds = dict.fromkeys(link for links in rule.problem.links for link in links if link)
    return [
        Bundle(number, *ends, {link: sum(map(link.transfer_ns, own)) for link in kinds}, own)
        for number, (ends, own) in enumerate(sizes.items())
    ]


def throughput_rows(problem: MappingProblem, bundles: Sequence[Bundle]) -> int:
    """Estimate the rows of the whole model."""

    def bears_load(link: Link | None) -> bool:
        return link is not None and (problem.sends_can_wait or (link.overlap and link.exclusive))

    per_target = sum(2 * len(_without_overlap(links)) + sum(map(bears_load, links)) + 1 for links in problem.links)
    return per_target * sum(len(bundle.targets) for bundle in bundles) + len(problem.units) * len(problem.devices)


class ThroughputModel:
    def __init__(
        self, rule: LoadRule, bundles: Sequence[Bundle], horizon_ns: int, choices: Sequence[Sequence[int]] | None = None
    ) -> None:
        self.links, self.assignment = rule.problem.links, Assignment(rule.problem, choices)
        self.model, self.on_device = self.assignment.model, self.assignment.on_device
        self._work_ns = [
            {device: rule.problem.work_ns[device][unit] for device in on} for unit, on in enumerate(self.on_device)
        ]
        times: list[Iterable[int]] = [
            *(own.values() for own in self._work_ns),
            *(bundle.cost_ns.values() for bundle in bundles),
        ]
        self._rule = rule
        if rule.problem.sends_can_wait:
            kinds = [*{link.launch_ns for row in self.links for link in row if link}]
            rates, sizes = {gate.bandwidth_gb_s for gate in rule.problem.gates}, {size for _, size, _ in rule.flows}
            times += [kinds, [wire_ns(size, rate) for size in sizes for rate in rates]]
        self.scale = RelaxingScale((time for some in times for time in some), horizon_ns)
        self._outgoing = [_without_overlap(links) for links in self.links]
        self._incoming = [_without_overlap(links) for links in zip(*self.links, strict=True)]
        self.load: dict[Resource, list[Term]] = defaultdict(list)
        """[resource]: the terms of its load."""
        self.add_constraints(bundles, horizon_ns)

    def add_constraints(self, bundles: Sequence[Bundle], horizon_ns: int) -> None:
        self.add_compute_loads()
        for bundle in bundles:
            for sender in self.on_device[bundle.source]:
                self.add_sender_load(bundle, sender)
                self.add_passing_loads(bundle, sender)
            self.add_receiver_loads(bundle)
        self.add_period(horizon_ns)

    def add_compute_loads(self) -> None:
        """A unit loads its device with its ops' time there."""
        for work_ns, on in zip(self._work_ns, self.on_device, strict=True):
            for device, here in on.items():
                self.load[device, device].append(self.scale(work_ns[device]) * here)

    def add_sender_load(self, bundle: Bundle, sender: int) -> None:
        """Without overlap, a payload loads its sender once, by the slowest link that it takes."""
        costs = [
            cost * self._crosses("sends", bundle, [sender], receivers)
            for link, receivers in self._outgoing[sender]
            if (cost := self.scale(bundle.cost_ns[link]))
        ]
        if len(costs) > 1 and not all(map(is_constant, costs)):
            self.load[sender, sender].append(slowest := self.model.real(name_of("slowest_send", bundle.number, sender)))
            for term in costs:
                self.model.add(slowest >= term)
        elif costs:
            self.load[sender, sender].append(max(costs))

    def add_passing_loads(self, bundle: Bundle, sender: int) -> None:
        """A payload loads the link, the gates and the sender's launches once for each device that it goes to."""
        for receiver in range(len(self.links)):
            load_ns: Counter[Resource] = Counter()
            for size in bundle.sizes:
                load_ns.update(dict(self._rule.passing_ns(sender, receiver, size)))
            if costs := {resource: cost for resource, time_ns in load_ns.items() if (cost := self.scale(time_ns))}:
                crosses = self._crosses("crosses", bundle, [sender], [receiver])
                for resource, cost in costs.items():
                    self.load[resource].append(cost * crosses)

    def add_receiver_loads(self, bundle: Bundle) -> None:
        """Without overlap, a payload loads each device that receives it, by the cost of the link from its sender."""
        for receiver in sorted({device for target in bundle.targets for device in self.on_device[target]}):
            for link, senders in self._incoming[receiver]:
                if cost := self.scale(bundle.cost_ns[link]):
                    self.load[receiver, receiver].append(cost * self._crosses("receives", bundle, senders, [receiver]))

    def add_period(self, horizon_ns: int) -> None:
        """The period is at least each load. A neighbourhood skips constant loads, to gain even if the period stays."""
        period = self.model.real("period", 0, self.scale.limit(horizon_ns))
        for load in map(total, self.load.values()):
            if self.assignment.is_whole or not is_constant(load):
                self.model.add(period >= load)
        self.model.minimise(period)

    def formulation(self) -> Formulation:
        return Formulation(self.assignment, self.scale, self.assignment.start_values, self.assignment.read_mappings)

    def _crosses(self, family: str, bundle: Bundle, senders: Sequence[int], receivers: Sequence[int]) -> Term:
        """Return a term that is 1 if the bundle goes from one of the senders to one of the receivers."""
        if is_zero(sent := self.assignment.is_among(bundle.source, senders)):
            return 0
        needed = (self.assignment.is_among(target, receivers) for target in bundle.targets)
        name = name_of(family, bundle.number, senders[0], receivers[0])
        return self.model.any_of(name, (sent + there - 1 for there in needed if not is_zero(there)))


def _without_overlap(links: Iterable[Link | None]) -> list[tuple[Link, list[int]]]:
    """List each kind of link that has no overlap, with the devices at the far ends of such links."""
    devices = defaultdict(list)
    for device, link in enumerate(links):
        if link and not link.overlap:
            devices[link].append(device)
    return list(devices.items())
