"""Max-plus recurrences of finish times: their period, and their values many rounds ahead."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamplan.heuristics.periodic.transient import Row, Transient
from streamplan.models.errors import InputError
from streamplan.models.topology import invert, lowest_first_order

NEVER = -(2**62)
"""Earlier than any time. Two of them add up within 64 bits."""
LATEST_NS, MAX_STATE, MAX_STEPS = 2**60, 400, 5_000_000
SCALE = 720_720
"""Every distance up to 16 divides it, so Howard's method seldom needs fractions, which are slow."""


class Arc(NamedTuple):
    """`target` finishes at least `weight_ns` after `source` did, `distance` rounds earlier."""

    source: int
    target: int
    distance: int
    weight_ns: int


class Cycle(NamedTuple):
    period_ns: Fraction
    nodes: tuple[int, ...]


class _Scaled(NamedTuple):
    rate: Fraction | int
    nodes: tuple[int, ...]


class Recurrence:
    """The finishes of one round as maxima of earlier finishes plus constants.

    Every node has an arc into it, and the arcs of distance 0 form no cycle.
    """

    def __init__(self, size: int, arcs: Iterable[Arc]) -> None:
        self.into: list[list[Arc]] = [[] for _ in range(size)]
        self._ages = [0] * size
        for arc in dict.fromkeys(arcs):
            self.into[arc.target].append(arc)
            self._ages[arc.source] = max(self._ages[arc.source], arc.distance)
        before = [[arc.source for arc in arcs if not arc.distance] for arcs in self.into]
        self._order = lowest_first_order(before, invert(before))
        self.reach = max(self._ages, default=0)
        """How many earlier rounds a round depends on."""

    @cached_property
    def longest_cycle(self) -> Cycle:
        """The cycle with the greatest ratio of weight to distance, which is the period. Howard's method finds it."""
        into = [[arc._replace(weight_ns=arc.weight_ns * SCALE) for arc in arcs] for arcs in self.into]
        policy = [arcs[0] for arcs in into]
        bias: list[Fraction | int] = [0] * len(policy)
        while True:
            cycles = _evaluate(policy, bias)
            improved = False
            for faster_cycles_only in (True, False):
                for node, arcs in enumerate(into):
                    best = cycles[node].rate, bias[node]
                    for arc in arcs:
                        rate = cycles[arc.source].rate
                        offer = rate, bias[arc.source] + arc.weight_ns - rate * arc.distance
                        if offer > best and (rate > cycles[node].rate or not faster_cycles_only):
                            best, policy[node], improved = offer, arc, True
                if improved:
                    break
            else:
                longest = max(cycles, key=lambda cycle: cycle.rate)
                return Cycle(Fraction(longest.rate, SCALE), longest.nodes)

    def step(self, history: Sequence[Row], floor: Row | None = None) -> Row:
        """The round after the last of `history`, which has `reach` rounds or more."""
        row = np.full_like(history[-1], NEVER) if floor is None else floor.copy()
        for node in self._order:
            for source, _, distance, weight_ns in self.into[node]:
                row[node] = np.maximum(row[node], (history[-distance] if distance else row)[source] + weight_ns)
        return np.where(row < NEVER // 2, NEVER, row)

    def follow(self, history: Sequence[Row], rounds: int, most_arcs: int) -> Transient:
        return Transient([(node, self.into[node]) for node in self._order], history[-self.reach :], rounds, most_arcs)

    def advance(self, history: Sequence[Row], rounds: int) -> list[Row]:
        """The last `reach` rounds after that many more.

        Once the rounds have settled, their number costs nothing. Where that takes longer than a matrix power would,
        the cost grows with its logarithm.
        """
        history = list(history[-self.reach :])
        if (rounds + 1) * self.longest_cycle.period_ns > LATEST_NS:
            raise InputError("so many iterations would take decades; give fewer")
        slots = [(node, age) for node, ages in enumerate(self._ages) for age in range(1, ages + 1)]
        can_power = rounds > self.reach and len(slots) <= MAX_STATE
        transient = self.follow(history, rounds, 2000 + len(slots) ** 3 // 50 if can_power else MAX_STEPS)
        if transient.known == rounds:
            return list(transient.at(np.arange(rounds - self.reach, rounds) + 1))
        if not can_power:
            raise InputError(f"a round depends on {len(slots):,} earlier times; give fewer iterations, or less depth")
        history = self._powered(history, slots, rounds - self.reach)
        for _ in range(self.reach):
            history = [*history[1:], self.step(history)]
        return history

    def _powered(self, history: list[Row], slots: Sequence[tuple[int, int]], rounds: int) -> list[Row]:
        """Advance by a max-plus matrix power.

        Only the slots are filled in. One round is a matrix over them, found by stepping on each alone.
        """
        basis = [np.full((len(self.into), len(slots)), NEVER, np.int64) for _ in history]
        for at, (node, age) in enumerate(slots):
            basis[-age][node, at] = 0
        basis.append(self.step(basis))
        matrix = np.array([basis[-age][node] for node, age in slots])
        state = np.array([[history[-age][node]] for node, age in slots])
        while rounds:
            state = _product(matrix, state) if rounds & 1 else state
            rounds >>= 1
            matrix = _product(matrix, matrix) if rounds else matrix
        ahead = [np.full(len(self.into), NEVER, np.int64) for _ in history]
        for at, (node, age) in enumerate(slots):
            ahead[-age][node] = state[at, 0]
        return ahead


def _product(left: Any, right: Any) -> Any:
    product = np.array([(row[:, None] + right).max(axis=0) for row in left])
    return np.where(product < NEVER // 2, NEVER, product)


def _evaluate(policy: Sequence[Arc], bias: list[Fraction | int]) -> list[_Scaled]:
    """The cycle that each node's chosen arcs lead back to. `bias` becomes its time relative to that cycle."""
    cycles: dict[int, _Scaled] = {}
    for start in range(len(policy)):
        walk: dict[int, int] = {}
        node = start
        while node not in cycles and node not in walk:
            walk[node] = len(walk)
            node = policy[node].source
        path = list(walk)
        if node not in cycles:
            loop = path[walk[node] :]
            root = loop.index(min(loop))  # It keeps its bias, without which the method may go round in circles.
            loop = loop[root:] + loop[:root]
            period = Fraction(sum(policy[at].weight_ns for at in loop), sum(policy[at].distance for at in loop))
            cycles[loop[0]] = _Scaled(period.numerator if period.denominator == 1 else period, (loop[0], *loop[:0:-1]))
            path = path[: walk[node]] + loop[1:]
        for node in reversed(path):
            source, _, distance, weight_ns = policy[node]
            cycles[node] = cycles[source]
            bias[node] = bias[source] + weight_ns - cycles[node].rate * distance
    return [cycles[node] for node in range(len(policy))]
