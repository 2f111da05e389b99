"""Lists the sets of unordered ops of a graph as the paths of a decision diagram."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamplan.heuristics.kernels.arrays import Ints
from streamplan.heuristics.structure.dag import Neighbours
from streamplan.heuristics.structure.path_cover import path_cover


class Groups(NamedTuple):
    """Ops in groups, such that any ops which run together are in groups that are `beside` each other."""

    of_op: Sequence[int]
    beside: Sequence[int]
    """[group]: a bit for each group from this one on that may run beside it."""
    chains: Sequence[int]
    """Sets of groups, as bits, such that ops which run together are in different ones."""


class Diagram(NamedTuple):
    """A state stands for some groups, of which a set may take only so many more. State 0 has none.

    A set leaves out the state's first `group` and goes on to `skip`, or has an op of it and goes on to `take`. Both are
    earlier states.
    """

    group: Ints
    skip: Ints
    take: Ints
    after_first: Ints
    """[group]: the state of a set once it has taken this group as its first."""


def twins_of(before: Neighbours, after: Neighbours) -> Groups:
    """Group the ops that are unordered with the very same ops, such as those of one branch.

    No op is unordered with itself, so the ops of a group are ordered, and at most one of them runs.
    """
    size = len(before)
    earlier, later = [0] * size, [0] * size
    for op in range(size):
        for other in before[op]:
            earlier[op] |= earlier[other] | 1 << other
    for op in reversed(range(size)):
        for other in after[op]:
            later[op] |= later[other] | 1 << other
    number: dict[int, int] = {}
    of_op = [number.setdefault(earlier[op] | later[op] | 1 << op, len(number)) for op in range(size)]
    firsts = np.unique(of_op, return_index=True)[1]
    beside = []
    for group, ordered in enumerate(number):
        unordered = np.packbits(~flags_of([ordered], size)[0, firsts], bitorder="little")
        beside.append(int.from_bytes(unordered.tobytes(), "little") >> group << group)
    everything = (1 << len(beside)) - 1  # Of two ordered groups, the first op of the lower precedes that of the higher.
    nearest = [_lowest((everything ^ bits) >> group + 1 << group + 1, 32) for group, bits in enumerate(beside)]
    return Groups(of_op, beside, [sum(1 << group for group in path) for path in path_cover(nearest)])


def one_group(size: int, width: int) -> Groups:
    """Forget the order, except that at most `width` ops run at once."""
    return Groups([0] * size, [1], [1] * width)


def diagram_of(groups: Groups, most_ops: int, max_states: int) -> Diagram | None:
    """Build the diagram of the sets of up to `most_ops` ops, or return None if it takes over `max_states` states."""
    number = {(0, 0): 0}
    rows = [(0, 0, 0)]
    widths: dict[int, int] = {}

    def state(bits: int, room: int) -> tuple[int, int]:
        if bits not in widths:
            widths[bits] = sum([1 for chain in groups.chains if chain & bits])
        return (bits, min(room, widths[bits])) if bits and room else (0, 0)

    roots = [state(bits, most_ops - 1) for bits in groups.beside]
    pending = roots.copy()
    while pending:
        if (current := pending[-1]) in number:
            pending.pop()
            continue
        bits, room = current
        group = (bits & -bits).bit_length() - 1
        ways = state(bits ^ 1 << group, room), state(bits & groups.beside[group], room - 1)
        if unknown := [way for way in ways if way not in number]:
            pending += unknown
        elif len(rows) >= max_states:
            return None
        else:
            number[current] = len(rows)
            rows.append((group, number[ways[0]], number[ways[1]]))
    group_of, skip, take = np.array(rows, np.int64).T.copy()
    return Diagram(group_of, skip, take, np.array([number[root] for root in roots], np.int64))


def flags_of(sets: Sequence[int], size: int) -> NDArray[np.bool_]:
    """[set, member]: whether the member's bit is set."""
    packed = np.frombuffer(b"".join(bits.to_bytes(size // 8 + 1, "little") for bits in sets), np.uint8)
    return np.unpackbits(packed.reshape(len(sets), -1), axis=1, count=size, bitorder="little").astype(bool)


def _lowest(bits: int, count: int) -> list[int]:
    """The positions of the lowest `count` bits that are set."""
    found: list[int] = []
    while bits and len(found) < count:
        found.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return found
