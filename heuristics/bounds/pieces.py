"""Splits a graph into pieces that can be planned alone, and joins their schedules again.

A piece runs from one cut op to a later one. All streams meet at a cut op, so the pieces' times add, and equal pieces
need only one schedule.
"""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from streamplan.heuristics.bounds.plain import StreamBounds
from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.per_problem import per_problem
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

MAX_PIECES = 48
"""Each distinct piece costs milliseconds of Python, so beyond this many, neighbouring blocks share a piece."""
MAX_COPIES_TRIED = 4


@dataclass(eq=False)
class Piece:
    """A stretch of the graph between two cut ops, and where its equal copies begin.

    Its problem has both cut ops, in their quickest modes, and streams that cost nothing.
    """

    problem: Problem
    own_modes: Sequence[Sequence[int]]
    """[op][mode]: the number of that mode in the whole problem."""
    begins: list[int] = field(default_factory=list)
    """The first op of each copy."""
    _proved: dict[int, int] = field(default_factory=dict)

    @cached_property
    def _bounds(self) -> StreamBounds:
        return StreamBounds(self.problem)

    def bound_ns(self, cap: int) -> int:
        """The best lower bound known for this cap. One that was proved for more streams holds for fewer."""
        proved = (bound_ns for streams, bound_ns in list(self._proved.items()) if streams >= cap)
        return max(self._bounds.on_exactly(max(1, cap)), max(proved, default=0))

    def copy(self) -> "Piece":
        other = copy(self)
        other._proved = dict(self._proved)
        return other

    def prove(self, cap: int, bound_ns: int) -> None:
        self._proved[cap] = max(bound_ns, self._proved.get(cap, 0))


def whole_piece(problem: Problem) -> Piece:
    part = replace(problem, hardware=replace(problem.hardware, stream_overhead_ns=0))
    return Piece(part, [range(len(modes)) for modes in problem.modes], [0])


@per_problem
def pieces_of(problem: Problem) -> list[Piece]:
    """List the graph's distinct pieces.

    There are none if it has fewer than two blocks, or if labels, a host or a tight event budget couple them.
    """
    most_events = problem.hardware.max_events
    if problem.label_count or problem.launches or (most_events is not None and most_events < problem.size // 2):
        return []
    cuts = cut_ops(problem)
    spans = [(max(0, a), min(b, problem.size - 1)) for a, b in pairwise([-1, *cuts, problem.size]) if b - a > 1]
    if not spans or (len(spans) == 1 and spans[0][1] - spans[0][0] > 0.9 * problem.size - 2):
        return []
    shapes = _by_shape(problem, spans)
    if len(shapes) > MAX_PIECES:
        step = -(-len(spans) // MAX_PIECES)
        shapes = _by_shape(problem, [(spans[at][0], spans[at : at + step][-1][1]) for at in range(0, len(spans), step)])
    is_cut, free = set(cuts), replace(problem.hardware, stream_overhead_ns=0, max_events=None)
    pieces = []
    for copies in shapes:
        ops = range(copies[0][0], copies[0][1] + 1)
        own = [[problem.fastest[op]] if op in is_cut else range(len(problem.modes[op])) for op in ops]
        modes = [[problem.modes[op][mode] for mode in row] for op, row in zip(ops, own, strict=True)]
        part = replace(problem.restricted_to(ops), modes=modes, hardware=free)
        pieces.append(Piece(part, own, [begin for begin, _ in copies]))
    return pieces


def _by_shape(problem: Problem, spans: Sequence[tuple[int, int]]) -> list[list[tuple[int, int]]]:
    """Group the spans that are equal. One at an end of the graph may lack a cut op, so it stands alone."""
    shapes: dict[Hashable, list[tuple[int, int]]] = {}
    for begin, end in spans:
        ops = range(begin, end + 1)
        edges = tuple(tuple(other - begin for other in problem.before[op] if other >= begin) for op in ops)
        modes = tuple(tuple(mode[:2] for mode in problem.modes[op]) for op in ops)
        shapes.setdefault((edges, modes, begin == 0, end == problem.size - 1), []).append((begin, end))
    return list(shapes.values())


def split(pieces: Sequence[Piece], schedule: Schedule) -> list[list[Schedule]]:
    """Cut the schedules of each distinct piece's first few copies out of a whole one, without their events.

    A piece fills the same positions of every order.
    """
    parts = []
    for piece in pieces:
        size, copies = piece.problem.size, []
        for begin in piece.begins[:MAX_COPIES_TRIED]:
            order = [op - begin for op in schedule.order[begin : begin + size]]
            mode = [
                mode if len(own) > 1 else 0
                for mode, own in zip(schedule.mode[begin : begin + size], piece.own_modes, strict=True)
            ]
            copies.append(Schedule(order, schedule.stream[begin : begin + size], mode, ()))
        parts.append(copies)
    return parts


def join(problem: Problem, pieces: Sequence[Piece], schedules: Sequence[Schedule]) -> Schedule:
    """Join one schedule for each distinct piece into a whole one. A piece begins on the stream where the last ended."""
    order, stream, mode = list(range(problem.size)), [0] * problem.size, list(problem.fastest)
    events: list[tuple[int, int]] = []
    copies = sorted((begin, at) for at, piece in enumerate(pieces) for begin in piece.begins)
    done, current = 0, 0
    for begin, at in copies:
        part, end = schedules[at], begin + pieces[at].problem.size
        stream[done:begin] = [current] * max(0, begin - done)
        first, used = part.stream[part.order[0]], sorted(set(part.stream))
        spare = (own for own in range(len(used)) if own != current)
        name = {own: current if own == first else next(spare) for own in used}
        order[begin:end] = [begin + op for op in part.order]
        stream[begin:end] = [name[own] for own in part.stream]
        mode[begin:end] = [own[chosen] for own, chosen in zip(pieces[at].own_modes, part.mode, strict=True)]
        events += [(begin + record, begin + wait) for record, wait in part.events]
        done, current = end, stream[end - 1]
    stream[done:] = [current] * (problem.size - done)
    return Schedule(order, stream, mode, events)
