"""Sizes and times the transfers of a mapping. A transfer carries a batch of op pairs, each with all its payloads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from heapq import heappop, heappush
from itertools import chain, pairwise

from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.models.hardware import Link
from streamplan.models.sends import SendQueue, Sends
from streamplan.models.topology import invert, lowest_first_order
from streamplan.solvers.shared.order import Pair

Batches = Sequence[Sequence[Pair]]
"""The (source op, target op) pairs in each transfer, in the order in which the transfers take their links."""


def bytes_per_ns(link: Link) -> Fraction:
    return Fraction(str(link.bandwidth_gb_s))


class Traffic:
    """The data that passes between the ops of a problem."""

    def __init__(self, problem: MappingProblem) -> None:
        self.problem, self._transfer_ns = problem, cache(Link.transfer_ns)
        self._number = {op.name: at for at, op in enumerate(problem.ops)}
        self.payloads: dict[Pair, list[int]] = defaultdict(list)
        """The payloads between each pair of ops that an edge joins. They always travel together."""
        for payload, (source, _, targets) in enumerate(problem.payloads):
            for target in targets:
                self.payloads[source, target].append(payload)

    def carried(self, pairs: Iterable[Pair]) -> list[int]:
        """List the payloads in a transfer of these pairs. Each is carried once."""
        return sorted({payload for pair in pairs for payload in self.payloads[pair]})

    def transfer_ns(self, link: Link, pairs: Iterable[Pair]) -> int:
        return self._transfer_ns(link, sum(self.problem.payloads[at].size_bytes for at in self.carried(pairs)))

    def batches(self, mapping: Mapping) -> Batches:
        sends = mapping.sends_in(self.problem, mapping.order) if mapping.sends is None else mapping.sends
        transfers = mapping.transfers(self.problem, sends)
        return [[(self._number[a], self._number[b]) for a, b in transfer.edges] for transfer in transfers]

    def with_sends(self, order: Sequence[int], device: Sequence[int], batches: Batches) -> Mapping:
        """Return the mapping that sends each batch's payloads, to all their targets on the receiving device."""
        return Mapping(order, device, [(device[pairs[0][1]], self.carried(pairs)) for pairs in batches])

    def task_graph(self, batches: Batches) -> list[list[int]]:
        """List the tasks whose data each task needs. The tasks are the ops, and then the transfers."""
        before = [list(earlier) for earlier in self.problem.before]
        for task, pairs in enumerate(batches, self.problem.size):
            before.append([source for source, _ in pairs])
            for _, target in pairs:
                before[target].append(task)
        return before

    def spans_ns(self, mapping: Mapping, batches: Batches) -> list[tuple[int, int]] | None:
        """Return the start and the end of each task in a mapping that fits, or None if it deadlocks."""
        problem, device, before = self.problem, mapping.device, self.task_graph(batches)
        duration_ns = [problem.duration_ns[own][op] for op, own in enumerate(device)]
        users: dict[Pair, list[int]] = defaultdict(list)
        for op in mapping.order:
            users[device[op], device[op]].append(op)
        for task, pairs in enumerate(batches, problem.size):
            sender, receiver = (device[op] for op in pairs[0])
            link = problem.links[sender][receiver]
            assert link is not None
            duration_ns.append(self.transfer_ns(link, pairs))
            if link.exclusive:
                users[sender, receiver].append(task)
        for previous, task in chain.from_iterable(map(pairwise, users.values())):
            before[task].append(previous)
        if len(order := lowest_first_order(before, invert(before))) < len(before):
            return None
        if problem.sends_can_wait and (sends := self._sends(device, batches)).can_wait:
            return _spans_with_waits(before, duration_ns, sends)
        spans_ns = [(0, 0)] * len(before)
        for task in order:
            start_ns = max((spans_ns[other][1] for other in before[task]), default=0)
            spans_ns[task] = start_ns, start_ns + duration_ns[task]
        return spans_ns

    def _sends(self, device: Sequence[int], batches: Batches) -> Sends:
        ids, payloads = self.problem.device_ids, self.problem.payloads
        sizes = (sum(payloads[at].size_bytes for at in self.carried(pairs)) for pairs in batches)
        ends = ((ids[device[pairs[0][0]]], ids[device[pairs[0][1]]]) for pairs in batches)
        return Sends(self.problem.hardware, [(*pair, size) for pair, size in zip(ends, sizes, strict=True)])


def _spans_with_waits(before: Sequence[Sequence[int]], duration_ns: Sequence[int], sends: Sends) -> list[Pair]:
    """Time the tasks in the order of their ends, since the last ones, the transfers, may wait for each other."""
    first, after, pending = len(before) - len(sends.each), invert(before), list(map(len, before))
    spans_ns, ends = [(0, 0)] * len(before), list[Pair]()
    queue = SendQueue(sends, first, duration_ns, lambda at_ns: heappush(ends, (at_ns, -1)))

    def begin(task: int, start_ns: int) -> None:
        spans_ns[task] = start_ns, start_ns + duration_ns[task]
        heappush(ends, (spans_ns[task][1], task))

    for task in (task for task, count in enumerate(pending) if not count):
        begin(task, 0)
    while ends:
        now, task = heappop(ends)
        for later in after[task] if task >= 0 else ():
            pending[later] -= 1
            if not pending[later] and later >= first and duration_ns[later]:
                queue.add(later)
            elif not pending[later]:
                begin(later, now)
        for started in queue.advance(now) if not ends or ends[0][0] > now else ():
            begin(*started)
    return spans_ns
