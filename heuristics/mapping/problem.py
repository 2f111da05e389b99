"""The problem of mapping a graph onto given devices, in the numbers that mappers work with."""

from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, permutations

from streamplan.heuristics.structure.activations import Payload
from streamplan.heuristics.structure.constraints import Numbered, joined, order_keeping, sharing_a_device
from streamplan.heuristics.structure.problem import with_gap_ns
from streamplan.models.channels import Gate
from streamplan.models.constraints import Constraint
from streamplan.models.graph import Graph
from streamplan.models.hardware import Hardware, Link
from streamplan.models.op import Op, resident_bytes
from streamplan.models.request import Request
from streamplan.models.targets import stages_for
from streamplan.models.topology import invert

_KEPT = ("different_devices", "different_streams", "deadline")


@dataclass(frozen=True, eq=False)
class MappingProblem:
    """A graph and the devices that it may be mapped onto.

    Ops are numbered in the graph order, unless a user's `order` goes against it. Devices are numbered from 0, and a
    mapping may leave some unused.
    """

    ops: Sequence[Op]
    before: Sequence[Sequence[int]]
    payloads: Sequence[Payload]
    """In the order of their sources. Every edge is in one."""
    units: Sequence[Sequence[int]]
    """The ops that must share a device: by groups and constraints, or one op. In the order of their first ops."""
    device_ids: Sequence[int]
    """The hardware's number for each device."""
    hardware: Hardware
    request: Request
    constraints: Sequence[Constraint] = ()
    """The user's, but for those that have become units or edges."""

    @classmethod
    def of(
        cls, graph: Graph, hardware: Hardware, request: Request, device_ids: Sequence[int] | None = None
    ) -> "MappingProblem":
        """The problem on these devices, or on all that a plan within the request could need."""
        if device_ids is None:
            device_ids = hardware.distinct_devices(request.devices[-1], (op.device for op in graph.ops))
        number = {at: rank for rank, at in enumerate(graph.order)}
        ops = [graph.ops[at] for at in graph.order]
        before: list[set[int]] = [set() for _ in ops]
        payloads: dict[Hashable, tuple[int, int, set[int]]] = {}
        for source, target, payload, size in graph.dependencies:
            before[number[target]].add(number[source])
            payloads.setdefault(payload, (number[source], size, set()))[2].add(number[target])
        units: dict[Hashable, list[int]] = {}
        for at, op in enumerate(ops):
            units.setdefault(at if op.group is None else (op.group,), []).append(at)
        problem = cls(
            ops=ops,
            before=[sorted(earlier) for earlier in before],
            payloads=sorted(Payload(source, size, tuple(sorted(ends))) for source, size, ends in payloads.values()),
            units=list(units.values()),
            device_ids=tuple(device_ids),
            hardware=hardware,
            request=request,
        )
        return problem._constrained(graph.constraints) if graph.constraints else problem

    def _constrained(self, constraints: Sequence[Constraint]) -> "MappingProblem":
        """Join the units that must share a device, and make each order within one an edge, which never crosses."""
        given = Numbered(constraints, [op.name for op in self.ops])
        units = joined([*self.units, *sharing_a_device(given, self.before)])
        stages = stages_for(self.request.target)
        if stages in ("layers", "split-points"):  # A stage holds all that lies between two of its units.
            spans = [range(self.unit_of[ops[0]], max(self.unit_of[op] for op in ops) + 1) for ops in units]
            units = joined([*units, *([self.units[unit][0] for unit in span] for span in spans)])
        unit_of = {op: at for at, ops in enumerate(units) for op in ops}
        pairs = [(a, b) for a, b in given.ordered if unit_of[a] == unit_of[b] and a not in self.before[b]]
        order: Sequence[int] | None = order_keeping(self.before, pairs)
        if order is None or ((stages or self.request.order == "fixed") and any(a > b for a, b in pairs)):
            order, pairs = range(self.size), []  # The checker says why no plan will do.
        new = sorted(range(self.size), key=order.__getitem__)
        before = [{new[other] for other in self.before[op]} for op in order]
        for first, second in pairs:
            before[new[second]].add(new[first])
        payloads = [*self.payloads, *(Payload(first, 0, (second,)) for first, second in pairs)]
        return replace(
            self,
            ops=[self.ops[op] for op in order],
            before=list(map(sorted, before)),
            payloads=sorted(Payload(new[a], size, tuple(sorted(new[b] for b in ends))) for a, size, ends in payloads),
            units=sorted(sorted(new[op] for op in ops) for ops in units),
            constraints=[one for one in constraints if one.kind in _KEPT],
        )

    @cached_property
    def numbered(self) -> Numbered:
        return Numbered(self.constraints, [op.name for op in self.ops] if self.constraints else ())

    @cached_property
    def apart(self) -> Sequence[Sequence[int]]:
        """Sets of units of which no two share a device. With one stream on each, different streams ask for that too."""
        has_one_stream = 1 in (self.request.streams[-1], self.hardware.max_streams)
        sets = [*self.numbered.sets("different_devices"), *(self.numbered.apart if has_one_stream else ())]
        return [[self.unit_of[op] for op in ops] for ops in sets]

    @cached_property
    def due_ns(self) -> Mapping[int, Sequence[int]]:
        """By op and then device: when it must have ended, with the gap after it."""
        gap_ns = self.hardware.kernel_gap_ns
        due = self.numbered.due_ns.items() if self.request.objective == "latency" else ()
        return {op: [by_ns + gap_ns * bool(row[op]) for row in self.duration_ns] for op, by_ns in due}

    @cached_property
    def horizon_ns(self) -> int:
        """A value that no mapping exceeds: every op at its slowest, and every payload sent alone to each target."""
        links = {link for row in self.links for link in row if link}
        sending_ns = sum(
            len(ends) * max((link.transfer_ns(size) for link in links), default=0) for _, size, ends in self.payloads
        )
        gates_ns = sum(size * len(ends) / gate.bandwidth_gb_s for gate in self.gates for _, size, ends in self.payloads)
        return max(1, sum(map(max, zip(*self.duration_ns, strict=True))) + 2 * sending_ns + int(gates_ns) + self.size)

    @property
    def late_ns(self) -> int:
        """What mappers add to the makespan of a mapping that misses a deadline, so that it loses to all others."""
        return self.horizon_ns + 2 * self.hardware.kernel_gap_ns + 1 if self.due_ns else 0

    def on(self, device_ids: Sequence[int]) -> "MappingProblem":
        """The same graph on other devices."""
        return replace(self, device_ids=tuple(device_ids))

    @property
    def size(self) -> int:
        return len(self.ops)

    @property
    def devices(self) -> range:
        return range(len(self.device_ids))

    @cached_property
    def after(self) -> Sequence[Sequence[int]]:
        return invert(self.before)

    @cached_property
    def outputs(self) -> Sequence[Sequence[Payload]]:
        """[op]: the payloads that it writes."""
        outputs: list[list[Payload]] = [[] for _ in self.ops]
        for payload in self.payloads:
            outputs[payload.source].append(payload)
        return outputs

    @cached_property
    def unit_of(self) -> Sequence[int]:
        unit = {op: at for at, ops in enumerate(self.units) for op in ops}
        return [unit[op] for op in range(self.size)]

    @cached_property
    def modes(self) -> Sequence[Sequence[int | None]]:
        """[device][op]: the quickest of the op's modes that the request allows and the device can hold, if any."""
        by_kind: dict[Hashable, list[int | None]] = {}
        for device in self.device_ids:
            if (kind := self.hardware.devices.get(device)) not in by_kind:
                by_kind[kind] = list(self._modes_on(device))
        return [by_kind[self.hardware.devices.get(device)] for device in self.device_ids]

    @cached_property
    def duration_ns(self) -> Sequence[Sequence[int]]:
        """[device][op], with the gap after it. It means nothing where the op is not `allowed`."""
        return [
            [
                with_gap_ns(self.hardware, device, op.modes[mode - 1].duration_ns if mode else op.duration_ns)
                for op, mode in zip(self.ops, modes, strict=True)
            ]
            for device, modes in zip(self.device_ids, self.modes, strict=True)
        ]

    @cached_property
    def work_ns(self) -> Sequence[Sequence[int]]:
        """[device][unit]: the sum of its ops' durations."""
        if len(self.units) == self.size:
            return self.duration_ns
        return [[sum(row[op] for op in ops) for ops in self.units] for row in self.duration_ns]

    @cached_property
    def allowed(self) -> Sequence[Sequence[int]]:
        """[unit]: the devices that its pins and its demands leave it."""
        if all(op.device is None for op in self.ops) and not any(None in row for row in self.modes):
            return [list(self.devices) for _ in self.units]
        return [
            [
                device
                for device, number in enumerate(self.device_ids)
                if all(self.ops[op].device in (None, number) and self.modes[device][op] is not None for op in ops)
            ]
            for ops in self.units
        ]

    @cached_property
    def memory_bytes(self) -> Sequence[int | None]:
        """[device]: room for weights and state. None is no limit."""
        return [self.hardware.memory_on(device) for device in self.device_ids]

    @cached_property
    def own_bytes(self) -> Sequence[int]:
        """[unit]: its weights and state, but for the `tied` weights."""
        return [sum(self.ops[op].weight_bytes + self.ops[op].state_bytes for op in ops) for ops in self.units]

    @cached_property
    def tied(self) -> Sequence[tuple[int, Sequence[int]]]:
        """(bytes, units) of each tied weight. It counts once on every device that has one of those units."""
        users: dict[tuple[str, int], set[int]] = {}
        for op, unit in zip(self.ops, self.unit_of, strict=True):
            for weight in op.weights.items():
                users.setdefault(weight, set()).add(unit)
        return [(size, sorted(units)) for (_, size), units in users.items()]

    @cached_property
    def tied_of(self) -> Sequence[Sequence[int]]:
        """[unit]: the `tied` weights that it uses."""
        weights: list[list[int]] = [[] for _ in self.units]
        for weight, (_, units) in enumerate(self.tied):
            for unit in units:
                weights[unit].append(weight)
        return weights

    def added_bytes(self, unit: int, held: Container[int]) -> int:
        """The memory that a unit takes on a device that already holds these tied weights."""
        return self.own_bytes[unit] + sum(self.tied[weight][0] for weight in self.tied_of[unit] if weight not in held)

    @cached_property
    def links(self) -> Sequence[Sequence[Link | None]]:
        """[from][to]. With None, no edge may cross that way.

        A transfer does not wait for the gap that `duration_ns` includes, so its latency here is that much shorter.
        """
        ids, gap_ns = self.device_ids, self.spared_gap_ns
        rows = [
            [None if first == second else self.hardware.link_between(first, second) for second in ids] for first in ids
        ]
        shorter = {link: link and replace(link, latency_ns=max(0, link.latency_ns - gap_ns)) for link in chain(*rows)}
        return [[shorter[link] for link in row] for row in rows]

    @property
    def spared_gap_ns(self) -> int:
        """The part of a duration that neither a transfer nor the makespan waits for."""
        return self.hardware.kernel_gap_ns * (self.request.objective == "latency")

    def proved_ns(self, bound_ns: int) -> int:
        """The bound on real plans that follows from one on a mapper's model.

        With `links`, each real transfer arrives in time in the model, unless its latency is below the gap.
        """
        if not (bound_ns and self.spared_gap_ns):
            return bound_ns
        links = (self.hardware.link_between(*ends) for ends in permutations(self.device_ids, 2))
        if any(link and link.latency_ns < self.spared_gap_ns for link in links):
            return 0
        ends_with_kernel = any(row[op] and not later for row in self.duration_ns for op, later in enumerate(self.after))
        return max(0, bound_ns - self.spared_gap_ns * ends_with_kernel)

    @cached_property
    def _gate_numbers(self) -> tuple[Sequence[Gate], Sequence[Sequence[Sequence[int]]]]:
        ids, number = self.device_ids, dict[Gate, int]()
        routes = [
            [[number.setdefault(gate, len(number)) for gate in self.hardware.gates_between(a, b)] for b in ids]
            for a in ids
        ]
        return list(number), routes

    @property
    def gates(self) -> Sequence[Gate]:
        """The directions of the shared channels between these devices."""
        return self._gate_numbers[0]

    @property
    def routes(self) -> Sequence[Sequence[Sequence[int]]]:
        """[from][to]: the `gates` that a transfer passes."""
        return self._gate_numbers[1]

    @cached_property
    def sends_can_wait(self) -> bool:
        """Whether a transfer can wait for one on another link: for its sender's launch, or at a gate."""
        return bool(self.gates) or any(link and link.launch_ns for row in self.links for link in row)

    @cached_property
    def symmetry_classes(self) -> Sequence[Sequence[int]]:
        """The devices in classes, within which they can be swapped in any mapping."""
        pinned = {op.device for op in self.ops}
        classes: list[list[int]] = []
        for device in self.devices:
            own = next((kind for kind in classes if self._are_interchangeable(kind[0], device, pinned)), None)
            if own is None:
                classes.append(own := [])
            own.append(device)
        return classes

    def fits(self, device: Sequence[int]) -> bool:
        """Whether these devices for the ops keep units, pins, demands and memory, and use only links that exist."""
        if any(len({device[self.units[unit][0]] for unit in units}) < len(units) for units in self.apart):
            return False
        for ops, allowed in zip(self.units, self.allowed, strict=True):
            if device[ops[0]] not in allowed or any(device[op] != device[ops[0]] for op in ops):
                return False
        for own, room in enumerate(self.memory_bytes):
            ops_here = (op for op, at in zip(self.ops, device, strict=True) if at == own)
            if room is not None and resident_bytes(ops_here) > room:
                return False
        crossings = {(device[source], device[target]) for source, _, targets in self.payloads for target in targets}
        return all(first == second or self.links[first][second] for first, second in crossings)

    def _modes_on(self, device: int) -> Iterator[int | None]:
        """Yield each op's quickest mode on the device. Ops mostly share their demand objects, so each is tried once."""
        known: dict[int, int | None] = {}
        for op in self.ops:
            if op.modes or op.exclusive or not op.duration_ns:
                yield self._quickest(op, device)
                continue
            if id(op.demand) not in known:
                known[id(op.demand)] = self._quickest(op, device)
            yield known[id(op.demand)]

    def _quickest(self, op: Op, device: int) -> int | None:
        pools = self.hardware.resources_on(device)
        fitting = [
            (duration_ns, mode)
            for mode, (duration_ns, demand) in enumerate(op.modes_on(pools)[: None if self.request.core_limits else 1])
            if not duration_ns or all(units <= pools.get(pool, 0) for pool, units in demand.items())
        ]
        return min(fitting)[1] if fitting else None

    def _are_interchangeable(self, first: int, second: int, pinned: set[int | None]) -> bool:
        links, numbers = self.links, (self.device_ids[first], self.device_ids[second])
        others = [device for device in self.devices if device not in (first, second)]
        return (
            pinned.isdisjoint(numbers)
            and self.hardware.devices.get(numbers[0]) == self.hardware.devices.get(numbers[1])
            and all(one.place_of(numbers[0]) == one.place_of(numbers[1]) for one in self.hardware.channels)
            and links[first][second] == links[second][first]
            and all((links[first][at], links[at][first]) == (links[second][at], links[at][second]) for at in others)
        )
