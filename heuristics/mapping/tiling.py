"""Maps a graph piece after piece, giving equal pieces the same layout on whichever devices have room."""

import math
from collections.abc import Iterator, Sequence
from collections.abc import Mapping as Table
from itertools import accumulate
from typing import NamedTuple

from streamplan.heuristics.mapping.mapping import Mapping
from streamplan.heuristics.mapping.problem import MappingProblem
from streamplan.heuristics.mapping.spine import START, Shape, Spine
from streamplan.models.op import resident_bytes
from streamplan.models.topology import invert, lowest_first_order

MIN_PAYLOADS = 3
"""The room that is first left for activations, in multiples of the largest payload."""


class Layout(NamedTuple):
    """A plan of one piece, on devices of its own numbering. Its first op is on device 0."""

    device: Sequence[int]
    order: Sequence[int]


def tiled_with_room(spine: Spine, problem: MappingProblem, layouts: Table[Shape, Layout]) -> Iterator[Mapping]:
    """Yield mappings that leave ever more of the spare memory to the activations, each on as few devices as it can."""
    rooms = [math.inf if room is None else room for room in problem.memory_bytes]
    needed, widest = resident_bytes(problem.ops), 1 + max((max(one.device) for one in layouts.values()), default=0)
    spare = max(0, sum(rooms) - needed) / len(rooms)
    largest = max((payload.size_bytes for payload in problem.payloads), default=0)
    reserves = {min(MIN_PAYLOADS * largest * times, spare * share) for times, share in ((1, 0.5), (3, 0.75), (9, 0.9))}
    for reserve in sorted(reserves):
        free = [room - reserve for room in rooms]
        enough = sum(total < needed for total in accumulate(free)) + 1
        for count in range(min(len(rooms), max(widest, enough)), len(rooms) + 1):
            if mapping := tiled(spine, problem, layouts, free[:count], forced=count == len(rooms)):
                yield mapping
                break


def tiled(
    spine: Spine, problem: MappingProblem, layouts: Table[Shape, Layout], free_bytes: Sequence[float], forced: bool
) -> Mapping | None:
    """Lay the pieces out on the first devices, which have that much room. One with no layout stays whole.

    Return None if that takes more room; if it is `forced`, only if it breaks the problem's own limits.
    """
    placer = _Placer(problem, {op for piece in spine.pieces for op in piece}, free_bytes)
    for piece, shape in zip(spine.pieces, spine.shapes, strict=True):
        placer.place(piece, layouts.get(shape) or Layout([0] * len(piece), range(len(piece))))
    mapping = placer.mapping()
    return mapping if (forced or min(placer.free_bytes) >= 0) and problem.fits(mapping.device) else None


class _Placer:
    def __init__(self, problem: MappingProblem, on_spine: set[int], free_bytes: Sequence[float]) -> None:
        self.problem, self.free_bytes, self._seen = problem, list(free_bytes), on_spine
        self.order: list[int] = []
        self.device_of: dict[int, int] = {}
        """By unit."""
        self.held: list[set[int]] = [set() for _ in free_bytes]

    def place(self, piece: Sequence[int], layout: Layout) -> None:
        """Go on from the device of the piece's first op, and give the heaviest other parts the roomiest devices."""
        problem, free = self.problem, self.free_bytes
        here = 0 if piece[0] == START else self.device_of[problem.unit_of[piece[0]]]
        runs = [(layout.device[at], self._with_feeders(piece[at])) for at in layout.order if at]
        parts: dict[int, set[int]] = {0: set()}
        for part, ops in runs:
            parts.setdefault(part, set()).update(problem.unit_of[op] for op in ops)
        size = {
            part: sum(problem.added_bytes(unit, self.held[here]) for unit in units if unit not in self.device_of)
            for part, units in parts.items()
        }
        chosen = {0: here} if not size[0] or size[0] <= free[here] else {}
        spare = sorted(set(range(len(free))) - set(chosen.values()), key=lambda device: (-free[device], device))
        chosen |= dict(zip(sorted(parts.keys() - chosen.keys(), key=lambda part: -size[part]), spare, strict=False))
        for part, ops in runs:
            for op in ops:
                self._put(op, chosen.get(part, here))
            self.order += ops

    def _with_feeders(self, reader: int) -> list[int]:
        """List an op of the spine after the ops off the spine that it is the first to need."""
        ops = [reader]
        for op in ops:
            new = [other for other in self.problem.before[op] if other not in self._seen]
            self._seen.update(new)
            ops += new
        return sorted(ops)

    def _put(self, op: int, device: int) -> None:
        """Put the op's unit there, unless it has a device already, or that one is full or not allowed."""
        problem, unit = self.problem, self.problem.unit_of[op]
        if unit in self.device_of:
            return
        is_full = problem.added_bytes(unit, self.held[device]) > max(0, self.free_bytes[device])
        if is_full or device not in problem.allowed[unit]:
            able = (other for other in problem.allowed[unit] if other < len(self.free_bytes))
            device = max(able, key=self.free_bytes.__getitem__, default=device)
        self.free_bytes[device] -= problem.added_bytes(unit, self.held[device])
        self.held[device].update(problem.tied_of[unit])
        self.device_of[unit] = device

    def mapping(self) -> Mapping:
        """Put each op that the spine does not need just after its last input, and on that input's device."""
        problem, position = self.problem, {op: (at, -1) for at, op in enumerate(self.order)}
        for op in range(problem.size):
            if op not in position:
                last = max(problem.before[op], key=position.__getitem__, default=None)
                position[op] = len(self.order) if last is None else position[last][0], op
                self._put(op, 0 if last is None else self.device_of[problem.unit_of[last]])
        order = sorted(position, key=position.__getitem__)
        rank = {op: at for at, op in enumerate(order)}
        before = [[rank[other] for other in problem.before[op]] for op in order]
        order = [order[at] for at in lowest_first_order(before, invert(before))]  # A layout knows only its own edges.
        return Mapping(order, [self.device_of[unit] for unit in problem.unit_of])
