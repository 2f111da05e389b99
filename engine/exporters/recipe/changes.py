"""The edits that a person can make to a model's source, and the plan that the edited source amounts to."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from streamplan.exporters.recipe.limits import Cores, Limits
from streamplan.exporters.recipe.outline import Part
from streamplan.heuristics.structure.events import fixed_order_events
from streamplan.heuristics.structure.problem import NO_LABEL, Problem
from streamplan.heuristics.structure.schedule import Schedule


@dataclass(frozen=True, slots=True)
class Edit:
    """One instruction. The table says what each kind does with its `parts`.

    | kind | meaning |
    | --- | --- |
    | move | they run on `stream` |
    | deal | they are numbered siblings, and number n runs on stream n % `stream` |
    | limit | their ops get at most `cores` |
    | wait | the first, an op, waits for the second |
    | hoist | the first is written just before the second |
    """

    kind: Literal["move", "deal", "limit", "wait", "hoist"]
    parts: tuple[Part, ...]
    stream: int = 0
    cores: Cores = ()

    def moved(self) -> dict[int, int]:
        """The ops that it takes off the main stream, with their streams."""
        if self.kind == "deal":
            dealt = ((part, part.numbered[1] % self.stream) for part in self.parts if part.numbered)
            return {op: stream for part, stream in dealt if stream for op in part.ops}
        return {op: self.stream for part in self.parts for op in part.ops} if self.kind == "move" else {}


@dataclass(frozen=True, slots=True)
class Change:
    """Edits that are made together. They are written for the block `home`, and made in each of `blocks`."""

    edits: tuple[Edit, ...]
    home: Part
    blocks: tuple[Part, ...]

    def edits_in(self, block: Part) -> list[Edit] | None:
        """None if that block lacks one of the parts."""
        edits = []
        for edit in self.edits:
            parts = tuple(twin for part in edit.parts if (twin := part.twin(self.home, block)))
            if len(parts) < len(edit.parts):
                return None
            edits.append(replace(edit, parts=parts))
        return edits

    def by_name(self, root: Part) -> "Change":
        """If it is made in only one block: the same change, written with that block's own names."""
        edits = self.edits_in(self.blocks[0]) if len(self.blocks) == 1 else None
        return Change(tuple(edits), root, (root,)) if edits else self

    @property
    def size(self) -> int:
        """How many places in the source it touches."""
        return sum(1 if edit.kind == "deal" else len(edit.parts) for edit in self.edits)


class Source:
    """A model's source as edited so far: the order of its ops, and each op's stream, mode and added waits.

    No op is moved twice or limited twice, so that no change overrides another.
    """

    def __init__(self, problem: Problem, limits: Limits, stream: Sequence[int], fixed: frozenset[int]) -> None:
        self.problem, self.limits, self.fixed = problem, limits, fixed
        """`fixed` are the ops that must stay on their streams."""
        self.order, self.position = list(range(problem.size)), list(range(problem.size))
        self.stream, self.mode = list(stream), [0] * problem.size
        self.before = list(problem.before)
        self.limited: set[int] = set()

    @classmethod
    def unedited(cls, problem: Problem, limits: Limits, streams: int, collectives: Iterable[int]) -> "Source":
        """All is on stream 0, but for the user's labels. The first shares that stream only if there is no other."""
        first = int(problem.label_count < streams and NO_LABEL in problem.labels)
        labelled = [op for op, label in enumerate(problem.labels) if label != NO_LABEL]
        stream = [0 if label == NO_LABEL else label + first for label in problem.labels]
        return cls(problem, limits, stream, frozenset([*labelled, *collectives]))

    def edited(self, edits: Iterable[Edit]) -> "Source | None":
        """A copy with these edits, or None if one of them cannot be made."""
        new = copy.copy(self)
        new.limited = set(self.limited)
        new.order, new.position, new.before = self.order[:], self.position[:], self.before[:]
        new.stream, new.mode = self.stream[:], self.mode[:]
        return new if all(map(new._make, edits)) else None

    def changed(self, change: Change) -> "Source | None":
        each = [change.edits_in(block) for block in change.blocks]
        return None if None in each else self.edited(edit for edits in each for edit in edits or ())

    def can_move(self, op: int) -> bool:
        return not self.stream[op] and op not in self.fixed

    def schedule(self) -> Schedule:
        """With the events that GE derives from the edges between streams."""
        order, problem = self.order, self.problem
        pairs = ((other, op) for op, earlier in enumerate(self.before) for other in earlier)
        events = fixed_order_events(problem.with_edges(order, pairs), [self.stream[op] for op in order])
        return Schedule(order, self.stream, self.mode, [(order[record], order[wait]) for record, wait in events])

    def _make(self, edit: Edit) -> bool:
        if edit.kind == "limit":
            return all(self._limit(op, edit.cores) for part in edit.parts for op in part.ops)
        if edit.kind == "wait":
            return self._wait(*edit.parts)
        if edit.kind == "hoist":
            return self._hoist(*edit.parts)
        if not all(self.can_move(op) for part in edit.parts for op in part.ops):
            return False
        for op, stream in edit.moved().items():
            self.stream[op] = stream
        return True

    def _limit(self, op: int, cores: Cores) -> bool:
        if op in self.limited or (mode := self.limits.mode_under(op, cores)) is None:
            return False
        self.mode[op] = mode
        self.limited.add(op)
        return True

    def _wait(self, waiter: Part, awaited: Part) -> bool:
        op, other = waiter.ops[0], awaited.ops[0]
        self.before[op] = [*self.before[op], other]
        return len(waiter.ops) == len(awaited.ops) == 1 and self.position[other] < self.position[op]

    def _hoist(self, part: Part, anchor: Part) -> bool:
        position, ops = self.position, set(part.ops)
        start, end = min(position[op] for op in anchor.ops), max(position[op] for op in ops) + 1
        needs = (other for op in ops for other in self.before[op] if other not in ops)
        if min(position[op] for op in ops) <= start or any(position[other] >= start for other in needs):
            return False
        self.order[start:end] = sorted(self.order[start:end], key=lambda op: op not in ops)
        for at in range(start, end):
            position[self.order[at]] = at
        return True
