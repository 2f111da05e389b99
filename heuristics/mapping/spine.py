"""Cuts a graph into pieces that run one after another on any devices, and bounds the latency by their sum.

The spine is the longest path with the branches along it. A piece runs from one of its cut ops to the next.
Leaving out the other ops, and the edges that skip a cut op, only admits more plans.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.structure.blocks import cuts_among
from streamplan.models.hardware import Link

MAX_IDLE_RATIO = 8
"""A branch stays on the spine if it can wait, after its inputs are due, at most this many times its length."""
START = -1
"""Stands for an op of no duration that comes before all others, and sends nothing."""


class PieceOp(NamedTuple):
    duration_ns: int
    """On the fastest device, in its quickest mode."""
    demand: tuple[tuple[str, int], ...]
    """The least of any mode."""
    keeps_bytes: bool
    """It has weights or state of its own."""
    with_op: int
    """The piece's first op of its group, which may be itself."""
    inputs: tuple[tuple[int, int], ...]
    """(an earlier op of the piece, the least time that its data takes from another device)"""


Shape = tuple[PieceOp, ...]
"""A piece's ops. The first has ended at time 0, and the last ends the piece. Equal layers have equal shapes."""


class PieceBound(NamedTuple):
    any_ns: int
    moving_ns: int
    """For plans in which the last op, or one with weights, is not on the first op's device."""


class Spine:
    """The pieces of a problem under the latency objective."""

    def __init__(self, problem: MappingProblem) -> None:
        self.problem, hardware = problem, problem.hardware
        self.gap_ns = hardware.kernel_gap_ns
        self._modes = [op.modes_on({})[: None if problem.request.core_limits else 1] for op in problem.ops]
        fastest = max(problem.device_ids, key=hardware.speed_of)
        self._least_ns = [hardware.duration_on(fastest, min(ns for ns, _ in modes)) for modes in self._modes]
        ops = self._spine_ops()
        number = {op: at for at, op in enumerate(ops)}
        before = [[number[other] for other in problem.before[op] if other in number] for op in ops]
        cuts = [0, *(at + 1 for at in cuts_among(before))]
        self.pieces: list[Sequence[int]] = [
            ops[first - 1 : last] if first else [START, *ops[:last]] for first, last in pairwise(cuts)
        ]

    def _spine_ops(self) -> list[int]:
        """List the ops that the end of the longest path depends on, but for those that could run long before use.

        Those, such as each layer's slice of a mask, would run beside all earlier layers, and leave no cut op.
        """
        before, least, ends = self.problem.before, self._least_ns, list[int]()
        for op, earlier in enumerate(before):
            ends.append(least[op] + max((ends[other] for other in earlier), default=0))
        latest_end = {ends.index(max(ends)): max(ends)} if ends else {}
        aside_ns: Counter[int] = Counter()  # from an op's start to where its branch joins the longest path
        for op in reversed(range(len(ends))):
            if op in latest_end:
                aside_ns[op] = (aside_ns[op] + least[op]) * (latest_end[op] > ends[op])
                for other in before[op]:
                    if (start_ns := latest_end[op] - least[op]) < latest_end.get(other, math.inf):
                        latest_end[other], aside_ns[other] = start_ns, aside_ns[op]
        kept: dict[int, int] = {}
        for op in sorted(latest_end):
            inputs_ns = max((kept.get(other, 0) for other in before[op]), default=0)
            if latest_end[op] - least[op] - inputs_ns <= MAX_IDLE_RATIO * aside_ns[op]:
                kept[op] = latest_end[op]
        return list(kept)

    @cached_property
    def shapes(self) -> Sequence[Shape]:
        """[piece]"""
        problem, hardware = self.problem, self.problem.hardware
        links = [link for link in (hardware.link, *hardware.links.values()) if link and link.bandwidth_gb_s]
        rates = (link.bandwidth_gb_s for row in problem.links for link in row if link and link.bandwidth_gb_s)
        best = Link(max(rates, default=1), min((link.fixed_ns for link in links), default=0))
        sizes: Counter[tuple[int, int]] = Counter()
        for source, size, targets in problem.payloads:
            for target in targets:
                sizes[source, target] += size
        delay_ns = {size: best.transfer_ns(size) for size in set(sizes.values())}
        delays = {pair: delay_ns[size] for pair, size in sizes.items()}
        return [tuple(self._shape(piece, delays)) for piece in self.pieces]

    def _shape(self, piece: Sequence[int], delays: Mapping[tuple[int, int], int]) -> Iterator[PieceOp]:
        problem, number = self.problem, {op: at for at, op in enumerate(piece)}
        first_of: dict[int, int] = {}
        for at, op in enumerate(piece):
            with_op = first_of.setdefault(START if op == START else problem.unit_of[op], at)
            if not at:
                yield PieceOp(int(op != START and self._least_ns[op] > 0), (), False, 0, ())
                continue
            modes, own = self._modes[op], problem.ops[op]
            demand = tuple((pool, min(other.get(pool, 0) for _, other in modes)) for pool in modes[0][1])
            inputs = tuple((number[other], delays[other, op]) for other in problem.before[op] if other in number)
            yield PieceOp(self._least_ns[op], demand, self._bytes(op) > 0 or bool(own.weights), with_op, inputs)

    def _bytes(self, op: int) -> int:
        return 0 if op == START else self.problem.ops[op].weight_bytes + self.problem.ops[op].state_bytes

    def lag_ns(self, source: PieceOp) -> int:
        """The least time between an op's end and the start of one on its device that reads it."""
        return self.gap_ns if source.duration_ns else 0

    def path_bound(self, shape: Shape) -> PieceBound:
        """Bound a piece by its longest path. To move, some edge must cross devices, on some path."""
        heads, tails = [0] * len(shape), [0] * len(shape)
        arcs = [
            (other, at, delay_ns, min(delay_ns, self.lag_ns(shape[other])))
            for at, op in enumerate(shape)
            for other, delay_ns in op.inputs
        ]
        ends = [op.duration_ns * (at > 0) for at, op in enumerate(shape)]
        for other, at, _, lag_ns in arcs:
            heads[at] = max(heads[at], ends[other] + lag_ns)
            ends[at] = heads[at] + shape[at].duration_ns
        for other, at, _, lag_ns in reversed(arcs):
            tails[other] = max(tails[other], lag_ns + shape[at].duration_ns + tails[at])
        crossing = (ends[other] + delay_ns + shape[at].duration_ns + tails[at] for other, at, delay_ns, _ in arcs)
        is_joined = all(op.inputs for op in shape[1:])
        return PieceBound(ends[-1], max(ends[-1], min(crossing, default=0) if is_joined else 0))

    @cached_property
    def path_bounds(self) -> Mapping[Shape, PieceBound]:
        return {shape: self.path_bound(shape) for shape in dict.fromkeys(self.shapes)}

    @cached_property
    def room_bytes(self) -> float:
        """The most that any one device holds."""
        return max(math.inf if room is None else room for room in self.problem.memory_bytes)

    @cached_property
    def must_move(self) -> bool:
        """Whether the spine is too much for one device."""
        return bool(self.pieces) and self._earliest_stays[-1] > 0

    def bound_ns(self, proved: Mapping[Shape, PieceBound]) -> int:
        """Add up the pieces' bounds, and the least that memory adds.

        Pieces in a row that do not move keep all their weights on one device. So some must move, often enough that
        each row fits, and a shortest path over the pieces finds the cheapest choice.
        """
        bounds = [proved.get(shape) or self.path_bounds[shape] for shape in self.shapes]
        rows = deque([(0, 0)])  # (the first piece of the present row, what the moves before it add), both rising
        for at, (bound, earliest) in enumerate(zip(bounds, self._earliest_stays, strict=True)):
            added_ns = rows[0][1] + bound.moving_ns - bound.any_ns
            while rows and rows[-1][1] >= added_ns:
                rows.pop()
            rows.append((at + 1, added_ns))
            while rows[0][0] < earliest:
                rows.popleft()
        return sum(bound.any_ns for bound in bounds) + rows[0][1]

    @cached_property
    def _earliest_stays(self) -> Sequence[int]:
        """[piece]: the first piece of the longest row that ends with it and fits one device."""
        users: dict[str, int] = defaultdict(int)

        def change(ops: Sequence[int], sign: int) -> int:
            size = sum(map(self._bytes, ops))
            tied = (item for op in ops if op != START for item in self.problem.ops[op].weights.items())
            for name, tied_bytes in tied:
                users[name] += sign
                size += tied_bytes * (users[name] == (sign > 0))
            return sign * size

        earliest, first, held_bytes = [], 0, 0
        for at, piece in enumerate(self.pieces):
            held_bytes += change(piece[1:], 1)
            while first <= at and held_bytes > self.room_bytes:
                held_bytes += change(self.pieces[first][:-1], -1)
                first += 1
            earliest.append(first)
        return earliest
