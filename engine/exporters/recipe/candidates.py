"""The changes that are worth trying: those that the model's outline suggests, and those that the given plan does."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice, product, zip_longest

from streamplan.exporters.recipe.changes import Change, Edit, Source
from streamplan.exporters.recipe.estimate import Stretches
from streamplan.exporters.recipe.limits import Cores
from streamplan.exporters.recipe.outline import Outline, Part
from streamplan.heuristics.structure.blocks import cut_ops
from streamplan.heuristics.structure.problem import Problem
from streamplan.heuristics.structure.schedule import Schedule

MAX_PARTS = 6
"""In one edit."""
MAX_ADJACENT_PARTS = 16
"""In an edit whose parts follow one another in the source, so that one `with` block holds them all."""
MAX_SEEDS = 1000
"""The parts, and the pieces of the plan's streams, that branches are grown from."""
MAX_GROWTH = 200
MAX_SMALL_EDITS = 100
"""Of each kind, at one step: waits, hoists, and limits alone."""


class Candidates:
    def __init__(self, problem: Problem, outline: Outline, given: Schedule, streams: int) -> None:
        """`given` is the user's plan, with its ops in the order of their starts."""
        self._problem, self._outline, self._given, self._streams = problem, outline, given, streams
        self._has_modes = any(len(modes) > 1 for modes in problem.modes)
        self._seeds = self._heaviest([part] for part in outline.root.walk() if part.path and outline.is_written(part))
        pieces = self._heaviest(filter(None, map(self._written, self._pieces_of_plan())))
        grown = (self._grown(_ops(parts), *sides) for parts in self._seeds for sides in product((0, 1), repeat=2))
        self._branches = self._heaviest([*pieces, *map(self._written, grown)], 3 * MAX_SEEDS)
        families = {family[0].shape: family for family in reversed(outline.parallel)}
        self._families = sorted(families.values(), key=self._weight_ns, reverse=True)

    def for_source(self, source: Source, stretches: Stretches) -> Iterator[Change]:
        """The kinds take turns, each with its heaviest first, so that a budget that ends early has seen all kinds."""
        small = self._hoists(source), self._waits(source), self._lone_limits(source)
        kinds = self._deals(source), self._moves(source, stretches), *(islice(one, MAX_SMALL_EDITS) for one in small)
        for edits in (edits for turn in zip_longest(*kinds) for edits in turn if edits):
            parts = [part for edit in edits for part in edit.parts]
            if all(map(self._outline.is_written, parts)):
                home = self._outline.block_of(parts)
                yield Change(edits, home, tuple(self._outline.repeats(home)))

    def _written(self, ops: Collection[int]) -> list[Part]:
        return list(filter(self._outline.is_written, self._outline.cover(ops)))

    def _weight_ns(self, parts: Sequence[Part]) -> int:
        repeats = len(self._outline.repeats(self._outline.block_of(parts)))
        return repeats * sum(self._problem.least_ns[op] for part in parts for op in part.ops)

    def _heaviest(self, groups: Iterable[Sequence[Part]], most: int = MAX_SEEDS) -> list[Sequence[Part]]:
        """One group for each place in the source."""
        distinct: dict[object, Sequence[Part]] = {}
        for parts in (parts for parts in groups if _fit_one_edit(parts)):
            home = self._outline.block_of(parts)
            distinct.setdefault((home.shape, *(part.path[len(home.path) :] for part in parts)), parts)
        return sorted(filter(self._weight_ns, distinct.values()), key=self._weight_ns, reverse=True)[:most]

    def _pieces_of_plan(self) -> Iterator[list[int]]:
        """What each stream of the plan runs of a block between two joins, and each chain of ops on it."""
        pieces: dict[object, list[int]] = defaultdict(list)
        runs: dict[int, list[int]] = {}
        cuts = cut_ops(self._problem)
        for op in self._given.order:
            stream = self._given.stream[op]
            pieces[stream, self._outline.leaves[op].blocks, bisect_left(cuts, op)].append(op)
            if stream not in runs or runs[stream][-1] not in self._problem.before[op]:
                runs[stream] = pieces[op]
            runs[stream].append(op)
        return iter(pieces.values())

    def _grown(self, ops: Collection[int], backwards: int, forwards: int) -> set[int]:
        """With the ops that only feed these, or that only these feed."""
        grown, before, after = set(ops), self._problem.before, self._problem.after
        for onwards, back in [(before, after)] * backwards + [(after, before)] * forwards:
            todo = list(grown)
            while todo and len(grown) < len(ops) + MAX_GROWTH:
                found = [op for op in onwards[todo.pop()] if op not in grown and grown.issuperset(back[op])]
                grown.update(found)
                todo += found
        return grown

    def _moves(self, source: Source, stretches: Stretches) -> Iterator[tuple[Edit, ...]]:
        for parts in self._branches if self._streams > 1 else ():
            if not all(map(source.can_move, ops := _ops(parts))):
                continue
            stretch = stretches.around(ops)
            near = source.order[stretch.start : stretch.stop]
            if not (beside := self._beside(ops, near)):
                continue
            busy = {source.stream[op] for op in near} - {0}
            idle = [stream for stream in range(1, self._streams) if stream not in busy]
            splits = list(self._splits(source, ops, beside))
            for stream in [*idle[:1], *sorted(busy)]:
                move = Edit("move", tuple(parts), stream)
                yield (move,)
                yield from ((move, *limits) for limits in splits)

    def _beside(self, ops: Sequence[int], near: Sequence[int]) -> list[int]:
        """Of the ops near these, those that take time and can run beside some of them."""
        timed = [op for op in ops if self._problem.least_ns[op]] or ops
        later, earlier = {timed[-1]}, {timed[0]}
        for found, links, walk in (later, self._problem.before, near), (earlier, self._problem.after, near[::-1]):
            for op in walk:
                if not found.isdisjoint(links[op]):
                    found.add(op)
        apart = later.union(earlier, ops)
        return [op for op in near if op not in apart and self._problem.least_ns[op]]

    def _splits(self, source: Source, ops: Sequence[int], beside: Sequence[int]) -> Iterator[tuple[Edit, ...]]:
        """Limits on a branch: alone, and with the rest of the cores as the limit on what runs beside it."""
        for cores in source.limits.worth_trying(ops):
            if own := self._limit(source, ops, cores):
                yield (own,)
                if other := self._limit(source, beside, source.limits.rest(cores, beside)):
                    yield own, other

    def _limit(self, source: Source, ops: Sequence[int], cores: Cores) -> Edit | None:
        """The edit that limits those of these ops that have a duration for it."""
        modes = {op: source.limits.mode_under(op, cores) for op in ops if op not in source.limited}
        known = {op for op, mode in modes.items() if mode is not None}
        for op in list(known):  # Views take no time, and must not split a module.
            siblings = (self._outline.leaves[op].parent or self._outline.root).ops
            known.update(other for other in siblings[:MAX_GROWTH] if not self._problem.least_ns[other])
        parts = [part for part in self._written(known - source.limited) if any(map(modes.get, part.ops))]
        if not _fit_one_edit(parts):
            parts = sorted(parts, key=lambda part: -sum(self._problem.least_ns[op] for op in part.ops))[:MAX_PARTS]
        return Edit("limit", tuple(sorted(parts, key=lambda part: part.ops[0])), cores=cores) if parts else None

    def _deals(self, source: Source) -> Iterator[tuple[Edit, ...]]:
        for family in self._families:
            ops = _ops(family)
            for streams in range(2, min(self._streams, len(family)) + 1) if len(family) > 2 else ():
                deal = Edit("deal", tuple(family), streams)
                yield (deal,)
                options = dict.fromkeys([source.limits.share(ops, 1, streams), *source.limits.worth_trying(ops)])
                limits = (self._limit(source, ops, cores) for cores in options)
                yield from ((deal, limit) for limit in limits if limit)

    def _lone_limits(self, source: Source) -> Iterator[tuple[Edit, ...]]:
        for ops in map(_ops, self._seeds if self._has_modes else ()):
            edits = (self._limit(source, ops, cores) for cores in source.limits.worth_trying(ops))
            yield from ((edit,) for edit in edits if edit)

    def _waits(self, source: Source) -> Iterator[tuple[Edit, ...]]:
        """The plan's events that carry no data."""
        pairs = (
            (self._part(wait), self._part(record))
            for record, wait in self._given.events
            if source.stream[record] != source.stream[wait]
            and record not in source.before[wait]
            and source.position[record] < source.position[wait]
        )
        return ((Edit("wait", tuple(pair)),) for pair in self._heaviest(pairs))

    def _hoists(self, source: Source) -> Iterator[tuple[Edit, ...]]:
        """A part goes before the first sibling that it can, or before the first that the plan starts after it."""
        if not any(source.stream):
            return
        turn, position = {op: at for at, op in enumerate(self._given.order)}, source.position
        for (part,) in self._seeds:
            ops = set(part.ops)
            needs = (position[other] for op in ops for other in source.before[op] if other not in ops)
            earliest, now = max(needs, default=-1), position[part.ops[0]]
            siblings = part.parent.children.values() if part.parent else ()
            passed = [other for other in siblings if earliest < position[other.ops[0]] < now]
            passed.sort(key=lambda other: position[other.ops[0]])
            overtaken = [other for other in passed if turn[other.ops[0]] > turn[part.ops[0]]]
            for anchor in dict.fromkeys([*passed[:1], *overtaken[:1]]):
                yield (Edit("hoist", (*self._outline.cover(part.ops), *self._outline.cover(anchor.ops))),)

    def _part(self, op: int) -> Part:
        return self._outline.cover([op])[0]


def _fit_one_edit(parts: Sequence[Part]) -> bool:
    if len(parts) <= MAX_PARTS:
        return True
    return len(parts) <= MAX_ADJACENT_PARTS and (ops := _ops(parts))[-1] - ops[0] < len(ops)


def _ops(parts: Iterable[Part]) -> list[int]:
    return sorted(op for part in parts for op in part.ops)
