"""What a core limit around a part of the source does to each op in it, and which limits are worth trying there."""

from collections import Counter
from collections.abc import Mapping, Sequence

from streamplan.heuristics.structure.problem import Problem
from streamplan.models.core_limits import widest_within
from streamplan.models.op import Op

CORE_POOLS = ("aic", "aiv")
Cores = tuple[int, ...]
"""A count for each of `CORE_POOLS`."""

MAX_LIMITS = 5
"""Tried for one branch."""
_SHARES = ((1, 2), (1, 3), (2, 3))
"""Of the chip, for ops that take any limit."""


class Limits:
    def __init__(self, problem: Problem, ops: Sequence[Op], pools: Mapping[str, int], planned: Sequence[int]) -> None:
        """`ops` are in the problem's order, and `planned` are their modes in the user's plan."""
        self._problem, self._ops, self._planned = problem, ops, planned
        self._all_cores = _cores(pools)
        self._modes: dict[tuple[int, Cores], int | None] = {}
        self._options: dict[tuple[int, ...], list[Cores]] = {}

    def mode_under(self, op: int, limit: Cores) -> int | None:
        """The mode that the op runs in, or None if the graph has no duration for the cores that it would get."""
        if (op, limit) not in self._modes:
            self._modes[op, limit] = self._mode_under(op, limit)
        return self._modes[op, limit]

    def worth_trying(self, ops: Sequence[int]) -> list[Cores]:
        """Limits for these ops: the one that the plan uses most, even shares of the chip, and then the others."""
        if (key := tuple(op for op in ops if len(self._problem.modes[op]) > 1)) not in self._options:
            planned, listed = Counter[Cores](), Counter[Cores]()
            for op in key:
                if self._planned[op]:
                    planned[self._limit_for(op, self._planned[op])] += self._problem.least_ns[op]
                for mode in range(1, len(self._problem.modes[op])) if self._ops[op].limit_rule is None else ():
                    listed[self._limit_for(op, mode)] += self._problem.least_ns[op]
            first, others = ([limit for limit, _ in votes.most_common()] for votes in (planned, listed))
            shares = [self.share(key, *share) for share in _SHARES]
            found = dict.fromkeys([*first[:1], *shares, *others[:1], *self._on_both_pools(others), *others, *first])
            useful = (limit for limit in found if any(self.mode_under(op, limit) for op in key))
            self._options[key] = [limit for limit, _ in zip(useful, range(MAX_LIMITS), strict=False)]
        return self._options[key]

    def share(self, ops: Sequence[int], parts: int, of: int) -> Cores:
        """That share of each pool that these ops use, and all of the other."""
        used = [any(self._ops[op].demand.get(pool) for op in ops) for pool in CORE_POOLS]
        pairs = zip(self._all_cores, used, strict=True)
        return tuple(max(1, every * parts // of) if is_used else every for every, is_used in pairs)

    def rest(self, taken: Cores, ops: Sequence[int]) -> Cores:
        """The limit for ops that run beside those with the limit `taken`: what is left, or the most below it."""
        left = tuple(every - some or every for every, some in zip(self._all_cores, taken, strict=True))
        fitting = (limit for limit in self.worth_trying(ops) if all(map(int.__le__, limit, left)))
        return left if any(self.mode_under(op, left) for op in ops) else max(fitting, key=sum, default=left)

    def _mode_under(self, at: int, limit: Cores) -> int | None:
        op, modes = self._ops[at], self._problem.modes[at]
        own = self._all_cores if op.exclusive else _cores(op.demand)
        gets = tuple(map(min, own, limit))
        if gets == own or op.limit_rule == "ignore" or not op.duration_ns:
            return 0
        if op.limit_rule == "cap":
            widest = widest_within(op, dict(zip(CORE_POOLS, limit, strict=True)))
            fits = (widest is not None and mode.core_limit == widest.demand for mode in modes)
        else:
            fits = (mode.core_limit is not None and _cores(mode.core_limit) == gets for mode in modes)
        return next((mode for mode, does_fit in enumerate(fits) if does_fit), None)

    def _limit_for(self, op: int, mode: int) -> Cores:
        less, own = _cores(self._problem.modes[op][mode].core_limit or {}), _cores(self._ops[op].demand)
        triples = zip(less, own, self._all_cores, strict=True)
        return tuple(some if 0 < some < usual else every for some, usual, every in triples)

    def _on_both_pools(self, limits: Sequence[Cores]) -> list[Cores]:
        """The first limit on cube cores alone, joined with the first on vector cores alone."""
        cube = [limit[0] for limit in limits if limit[1] == self._all_cores[1]]
        vector = [limit[1] for limit in limits if limit[0] == self._all_cores[0]]
        return [(cube[0], vector[0])] if cube and vector else []


def _cores(demand: Mapping[str, int]) -> Cores:
    return tuple(demand.get(pool, 0) for pool in CORE_POOLS)
