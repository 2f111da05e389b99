"""Finds an order in which ops can run one at a time within the memory, or proves that there is none.

The proof covers every plan on one device. Sort a plan's ops by their starts, those of no duration first: what lives
at an op's turn in that order also lives at its start in the plan.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from streamplan.heuristics.structure.activations import Activations
from streamplan.heuristics.structure.dag import depth_first_order

MAX_STEPS = 1_000_000
"""Ops that the search may look at. It is about a second's work."""


class OrderFound(NamedTuple):
    order: Sequence[int]
    """The best that was found. It may not fit."""
    fits: bool
    blocked_op: int | None = None
    """If it is proved that no order fits: an op that the longest order which fits cannot go on with."""


def order_within(activations: Activations, room_bytes: int) -> OrderFound:
    """Try the graph order, then depth-first orders, then a search over all orders."""
    tried = []
    for order in plain_orders(activations):
        tried.append((activations.peak_bytes(order), order))
        if tried[-1][0] <= room_bytes:
            return OrderFound(order, True)
    lowest = min(tried, key=lambda entry: entry[0])[1]
    largest = max(lowest, key=activations.own_bytes.__getitem__)
    if activations.own_bytes[largest] > room_bytes:
        return OrderFound(lowest, False, largest)
    found = _OrderSearch(activations, room_bytes).run()
    return found if found.fits else found._replace(order=lowest)


def plain_orders(activations: Activations) -> Iterator[Sequence[int]]:
    """The graph order, and orders that run an op only when a successor needs it, by two rules for which goes first."""
    problem = activations.problem
    yield range(problem.size)
    for priority in (lambda op: -op, problem.heads_ns.__getitem__):
        yield depth_first_order(problem.before, problem.after, priority)


class _OrderSearch:
    """Depth-first search over the sets of finished ops, which alone decide what is live."""

    def __init__(self, activations: Activations, room_bytes: int) -> None:
        self.activations, self.problem, self.free_bytes = activations, activations.problem, room_bytes
        self.readers = [len(payload.targets) for payload in activations.payloads]
        self.pending = [len(earlier) for earlier in self.problem.before]
        self.ready = {op for op, count in enumerate(self.pending) if not count}
        self.order: list[int] = []
        self.finished = 0
        """A bit for each op of `order`."""

    def run(self) -> OrderFound:
        dead_ends: set[int] = set()
        choices, steps, furthest = [self._choices()], 0, (0, min(self.ready))
        while len(self.order) < self.problem.size and steps < MAX_STEPS:
            steps += 4 + len(self.ready) + self.problem.size // 500
            if choices[-1]:
                self._run(choices[-1].pop())
                choices.append([] if self.finished in dead_ends else self._choices())
                continue
            furthest = max(furthest, (len(self.order), min(self.ready)))
            if not self.order:
                return OrderFound((), False, furthest[1])
            dead_ends.add(self.finished)
            choices.pop()
            self._undo()
        return OrderFound(self.order, len(self.order) == self.problem.size)

    def _choices(self) -> list[int]:
        """The ready ops that fit, the best last. One that frees as much as it writes never hurts, so it is taken."""
        written, payloads = self.activations.written_bytes, self.activations.payloads
        growth = {
            op: written[op]
            - sum(payloads[at].size_bytes for at in self.activations.inputs[op] if self.readers[at] == 1)
            for op in self.ready
            if written[op] <= self.free_bytes or not self.problem.least_ns[op]
        }
        ranked = sorted(growth, key=lambda op: (growth[op], op), reverse=True)
        return ranked[-1:] if ranked and growth[ranked[-1]] <= 0 else ranked

    def _run(self, op: int) -> None:
        self.order.append(op)
        self.finished ^= 1 << op
        self.ready.remove(op)
        self.free_bytes -= self.activations.written_bytes[op]
        for payload in self.activations.inputs[op]:
            self.readers[payload] -= 1
            if not self.readers[payload]:
                self.free_bytes += self.activations.payloads[payload].size_bytes
        for later in self.problem.after[op]:
            self.pending[later] -= 1
            if not self.pending[later]:
                self.ready.add(later)

    def _undo(self) -> None:
        op = self.order.pop()
        self.finished ^= 1 << op
        self.ready.add(op)
        self.free_bytes += self.activations.written_bytes[op]
        for payload in self.activations.inputs[op]:
            if not self.readers[payload]:
                self.free_bytes -= self.activations.payloads[payload].size_bytes
            self.readers[payload] += 1
        for later in self.problem.after[op]:
            self.pending[later] += 1
            self.ready.discard(later)
