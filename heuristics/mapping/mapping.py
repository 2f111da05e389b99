"""The signature of a device mapper, and the mapping that it returns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from streamplan.heuristics.budget import Budget
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.plan import Plan, Stream, Transfer

Send = tuple[int, Sequence[int]]
"""(the device that it goes to, its payloads, which all come from one other device)"""


@dataclass(frozen=True, eq=False)
class Mapping:
    """A plan with one stream on each device, over a `MappingProblem`'s numbers."""

    order: Sequence[int]
    """All ops, each after its predecessors. Every device keeps this order."""
    device: Sequence[int]
    sends: Sequence[Send] | None = None
    """The transfers, in the order in which they take their links. None is `sends_in(order)`."""
    batches: Sequence[Sequence[tuple[int, int]]] | None = None
    """The pairs of ops in each transfer, where `sends` cannot say it: one target gets a payload before another."""

    def sends_in(self, problem: MappingProblem, order: Sequence[int]) -> list[Send]:
        """Send each payload once to each device that needs it, in the order of sources and then of first targets."""
        position = {op: at for at, op in enumerate(order)}
        needed = []
        for payload, (source, _, targets) in enumerate(problem.payloads):
            first: dict[int, int] = {}
            for target in targets:
                if (device := self.device[target]) != self.device[source]:
                    first[device] = min(position[target], first.get(device, len(order)))
            needed += [(position[source], at, device, payload) for device, at in first.items()]
        return [(device, [payload]) for _, _, device, payload in sorted(needed)]

    def transfers(self, problem: MappingProblem, sends: Sequence[Send]) -> tuple[Transfer, ...]:
        ids, ops = problem.device_ids, problem.ops
        return tuple(
            Transfer(
                ids[self.device[pairs[0][0]]],
                ids[self.device[pairs[0][1]]],
                tuple((ops[a].name, ops[b].name) for a, b in pairs),
            )
            for pairs in (self._batches_of(problem, sends) if self.batches is None else self.batches)
        )

    def _batches_of(self, problem: MappingProblem, sends: Sequence[Send]) -> Iterator[list[tuple[int, int]]]:
        """Yield the pairs of ops that each send carries.

        A pair is in one transfer with all its payloads, so the first send that names the pair takes it.
        """
        carried: set[tuple[int, int]] = set()
        for device, payloads in sends:
            ends = [problem.payloads[payload] for payload in payloads]
            pairs = {(source, op): None for source, _, targets in ends for op in targets if self.device[op] == device}
            if new := [pair for pair in pairs if pair not in carried]:
                yield new
            carried.update(pairs)

    def to_plan(self, problem: MappingProblem) -> Plan:
        streams: dict[int, list[str]] = defaultdict(list)
        limits = {}
        for at in self.order:
            op, device = problem.ops[at], self.device[at]
            streams[problem.device_ids[device]].append(op.name)
            if mode := problem.modes[device][at]:
                limits[op.name] = op.modes[mode - 1].demand
        return Plan(
            streams=tuple(Stream(tuple(streams[device]), device) for device in sorted(streams)),
            transfers=self.transfers(problem, self.sends_in(problem, self.order) if self.sends is None else self.sends),
            core_limits=limits,
        )


@dataclass(frozen=True, slots=True)
class MappingProposal:
    """A mapper's answer. The bound and the impossibility speak of plans on these devices with one stream on each."""

    mapping: Mapping | None = None
    bound_ns: int = 0
    """On the makespan or on the period, as the request's objective says."""
    impossible: str | None = None


Mapper = Callable[[MappingProblem, Mapping | None, Budget], MappingProposal]
"""(problem, a mapping that fits it to start from, budget). The mapping that it proposes `fits` too."""
