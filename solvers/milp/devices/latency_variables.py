"""The variables of the MILP models of latency on several devices. The constraints call them `v`."""

from collections.abc import Iterable
from functools import cached_property

from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.solvers.milp.backend.model import Term, total
from streamplan.solvers.milp.backend.scale import RelaxingScale
from streamplan.solvers.milp.devices.assignment import Assignment
from streamplan.solvers.shared.indexed import Indexed, name_of
from streamplan.solvers.shared.order import Pair, PartialOrder, edges_of, heads_and_tails
from streamplan.solvers.shared.transfers import Traffic, bytes_per_ns


def open_pairs(problem: MappingProblem) -> list[Pair]:
    """List the pairs of ops with an edge that may cross between devices."""
    return sorted((a, b) for a, b in edges_of(problem) if problem.unit_of[a] != problem.unit_of[b])


class LatencyVariables:
    def __init__(self, assignment: Assignment, traffic: Traffic, horizon_ns: int) -> None:
        self.assignment, self.traffic, self.horizon_ns = assignment, traffic, horizon_ns
        self.problem, self.model = problem, model = assignment.problem, assignment.model
        self.ops, self.graph, self.open_pairs = range(problem.size), PartialOrder.of_graph(problem), open_pairs(problem)
        self.link_kinds = list(dict.fromkeys(link for links in problem.links for link in links if link))
        byte_times = [size / bytes_per_ns(link) for link in self.link_kinds for _, size, _ in problem.payloads]
        self.is_rounded = any(time.denominator > 1 for time in byte_times)
        """Whether some transfer's time is rounded up, so that times do not simply add up when transfers are fused."""
        times = [time for row in problem.duration_ns for time in row] + [link.fixed_ns for link in self.link_kinds]
        self.scale = scale = RelaxingScale([*times, *([1] if self.is_rounded else map(int, byte_times))], horizon_ns)
        self.horizon = scale.limit(horizon_ns)

        self.on_device = [assignment.on_device[unit] for unit in problem.unit_of]
        """[op][device]"""
        self.duration = [{at: scale(problem.duration_ns[at][op]) for at in self.on_device[op]} for op in self.ops]
        """[op][device], a constant."""
        shortest = [min(row.values()) for row in self.duration]
        self.head, self.tail = heads_and_tails(problem, shortest)
        self.start = [
            model.real(name_of("start", op), head, max(head, self.horizon)) for op, head in enumerate(self.head)
        ]
        self.end = [
            self.start[op] + least + total(extra * on[at] for at in on if (extra := self.duration[op][at] - least))
            for op, (on, least) in enumerate(zip(self.on_device, shortest, strict=True))
        ]
        self.makespan = model.real("makespan", 0, self.horizon)
        self.runs_before: Indexed[Pair, Term] = model.binaries("runs_before")
        """[first, second]: they share a device, and the first ends before the second starts."""

        # Only the model with transfers has the rest. A transfer goes by the name of its lowest pair, its leader.
        self.joins = Indexed("joins", self._new_joins)
        """[leader][pair]: the pair travels in that transfer."""
        self.same_device = Indexed("same_device", self._new_same_device)
        """[lower unit, higher unit]. `together` takes two ops."""
        self.transfer_ns = Indexed("transfer_ns", self._new_transfer_ns)
        """[leader]: its duration in whole nanoseconds, where rounding up matters."""
        self.takes_exclusive_link: dict[Pair, Term] = {}
        """[leader]"""
        self.sent_before: Indexed[tuple[int, int, int, int], Term] = model.binaries("sent_before")
        """[*leader, *leader]: the first transfer arrives before the second leaves."""

    @cached_property
    def leaves(self) -> dict[Pair, Term]:
        """[leader]: when its transfer takes the link."""
        return {pair: self.model.real(name_of("leaves", *pair), 0, self.horizon) for pair in self.open_pairs}

    @cached_property
    def arrives(self) -> dict[Pair, Term]:
        """[leader]: when its transfer ends."""
        return {pair: self.model.real(name_of("arrives", *pair), 0, self.horizon) for pair in self.open_pairs}

    def together(self, first: int, second: int) -> Term:
        """Return a term that is 1 if two ops share a device, and 0 otherwise."""
        low, high = sorted((self.problem.unit_of[first], self.problem.unit_of[second]))
        return 1 if low == high else self.same_device[low, high]

    def work(self, ops: Iterable[int], device: int) -> Term:
        """Return the time that these ops take on a device, counting those that are there."""
        return total(
            self.duration[op][device] * self.on_device[op][device] for op in ops if device in self.on_device[op]
        )

    def may_coincide(self, first: Pair, second: Pair) -> bool:
        """Return False if the data of one pair must arrive before that of the other exists."""
        return not any(a[1] == b[0] or self.graph.has(a[1], b[0]) for a, b in ((first, second), (second, first)))

    def _new_joins(self, _: str, leader: Pair) -> dict[Pair, Term]:
        members = [pair for pair in self.open_pairs if pair >= leader and self.may_coincide(pair, leader)]
        return {pair: self.model.binary(name_of("joins", *pair, *leader)) for pair in members}

    def _new_same_device(self, name: str, units: Pair) -> Term:
        return self.model.same_choice(name, *(self.assignment.on_device[unit] for unit in units))

    def _new_transfer_ns(self, name: str, _: Pair) -> Term:
        return self.model.integer(name, 0, self.horizon_ns)
