"""The graph that the DP splits: blocks of ops that stay together, and the payloads between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamplan.heuristics.kernels.arrays import NEVER, Ints
from streamplan.heuristics.mapping.problem import MappingProblem


def ints(values: object) -> Ints:
    return np.ascontiguousarray(values, dtype=np.int64)


def pairs(first: object, second: object) -> Ints:
    """The distinct pairs, sorted, as two rows."""
    left, right = ints(first), ints(second)
    base = int(right.max(initial=0)) + 1
    keys = np.sort(left * base + right)
    return ints(np.divmod(keys[np.diff(keys, prepend=-1) > 0], base))


def starts(sorted_rows: Ints, count: int) -> Ints:
    return ints(np.searchsorted(sorted_rows, np.arange(count + 1)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """A contracted graph in arrays. Its edges are nets: the payloads that leave their block."""

    of_op: Ints
    duration_ns: Ints
    """[device, block], or -1 where the block may not go."""
    own_bytes: Ints
    tied: Ints
    """(block, tied weight) pairs."""
    tied_bytes: Ints
    source: Ints
    """[net], rising."""
    payload: Ints
    """[net]"""
    targets: Ints
    """(net, block) pairs."""
    order: Ints
    """(block, block) pairs: the first is in no later stage than the second."""

    @classmethod
    def of(cls, problem: MappingProblem) -> "Blocks":
        """One block for each unit, in no order yet."""
        unit_of, size = ints(problem.unit_of), problem.size
        most = NEVER // (size + len(problem.tied) + 1)
        duration_ns = ints([row if max(row) < most else [min(ns, most) for ns in row] for row in problem.duration_ns])
        own_bytes = np.zeros(size, np.int64)
        for ops, allowed, own in zip(problem.units, problem.allowed, problem.own_bytes, strict=True):
            own_bytes[ops[0]] = min(own, most)
            if len(allowed) < len(problem.devices):
                duration_ns[[device not in allowed for device in problem.devices], ops[0]] = -1
        tied = [(problem.units[unit][0], at) for at, (_, units) in enumerate(problem.tied) for unit in units]
        ends = [(at, target) for at, payload in enumerate(problem.payloads) for target in payload.targets]
        return cls(
            of_op=ints(np.arange(size)),
            duration_ns=duration_ns,
            own_bytes=own_bytes,
            tied=ints(tied).reshape(-1, 2).T,
            tied_bytes=ints([min(weight, most) for weight, _ in problem.tied]),
            source=ints([payload.source for payload in problem.payloads]),
            payload=ints(np.arange(len(problem.payloads))),
            targets=ints(ends).reshape(-1, 2).T,
            order=np.zeros((2, 0), np.int64),
        ).merged(unit_of)

    @property
    def size(self) -> int:
        return len(self.own_bytes)

    @cached_property
    def quickest_ns(self) -> Ints:
        least = np.where(self.duration_ns < 0, NEVER, self.duration_ns).min(axis=0)
        return ints(np.where(least == NEVER, 0, least))

    def merged(self, into: Ints) -> "Blocks":
        """Contract further: block `b` becomes part of block `into[b]`. The new numbers must have no gaps."""
        by_block = np.argsort(into, kind="stable")
        first = starts(into[by_block], int(into.max()) + 1)[:-1]
        duration_ns = self.duration_ns[:, by_block]
        barred = np.minimum.reduceat(duration_ns, first, axis=1) < 0
        source, net, target = into[self.source], self.targets[0], into[self.targets[1]]
        leaves = source[net] != target
        kept = np.flatnonzero(np.bincount(net[leaves], minlength=len(source)))
        kept = kept[np.argsort(source[kept], kind="stable")]
        number = np.zeros(len(source), np.int64)
        number[kept] = np.arange(len(kept))
        order = into[self.order]
        return Blocks(
            of_op=into[self.of_op],
            duration_ns=ints(np.where(barred, -1, np.add.reduceat(duration_ns, first, axis=1))),
            own_bytes=np.add.reduceat(self.own_bytes[by_block], first),
            tied=pairs(into[self.tied[0]], self.tied[1]),
            tied_bytes=self.tied_bytes,
            source=source[kept],
            payload=self.payload[kept],
            targets=pairs(number[net[leaves]], target[leaves]),
            order=pairs(*order[:, order[0] != order[1]]),
        )
