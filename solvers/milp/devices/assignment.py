"""The part that every mapping model has: a device for each unit, within memory and over links that exist.

A unit is a group of ops that must share a device, or a lone op.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.op import resident_bytes
from streamplan.solvers.milp.backend.model import MilpModel, StartValues, Term, choosing, total, value
from streamplan.solvers.milp.backend.result import Values
from streamplan.solvers.milp.backend.scale import MARGIN, MAX_UNITS
from streamplan.solvers.shared.indexed import name_of
from streamplan.solvers.shared.mapping_incumbent import ScoredMapping
from streamplan.solvers.shared.order import edges_of
from streamplan.solvers.shared.symmetry import canonical_devices

MAX_RANKED_UNITS = 24
"""Twin devices are told apart by this many of the longest units."""


class Assignment:
    def __init__(self, problem: MappingProblem, choices: Sequence[Sequence[int]] | None = None) -> None:
        """`choices` narrows the devices of each unit. The model is then a neighbourhood, and proves nothing."""
        self.problem, self.is_whole, self.model = problem, choices is None, MilpModel()
        self.on_device = [
            self.model.one_of(name_of("on_device", unit), devices)
            for unit, devices in enumerate(choices or problem.allowed)
        ]
        """[unit][device], for the devices that its pins and demands allow."""
        self._ranked_units: list[int] = []
        self.add_constraints()

    def add_constraints(self) -> None:
        self.add_memory_limits()
        self.forbid_missing_links()
        self.keep_apart()
        if self.is_whole:
            self.break_device_symmetry()

    def keep_apart(self) -> None:
        """Of the units that a user's constraint keeps apart, a device has at most one."""
        for units in self.problem.apart:
            for device in self.problem.devices:
                self.model.add(total(self.on_device[unit].get(device, 0) for unit in units) <= 1)

    def add_memory_limits(self) -> None:
        """A device holds its units' weights and state. A tied weight counts once, if any of its units is there.

        The rows are slightly too generous, so that rounding never rules out a mapping that just fits.
        """
        problem, all_bytes = self.problem, resident_bytes(self.problem.ops)
        for device, room in enumerate(problem.memory_bytes):
            if room is None or all_bytes <= room:
                continue
            held = [(size, on.get(device, 0)) for size, on in zip(problem.own_bytes, self.on_device, strict=True)]
            for weight, (size, units) in enumerate(problem.tied):
                users = (self.on_device[unit].get(device, 0) for unit in units)
                held.append((size, self.model.any_of(name_of("holds_weight", device, weight), users)))
            shares = (min(2, size / max(room, 0.5)) * MAX_UNITS * here for size, here in held if size > MARGIN * room)
            self.model.add(total(shares) <= MAX_UNITS * (1 + 10 * MARGIN))

    def forbid_missing_links(self) -> None:
        """An edge's target is on no device to which its source's device lacks a link."""
        problem, unit_of = self.problem, self.problem.unit_of
        edges = sorted({(unit_of[source], unit_of[target]) for source, target in edges_of(problem)})
        for sender, links in enumerate(problem.links):
            if missing := [receiver for receiver, link in enumerate(links) if not link and receiver != sender]:
                for source, target in edges:
                    if source != target and sender in self.on_device[source]:
                        self.model.add(self.on_device[source][sender] + self.is_among(target, missing) <= 1)

    def break_device_symmetry(self) -> None:
        """Going down the longest units, a device is first used only after its twin before it. Twins can be swapped."""
        problem = self.problem
        length_ns = [sum(problem.ops[op].duration_ns for op in ops) for ops in problem.units]
        self._ranked_units = sorted(range(len(length_ns)), key=lambda unit: -length_ns[unit])[:MAX_RANKED_UNITS]
        ranked = [self.on_device[unit] for unit in self._ranked_units]
        for alike in problem.symmetry_classes:
            for first, second in pairwise(alike):
                for rank, on in enumerate(ranked):
                    self.model.add(on.get(second, 0) <= total(earlier.get(first, 0) for earlier in ranked[:rank]))

    def cut_memory_overflow(self, values: Values) -> bool:
        """Cover cuts: units that overfill a device to the byte never share one that small. Say whether any do."""
        problem, device, found = self.problem, self.read(values), False
        for own, room in enumerate(problem.memory_bytes):
            ops = [op for op, at in enumerate(device) if at == own and resident_bytes([problem.ops[op]])]
            needed = resident_bytes(problem.ops[op] for op in ops)
            if room is not None and needed > room:
                units, found = sorted({problem.unit_of[op] for op in ops}), True
                for other, size in enumerate(problem.memory_bytes):
                    if size is not None and needed > size:
                        self.model.add(total(self.on_device[unit].get(other, 0) for unit in units) <= len(units) - 1)
        return found

    def is_among(self, unit: int, devices: Iterable[int]) -> Term:
        """Return a term that is 1 if the unit is on one of these devices, and 0 otherwise."""
        binaries = [self.on_device[unit][device] for device in devices if device in self.on_device[unit]]
        return 1 if len(binaries) == len(self.on_device[unit]) else total(binaries)

    def start_values(self, known: ScoredMapping) -> StartValues:
        """Yield a mapping's devices, with equal devices swapped to suit the symmetry that is broken."""
        place = canonical_devices(self.problem, known.mapping.device, self._ranked_units)
        for on, device in zip(self.on_device, place, strict=True):
            yield from choosing(on, device)

    def read(self, values: Values) -> list[int]:
        """Read the device of each op."""
        place = [max((value(binary, values), device) for device, binary in on.items())[1] for on in self.on_device]
        return [place[unit] for unit in self.problem.unit_of]

    def read_mappings(self, values: Values) -> list[Mapping]:
        """Read a solution that decides no order, so that the ops keep the graph's."""
        return [Mapping(range(self.problem.size), self.read(values))]
