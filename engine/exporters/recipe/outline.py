"""Reads the structure of a model's source from its ops' names: modules, name scopes and repeated blocks."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from streamplan.heuristics.structure.problem import Problem
from streamplan.models.graph import Graph
from streamplan.models.op import Op
from streamplan.profiles.device.generated import GENERATED, conversion_type

MAX_DEPTH = 32
"""What a name has beyond this many scopes is all its last piece."""
_NUMBERED = re.compile(r"(.*?)(?<![0-9])(0|[1-9][0-9]{0,8})([./_]?)", re.DOTALL)


class Piece(NamedTuple):
    """One step of a path. A `call` is a PyTorch op that is known by its function and its rank in its module."""

    kind: Literal["module", "scope", "op", "call"]
    text: str
    """With the separator that ends it, if there is one."""
    rank: int = 1
    of: int = 1


@dataclass(eq=False)
class Part:
    """Something that a person can point at in the source: a module, a name scope or one op."""

    path: tuple[Piece, ...]
    parent: "Part | None"
    ops: list[int] = field(default_factory=list)
    """Ascending, as a `Problem` numbers them."""
    children: dict[Piece, "Part"] = field(default_factory=dict)
    is_block: bool = False
    """It is one of several numbered siblings that run one after another, such as layers."""

    @cached_property
    def numbered(self) -> tuple[str, int, str] | None:
        """For a name that ends in a number: the text before that, the number, and the separator."""
        match = _NUMBERED.fullmatch(self.path[-1].text) if self.path and self.path[-1].kind != "call" else None
        return (match[1], int(match[2]), match[3]) if match else None

    @cached_property
    def blocks(self) -> tuple["Part", ...]:
        """The blocks that it is or lies in, the outermost first."""
        return (*(self.parent.blocks if self.parent else ()), *([self] if self.is_block else []))

    @cached_property
    def shape(self) -> tuple[object, ...]:
        """Its path without the blocks' numbers. Parts with the same shape come of the same line of source."""
        if self.parent is None:
            return ()
        return (*self.parent.shape, self.numbered[::2] if self.is_block and self.numbered else self.path[-1])

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(block.numbered[1] for block in self.blocks if block.numbered)

    def twin(self, own: "Part", other: "Part") -> "Part | None":
        """The part that is to the block `other` what this one is to the block `own`."""
        found: Part | None = other
        for piece in self.path[len(own.path) :]:
            found = found and found.children.get(piece)
        return found

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children.values():
            yield from child.walk()


class Outline:
    """The tree of a graph's parts. The root counts as a block that has no repeats."""

    def __init__(self, graph: Graph, problem: Problem) -> None:
        self.root = Part((), None, list(range(problem.size)))
        ops = [graph.ops[at] for at in graph.order]
        paths, hosts = list(_paths(ops)), _hosts(ops, problem)
        self._unwritten = {op for op, host in enumerate(hosts) if host is None}
        self.leaves = [self._add(op, paths[op if host is None else host]) for op, host in enumerate(hosts)]
        self.parallel: list[list[Part]] = []
        """Numbered siblings that do not need each other, such as experts."""
        for part in self.root.walk():
            for family in _families(part):
                if family[0].children and all(_feeds(problem, *pair) for pair in (family[:2], family[-2:])):
                    for block in family:
                        block.is_block = True
                elif _are_apart(problem, family):
                    self.parallel.append(family)
        self._repeats: dict[object, list[Part]] = defaultdict(list)
        for part in self.root.walk():
            if part.is_block or part is self.root:
                self._repeats[part.shape].append(part)

    def repeats(self, block: Part) -> Sequence[Part]:
        """The blocks that come of the same source, this one among them."""
        return self._repeats[block.shape]

    def is_written(self, part: Part) -> bool:
        """Whether the source has a line for the part, around which a person could put a scope."""
        return not self._unwritten.issuperset(part.ops)

    def block_of(self, parts: Sequence[Part]) -> Part:
        """The innermost block that holds all these parts."""
        shared = [block for block in parts[0].blocks if all(block in part.blocks for part in parts)]
        return shared[-1] if shared else self.root

    def cover(self, ops: Collection[int]) -> list[Part]:
        """The fewest parts that hold just these ops, in the order of the source."""
        wanted, parts = set(ops), []
        for op in sorted(ops):
            if op in wanted:
                part = self.leaves[op]
                while part.parent and part.parent.path and wanted.issuperset(part.parent.ops):
                    part = part.parent
                wanted.difference_update(part.ops)
                while len(part.children) == 1 and _says_more(only := next(iter(part.children.values()))):
                    part = only
                parts.append(part)
        return parts

    def _add(self, op: int, path: Sequence[Piece]) -> Part:
        part = self.root
        for piece in path:
            if piece not in part.children:
                part.children[piece] = Part((*part.path, piece), part)
            part = part.children[piece]
            part.ops.append(op)
        return part


def _says_more(only_child: Part) -> bool:
    """A module with one op is known by its own name, and a scope with one op by the op's."""
    return only_child.path[-1].kind != "call"


def _hosts(ops: Sequence[Op], problem: Problem) -> list[int | None]:
    """Find, for each op, the op of the source whose scope it is in. Inputs and constants have none.

    GE gives a conversion the stream label and core limits of the node that it follows (`GraphUtils::InsertNodeAfter`).
    Other generated kernels, such as `MemSet`, are taken to go with the next op.
    """
    converts = [conversion_type(op.name) is not None for op in ops]
    unwritten = [op.streamless or op.type == "Const" or op.origin == GENERATED for op in ops]
    hosts = [None if converts[at] or unwritten[at] else at for at in range(len(ops))]
    for at in (at for at in range(len(ops)) if converts[at]):
        hosts[at] = max((host for other in problem.before[at] if (host := hosts[other]) is not None), default=None)
    for at in (at for at in reversed(range(len(ops))) if ops[at].origin == GENERATED and not converts[at]):
        hosts[at] = min((host for other in problem.after[at] if (host := hosts[other]) is not None), default=None)
    return hosts


def _paths(ops: Sequence[Op]) -> Iterator[list[Piece]]:
    """A scope holds the ops whose names begin with it. With no dot or slash in any name, `layer3_` is one too."""
    calls = [_call(op) for op in ops]
    totals, seen = Counter(calls), Counter[tuple[str, str]]()
    separator = r"(?<=[./])" if any(re.search(r"[./]", op.name) for op in ops) else r"(?<=[0-9]_)"
    for op, call in zip(ops, calls, strict=True):
        if call is None:
            *scopes, last = re.split(separator, op.name, maxsplit=MAX_DEPTH)
            yield [*(Piece("scope", scope) for scope in scopes), Piece("op", last)]
        else:
            seen[call] += 1
            modules = [Piece("module", f"{name}.") for name in call[0].split(".", MAX_DEPTH) if call[0]]
            yield [*modules, Piece("call", call[1], seen[call], totals[call])]


def _call(op: Op) -> tuple[str, str] | None:
    """For a node of a PyTorch model: the path of its module, and its function, such as `linear`."""
    module, _, node = op.name.rpartition("/")
    if node != op.origin or not node.isidentifier() or "." not in (op.type or ""):
        return None
    return module, str(op.type).split(".")[1]


def _families(part: Part) -> Iterator[list[Part]]:
    """Its children whose names differ only in their numbers, in the order of the source."""
    families: dict[object, list[Part]] = defaultdict(list)
    for child in part.children.values():
        if child.numbered:
            families[child.path[-1].kind, child.numbered[::2]].append(child)
    return (family for family in families.values() if len(family) > 1)


def _are_apart(problem: Problem, family: Sequence[Part]) -> bool:
    """Whether no edge joins two of them."""
    member = {op: part for part in family for op in part.ops}
    return all(member.get(other, part) is part for op, part in member.items() for other in problem.before[op])


def _feeds(problem: Problem, first: Part, second: Part) -> bool:
    reached = set(first.ops)
    for op in range(first.ops[0], second.ops[-1] + 1):
        if not reached.isdisjoint(problem.before[op]):
            reached.add(op)
    return not reached.isdisjoint(second.ops)
