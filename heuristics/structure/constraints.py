"""Users' constraints in the numbers that planners work with."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise

from streamplan.heuristics.structure.dag import Neighbours, find_root
from streamplan.models.constraints import Constraint, Kind
from streamplan.models.topology import invert, lowest_first_order

Pair = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Numbered:
    """The constraints on the ops with these `names`, by their positions. Other ops are left out of them."""

    constraints: Sequence[Constraint]
    names: Sequence[str]

    @cached_property
    def number(self) -> Mapping[str, int]:
        return {name: op for op, name in enumerate(self.names)} if self.constraints else {}

    def ops_of(self, constraint: Constraint) -> list[int]:
        return [self.number[name] for name in constraint.ops if name in self.number]

    def sets(self, *kinds: Kind) -> list[list[int]]:
        """The ops of each constraint of these kinds that has two or more."""
        return [ops for one in self.constraints if one.kind in kinds and len(ops := self.ops_of(one)) > 1]

    @cached_property
    def together(self) -> Sequence[Sequence[int]]:
        """Disjoint sets of ops that each share a stream."""
        return joined(self.sets("same_stream"))

    @cached_property
    def apart(self) -> Sequence[Sequence[int]]:
        """Sets of ops of which no two share a stream."""
        return self.sets("different_streams")

    @cached_property
    def ordered(self) -> Sequence[Pair]:
        """Pairs of which the plan must make the second wait for the first."""
        return list(dict.fromkeys(pair for ops in self.sets("order") for pair in pairwise(ops)))

    @cached_property
    def exclusive(self) -> Sequence[Sequence[int]]:
        """Sets of ops of which no two run at once."""
        return self.sets("no_overlap")

    @cached_property
    def due_ns(self) -> Mapping[int, int]:
        """By op: when its kernel must have ended."""
        timed = (one for one in self.constraints if one.kind == "deadline")
        return dict(sorted(((op, one.by_ns or 0) for one in timed for op in self.ops_of(one)), reverse=True))


def joined(sets: Iterable[Sequence[int]]) -> list[list[int]]:
    """Merge the sets that share a member. The result is sorted."""
    sets = list(sets)
    members = sorted(set(chain.from_iterable(sets)))
    place, parent = {member: at for at, member in enumerate(members)}, list(range(len(members)))
    for own in sets:
        for member in own[1:]:
            parent[find_root(parent, place[member])] = find_root(parent, place[own[0]])
    merged: dict[int, list[int]] = defaultdict(list)
    for at, member in enumerate(members):
        merged[find_root(parent, at)].append(member)
    return list(merged.values())


def order_keeping(before: Neighbours, pairs: Iterable[Pair]) -> list[int] | None:
    """The order nearest to 0, 1, ... that keeps the edges and these pairs. None if they close a cycle."""
    needs = [list(earlier) for earlier in before]
    for first, second in pairs:
        needs[second].append(first)
    order = lowest_first_order(needs, invert(needs))
    return order if len(order) == len(needs) else None


def sharing_a_device(numbered: Numbered, before: Neighbours) -> list[list[int]]:
    """Disjoint sets of ops that each share a device.

    Only an edge makes one device wait for another. So ops that are to be in order, or not to overlap, share a device
    unless the edges order them.
    """
    sets = numbered.sets("same_stream", "same_device")
    if named := sorted({*chain.from_iterable(numbered.ordered), *chain.from_iterable(numbered.exclusive)}):
        bit = {op: 1 << at for at, op in enumerate(named)}
        earlier = [0] * len(before)
        for op, others in enumerate(before):
            earlier[op] = bit.get(op, 0)
            for other in others:
                earlier[op] |= earlier[other]
        sets += [list(pair) for pair in numbered.ordered if not earlier[pair[1]] & bit[pair[0]]]
        for ops in numbered.exclusive:
            sets += _unordered_runs(sorted(ops), earlier, bit)
    return joined(sets)


def _unordered_runs(ops: Sequence[int], earlier: Sequence[int], bit: Mapping[int, int]) -> Iterator[list[int]]:
    """Cut ops that are in a topological order wherever all before the cut lead to all after it."""
    leading = [-1] * (len(ops) + 1)
    for at in reversed(range(len(ops))):
        leading[at] = leading[at + 1] & earlier[ops[at]]
    begin, passed = 0, 0
    for at, op in enumerate(ops, 1):
        passed |= bit[op]
        if not passed & ~leading[at]:
            yield list(ops[begin:at])
            begin = at
